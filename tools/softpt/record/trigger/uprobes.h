/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells when the traced threads pass a function's sites.  The probes are defined in tracefs, as
 * "perf probe" does it: with one from the uprobe PMU, which has the path read again for each
 * child, a thread that inherits it cannot fork.
 */
#ifndef SOFTPT_UPROBES_H
#define SOFTPT_UPROBES_H

#include "record/clock.h"
#include "record/events.h"
#include "record/poll_set.h"
#include "sites.h"

struct hit {
	u64 ns;		/* in the trace's time */
	u64 sp;
	pid_t tid;
	enum site_kind kind;
	bool exited;	/* this is no hit: the thread has exited */
};

struct hits {
	struct hit *at;
	size_t len, room;
};

void uprobes_define(const struct sites *sites);
void uprobes_open(const struct events *events, struct poll_set *watched);
int uprobes_add_thread(pid_t tid, bool on_exec);
void uprobes_drop_thread(void);
void uprobes_pin(pid_t pid);
void uprobes_enable(void);
u64 uprobes_read(const struct record_clock *clock, struct hits *hits);
void uprobes_close(void);

#endif
