// SPDX-License-Identifier: GPL-2.0
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "eh_frame.h"
#include "symbols.h"
#include "util/alloc.h"

/* Returns NULL with errno set; ENOEXEC means that @path is no ELF file. */
struct elf_file *elf_file_open(const char *path)
{
	struct elf_file *file;
	struct stat status;
	const void *id;
	ssize_t size;
	int fd;

	/* A recording can name anything, and opening a device or a FIFO has effects. */
	if (stat(path, &status))
		return NULL;
	errno = ENOEXEC;
	fd = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		return NULL;

	elf_version(EV_CURRENT);
	file = zalloc(sizeof(*file));
	file->fd = fd;
	file->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf_kind(file->elf) != ELF_K_ELF) {
		elf_file_close(file);
		errno = ENOEXEC;
		return NULL;
	}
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
	elf_file_close(file->debug);
	elf_end(file->elf);
	close(file->fd);
	free(file->symbols.at);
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

/* The name of a file in a directory that is indexed by build ID. */
char *build_id_path(const char *dir, const struct build_id *id, const char *suffix)
{
	char hex[2 * BUILD_ID_MAX + 1] = "";

	for (int i = 0; i < id->size; i++)
		sprintf(hex + 2 * i, "%02x", id->bytes[i]);
	return format("%s/.build-id/%.2s/%s%s", dir, hex, hex + 2, suffix);
}

/* Keeps @symbol if @address is in the file's code. */
static void add_symbol(struct elf_file *file, u64 address, struct symbol symbol)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    address - segment.p_vaddr < segment.p_filesz) {
			symbol.offset = address - segment.p_vaddr + segment.p_offset;
			*vector_push(&file->symbols) = symbol;
			return;
		}
	}
}

static void read_table(struct elf_file *file, Elf *source, Elf_Scn *table, size_t strings)
{
	Elf_Data *data = elf_getdata(table, NULL);
	GElf_Sym sym;

	for (int i = 0; gelf_getsym(data, i, &sym); i++) {
		const char *name = elf_strptr(source, strings, sym.st_name);
		bool global = GELF_ST_BIND(sym.st_info) != STB_LOCAL;
		int type = GELF_ST_TYPE(sym.st_info);

		if (!name || !*name || sym.st_shndx == SHN_UNDEF)
			continue;
		/* Assembly often leaves its functions untyped; local labels are not functions. */
		if (type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && global))
			add_symbol(file, sym.st_value, (struct symbol){
				.size = sym.st_size, .name = name, .global = global });
	}
}

static void read_sections(struct elf_file *file, Elf *source)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(source, &names))
		return;
	while ((section = elf_nextscn(source, section)) && gelf_getshdr(section, &header)) {
		const char *name = elf_strptr(source, names, header.sh_name) ?: "";

		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			read_table(file, source, section, header.sh_link);
		else if (!strncmp(name, ".plt", 4) || !strcmp(name, ".iplt"))
			add_symbol(file, header.sh_addr,
				   (struct symbol){ .size = header.sh_size, .stub = true });
	}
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
	struct eh_frame_table unnamed = eh_frame_table(file->elf);
	GElf_Ehdr header;

	read_sections(file, file->elf);
	if (file->build_id.size) {
		char *path = build_id_path("/usr/lib/debug", &file->build_id, ".debug");

		file->debug = elf_file_open(path);
		free(path);
	}
	if (file->debug)
		read_sections(file, file->debug->elf);
	for (u64 i = 0; i < unnamed.count; i++)
		add_symbol(file, eh_frame_function(&unnamed, i), (struct symbol){});
	if (gelf_getehdr(file->elf, &header) && header.e_entry)
		add_symbol(file, header.e_entry, (struct symbol){});
	vector_sort(&file->symbols, compare_symbols);
}
