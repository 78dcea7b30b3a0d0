/* SPDX-License-Identifier: GPL-2.0 */
/* Saves a snapshot when a function is called, or when a call of it has been slow. */
#ifndef SOFTPT_TRIGGER_H
#define SOFTPT_TRIGGER_H

#include "history.h"
#include "record/settings.h"
#include "uprobes.h"

/* A call that may deserve a snapshot, once its trace has arrived. */
struct candidate {
	struct time_range range;
	pid_t tid;
	u64 took_ns;	/* 0 until it is known */
};

struct trigger {
	const char *spec;	/* NULL if there is no trigger */
	u64 slower_than_ns;	/* 0 fires at the start of each call */
	u64 max_snapshots;
	bool quiet;

	struct sites sites;
	struct hits hits;	/* read, but too new to be put in order */
	void *open_calls;	/* a tree of the hits that began them */
	size_t nr_open_calls;
	DECLARE_VECTOR(struct candidate, candidates);
	u64 calls, returns, lost, longest_ns, snapshots;
};

void trigger_prepare(struct trigger *trigger, const struct settings *settings, const char *program,
		     pid_t pid);
bool trigger_poll(struct trigger *trigger, struct recorder *recorder, bool last);
void trigger_print_summary(const struct trigger *trigger);

#endif
