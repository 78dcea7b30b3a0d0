// SPDX-License-Identifier: GPL-2.0
/* Lends a process's caches to its threads, keeps them current, and tears them down. */
#include <linux/delay.h>
#include <linux/hashtable.h>
#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "../params.h"
#include "area.h"
#include "engine.h"

/* Beyond one for each CPU, for a process whose events want different code. */
#define SPARE_AREAS	3
/* An area that is no larger has nothing to give up. */
#define SMALL_AREA	SZ_512K
#define RETRY_DELAY	(HZ / 50)

static DEFINE_HASHTABLE(spaces, 8);
static DEFINE_SPINLOCK(spaces_lock);	/* for changes to the table */
static struct workqueue_struct *reaper_queue;

static bool overlap(struct spt_span a, struct spt_span b)
{
	return a.start < b.end && b.start < a.end;
}

static void widen(struct spt_span *span, struct spt_span more)
{
	span->start = span->end ? min(span->start, more.start) : more.start;
	span->end = max(span->end, more.end);
}

static bool is_current(const struct spt_area *area)
{
	return !area->broken && !area->stale.end;
}

static void sync_cpu(void *unused)
{
	spt_engine_sync();
}

/* Get every thread out of the areas that are not current. None can go back in. */
static void evict(struct spt_space *space)
{
	struct spt_area *area;
	int cpu;

	do {
		cpu = -1;
		raw_spin_lock_irq(&space->lock);
		list_for_each_entry(area, &space->areas, link)
			if (area->running && !is_current(area))
				cpu = area->cpu;
		raw_spin_unlock_irq(&space->lock);
	} while (cpu >= 0 && !smp_call_function_single(cpu, sync_cpu, NULL, true));
}

static bool hits_mapping(struct spt_area *area, struct spt_span changed)
{
	u64 base = READ_ONCE(area->cache.base);

	if (!base || !overlap(changed, (struct spt_span){ base, base + spt_area_size(area) }))
		return false;
	area->broken = true;
	return true;
}

static bool hits_source(struct spt_area *area, struct spt_span changed)
{
	unsigned int i;

	for (i = 0; i < area->nr_watched; i++) {
		if (overlap(changed, area->watched[i])) {
			widen(&area->stale, changed);
			return true;
		}
	}
	return false;
}

static void invalidate(struct mmu_notifier *notifier, const struct mmu_notifier_range *range,
		       bool (*hits)(struct spt_area *, struct spt_span))
{
	struct spt_space *space = container_of(notifier, struct spt_space, notifier);
	struct spt_area *area;
	bool running = false;

	raw_spin_lock_irq(&space->lock);
	list_for_each_entry(area, &space->areas, link)
		if (hits(area, (struct spt_span){ range->start, range->end }))
			running |= area->running;
	raw_spin_unlock_irq(&space->lock);
	if (running)
		evict(space);
}

/* A thread has to be out of a cache before its pages go. */
static int on_change_start(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	invalidate(notifier, range, hits_mapping);
	return 0;
}

/* Not at the start: the old code could be copied again until the change is made. */
static void on_change_end(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	invalidate(notifier, range, hits_source);
}

void spt_area_watch(struct spt_area *area, u64 start, u64 end)
{
	struct spt_span span = { start, end };
	unsigned int i;

	/* Only the borrower writes these. */
	for (i = 0; i < area->nr_watched; i++)
		if (area->watched[i].start <= start && end <= area->watched[i].end)
			return;

	raw_spin_lock_irq(&area->space->lock);
	if (area->nr_watched < SPT_MAX_WATCHED)
		area->nr_watched++;
	widen(&area->watched[area->nr_watched - 1], span);
	raw_spin_unlock_irq(&area->space->lock);
}

static void condemn(struct spt_space *space)
{
	lockdep_assert_held(&spaces_lock);

	if (space->dying)
		return;
	raw_spin_lock_irq(&space->lock);
	space->dying = true;
	raw_spin_unlock_irq(&space->lock);
	hash_del_rcu(&space->node);
	queue_work(reaper_queue, &space->reaper);
}

/* Called as the address space ends, and when we unregister from one that lives on. */
static void on_release(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	if (!atomic_read(&mm->mm_users))
		spt_areas_disown(mm);
	spin_lock(&spaces_lock);
	condemn(container_of(notifier, struct spt_space, notifier));
	spin_unlock(&spaces_lock);
}

