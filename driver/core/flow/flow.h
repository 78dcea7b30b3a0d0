/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How an engine says what a thread executed, and to whom.
 *
 * An engine reports to a flow, which passes each report to all of its sinks. No
 * function here sleeps or takes a lock; the caller serializes the calls for one flow.
 */
#ifndef SOFTPT_FLOW_H
#define SOFTPT_FLOW_H

#include "../x86/insn.h"
#include "ranges.h"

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

/* Does @insn add to @count, or would it if it branched? */
static inline bool spt_may_count(struct spt_retired insn, enum spt_count count)
{
	return insn.counts & BIT(count) ||
	       (count == SPT_COUNT_TAKEN && insn.counts & BIT(SPT_COUNT_CONDITIONAL));
}

/* Branch and call stacks in one flow. Each adds to the time that a drain keeps interrupts off. */
#define SPT_MAX_STACKS	2

/**
 * struct spt_demand - what the sinks of a flow need of an engine; all zeroes is nothing
 * @ranges: the address filters of the packets, or NULL
 * @tag: the host's; code that was translated under another is not used
 * @budget: for each count in @sampled, how many more make the next sample due
 * @room: bytes of trace that may be written, if @packets
 * @counts: a bit for each enum spt_count that somebody reads
 * @sampled: a bit for each of those that somebody samples
 * @transfers: a bit for each enum spt_transfer that a branch stack keeps
 * @branch_stacks: how many sinks keep the last taken branches
 * @call_stacks: how many keep the open calls; the sum is at most SPT_MAX_STACKS
 * @packets: the encoder needs each branch inside @ranges
 * @retcomp: the encoder compresses returns
 * @compact: it wants a small trace more than a fast one
 * @time: it needs the time at system calls, and where the program reads the TSC
 * @fine_time: and as often as the engine can tell it
 */
struct spt_demand {
	const struct spt_ranges *ranges;
	u64 tag;
	u64 budget[SPT_NR_COUNTS];
	size_t room;
	u16 counts;
	u16 sampled;
	u16 transfers;
	u8 branch_stacks;
	u8 call_stacks;
	bool packets;
	bool retcomp;
	bool compact;
	bool time;
	bool fine_time;
};

struct spt_log;
struct spt_sink;

/**
 * struct spt_sink_ops - what a sink does with retired flow; any of them may be NULL
 * @resume: see spt_flow_resume()
 * @retire: see spt_flow_retire()
 * @time: see spt_flow_time()
 * @translating: see spt_flow_translating()
 * @overhead: see spt_flow_overhead()
 * @interrupt: see spt_flow_interrupt()
 * @ptwrite: see spt_flow_ptwrite()
 * @drain: take all that retired in a code cache. Returns false if the log makes no sense.
 * @syscall: a quicker way to do all of spt_sink_drain_syscall()
 *
 * In the kernel, all are called with interrupts off. jit/window.c has the time that a
 * drain may take for each entry.
 */
struct spt_sink_ops {
	void (*resume)(struct spt_sink *sink, u64 ip, enum spt_mode mode, u64 tsc);
	void (*retire)(struct spt_sink *sink, struct spt_retired insn, u64 ip, u64 next,
		       enum spt_mode next_mode);
	void (*time)(struct spt_sink *sink, u64 tsc, bool exact);
	void (*translating)(struct spt_sink *sink, u64 tsc);
	void (*overhead)(struct spt_sink *sink, u64 since, u64 tsc);
	void (*interrupt)(struct spt_sink *sink, u64 tsc);
	void (*ptwrite)(struct spt_sink *sink, u64 ip, u64 payload, unsigned int size, u64 tsc);
	bool (*drain)(struct spt_sink *sink, const struct spt_log *log);
	bool (*syscall)(struct spt_sink *sink, const struct spt_log *log, u64 tsc);
};

/**
 * struct spt_sink - a consumer of retired flow, to embed in its own state
 * @ops: never NULL
 * @next: in the flow that it was last added to
 */
struct spt_sink {
	const struct spt_sink_ops *ops;
	struct spt_sink *next;
};

/**
 * struct spt_flow - where an engine reports to; all zeroes is an empty one
 * @sinks: a list, in no particular order
 */
struct spt_flow {
	struct spt_sink *sinks;
};

struct spt_retired spt_flow_classify(const struct spt_insn *insn, bool taken);

void spt_flow_add(struct spt_flow *flow, struct spt_sink *sink);
void spt_flow_resume(struct spt_flow *flow, u64 ip, enum spt_mode mode, u64 tsc);
void spt_flow_retire(struct spt_flow *flow, struct spt_retired insn, u64 ip, u64 next,
		     enum spt_mode next_mode);
void spt_flow_time(struct spt_flow *flow, u64 tsc, bool exact);
void spt_flow_translating(struct spt_flow *flow, u64 tsc);
void spt_flow_overhead(struct spt_flow *flow, u64 since, u64 tsc);
void spt_flow_interrupt(struct spt_flow *flow, u64 tsc);
void spt_flow_ptwrite(struct spt_flow *flow, u64 ip, u64 payload, unsigned int size, u64 tsc);

#endif /* SOFTPT_FLOW_H */
