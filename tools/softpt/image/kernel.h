/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's code, which all address spaces share, from the copy that a recording has. */
#ifndef SOFTPT_IMAGE_KERNEL_H
#define SOFTPT_IMAGE_KERNEL_H

#include "contents.h"
#include "elf/kallsyms.h"
#include "perfdata/format.h"
#include "util/alloc.h"
#include "util/mappings.h"

struct image;

struct kernel_code {
	struct kernel_object *at;
	size_t len, room;
	char *perfs_folder;
	bool loaded;
};

void kernel_expect(struct image *image, const char *recording);
void kernel_use_vmlinux(struct image *image, const char *path);
bool kernel_is_known(struct image *image);
const struct mapping *kernel_mapping(struct image *image, u64 address);
struct contents kernel_code(struct image *image, u64 address);
bool kernel_patch(struct image *image, const struct text_poke_record *poke);

#endif