static const struct mmu_notifier_ops notifier_ops = {
	.release		= on_release,
	.invalidate_range_start	= on_change_start,
	.invalidate_range_end	= on_change_end,
};

static void remove_area(struct spt_area *area)
{
	struct spt_space *space = area->space;

	raw_spin_lock_irq(&space->lock);
	list_del(&area->link);
	space->nr_areas--;
	raw_spin_unlock_irq(&space->lock);
	spt_area_destroy(area);
}

static void reap(struct work_struct *work)
{
	struct spt_space *space = container_of(work, struct spt_space, reaper);
	struct mm_struct *mm = space->notifier.mm;
	struct spt_area *area, *next;
	bool alive, busy;

	/* Polled: areas come back under the scheduler's lock, where nobody can be woken. */
	for (;;) {
		raw_spin_lock_irq(&space->lock);
		list_for_each_entry(area, &space->areas, link)
			area->broken = true;
		busy = space->nr_users;
		raw_spin_unlock_irq(&space->lock);
		if (!busy)
			break;
		evict(space);
		msleep(20);
	}

	alive = mmget_not_zero(mm);
	if (alive)
		kthread_use_mm(mm);
	list_for_each_entry_safe(area, next, &space->areas, link)
		remove_area(area);
	if (alive) {
		kthread_unuse_mm(mm);
		mmput(mm);
	}
	mmu_notifier_unregister(&space->notifier, mm);
	kfree_rcu(space, rcu);
}

/* The caller is in an RCU read-side section, or has interrupts off. */
static struct spt_space *find_space(void)
{
	struct spt_space *space;

	hash_for_each_possible_rcu(spaces, space, node, (unsigned long)current->mm, true)
		if (space->notifier.mm == current->mm)
			return space;
	return NULL;
}

static void create_space(void)
{
	struct spt_space *space = kzalloc(sizeof(*space), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	struct spt_plan plan;

	if (!space)
		return;
	space->notifier.ops = &notifier_ops;
	space->limit = (size_t)READ_ONCE(spt_param_cache_mb) * SZ_1M;
	space->retry_at = jiffies;
	INIT_WORK(&space->reaper, reap);
	raw_spin_lock_init(&space->lock);
	INIT_LIST_HEAD(&space->areas);
	if (mmu_notifier_register(&space->notifier, current->mm)) {
		kfree(space);
		return;
	}

	/* The events may have gone while we slept. One that goes after this will find it. */
	spin_lock(&spaces_lock);
	local_irq_disable();
	spt_observers_plan(&plan);
	local_irq_enable();
	space->owner = plan.owner;
	if (!plan.owner || find_space())
		condemn(space);
	else
		hash_add_rcu(spaces, &space->node, (unsigned long)current->mm);
	spin_unlock(&spaces_lock);
}

/* An idle area for @config; if there are several, the one that is warm on this CPU. */
static struct spt_area *pick(struct spt_space *space, const struct spt_cache_config *config)
{
	struct spt_area *area, *found = NULL;

	list_for_each_entry(area, &space->areas, link) {
		if (area->borrowed || memcmp(&area->cache.config, config, sizeof(*config)))
			continue;
		if (area->cpu == smp_processor_id())
			return area;
		found = found ?: area;
	}
	return found;
}

static void lend(struct spt_area *area)
{
	area->borrowed = true;
	area->cpu = smp_processor_id();
	list_move(&area->link, &area->space->areas);
}

struct spt_area *spt_area_borrow(const struct spt_cache_config *config, u64 owner)
{
	struct spt_space *space = find_space();
	struct spt_area *area;

	if (!space)
		return NULL;

	raw_spin_lock(&space->lock);
	area = space->dying ? NULL : pick(space, config);
	if (area && is_current(area)) {
		lend(area);
		area->running = true;
		space->nr_users++;
		space->owner = owner;
	} else {
		area = NULL;
	}
	raw_spin_unlock(&space->lock);
	return area;
}

static void leave_space(struct spt_space *space, struct spt_area *area)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&space->lock, flags);
	if (area) {
		area->borrowed = false;
		area->running = false;
		WRITE_ONCE(area->faulting, NULL);
	}
	space->nr_users--;
	raw_spin_unlock_irqrestore(&space->lock, flags);
}

