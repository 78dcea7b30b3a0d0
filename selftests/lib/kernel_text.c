// SPDX-License-Identifier: GPL-2.0
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel_text.h"

bool kernel_read(void *to, __u64 address, size_t size)
{
	int fd = MUST(open("/proc/kcore", O_RDONLY));
	bool found = false;
	Elf64_Phdr segment;
	Elf64_Ehdr header;

	REQUIRE(read(fd, &header, sizeof(header)) == sizeof(header));
	for (int i = 0; i < header.e_phnum && !found; i++) {
		MUST(pread(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)));
		found = segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz &&
			pread(fd, to, size, segment.p_offset + address - segment.p_vaddr) == size;
	}
	close(fd);
	return found;
}

/* The kernel takes seconds to list its symbols in an emulated guest, so they are read once. */
static const char *all_symbols(void)
{
	static char *text;
	size_t size = 0;
	FILE *file;

	if (!text) {
		file = fopen("/proc/kallsyms", "r");
		REQUIRE(file && getdelim(&text, &size, 0, file) > 0);
		fclose(file);
	}
	return text;
}

__u64 kernel_symbol(const char *name, __u64 *size)
{
	const char *found;
	char ending[128];
	__u64 address;

	snprintf(ending, sizeof(ending), " %s\n", name);
	found = strstr(all_symbols(), ending);
	if (!found)
		die("the kernel has no symbol %s", name);
	address = strtoull(found - strlen("0123456789abcdef T"), NULL, 16);
	while (size && !(*size = strtoull(strchr(found, '\n') + 1, NULL, 16) - address))
		found = strchr(found, '\n') + 1;
	return address;
}
