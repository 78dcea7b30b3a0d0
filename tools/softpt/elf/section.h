/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_SECTION_H
#define SOFTPT_SECTION_H

#include <gelf.h>

struct Elf_Scn *section_named(struct Elf *elf, const char *wanted, Elf64_Shdr header[1]);

#endif
