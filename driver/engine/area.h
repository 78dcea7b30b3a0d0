/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel's side of the code caches. A process has a pool of them, and a thread
 * borrows one only while it runs: so their number follows the CPUs, not the threads.
 */
#ifndef SOFTPT_ENGINE_AREA_H
#define SOFTPT_ENGINE_AREA_H

#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

#include "../core/jit/cache.h"

#define SPT_MAX_WATCHED	32

/* The addresses from @start up to but not including @end. */
struct spt_span {
	u64 start;
	u64 end;
};

/**
 * struct spt_space - the caches of one address space
 * @node: in the table of spaces, until @dying
 * @notifier: tells of changes to the address space, and holds its mm
 * @limit: on @bytes
 * @bytes: of memory that the areas have
 * @reaper: tears it down
 * @rcu: lookups find it under RCU
 * @lock: for the rest, and for the areas' fields that say so
 * @areas: the most recently used first
 * @nr_areas: how many
 * @nr_users: threads that have borrowed an area or are making one
 * @owner: the event that it last served
 * @retry_at: making an area has failed, and is not tried again before this jiffy
 * @starved: it failed for the limit, so a large area should make way
 * @dying: it lends no more
 */
struct spt_space {
	struct hlist_node node;
	struct mmu_notifier notifier;
	size_t limit;
	atomic_long_t bytes;
	struct work_struct reaper;
	struct rcu_head rcu;

	raw_spinlock_t lock;
	struct list_head areas;
	unsigned int nr_areas;
	unsigned int nr_users;
	u64 owner;
	unsigned long retry_at;
	bool starved;
	bool dying;
};

/**
 * struct spt_area - a cache and its mapping
 * @cache: belongs to the borrower, as do the next six
 * @space: that it is in
 * @file: names the mapping, and tells its VMAs from all others
 * @bytes: of memory that it has
 * @page: the page of code that was read last, with a reference, or NULL
 * @page_address: its address
 * @page_unstable: it can change without notice
 * @link: in @space->areas; this and the rest are under @space->lock
 * @borrowed: a thread has it
 * @running: and runs in it, on @cpu
 * @faulting: or this thread has it, and is in the page fault that a full log causes
 * @broken: its mapping is no longer as we made it
 * @cpu: where it was last borrowed
 * @stale: code that has changed and is still in the cache
 * @nr_watched: how many of @watched are in use
 * @watched: covers all that code was copied from
 */
struct spt_area {
	struct spt_cache cache;
	struct spt_space *space;
	struct file *file;
	size_t bytes;
	struct page *page;
	u64 page_address;
	bool page_unstable;

	struct list_head link;
	bool borrowed;
	bool running;
	struct task_struct *faulting;
	bool broken;
	int cpu;
	struct spt_span stale;
	unsigned int nr_watched;
	struct spt_span watched[SPT_MAX_WATCHED];
};

static inline struct spt_area *spt_area_of(struct spt_cache *cache)
{
	return container_of(cache, struct spt_area, cache);
}

/* Of address space. Memory is put behind it as the cache grows. */
static inline size_t spt_area_size(const struct spt_area *area)
{
	return SPT_CODE_OFFSET + area->space->limit;
}

/* space.c */
int spt_spaces_init(void);
void spt_spaces_exit(void);

/* To run in: an up-to-date cache for @config, or NULL. Interrupts are off. */
struct spt_area *spt_area_borrow(const struct spt_cache_config *config, u64 owner);
/* To translate into: likewise, but made or brought up to date if need be. Sleeps. */
struct spt_area *spt_area_provide(const struct spt_cache_config *config);
/* The thread is out of it, but its fault on the guard must still find the mapping. */
void spt_area_keep_for_fault(struct spt_area *area);
void spt_area_return(struct spt_area *area);
void spt_area_watch(struct spt_area *area, u64 start, u64 end);

/* area.c. The first two work on current->mm; the second also if that is gone. */
int spt_area_setup(struct spt_area *area, const struct spt_cache_config *config);
void spt_area_destroy(struct spt_area *area);
void spt_areas_disown(struct mm_struct *mm);

/* source.c */
void spt_area_translate(struct spt_area *area, u64 ip);

#endif /* SOFTPT_ENGINE_AREA_H */
