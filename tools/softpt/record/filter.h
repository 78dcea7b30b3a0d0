/* SPDX-License-Identifier: GPL-2.0 */
/* Address filters, from the user's words to the kernel's. */
#ifndef SOFTPT_FILTER_H
#define SOFTPT_FILTER_H

#include <stdbool.h>
#include <sys/types.h>

#include "elf/kallsyms.h"

struct filter {
	pid_t pid;	/* set by the caller: the running process whose files are meant, or 0 */
	const struct kallsyms *kernel;	/* likewise, if the kernel is traced */
	char *text;	/* for PERF_EVENT_IOC_SET_FILTER, or NULL */
	char *label;	/* the same for decoders, with the paths that the process knows */
	int ranges;
};

void filter_add(struct filter *filter, const char *specs, const char *program);
void filter_finish(const struct filter *filter, int max_ranges);

#endif
