/* SPDX-License-Identifier: GPL-2.0 */
/* Measures each call of one function, and where inside it the time and instructions went. */
#ifndef SOFTPT_LATENCY_H
#define SOFTPT_LATENCY_H

#include "histogram.h"
#include "selection.h"

#define SLOWEST_CALLS	3
#define SAMPLED_CALLS	256

enum wait { ASLEEP, PREEMPTED, IN_KERNEL, FILTERED, WAITS };

/* What a call spent in a path itself. */
struct cost {
	struct node *path;
	u64 self[MEASURES];
	u64 calls;
	u32 caller;		/* the place of the parent's cost */
};

struct measured_call {
	int tid;
	u64 start_ns, end_ns;
	u64 total[MEASURES];	/* the time is without the driver's */
	DECLARE_VECTOR(struct cost, costs);
};

struct latency {
	struct wanted function;
	struct tree paths;	/* its root is the function's; a leaf can be a kind of waiting */
	struct histogram histograms[MEASURES];
	DECLARE_VECTOR(struct measured_call, slowest);	/* the slowest first */
	DECLARE_VECTOR(struct measured_call, sampled);	/* at even steps */
	enum measure measure;				/* what makes a call slow */
	u64 partial;					/* calls that are not whole in the trace */
	u64 overhead_ns;					/* by the driver, in all calls */
	bool too_many_paths;

	struct observer observer;
	struct function *waits[WAITS];
	u64 sample_step;
};

void latency_begin(struct latency *latency, struct recording *recording);

#endif
