/* SPDX-License-Identifier: GPL-2.0 */
/* The command to trace, held back until its events are open. */
#ifndef SOFTPT_WORKLOAD_H
#define SOFTPT_WORKLOAD_H

#include "settings.h"

struct workload {
	char *path;
	pid_t pid;
	/* The child sends a byte when ready, waits for one, and sends errno if exec fails. */
	int channel;
};

void workload_prepare(struct workload *workload, const struct settings *settings);
void workload_start(struct workload *workload);
int workload_wait(struct workload *workload);

#endif
