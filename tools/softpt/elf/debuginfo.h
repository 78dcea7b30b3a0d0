/* SPDX-License-Identifier: GPL-2.0 */
/* Finding a file's symbols and DWARF, which may be in other files. */
#ifndef SOFTPT_DEBUGINFO_H
#define SOFTPT_DEBUGINFO_H

#include <elfutils/libdwfl.h>

#include "symbols.h"

struct Dwfl_Module *debuginfo_module(struct elf_file *file);
bool debuginfo_is_inside(const struct elf_file *file);
const char *debuginfo_path(struct elf_file *file);
const char *debuginfo_shared_path(struct elf_file *file);
bool debuginfo_servers_unused(void);

#endif
