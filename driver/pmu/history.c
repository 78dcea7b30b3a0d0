// SPDX-License-Identifier: GPL-2.0
/*
 * Where each thread's branches are kept, from one context switch to the next.
 *
 * They cannot be in an event: perf record opens one for each CPU, a per-CPU event sees many
 * threads, and perf_event_context_sched_out() swaps events between threads. So all events with
 * the same opener and filter share a pool, in which a thread finds its history. Each event
 * preallocates some, as none can be allocated under the run queue's lock.
 *
 * A history is invalid if its thread has since run where no event of the pool saw it. We detect
 * that by the thread's count of context switches or, if it kept the CPU, by its user registers.
 */
#include <linux/rbtree.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>

#include "history.h"

/* The last branches of one thread. */
struct spt_history {
	struct rb_node node;		/* in pool->by_task while saved for a thread */
	struct list_head link;		/* in pool->lru unless a CPU is using it */
	const struct task_struct *task;	/* only for comparing */
	u64 start_time;			/* detects a reused task_struct */
	u64 exec_id;			/* detects an exec */
	unsigned long switches;		/* the thread's context switches when saved */
	struct pt_regs regs;		/* its user registers when saved */
	struct spt_branches branches;
};

/* The histories of all events that have the same opener and filter. */
struct spt_history_pool {
	struct list_head link;		/* in pools, under pools_lock */
	const struct cred *opener;	/* only for comparing; the events pin it */
	u16 filter;			/* as for spt_branches_init() */
	unsigned long size;		/* the number of histories, under pools_lock */
	/* Protects the rest. Nests inside the run queue's lock and a perf context's. */
	raw_spinlock_t lock;
	struct rb_root by_task;		/* the saved histories */
	struct list_head lru;		/* empty histories, then saved ones, oldest first */
};

static LIST_HEAD(pools);
static DEFINE_MUTEX(pools_lock);

static int compare_task(const void *task, const struct rb_node *node)
{
	const void *other = rb_entry(node, struct spt_history, node)->task;

	return (task > other) - (task < other);
}

static bool task_less(struct rb_node *node, const struct rb_node *other)
{
	return compare_task(rb_entry(node, struct spt_history, node)->task, other) < 0;
}

static struct spt_history *detach(struct spt_history_pool *pool, struct spt_history *history)
{
	list_del(&history->link);
	if (!RB_EMPTY_NODE(&history->node))
		rb_erase(&history->node, &pool->by_task);
	RB_CLEAR_NODE(&history->node);
	return history;
}

/* The list is never empty here: each event adds a history, and keeps at most one in use. */
static struct spt_history *detach_oldest(struct spt_history_pool *pool)
{
	return detach(pool, list_first_entry(&pool->lru, struct spt_history, link));
}

static struct spt_history *detach_current(struct spt_history_pool *pool)
{
	struct rb_node *node = rb_find(current, &pool->by_task, compare_task);

	return node ? detach(pool, rb_entry(node, struct spt_history, node)) : NULL;
}

static unsigned long current_switches(void)
{
	return current->nvcsw + current->nivcsw;
}

/* Gives the current thread's history back to the pool. An empty or dead one is reused first. */
static void save_history(struct spt_history_pool *pool, struct spt_history *history)
{
	if (spt_branches_empty(&history->branches) || current->flags & PF_EXITING) {
		list_add(&history->link, &pool->lru);
		return;
	}
	history->switches = current_switches();
	history->regs = *task_pt_regs(current);
	rb_add(&history->node, &pool->by_task, task_less);
	list_add_tail(&history->link, &pool->lru);
}

static struct spt_history_pool *find_pool(const struct cred *opener, u16 filter)
{
	struct spt_history_pool *pool;

	list_for_each_entry(pool, &pools, link)
		if (pool->opener == opener && pool->filter == filter)
			return pool;

	pool = kzalloc(sizeof(*pool), GFP_KERNEL_ACCOUNT);
	if (!pool)
		return NULL;
	pool->opener = opener;
	pool->filter = filter;
	raw_spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->lru);
	list_add(&pool->link, &pools);
	return pool;
}

/**
 * spt_history_join() - find or create a new event's pool, and add histories to it
 * @opener: the event's credentials, which it must keep until spt_history_leave()
 * @filter: as for spt_branches_init()
 * @nr: how many histories to add; at least one
 *
 * Context: May sleep. Takes pools_lock.
 * Return: the pool, or NULL if out of memory.
 */
struct spt_history_pool *spt_history_join(const struct cred *opener, u16 filter, unsigned int nr)
{
	struct spt_history_pool *pool = NULL;
	struct spt_history *history, *next;
	LIST_HEAD(histories);
	unsigned int i;

