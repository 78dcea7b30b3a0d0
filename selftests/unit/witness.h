/* SPDX-License-Identifier: GPL-2.0 */
/* A flow with up to three sinks, whose reports can be held against a reference. */
#ifndef SOFTPT_WITNESS_H
#define SOFTPT_WITNESS_H

#include "flow/branches.h"
#include "flow/counts.h"
#include "pt/encoder.h"
#include "reference.h"

/* Which sinks there are. */
struct witness_setup {
	struct spt_enc_config packets;
	struct spt_ranges ranges;
	u16 counts;
	u16 branch_filter;
};

/* What the sinks were told since witness_start(), from instruction @first of @reference on. */
struct witness {
	const struct witness_setup *setup;
	const struct reference *reference;
	size_t first;
	struct spt_flow flow;
	struct spt_demand demand;
	struct spt_encoder encoder;
	struct spt_counts counts;
	struct spt_branches branches;
	u8 trace[1 << 20];
};

void witness_start(struct witness *witness, const struct witness_setup *setup,
		   const struct reference *reference, size_t first);

/* Ends the flow, and fails the test unless the sinks saw just the instructions before @end. */
void witness_check(struct witness *witness, const struct program *program, size_t end);

#endif /* SOFTPT_WITNESS_H */
