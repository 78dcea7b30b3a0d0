/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes steps from the decoder to the flow.  Where only the profile is wanted, a second thread
 * takes the steps, while the first goes on decoding.
 *
 * The two share no lock for that.  The second has the stacks, the call tree and the functions'
 * counts to itself, and only reads mappings and vertices.  So the first calls pipeline_drain()
 * before it changes a mapping or a thread, and takes a step itself if that would need more.
 */
#ifndef SOFTPT_PIPELINE_H
#define SOFTPT_PIPELINE_H

#include <pthread.h>

#include "flow.h"

#define BATCHES		4
#define BATCH_STEPS	1024

struct batch {
	struct run *runs;
	size_t count;
	struct flow_step steps[BATCH_STEPS];
	struct vertex cuts[BATCH_STEPS];	/* each step's copy of runs.cut, if it has that */
};

struct pipeline {
	struct runs runs;		/* the decoder adds to them */
	struct run *waiting;		/* the first that no step has yet */
	u64 instructions;		/* so far */
	struct sequences *sequences;	/* these two are NULL until the trace has proved long */
	struct effects *effects;

	struct batch *batches;		/* a ring, in which the one at @submitted is being filled */
	bool has_thread, alone;		/* @alone: there is to be none */
	pthread_t thread;
	pthread_mutex_t lock;		/* for the rest */
	pthread_cond_t changed;
	u64 submitted, taken;
	bool finished;
};

void pipeline_init(struct pipeline *pipeline);
struct runs *pipeline_runs(struct recording *recording);
void pipeline_add(struct flow_step *step);
void pipeline_drain(struct pipeline *pipeline);
void pipeline_finish(struct pipeline *pipeline);

#endif
