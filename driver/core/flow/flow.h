/* SPDX-License-Identifier: GPL-2.0 */
/* The words in which an engine says what a thread executed. Pure. */
#ifndef SOFTPT_FLOW_H
#define SOFTPT_FLOW_H

#include "../x86/insn.h"

/* The values are softcount's event codes, so they are ABI. */
enum spt_count {
	SPT_COUNT_INSTRUCTIONS,
	SPT_COUNT_BRANCHES,
	SPT_COUNT_TAKEN,
	SPT_COUNT_CONDITIONAL,
	SPT_COUNT_CALLS,
	SPT_COUNT_RETURNS,
	SPT_COUNT_INDIRECT,
	SPT_COUNT_LOADS,
	SPT_COUNT_STORES,
	SPT_NR_COUNTS
};

enum spt_transfer {
	SPT_FLOW_NONE,
	SPT_FLOW_NOT_TAKEN,
	SPT_FLOW_TAKEN,
	SPT_FLOW_JUMP,
	SPT_FLOW_CALL,
	SPT_FLOW_JUMP_INDIRECT,
	SPT_FLOW_CALL_INDIRECT,
	SPT_FLOW_RETURN,
	SPT_FLOW_FAR,
	SPT_FLOW_KERNEL,	/* a system call or a software interrupt */
};

/**
 * struct spt_retired - an instruction that has completed
 * @counts: a bit for each enum spt_count that it adds one to
 * @len: in bytes
 * @transfer: an enum spt_transfer
 */
struct spt_retired {
	u16 counts;
	u8 len;
	u8 transfer;
};

struct spt_encoder;

/**
 * struct spt_flow - where an engine reports to
 * @enc: the trace, or NULL if there is none
 * @wanted: a bit for each of @counts that somebody reads; the rest may be wrong
 * @counts: what has retired since the counters last took their share
 */
struct spt_flow {
	struct spt_encoder *enc;
	u16 wanted;
	u64 counts[SPT_NR_COUNTS];
};

/* @taken matters for conditional branches only. */
struct spt_retired spt_flow_classify(const struct spt_insn *insn, bool taken);

void spt_flow_count(struct spt_flow *flow, struct spt_retired insn);

/* @insn has retired, and the thread goes on at @next, in @mode. */
void spt_flow_retire(struct spt_flow *flow, struct spt_retired insn, u64 next, enum spt_mode mode);

#endif /* SOFTPT_FLOW_H */
