// SPDX-License-Identifier: GPL-2.0
/*
 * Where each thread's branches are kept, from one context switch to the next.
 *
 * They cannot be in an event: perf record opens one for each CPU, a per-CPU event sees many
 * threads, and perf_event_context_sched_out() swaps events between threads. So all events with
 * the same opener and filter share a pool, in which a thread finds its history. Each event brings
 * some histories along, as none can be allocated under the run queue's lock.
 *
 * A thread may have run where no event of the pool saw it. Its history is then of no use. That
 * shows in its count of context switches or, within one turn on a CPU, in its registers.
 */
#include <linux/rbtree.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>

#include "history.h"

/**
 * struct spt_history - the branches of one thread
 * @node: in the pool's tree, while it waits there for that thread
 * @link: in the pool's list, unless a CPU has it
 * @task: the thread; only for comparing
 * @start_time: tells it from an earlier one at that address
 * @exec_id: tells its programs apart
 * @switches: its context switches when it was last seen
 * @regs: and its registers
 * @branches: the sink
 */
struct spt_history {
	struct rb_node node;
	struct list_head link;
	const struct task_struct *task;
	u64 start_time;
	u64 exec_id;
	unsigned long switches;
	struct pt_regs regs;
	struct spt_branches branches;
};

/**
 * struct spt_history_pool - the histories of the events that have one opener and one filter
 * @link: in pools
 * @opener: only for comparing; each event has a reference
 * @filter: as for spt_branches_init()
 * @size: how many histories the events have brought; under pools_lock
 * @lock: protects the rest. It nests inside the run queue's and a perf context's.
 * @waiting: by &spt_history.task
 * @idle: the empty ones, then those that wait, the oldest first
 */
struct spt_history_pool {
	struct list_head link;
	const struct cred *opener;
	u16 filter;
	unsigned long size;
	raw_spinlock_t lock;
	struct rb_root waiting;
	struct list_head idle;
};

static LIST_HEAD(pools);
static DEFINE_MUTEX(pools_lock);

static int compare_task(const void *task, const struct rb_node *node)
{
	const void *other = rb_entry(node, struct spt_history, node)->task;

	return (task > other) - (task < other);
}

static bool is_before(struct rb_node *node, const struct rb_node *other)
{
	return compare_task(rb_entry(node, struct spt_history, node)->task, other) < 0;
}

static struct spt_history *detach(struct spt_history_pool *pool, struct spt_history *history)
{
	list_del(&history->link);
	if (!RB_EMPTY_NODE(&history->node))
		rb_erase(&history->node, &pool->waiting);
	RB_CLEAR_NODE(&history->node);
	return history;
}

/* There is always one: a CPU has at most one for each of its events. */
static struct spt_history *detach_oldest(struct spt_history_pool *pool)
{
	return detach(pool, list_first_entry(&pool->idle, struct spt_history, link));
}

static struct spt_history *detach_current(struct spt_history_pool *pool)
{
	struct rb_node *node = rb_find(current, &pool->waiting, compare_task);

	return node ? detach(pool, rb_entry(node, struct spt_history, node)) : NULL;
}

static unsigned long current_switches(void)
{
	return current->nvcsw + current->nivcsw;
}

static void put_back(struct spt_history_pool *pool, struct spt_history *history)
{
	if (spt_branches_empty(&history->branches) || current->flags & PF_EXITING) {
		list_add(&history->link, &pool->idle);
		return;
	}
	history->switches = current_switches();
	history->regs = *task_pt_regs(current);
	rb_add(&history->node, &pool->waiting, is_before);
	list_add_tail(&history->link, &pool->idle);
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
	INIT_LIST_HEAD(&pool->idle);
	list_add(&pool->link, &pools);
	return pool;
}

/**
 * spt_history_join() - find a new event's pool, and add to it
 * @opener: the event's credentials, which it keeps until spt_history_leave()
 * @filter: as for spt_branches_init()
 * @share: how many histories to add; at least one
 *
 * Context: May sleep.
 * Return: the pool, or NULL if memory is short.
 */
struct spt_history_pool *spt_history_join(const struct cred *opener, u16 filter, unsigned int share)
{
	struct spt_history_pool *pool = NULL;
	struct spt_history *history, *next;
	LIST_HEAD(histories);
	unsigned int i;

	for (i = 0; i < share; i++) {
		history = kzalloc(sizeof(*history), GFP_KERNEL_ACCOUNT);
		if (!history)
			goto out;
		RB_CLEAR_NODE(&history->node);
		list_add(&history->link, &histories);
	}

