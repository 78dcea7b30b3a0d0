// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "section.h"

/*
 * Keeps no descriptor, as a recording can have more files than a process may have open.  Returns
 * NULL with errno set; ENOEXEC means that @path is no ELF file.
 */
struct Elf *elf_map(const char *path, Elf_Cmd how)
{
	struct stat status;
	Elf *elf;
	int fd;

	/* A recording can name anything, and opening a device or a FIFO has effects. */
	if (stat(path, &status))
		return NULL;
	errno = ENOEXEC;
	fd = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		return NULL;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, how, NULL);
	if (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD)) {
		elf_end(elf);
		elf = NULL;
	}
	close(fd);
	errno = ENOEXEC;
	return elf;
}

/* NULL if there is none. */
struct Elf_Scn *section_named(struct Elf *elf, const char *wanted, Elf64_Shdr header[1])
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, header))
		if (!strcmp(elf_strptr(elf, names, header->sh_name) ?: "", wanted))
			return section;
	return NULL;
}

/* Empty if there is no such section. */
struct cursor section_cursor(struct Elf *elf, const char *name)
{
	struct cursor cursor = { .word_size = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8 };
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(section_named(elf, name, &header), NULL);

	if (data && data->d_buf) {
		cursor.bytes = data->d_buf;
		cursor.address = header.sh_addr;
		cursor.left = data->d_size;
	}
	return cursor;
}

/* From what the file was linked to have at @address, up to the end of that segment. */
struct cursor address_cursor(struct Elf *elf, u64 address)
{
	struct cursor cursor = { .address = address };
	GElf_Phdr segment;
	size_t size = 0;
	const u8 *file = (const u8 *)elf_rawfile(elf, &size);

	cursor.word_size = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		u64 into = address - segment.p_vaddr, offset = segment.p_offset + into;

		if (segment.p_type == PT_LOAD && into < segment.p_filesz && offset < size) {
			cursor.bytes = file + offset;
			cursor.left = min_u64(segment.p_filesz - into, size - offset);
		}
	}
	return cursor;
}
