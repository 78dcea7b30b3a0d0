/* SPDX-License-Identifier: GPL-2.0 */
/* The command to trace, held back until its events are open. */
#ifndef SOFTPT_WORKLOAD_H
#define SOFTPT_WORKLOAD_H

#include "settings.h"

struct workload {
	char *path;
	pid_t pid;
	int channel;	/* a byte releases the child; it answers only if exec fails */
};

void workload_prepare(struct workload *workload, const struct settings *settings);
void workload_start(struct workload *workload);
int workload_wait(struct workload *workload);

#endif