void spt_area_keep_for_fault(struct spt_area *area)
{
	raw_spin_lock(&area->space->lock);
	area->running = false;
	WRITE_ONCE(area->faulting, current);
	raw_spin_unlock(&area->space->lock);
}

void spt_area_return(struct spt_area *area)
{
	leave_space(area->space, area);
}

/* Become a user of the current space, and borrow an area for @config if one is idle. */
static struct spt_space *join_space(const struct spt_cache_config *config, struct spt_area **area)
{
	struct spt_space *space;
	bool joined = false;

	local_irq_disable();
	space = find_space();
	if (space) {
		raw_spin_lock(&space->lock);
		joined = !space->dying;
		space->nr_users += joined;
		*area = joined ? pick(space, config) : NULL;
		if (*area)
			lend(*area);
		raw_spin_unlock(&space->lock);
	}
	local_irq_enable();
	return joined ? space : NULL;
}

static struct spt_area *add_area(struct spt_space *space, const struct spt_cache_config *config)
{
	struct spt_area *area;

	/* A process at its limits is stepped, which must not cost a try for each step. */
	if (time_is_after_jiffies(READ_ONCE(space->retry_at)) ||
	    READ_ONCE(space->nr_areas) >= num_online_cpus() + SPARE_AREAS)
		return NULL;
	area = kzalloc(sizeof(*area), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!area)
		return NULL;
	area->space = space;

	/* On the list before it is mapped, so that no change to the mapping is missed. */
	raw_spin_lock_irq(&space->lock);
	INIT_LIST_HEAD(&area->link);
	lend(area);
	space->nr_areas++;
	raw_spin_unlock_irq(&space->lock);

	if (!spt_area_setup(area, config))
		return area;

	remove_area(area);
	WRITE_ONCE(space->retry_at, jiffies + RETRY_DELAY);
	WRITE_ONCE(space->starved, atomic_long_read(&space->bytes) + SMALL_AREA > space->limit);
	return NULL;
}

/* Take the idle area that has been so longest, whatever code it holds. */
static struct spt_area *convert_area(struct spt_space *space, const struct spt_cache_config *config)
{
	struct spt_area *area, *found = NULL;

	raw_spin_lock_irq(&space->lock);
	list_for_each_entry(area, &space->areas, link)
		if (!area->borrowed)
			found = area;
	if (found)
		lend(found);
	raw_spin_unlock_irq(&space->lock);

	if (found)
		spt_cache_reset(&found->cache, config);
	return found;
}

/* Forget the code that has changed. Returns false if the area should go instead. */
static bool update_area(struct spt_area *area)
{
	struct spt_space *space = area->space;
	struct spt_span stale;
	bool keep;

	raw_spin_lock_irq(&space->lock);
	stale = area->stale;
	area->stale = (struct spt_span){};
	keep = !area->broken;
	if (space->starved && area->bytes > SMALL_AREA &&
	    area->bytes > space->limit / (space->nr_areas + 1)) {
		space->starved = false;
		keep = false;
	}
	raw_spin_unlock_irq(&space->lock);

	if (keep && stale.end)
		spt_cache_invalidate(&area->cache, stale.start, stale.end - 1);
	return keep;
}

struct spt_area *spt_area_provide(const struct spt_cache_config *config)
{
	struct spt_area *area = NULL;
	struct spt_space *space = join_space(config, &area);

	if (!space) {
		create_space();
		space = join_space(config, &area);
		if (!space)
			return NULL;
	}

	area = area ?: add_area(space, config) ?: convert_area(space, config);
	if (area && !update_area(area)) {
		remove_area(area);
		area = add_area(space, config);
	}
	if (!area)
		leave_space(space, NULL);
	return area;
}

/* If another event still watches such a process, it gets new caches. */
void spt_engine_forget(u64 owner)
{
	struct spt_space *space;
	struct hlist_node *next;
	unsigned int bucket;

	spin_lock(&spaces_lock);
	hash_for_each_safe(spaces, bucket, next, space, node)
		if (READ_ONCE(space->owner) == owner)
			condemn(space);
	spin_unlock(&spaces_lock);
}

int spt_spaces_init(void)
{
	reaper_queue = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND, 0);
	return reaper_queue ? 0 : -ENOMEM;
}

/* Each space was condemned with its owner; this waits for the reapers. */
void spt_spaces_exit(void)
{
	destroy_workqueue(reaper_queue);
}
