/* SPDX-License-Identifier: GPL-2.0 */
/* The running kernel's code and symbols, which a recording of system calls has to hold. */
#ifndef SOFTPT_RECORD_KERNEL_H
#define SOFTPT_RECORD_KERNEL_H

#include <softpt/softpt.h>

#include "elf/kcore.h"
#include "sink.h"

struct kernel_copy {
	struct kallsyms symbols;
	struct kcore memory;
	char *modules;		/* the name and address of each that @symbols has */
};

void kernel_open(struct kernel_copy *kernel, const struct softpt_pmu *pmu);
struct build_id kernel_build_id(void);
void kernel_save(struct kernel_copy *kernel, struct sink *sink);
void kernel_finish(struct kernel_copy *kernel, struct sink *sink);

#endif
