/* SPDX-License-Identifier: GPL-2.0 */
/* Address filters, from the user's words to the kernel's. */
#ifndef SOFTPT_FILTER_H
#define SOFTPT_FILTER_H

struct filter {
	char *text;	/* for PERF_EVENT_IOC_SET_FILTER, or NULL */
	int ranges;
};

void filter_add(struct filter *filter, const char *specs, const char *program);

#endif
