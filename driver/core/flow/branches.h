/* SPDX-License-Identifier: GPL-2.0 */
/* The sink that keeps a thread's last taken branches, or its open calls. */
#ifndef SOFTPT_FLOW_BRANCHES_H
#define SOFTPT_FLOW_BRANCHES_H

#include "flow.h"

/* The most branches that are read at once. */
#define SPT_BRANCH_DEPTH	32U
/* More are kept, so that the outer calls are still there after a deep recursion. */
#define SPT_BRANCH_SLOTS	128U

/* A branch's kind is its enum spt_transfer, or for some far ones, one of these. */
#define SPT_BRANCH_FAR_CALL	(SPT_FLOW_KERNEL + 1)
#define SPT_BRANCH_FAR_RETURN	(SPT_FLOW_KERNEL + 2)

/* A filter has a bit for each kind that it keeps, or is SPT_BRANCH_CALL_STACK. */
#define SPT_BRANCH_CALLS	(BIT(SPT_FLOW_CALL) | BIT(SPT_FLOW_CALL_INDIRECT) | \
				 BIT(SPT_BRANCH_FAR_CALL))
#define SPT_BRANCH_RETURNS	(BIT(SPT_FLOW_RETURN) | BIT(SPT_BRANCH_FAR_RETURN))
#define SPT_BRANCH_ANY		(SPT_BRANCH_CALLS | SPT_BRANCH_RETURNS | BIT(SPT_FLOW_TAKEN) | \
				 BIT(SPT_FLOW_JUMP) | BIT(SPT_FLOW_JUMP_INDIRECT) | \
				 BIT(SPT_FLOW_FAR))
#define SPT_BRANCH_CALL_STACK	BIT(15)

/**
 * struct spt_branch - a branch that was taken
 * @from: its address
 * @to: its target
 * @len: in bytes
 * @kind: see SPT_BRANCH_FAR_CALL
 */
struct spt_branch {
	u64 from;
	u64 to;
	u8 len;
	u8 kind;
};

/**
 * struct spt_branches - the branches of one thread; it lasts from run to run
 * @sink: for spt_flow_add(). All other fields are private.
 * @filter: from spt_branches_init()
 * @top: the newest is just below this index of @slots, which wraps
 * @nr: how many are in use
 * @patience: how many more calls this run may look at for returns that skip some
 * @last: the last instruction, if that ran outside a cache. It is not in @slots yet.
 * @slots: a ring
 */
struct spt_branches {
	struct spt_sink sink;
	u16 filter;
	unsigned int top;
	unsigned int nr;
	unsigned int patience;
	struct spt_branch last;
	struct spt_branch slots[SPT_BRANCH_SLOTS];
};

void spt_branches_init(struct spt_branches *branches, u16 filter);

/* Add to @demand what one sink with @filter needs. */
static inline void spt_branches_demand(u16 filter, struct spt_demand *demand)
{
	if (filter == SPT_BRANCH_CALL_STACK) {
		demand->call_stacks++;
	} else {
		demand->branch_stacks++;
		demand->transfers |= filter;
	}
}

/* Instructions have run unseen. */
static inline void spt_branches_clear(struct spt_branches *branches)
{
	branches->nr = 0;
	branches->last.kind = SPT_FLOW_NONE;
}

static inline bool spt_branches_empty(const struct spt_branches *branches)
{
	return !branches->nr && branches->last.kind == SPT_FLOW_NONE;
}

/*
 * How many branches can be read. Like a sample's registers, they are from before the instruction
 * that was last stepped, until the next spt_flow_resume().
 */
static inline unsigned int spt_branches_count(const struct spt_branches *branches)
{
	return min(branches->nr, SPT_BRANCH_DEPTH);
}

/* One of those; the newest has an @age of 0. */
static inline const struct spt_branch *spt_branches_get(const struct spt_branches *branches,
							unsigned int age)
{
	return &branches->slots[(branches->top - 1 - age) % SPT_BRANCH_SLOTS];
}

#endif /* SOFTPT_FLOW_BRANCHES_H */
