// SPDX-License-Identifier: GPL-2.0
/* Branch stacks in perf's terms: a counter's filter, and the entries of its samples. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/percpu.h>

#include "count.h"

/* A per-CPU event cannot know how many threads it will see. */
#define THREADS_PER_CPU	32

#define BRANCH(name)	PERF_SAMPLE_BRANCH_##name
/* The bits of branch_sample_type that do not select branches. */
#define OPTIONS		(BRANCH(PLM_ALL) | BRANCH(NO_FLAGS) | BRANCH(NO_CYCLES) | \
			 BRANCH(TYPE_SAVE) | BRANCH(HW_INDEX) | BRANCH(PRIV_SAVE))

static const struct {
	u64 type;
	u16 filter;
} filters[] = {
	{ BRANCH(ANY),		SPT_BRANCH_ANY },
	{ BRANCH(ANY_CALL),	SPT_BRANCH_CALLS },
	{ BRANCH(ANY_RETURN),	SPT_BRANCH_RETURNS },
	{ BRANCH(IND_CALL),	BIT(SPT_FLOW_CALL_INDIRECT) },
	{ BRANCH(IND_JUMP),	BIT(SPT_FLOW_JUMP_INDIRECT) },
	{ BRANCH(COND),		BIT(SPT_FLOW_TAKEN) },
	{ BRANCH(CALL),		BIT(SPT_FLOW_CALL) },
	{ BRANCH(CALL_STACK),	SPT_BRANCH_CALL_STACK },
};

static const u8 types[SPT_BRANCH_FAR_RETURN + 1] = {
	[SPT_FLOW_TAKEN]		= PERF_BR_COND,
	[SPT_FLOW_JUMP]			= PERF_BR_UNCOND,
	[SPT_FLOW_CALL]			= PERF_BR_CALL,
	[SPT_FLOW_JUMP_INDIRECT]	= PERF_BR_IND,
	[SPT_FLOW_CALL_INDIRECT]	= PERF_BR_IND_CALL,
	[SPT_FLOW_RETURN]		= PERF_BR_RET,
	[SPT_FLOW_FAR]			= PERF_BR_UNKNOWN,
	[SPT_BRANCH_FAR_CALL]		= PERF_BR_CALL,
	[SPT_BRANCH_FAR_RETURN]		= PERF_BR_RET,
};

struct stack_storage {
	u64 words[(sizeof(struct perf_branch_stack) +
		   SPT_BRANCH_DEPTH * sizeof(struct perf_branch_entry)) / sizeof(u64)];
};

/* For the sample that is being written. Interrupts are off, so one for each CPU is enough. */
static DEFINE_PER_CPU(struct stack_storage, stack_storage);

/*
 * Converts branch_sample_type to a filter for spt_branches_init(). Returns 0 if the event needs no
 * branch stack, or a negative errno. perf_copy_attr() has filled in a missing privilege level.
 */
int spt_branch_filter(struct perf_event *event)
{
	u64 type = event->attr.branch_sample_type, left = type & ~(u64)OPTIONS;
	unsigned int i;
	u16 filter = 0;

	if (!has_branch_stack(event))
		return 0;
	for (i = 0; i < ARRAY_SIZE(filters); i++) {
		filter |= left & filters[i].type ? filters[i].filter : 0;
		left &= ~filters[i].type;
	}
	if (left)
		return spt_refuse(EOPNOTSUPP, "branch_sample_type %#llx is not supported", left);
	if (!(type & BRANCH(USER)))
		return spt_refuse(EOPNOTSUPP, "only user mode's branches are seen");
	if (!filter)
		return spt_refuse(EINVAL, "branch_sample_type names no kind of branch");
	if (filter & SPT_BRANCH_CALL_STACK && filter != SPT_BRANCH_CALL_STACK)
		return spt_refuse(EINVAL, "a call stack cannot be filtered");
	return is_sampling_event(event) ? filter : 0;
}

static unsigned int nr_histories(const struct spt_counter *counter)
{
	return counter->per_cpu ? THREADS_PER_CPU : 1;
}

/* Joins the history pool for @filter, which is not 0. May sleep. */
int spt_branch_stack_init(struct spt_counter *counter, u16 filter)
{
	counter->per_cpu = !counter->event->hw.target;
	counter->pool = spt_history_join(counter->observer.cred, filter, nr_histories(counter));
	return counter->pool ? 0 : -ENOMEM;
}

void spt_branch_stack_destroy(struct spt_counter *counter)
{
	spt_history_leave(counter->pool, nr_histories(counter));
}

/*
 * The current thread's branches in perf's format, valid until the next call on this CPU; NULL if
 * @counter samples none. Called from the report of a run whose plan included @counter.
 */
struct perf_branch_stack *spt_branch_stack_make(const struct spt_counter *counter)
{
	struct perf_branch_stack *stack = (void *)this_cpu_ptr(&stack_storage);
	const struct spt_branches *branches;
	unsigned int i;

	if (!counter->pool)
		return NULL;
	branches = spt_history_current(counter->pool_cpu);
	stack->nr = spt_branches_count(branches);
	stack->hw_idx = -1ULL;
	for (i = 0; i < stack->nr; i++) {
		const struct spt_branch *branch = spt_branches_get(branches, i);
		struct perf_branch_entry *entry = &stack->entries[i];

		/* Zero says that prediction, speculation and cycles are unknown. */
		memset(entry, 0, sizeof(*entry));
		entry->from = branch->from;
		entry->to = branch->to;
		entry->type = types[branch->kind];
		if (counter->event->attr.branch_sample_type & BRANCH(PRIV_SAVE))
			entry->priv = PERF_BR_PRIV_USER;
	}
	return stack;
}
