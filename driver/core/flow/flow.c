// SPDX-License-Identifier: GPL-2.0
/* Says what an instruction means to the sinks of a flow, and passes it to them. */
#include "flow.h"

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

/* The counts and the kind of transfer of @insn. @taken matters only for a conditional branch. */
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

/* @sink gets all further reports. It must be in no other flow that is still in use. */
void spt_flow_add(struct spt_flow *flow, struct spt_sink *sink)
{
	if (WARN_ON_ONCE(!sink->ops || flow->sinks == sink))
		return;
	sink->next = flow->sinks;
	flow->sinks = sink;
}

/* The thread is about to run the user-mode instruction at @ip. @tsc is now. */
void spt_flow_resume(struct spt_flow *flow, u64 ip, enum spt_mode mode, u64 tsc)
{
	struct spt_sink *sink;

	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->resume)
			sink->ops->resume(sink, ip, mode, tsc);
}

/*
 * The instruction at @ip has completed, some time after spt_flow_resume(). The thread goes on at
 * @next in @next_mode; after an SPT_FLOW_KERNEL, @next means nothing.
 */
void spt_flow_retire(struct spt_flow *flow, struct spt_retired insn, u64 ip, u64 next,
		     enum spt_mode next_mode)
{
	struct spt_sink *sink;

	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->retire)
			sink->ops->retire(sink, insn, ip, next, next_mode);
}

/*
 * What is reported next happens at @tsc. Unless @exact, a sink may drop that time or round it down
 * if little has passed.
 */
void spt_flow_time(struct spt_flow *flow, u64 tsc, bool exact)
{
	struct spt_sink *sink;

	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->time)
			sink->ops->time(sink, tsc, exact);
}

/*
 * From @tsc on, the thread waits for code to be translated or linked. Call it after
 * spt_flow_resume(). The wait lasts until the next one, or until the thread loses its CPU.
 */
void spt_flow_translating(struct spt_flow *flow, u64 tsc)
{
	struct spt_sink *sink;

	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->translating)
			sink->ops->translating(sink, tsc);
}

/*
 * The driver has kept the thread from running from @since until @tsc, which is now, perhaps on
 * other CPUs. Call it just before spt_flow_resume().
 */
void spt_flow_overhead(struct spt_flow *flow, u64 since, u64 tsc)
{
	struct spt_sink *sink;

	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->overhead)
			sink->ops->overhead(sink, since, tsc);
}

/* The kernel took over before the next instruction, exactly at @tsc. */
void spt_flow_interrupt(struct spt_flow *flow, u64 tsc)
{
	struct spt_sink *sink;

	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->interrupt)
			sink->ops->interrupt(sink, tsc);
}

/*
 * The PTWRITE at @ip is about to retire, exactly at @tsc. Its operand @payload has @size bytes,
 * 4 or 8. Call it before spt_flow_retire() for the same instruction.
 */
void spt_flow_ptwrite(struct spt_flow *flow, u64 ip, u64 payload, unsigned int size, u64 tsc)
{
	struct spt_sink *sink;

	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->ptwrite)
			sink->ops->ptwrite(sink, ip, payload, size, tsc);
}
