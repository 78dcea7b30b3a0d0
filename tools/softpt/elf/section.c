// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "section.h"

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
