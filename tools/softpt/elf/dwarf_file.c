// SPDX-License-Identifier: GPL-2.0
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <stdlib.h>
#include <zstd.h>

#include "debuginfo.h"
#include "dwarf_file.h"
#include "section.h"
#include "util/message.h"
#include "util/text.h"

#define COMPRESSED_WITH_ZSTD	2	/* ELFCOMPRESS_ZSTD */

/* NULL if @path is, or if it leads to no ELF file. */
struct dwarf_file *dwarf_file_open(struct elf_file *owner, const char *path)
{
	Elf *elf = path ? elf_map(path, ELF_C_READ_MMAP_PRIVATE) : NULL;
	struct dwarf_file *file;

	if (!elf && path && (errno == EMFILE || errno == ENFILE))
		die("cannot open %s: %m; raise 'ulimit -n'", printable(path));
	if (!elf)
		return NULL;
	file = zalloc(sizeof(*file));
	file->path = must(strdup(path));
	file->elf = elf;
	*vector_push(&owner->dwarf_files) = file;
	return file;
}

static void complain(struct dwarf_file *file, const char *cause)
{
	char *path = printable(file->path);

	say("cannot read the DWARF in %s: %s", path, cause);
	file->damaged = true;
	free(path);
}

/* libelf has zstd only from 0.189 on, and only as an option.  Returns what is wrong, or NULL. */
static const char *inflate(struct dwarf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
	size_t skip = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT), size;
	GElf_Chdr packing;
	Elf_Data *data;
	void *bytes;

	if (!gelf_getchdr(section, &packing) || packing.ch_type != COMPRESSED_WITH_ZSTD)
		return elf_compress(section, 0, 0) < 0 ? elf_errmsg(-1) : NULL;
	data = elf_getdata(section, NULL);
	bytes = malloc(packing.ch_size ?: 1);
	if (!bytes)
		return "a compressed section is too large";
	*vector_push(&file->buffers) = bytes;
	size = ZSTD_decompress(bytes, packing.ch_size, data->d_buf + skip, data->d_size - skip);
	if (ZSTD_isError(size))
		return "a section that is compressed with zstd is damaged";
	data->d_buf = bytes;
	data->d_size = size;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~SHF_COMPRESSED;
	return gelf_update_shdr(section, header) ? NULL : elf_errmsg(-1);
}

/* Before its DWARF sections are read.  Says why if it fails. */
bool dwarf_file_inflate(struct dwarf_file *file)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while (!file->inflated && !file->damaged && (section = elf_nextscn(file->elf, section)) &&
	       gelf_getshdr(section, &header)) {
		bool packed = (header.sh_flags & SHF_COMPRESSED) && header.sh_type != SHT_NOBITS;
		const char *problem = packed ? inflate(file, section, &header) : NULL;

		if (problem)
			complain(file, problem);
	}
	file->inflated = true;
	return !file->damaged;
}

/* @owner itself or its separate debug file, or NULL.  Call it once. */
struct dwarf_file *dwarf_file_main(struct elf_file *owner)
{
	return dwarf_file_open(owner,
			       debuginfo_is_inside(owner) ? owner->path : debuginfo_path(owner));
}

/* The path of the recording's copy, or NULL.  The caller frees it. */
char *dwarf_file_saved(const struct elf_file *owner, const char *saved_name)
{
	return owner->saved_path ? owner->saved_path(owner->saved, saved_name) : NULL;
}

/* Where @name leads from the directory of the file at @path.  The caller frees it. */
char *path_beside(const char *path, const char *name)
{
	char *real = realpath(path, NULL) ?: must(strdup(path)), *beside;

	beside = format("%.*s%s", *name == '/' ? 0 : (int)(basename(real) - real), real, name);
	free(real);
	return beside;
}

void dwarf_file_missing(const struct elf_file *owner, const char *name)
{
	char *whole = printable(basename(owner->name)), *part = printable(name);

	say("a part of the DWARF of %s is in %s, which is missing or of another build; %s", whole,
	    part, "inlined functions are left out until you put it back");
	free(whole);
	free(part);
}

static struct dwarf_file *open_shared(struct elf_file *owner, const char *path,
				      const struct build_id *id)
{
	struct dwarf_file *file = dwarf_file_open(owner, path);
	const void *bytes;

	return file && dwelf_elf_gnu_build_id(file->elf, &bytes) == id->size &&
	       !memcmp(bytes, id->bytes, id->size) ? file : NULL;
}

/* Where dwz has moved what @file has in common with others, or NULL.  Says so if it is missing. */
struct dwarf_file *dwarf_file_shared(struct elf_file *owner, struct dwarf_file *file)
{
	struct cursor link = section_cursor(file->elf, ".gnu_debugaltlink");
	struct dwarf_file *shared;
	char *saved_name, *path;
	struct build_id id = {};
	const char *name = take_string(&link);

	if (!name || !*name || !link.left || link.left > BUILD_ID_MAX)
		return NULL;
	id.size = link.left;
	memcpy(id.bytes, link.bytes, id.size);
	saved_name = build_id_path("//dwarf", &id, "");
	path = dwarf_file_saved(owner, saved_name) ?: path_beside(file->path, name);
	shared = open_shared(owner, path, &id);
	free(path);
	/* @file may be a copy. */
	path = path_beside(owner->name, name);
	shared = shared ?: open_shared(owner, path, &id) ?:
		 open_shared(owner, debuginfo_shared_path(owner), &id);
	free(path);
	if (shared) {
		shared->saved_name = saved_name;
	} else {
		dwarf_file_missing(owner, name);
		free(saved_name);
	}
	return shared;
}

static Dwarf *begin(struct dwarf_file *file)
{
	if (dwarf_file_inflate(file))
		file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	return file->dwarf;
}

/* NULL if @file has no DWARF, or is damaged.  Call it once. */
Dwarf *dwarf_file_read(struct elf_file *owner, struct dwarf_file *file)
{
	struct dwarf_file *shared = begin(file) ? dwarf_file_shared(owner, file) : NULL;

	/* libdw follows the references to such a file into the wrong one. */
	file->only_lines = section_cursor(file->elf, ".debug_sup").left;
	if (file->only_lines)
		say("inlined functions of %s are left out; run dwz without --dwarf-5",
		    printable(basename(owner->name)));
	if (shared && begin(shared))
		dwarf_setalt(file->dwarf, shared->dwarf);
	return file->dwarf;
}

void dwarf_files_release(struct elf_file *owner)
{
	vector_each(entry, &owner->dwarf_files) {
		struct dwarf_file *file = *entry;

		dwarf_end(file->dwarf);
		elf_end(file->elf);
		vector_each(buffer, &file->buffers)
			free(*buffer);
		free(file->buffers.at);
		free(file->saved_name);
		free(file->path);
		free(file);
	}
	free(owner->dwarf_files.at);
}
