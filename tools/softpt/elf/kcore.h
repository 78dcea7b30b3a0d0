/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel memory as an ELF core file: /proc/kcore, or a copy of its code such as perf makes. */
#ifndef SOFTPT_KCORE_H
#define SOFTPT_KCORE_H

#include "kallsyms.h"

struct kcore_segment {
	u64 address, size;
	u64 offset;		/* in the file */
};

struct kcore {
	int fd;
	DECLARE_VECTOR(struct kcore_segment, segments);
};

bool kcore_open(struct kcore *kcore, const char *path);
void kcore_close(struct kcore *kcore);
struct kcore_segment kcore_find(const struct kcore *kcore, const struct kernel_text *text);
void *kcore_copy(const struct kcore *kcore, const struct kernel_text *texts, size_t count,
		 size_t *size);

#endif