	mutex_lock(&pools_lock);
	pool = find_pool(opener, filter);
	if (pool) {
		pool->size += share;
		raw_spin_lock_irq(&pool->lock);
		list_splice_init(&histories, &pool->idle);
		raw_spin_unlock_irq(&pool->lock);
	}
	mutex_unlock(&pools_lock);
out:
	list_for_each_entry_safe(history, next, &histories, link)
		kfree(history);
	return pool;
}

/**
 * spt_history_leave() - undo spt_history_join()
 * @pool: of an event that is on no CPU
 * @share: as that event added
 *
 * Context: May sleep.
 */
void spt_history_leave(struct spt_history_pool *pool, unsigned int share)
{
	struct spt_history *history;

	mutex_lock(&pools_lock);
	for (; share; share--, pool->size--) {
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

/**
 * spt_history_filter() - which branches does a pool keep?
 * @pool: the pool
 *
 * Context: Any.
 * Return: the filter from spt_history_join().
 */
u16 spt_history_filter(const struct spt_history_pool *pool)
{
	return pool->filter;
}

/**
 * spt_history_start() - the first of a pool's counters has come to this CPU
 * @user: this CPU's, unused
 * @pool: the pool
 *
 * Context: pmu->add(), while no engine runs the thread.
 */
void spt_history_start(struct spt_history_user *user, struct spt_history_pool *pool)
{
	struct spt_history *history;
	struct rb_node *node;

	user->pool = pool;
	raw_spin_lock(&pool->lock);
	node = rb_find(current, &pool->waiting, compare_task);
	history = rb_entry_safe(node, struct spt_history, node);
	if (history && memcmp(&history->regs, task_pt_regs(current), sizeof(history->regs)))
		list_add(&detach(pool, history)->link, &pool->idle);
	raw_spin_unlock(&pool->lock);
}

/**
 * spt_history_stop() - the last of a pool's counters has left this CPU
 * @user: this CPU's; unused afterwards
 *
 * Context: pmu->del(), while no engine runs the thread.
 */
void spt_history_stop(struct spt_history_user *user)
{
	if (user->history) {
		raw_spin_lock(&user->pool->lock);
		put_back(user->pool, user->history);
		raw_spin_unlock(&user->pool->lock);
	}
	*user = (struct spt_history_user){};
}

/**
 * spt_history_sched_out() - the current thread is leaving this CPU
 * @user: this CPU's, in use
 *
 * Context: The sched_switch tracepoint, before which __schedule() has counted the switch.
 */
void spt_history_sched_out(struct spt_history_user *user)
{
	struct spt_history *history = user->history;

	if (current->flags & PF_KTHREAD)
		return;
	raw_spin_lock(&user->pool->lock);
	/* It has spent all of this turn in the kernel. */
	if (!history) {
		history = detach_current(user->pool);
		if (history && history->switches + 1 != current_switches())
			spt_branches_clear(&history->branches);
	}
	if (history)
		put_back(user->pool, history);
	raw_spin_unlock(&user->pool->lock);
	user->history = NULL;
}

/**
 * spt_history_take() - get the current thread's branches for a run
 * @user: this CPU's, in use
 *
 * Context: The user-return notifier. The caller adds the result to the flow, or else clears it.
 * Return: the sink, which is this CPU's until spt_history_sched_out() or spt_history_stop().
 */
struct spt_branches *spt_history_take(struct spt_history_user *user)
{
	struct spt_history *history = user->history;
	bool holds = true;

	if (!history) {
		raw_spin_lock(&user->pool->lock);
		history = detach_current(user->pool);
		holds = history && history->switches == current_switches();
		history = history ?: detach_oldest(user->pool);
		raw_spin_unlock(&user->pool->lock);
		user->history = history;
	}
	if (!holds || history->start_time != current->start_time ||
	    history->exec_id != current->self_exec_id) {
		history->task = current;
		history->start_time = current->start_time;
		history->exec_id = current->self_exec_id;
		spt_branches_init(&history->branches, user->pool->filter);
	}
	return &history->branches;
}

/**
 * spt_history_held() - find what spt_history_take() last returned
 * @user: this CPU's
 *
 * Context: Interrupts off.
 * Return: the current thread's branches, or NULL if this CPU does not have them.
 */
struct spt_branches *spt_history_held(const struct spt_history_user *user)
{
	return user->history ? &user->history->branches : NULL;
}
