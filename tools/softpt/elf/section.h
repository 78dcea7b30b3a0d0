/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_SECTION_H
#define SOFTPT_SECTION_H

#include <gelf.h>

#include "cursor.h"

struct Elf *elf_map(const char *path, Elf_Cmd how);
struct Elf_Scn *section_named(struct Elf *elf, const char *wanted, Elf64_Shdr header[1]);
struct cursor section_cursor(struct Elf *elf, const char *name);
struct cursor address_cursor(struct Elf *elf, u64 address);

#endif
