/* SPDX-License-Identifier: GPL-2.0 */
/* --time, --tid and --function, which cut every output down to a part of the recording. */
#ifndef SOFTPT_SELECTION_H
#define SOFTPT_SELECTION_H

#include "replay/recording.h"
#include "wanted.h"

struct time_bound {
	u64 ns;
	bool relative;	/* to the start of the trace */
};

/* A zeroed one selects everything.  Until selection_begin(), it can be copied. */
struct selection {
	struct time_bound from, to;
	bool by_time;
	DECLARE_VECTOR(int, tids);
	struct wanted function;
	/*
	 * The output is made from the call tree.  A replay selects whole frames, so if the function
	 * has inlined copies, selection_begin() leaves it to profile_reshape(), and sets @in_tree.
	 */
	bool for_tree, in_tree;

	struct observer observer;
	/* What has been seen, to say why nothing was selected. */
	u64 first_ns, last_ns;
	bool saw_thread, saw_function;
};

void select_time(struct selection *selection, const char *text);
void select_threads(struct selection *selection, const char *text);
void select_function(struct selection *selection, const char *name);

bool selection_cuts_trace(const struct selection *selection);
bool selection_is_made(const struct selection *selection);
void selection_begin(struct selection *selection, struct recording *recording);
void selection_explain_empty(const struct selection *selection);

#endif