	for (i = 0; i < nr; i++) {
		history = kzalloc(sizeof(*history), GFP_KERNEL_ACCOUNT);
		if (!history)
			goto out;
		RB_CLEAR_NODE(&history->node);
		list_add(&history->link, &histories);
	}

	mutex_lock(&pools_lock);
	pool = find_pool(opener, filter);
	if (pool) {
		pool->size += nr;
		raw_spin_lock_irq(&pool->lock);
		list_splice_init(&histories, &pool->lru);
		raw_spin_unlock_irq(&pool->lock);
	}
	mutex_unlock(&pools_lock);
out:
	list_for_each_entry_safe(history, next, &histories, link)
		kfree(history);
	return pool;
}

/* Undoes spt_history_join(), with the same @nr. The event must be on no CPU. May sleep. */
void spt_history_leave(struct spt_history_pool *pool, unsigned int nr)
{
	struct spt_history *history;

	mutex_lock(&pools_lock);
	for (; nr; nr--, pool->size--) {
		raw_spin_lock_irq(&pool->lock);
		history = detach_oldest(pool);
		raw_spin_unlock_irq(&pool->lock);
		kfree(history);
	}
	if (!pool->size) {
		list_del(&pool->link);
		kfree(pool);
	}
	mutex_unlock(&pools_lock);
}

u16 spt_history_filter(const struct spt_history_pool *pool)
{
	return pool->filter;
}

/* The first of @pool's counters has come to this CPU. Called from pmu->add(), outside a run. */
void spt_history_start(struct spt_history_cpu *pc, struct spt_history_pool *pool)
{
	struct spt_history *history;
	struct rb_node *node;

	pc->pool = pool;
	raw_spin_lock(&pool->lock);
	node = rb_find(current, &pool->by_task, compare_task);
	history = rb_entry_safe(node, struct spt_history, node);
	/* Changed registers mean that the thread has run user code since its history was saved. */
	if (history && memcmp(&history->regs, task_pt_regs(current), sizeof(history->regs)))
		list_add(&detach(pool, history)->link, &pool->lru);
	raw_spin_unlock(&pool->lock);
}

/* The last of the pool's counters has left this CPU. Called from pmu->del(), outside a run. */
void spt_history_stop(struct spt_history_cpu *pc)
{
	if (pc->history) {
		raw_spin_lock(&pc->pool->lock);
		save_history(pc->pool, pc->history);
		raw_spin_unlock(&pc->pool->lock);
	}
	*pc = (struct spt_history_cpu){};
}

/* Called from the sched_switch tracepoint, when __schedule() has already counted the switch. */
void spt_history_sched_out(struct spt_history_cpu *pc)
{
	struct spt_history *history = pc->history;

	if (current->flags & PF_KTHREAD)
		return;
	raw_spin_lock(&pc->pool->lock);
	/*
	 * A thread that never reached user mode in this time slice has missed no branches. Save its
	 * history again with the new count of switches, unless it was stale already.
	 */
	if (!history) {
		history = detach_current(pc->pool);
		if (history && history->switches + 1 != current_switches())
			spt_branches_clear(&history->branches);
	}
	if (history)
		save_history(pc->pool, history);
	raw_spin_unlock(&pc->pool->lock);
	pc->history = NULL;
}

/**
 * spt_history_take() - get the current thread's history for a run, or an empty one
 * @pc: this CPU's state for the pool
 *
 * The caller must add the result to the run's flow or else clear it, or it would miss branches.
 *
 * Context: The user-return notifier. Takes the pool's lock.
 * Return: the sink, which this CPU owns until spt_history_sched_out() or spt_history_stop().
 */
struct spt_branches *spt_history_take(struct spt_history_cpu *pc)
{
	struct spt_history *history = pc->history;
	bool valid = true;

	if (!history) {
		raw_spin_lock(&pc->pool->lock);
		history = detach_current(pc->pool);
		valid = history && history->switches == current_switches();
		history = history ?: detach_oldest(pc->pool);
		raw_spin_unlock(&pc->pool->lock);
		pc->history = history;
	}
	if (!valid || history->start_time != current->start_time ||
	    history->exec_id != current->self_exec_id) {
		history->task = current;
		history->start_time = current->start_time;
		history->exec_id = current->self_exec_id;
		spt_branches_init(&history->branches, pc->pool->filter);
	}
	return &history->branches;
}

/* What spt_history_take() last returned; NULL if this CPU has given it back since. */
struct spt_branches *spt_history_current(const struct spt_history_cpu *pc)
{
	return pc->history ? &pc->history->branches : NULL;
}
