/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's code, which all address spaces share, from the copy that a recording has. */
#ifndef SOFTPT_IMAGE_KERNEL_H
#define SOFTPT_IMAGE_KERNEL_H

#include "elf/kallsyms.h"
#include "space.h"

void kernel_expect(const char *recording);
void kernel_use_vmlinux(const char *path);
bool kernel_is_known(void);
const struct mapping *kernel_mapping(u64 address);
struct contents kernel_code(u64 address);
bool kernel_patch(const struct text_poke_record *poke);

#endif
