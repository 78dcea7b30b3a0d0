/* SPDX-License-Identifier: GPL-2.0 */
/* The call graph: for each call instruction and callee, how many calls and at what cost. */
#ifndef SOFTPT_EDGES_H
#define SOFTPT_EDGES_H

#include "replay/recording.h"

struct edge {
	struct block *site;	/* ends with the call or jump; NULL if that was not traced */
	struct function *callee;
	u64 calls;
	u64 instructions;	/* until the return, so with those of the callee's tail calls */

	struct edge *same_site;
	size_t opened_at;	/* a hint: its index among some thread's open edges */
};

struct edges {
	struct edge **at;
	size_t len, room;
	struct edge *without_site;
	struct observer observer;
};

struct edges *edges_observe(struct recording *recording);

#endif
