// SPDX-License-Identifier: GPL-2.0
/* What each class of instruction means to the trace and to the counters. */
#include "flow.h"
#include "../pt/encoder.h"

#define COUNT(name)	BIT(SPT_COUNT_##name)
#define TAKEN		(COUNT(BRANCHES) | COUNT(TAKEN))
#define CONDITIONAL	(COUNT(BRANCHES) | COUNT(CONDITIONAL))

static const struct {
	u16 counts;
	u8 transfer;
} meanings[SPT_IN_PLACE + 1] = {
	[SPT_JCC]		= { CONDITIONAL, SPT_FLOW_NOT_TAKEN },
	[SPT_LOOP]		= { CONDITIONAL, SPT_FLOW_NOT_TAKEN },
	[SPT_JMP]		= { TAKEN, SPT_FLOW_JUMP },
	[SPT_JMP_INDIRECT]	= { TAKEN | COUNT(INDIRECT), SPT_FLOW_JUMP_INDIRECT },
	[SPT_CALL]		= { TAKEN | COUNT(CALLS), SPT_FLOW_CALL },
	[SPT_CALL_INDIRECT]	= { TAKEN | COUNT(CALLS) | COUNT(INDIRECT),
				    SPT_FLOW_CALL_INDIRECT },
	[SPT_RET]		= { TAKEN | COUNT(RETURNS), SPT_FLOW_RETURN },
	[SPT_FAR_JMP]		= { TAKEN, SPT_FLOW_FAR },
	[SPT_FAR_CALL]		= { TAKEN | COUNT(CALLS), SPT_FLOW_FAR },
	[SPT_FAR_RET]		= { TAKEN | COUNT(RETURNS), SPT_FLOW_FAR },
	[SPT_IRET]		= { TAKEN, SPT_FLOW_FAR },
	[SPT_SYSCALL]		= { 0, SPT_FLOW_KERNEL },
	[SPT_INT]		= { 0, SPT_FLOW_KERNEL },
	[SPT_INT3]		= { 0, SPT_FLOW_KERNEL },
};

struct spt_retired spt_flow_classify(const struct spt_insn *insn, bool taken)
{
	struct spt_retired retired = {
		.counts = COUNT(INSTRUCTIONS) | meanings[insn->class].counts,
		.transfer = meanings[insn->class].transfer,
		.len = insn->len,
	};

	if (taken && retired.transfer == SPT_FLOW_NOT_TAKEN) {
		retired.transfer = SPT_FLOW_TAKEN;
		retired.counts |= COUNT(TAKEN);
	}
	if (insn->flags & SPT_INSN_LOAD)
		retired.counts |= COUNT(LOADS);
	if (insn->flags & SPT_INSN_STORE)
		retired.counts |= COUNT(STORES);
	return retired;
}

void spt_flow_count(struct spt_flow *flow, struct spt_retired insn)
{
	unsigned int bits;

	for (bits = insn.counts & flow->wanted; bits; bits &= bits - 1)
		flow->counts[__builtin_ctz(bits)]++;
}

void spt_flow_retire(struct spt_flow *flow, struct spt_retired insn, u64 next, enum spt_mode mode)
{
	spt_flow_count(flow, insn);
	if (flow->enc)
		spt_enc_retire(flow->enc, insn, next, mode);
}
