// SPDX-License-Identifier: GPL-2.0
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "debuginfo.h"
#include "dwarf_file.h"
#include "eh_frame.h"
#include "go_table.h"
#include "lines.h"
#include "section.h"
#include "symbols.h"
#include "util/alloc.h"

/* Fails as elf_map() does.  @path must lead to the file for as long as that is open. */
struct elf_file *elf_file_open(const char *path)
{
	Elf *elf = elf_map(path, ELF_C_READ_MMAP);
	struct elf_file *file;
	const void *id;
	ssize_t size;

	if (!elf)
		return NULL;
	file = zalloc(sizeof(*file));
	file->elf = elf;
	file->path = must(strdup(path));
	file->name = file->path;
	size = dwelf_elf_gnu_build_id(file->elf, &id);
	if (size > 0 && size <= BUILD_ID_MAX) {
		file->build_id.size = size;
		memcpy(file->build_id.bytes, id, size);
	}
	return file;
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	source_release(file);
	dwarf_files_release(file);
	dwfl_end(file->dwfl);
	elf_end(file->elf);
	free(file->found_debug);
	free(file->found_shared);
	free(file->symbols.at);
	free(file->path);
	free(file);
}

bool build_id_read(const char *path, struct build_id *id)
{
	struct elf_file *file = elf_file_open(path);
	bool found = file && file->build_id.size;

	if (found)
		*id = file->build_id;
	elf_file_close(file);
	return found;
}

/* In hexadecimal.  The caller frees it. */
char *build_id_text(const struct build_id *id)
{
	char *hex = zalloc(2 * BUILD_ID_MAX + 2);

	for (int i = 0; i < id->size; i++)
		sprintf(hex + 2 * i, "%02x", id->bytes[i]);
	return hex;
}

char *build_id_path(const char *dir, const struct build_id *id, const char *suffix)
{
	char *hex = build_id_text(id);
	char *path = format("%s/.build-id/%.2s/%s%s", dir, hex, hex + 2, suffix);

	free(hex);
	return path;
}

/* Where the file has the code that was linked for @address.  False if that is no code. */
bool elf_file_offset(const struct elf_file *file, u64 address, u64 *offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    address - segment.p_vaddr < segment.p_filesz) {
			*offset = address - segment.p_vaddr + segment.p_offset;
			return true;
		}
	}
	return false;
}

/* What the file was linked to have at @offset.  False if that is not loaded. */
bool elf_file_address(const struct elf_file *file, u64 offset, u64 *address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		*address = offset - segment.p_offset + segment.p_vaddr;
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
			return true;
	}
	return false;
}

static void add_symbol(struct elf_file *file, u64 address, struct symbol symbol)
{
	if (elf_file_offset(file, address, &symbol.offset))
		*vector_push(&file->symbols) = symbol;
}

static void add_elf_symbol(struct elf_file *file, const char *name, const GElf_Sym *sym,
			   u64 address)
{
	bool global = GELF_ST_BIND(sym->st_info) != STB_LOCAL;
	int type = GELF_ST_TYPE(sym->st_info);

	if (!name || !*name || sym->st_shndx == SHN_UNDEF)
		return;
	/* Assembly often leaves its functions untyped; local labels are not functions. */
	if (type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && global))
		add_symbol(file, address,
			   (struct symbol){ .size = sym->st_size, .name = name, .global = global,
					    .resolver = type == STT_GNU_IFUNC });
}

/* From the best table that libdwfl finds, MiniDebugInfo included. */
static void read_table(struct elf_file *file)
{
	Dwfl_Module *module = debuginfo_module(file);
	int count = dwfl_module_getsymtab(module);

	for (int i = 1; i < count; i++) {
		GElf_Addr address = 0;
		GElf_Sym sym;
		const char *name = dwfl_module_getsym_info(module, i, &sym, &address, NULL, NULL,
							   NULL);

		add_elf_symbol(file, name, &sym, address);
	}
}

static void read_go_table(struct elf_file *file)
{
	struct go_table table = go_table(file->elf);

	for (u64 i = 0; i < table.count; i++) {
		struct go_function function = go_function(&table, i);

		add_symbol(file, function.address,
			   (struct symbol){ .size = function.size, .name = function.name });
	}
}

/* Returns whether the file has a symbol table of its own. */
static bool read_sections(struct elf_file *file)
{
	Elf_Scn *section = NULL;
	bool has_table = false;
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names))
		return false;
	while ((section = elf_nextscn(file->elf, section)) && gelf_getshdr(section, &header)) {
		const char *name = elf_strptr(file->elf, names, header.sh_name) ?: "";

		has_table |= header.sh_type == SHT_SYMTAB;
		if (!strncmp(name, ".plt", 4) || !strcmp(name, ".iplt"))
			add_symbol(file, header.sh_addr,
				   (struct symbol){ .size = header.sh_size, .stub = true });
	}
	return has_table;
}

/* By offset, and among aliases the name that a programmer would know first. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->offset != b->offset)
		return compare_u64(a->offset, b->offset);
	if (!a->name || !b->name)
		return b->stub - a->stub ?: !a->name - !b->name;
	return compare_u64(strspn(a->name, "_"), strspn(b->name, "_")) ?: b->global - a->global ?:
	       compare_u64(strlen(a->name), strlen(b->name)) ?: strcmp(a->name, b->name);
}

/* Fills file->symbols, sorted, with aliases.  The names last until the file is closed. */
void elf_file_read_symbols(struct elf_file *file)
{
	struct eh_frame_table unnamed;
	GElf_Ehdr header;

	if (file->symbols.len)
		return;
	read_table(file);
	if (!read_sections(file))
		read_go_table(file);
	unnamed = eh_frame_table(file->elf);
	for (u64 i = 0; i < unnamed.count; i++)
		add_symbol(file, eh_frame_function(&unnamed, i), (struct symbol){});
	free(unnamed.made.at);
	if (gelf_getehdr(file->elf, &header) && header.e_entry)
		add_symbol(file, header.e_entry, (struct symbol){});
	vector_sort(&file->symbols, compare_symbols);
}
