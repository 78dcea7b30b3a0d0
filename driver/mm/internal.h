/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of this folder share. Each uses only those listed before it. */
#ifndef SOFTPT_MM_INTERNAL_H
#define SOFTPT_MM_INTERNAL_H

#include <linux/kref.h>
#include <linux/list_lru.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/rhashtable-types.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

#include "feed.h"
#include "mm.h"

/* With __GFP_NORETRY, neither try_charge_memcg() nor the page allocator calls the OOM killer. */
#define SPT_GFP		(GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NORETRY | __GFP_NOWARN)

#define SPT_MAX_SOURCES	64
#define SPT_MAX_STALE	4

/* The addresses from @start up to but not including @end. */
struct spt_span {
	u64 start;
	u64 end;
};

static inline bool spt_spans_overlap(struct spt_span a, struct spt_span b)
{
	return a.start < b.end && b.start < a.end;
}

/**
 * struct spt_owner - stands for an event, and takes the caches that it caused with it
 * @ref: one for the event, each that inherits it, and each thread that is making a cache
 * @mms: under spt_mms_lock
 * @revoked: the event has gone; under spt_mms_lock
 */
struct spt_owner {
	struct kref ref;
	struct list_head mms;
	bool revoked;
};

/**
 * struct spt_mm - the caches of one address space; holds the module
 * @mm: the key in the table; mmu_notifier_register() has done mmgrab()
 * @node: in the table, until @dying; under spt_mms_lock
 * @owner_link: in its owner's list, likewise
 * @lru: in spt_mm_lru while it may have memory to give back
 * @notifier: tells of changes to the address space
 * @memcg: what spt_current_memcg() was when it was made
 * @limit: on @bytes; cache_mb when it was made
 * @bytes: of memory that the mappings have
 * @mapped: bytes of address space that they have
 * @reaper: tears it down
 * @rcu: lookups find it under RCU
 * @lock: for the rest, and for the mappings' fields that say so. Taken under the run
 *	queue's lock, so nothing that wakes a task may run under it.
 * @mappings: the most recently used first
 * @nr_mappings: how many
 * @nr_users: threads that have joined it, and shrinkers
 * @retry_at: making a mapping has failed, and is not tried again before this jiffy
 * @nr_failures: how often in a row
 * @denied: a security module refused one, so it is never tried again
 * @crowded: it failed for a limit, so a large mapping should make way
 * @dying: it lends no more
 */
struct spt_mm {
	struct mm_struct *mm;
	struct rhash_head node;
	struct list_head owner_link;
	struct list_head lru;
	struct mmu_notifier notifier;
	const void *memcg;
	size_t limit;
	atomic_long_t bytes;
	atomic_long_t mapped;
	struct delayed_work reaper;
	struct rcu_head rcu;

	raw_spinlock_t lock;
	struct list_head mappings;
	unsigned int nr_mappings;
	unsigned int nr_users;
	unsigned long retry_at;
	unsigned int nr_failures;
	bool denied;
	bool crowded;
	bool dying;
};

/**
 * struct spt_mapping - a cache, with its memory and its VMAs
 * @smm: that it is in
 * @file: names the VMAs, and tells them from all others. Its private_data is the thread
 *	whose fault on the guard page is ours to absorb, or NULL.
 * @cache: belongs to the borrower, as do the fields up to @link
 * @regions: its struct spt_region, the newest first
 * @bytes: its share of @smm->bytes
 * @mapped: its share of @smm->mapped
 * @extent: its VMAs lie within so many bytes from @cache.base; the notifier reads it
 * @page: the page of the program's code that was read last, with a reference, or NULL
 * @page_address: its address
 * @page_unstable: it can change with no call to the MMU notifier
 * @page_origin: of its VMA
 * @sources_read: a bit for each of @sources that the current translation has read from
 * @link: in @smm->mappings; this and the rest are under @smm->lock
 * @borrowed: a thread has it, or it is being torn down
 * @running: that thread runs in it, on @cpu
 * @broken: its VMAs are no longer as we made them, or are about to go
 * @released: it is being torn down, and its memory has been freed
 * @cpu: where it was last borrowed
 * @nr_stale: how many of @stale are in use
 * @nr_sources: how many of @sources are; only the borrower changes those
 * @stale: covers the code that has changed and is still in the cache
 * @sources: covers all that code was copied from
 */
struct spt_mapping {
	struct spt_mm *smm;
	struct file *file;
	struct spt_cache cache;
	struct list_head regions;
	size_t bytes;
	size_t mapped;
	size_t extent;
	struct page *page;
	u64 page_address;
	bool page_unstable;
	struct spt_code_origin page_origin;
	u64 sources_read;

	struct list_head link;
	bool borrowed;
	bool running;
	bool broken;
	bool released;
	int cpu;
	unsigned int nr_stale;
	unsigned int nr_sources;
	struct spt_span stale[SPT_MAX_STALE];
	struct spt_span sources[SPT_MAX_SOURCES];
};

static inline struct spt_mapping *spt_mapping_of(struct spt_cache *cache)
{
	return container_of(cache, struct spt_mapping, cache);
}

/* May a thread run in it? */
static inline bool spt_mapping_is_current(const struct spt_mapping *mapping)
{
	lockdep_assert_held(&mapping->smm->lock);

	return !mapping->broken && !mapping->nr_stale;
}

/* evict.c */
void spt_evict_init(smp_call_func_t leave_cache);
void spt_mm_evict(struct spt_mm *smm);

/* source_ranges.c */
void spt_sources_add(struct spt_mapping *mapping, struct spt_span span);
bool spt_sources_note_change(struct spt_mapping *mapping, struct spt_span changed);
unsigned int spt_sources_take_stale(struct spt_mapping *mapping, struct spt_span *stale);
void spt_sources_drop_unread(struct spt_mapping *mapping);

/* code_read.c */
int spt_mapping_translate(struct spt_mapping *mapping, u64 ip);

/* limits.c */
size_t spt_mm_address_budget(const struct spt_mm *smm);

/* vma.c */
u64 spt_vma_choose_base(size_t size);
int spt_vma_map(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot);
int spt_vma_insert(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot,
		   u8 *view);
void spt_vma_unmap(struct spt_mapping *mapping);
void spt_vma_disown_all(struct mm_struct *mm);

/* mapping.c */
int spt_mapping_setup(struct spt_mapping *mapping, const struct spt_cache_config *config);
void spt_mapping_release_memory(struct spt_mapping *mapping);
void spt_mapping_free(struct spt_mapping *mapping);

/* table.c */
extern spinlock_t spt_mms_lock;
extern struct list_lru spt_mm_lru;
int spt_table_init(void);
void spt_table_exit(void);
struct spt_mm *spt_mm_alloc(void);
void spt_mm_free(struct spt_mm *smm);
struct spt_mm *spt_table_find(void);
bool spt_table_add(struct spt_mm *smm, struct spt_owner *owner);
void spt_table_remove(struct spt_mm *smm);

/* teardown.c */
int spt_teardown_init(void);
void spt_teardown_exit(void);
void spt_mm_shut_down(struct spt_mm *smm);
bool spt_mm_release_memory(struct spt_mm *smm);

/* notifier.c */
extern const struct mmu_notifier_ops spt_mmu_notifier_ops;

/* shrinker.c */
int spt_shrinker_init(void);
void spt_shrinker_exit(void);

#endif /* SOFTPT_MM_INTERNAL_H */
