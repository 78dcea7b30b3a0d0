/* SPDX-License-Identifier: GPL-2.0 */
/* The life of a struct spt_mm. Only this folder sees inside one. */
#ifndef SOFTPT_MM_PROCESS_H
#define SOFTPT_MM_PROCESS_H

#include <linux/kref.h>
#include <linux/list_lru.h>
#include <linux/mutex.h>
#include <linux/rhashtable-types.h>

#include "../cache/mapping.h"
#include "reuse.h"

/**
 * struct spt_owner - stands for an event, and takes the caches that it caused with it
 * @ref: one for the event, each that inherits it, and each thread that is making a cache
 * @opener: of the event, until it is @revoked
 * @live: the struct spt_mm of live processes; this and the rest are under spt_mms_lock
 * @ended: those that are on offer, the newest first
 * @revoked: the event has gone
 */
struct spt_owner {
	struct kref ref;
	struct spt_opener opener;
	struct list_head live;
	struct list_head ended;
	bool revoked;
};

/**
 * struct spt_failures - why a process has no cache, so that its steps do not each try again
 * @nr: how often in a row making one has failed
 * @retry_at: the jiffy of the next try, if @nr
 * @denied: a security module has refused, and each try would put a line into the audit log
 */
struct spt_failures {
	unsigned int nr;
	unsigned long retry_at;
	bool denied;
};

/**
 * struct spt_mm - the caches of one address space; holds the module
 * @mm: the key in the table; the notifier in @changes keeps it allocated
 * @gate: for running in the caches
 * @mappings: each is made once, under @lock, and lasts as long as this does
 * @mapped: the bytes of address space that they have; written under @vma_lock
 * @nr_grown: how often an area has grown since a cache was last full; written under @lock
 * @reuse: whom they can be left to
 * @ref: one until teardown has freed the memory, and one for each thread that may sleep with it
 * @nr_log_faults: threads that have run into a guard page, and are yet to look for its VMA
 * @changes: to the program's code
 * @vma_lock: for making and removing VMAs. It is held while waiting for mmap_lock, so only the
 *	process's own threads take it, and killably.
 * @lock: for the caches, and the fields up to @node. It nests inside mmap_lock, and its holder
 *	waits for nothing that a user can hold up.
 * @account: pays for the caches
 * @sources: of their code
 * @failures: to make one
 * @node: in the table while @listed; this and the next four are under spt_mms_lock
 * @listed: see @node
 * @dying: teardown has begun
 * @owner: NULL once that has been revoked
 * @owner_link: in one of its lists
 * @lru: in spt_mm_lru while it may have memory to give back
 * @disowned: no VMA points to the module any more; set under mmap_lock
 * @last_used: the jiffy in which it was last known to be in use, if no mapping says a later one
 * @expiry: shuts it down once it is idle
 * @reaper: frees its memory
 * @finisher: removes its VMAs and frees it, after the last reference
 * @rcu: lookups find it under RCU
 */
struct spt_mm {
	struct mm_struct *mm;
	struct spt_gate gate;
	struct spt_mapping *mappings[SPT_MAX_CACHES];
	size_t mapped;
	unsigned int nr_grown;
	struct spt_reuse reuse;

	/* What follows is written often, and what comes before is read by each run. */
	struct kref ref ____cacheline_aligned;
	atomic_t nr_log_faults;
	struct spt_changes changes;
	struct mutex vma_lock;
	struct mutex lock;
	struct spt_account account;
	struct spt_sources sources;
	struct spt_failures failures;

	struct rhash_head node ____cacheline_aligned;
	bool listed;
	bool dying;
	struct spt_owner *owner;
	struct list_head owner_link;
	struct list_head lru;
	bool disowned;
	unsigned long last_used;
	struct delayed_work expiry;
	struct delayed_work reaper;
	struct delayed_work finisher;
	struct rcu_head rcu;
};

/* The load pairs with choose_mapping(), for those who do not hold the lock. */
#define spt_for_each_mapping(smm, i, mapping)						\
	for ((i) = 0; (i) < SPT_MAX_CACHES && ((mapping) = READ_ONCE((smm)->mappings[i])); (i)++)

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
struct spt_mapping *spt_mm_find_cache(struct spt_mm *smm, const struct spt_cache_config *config);
void spt_mm_unlock(struct spt_mm *smm);

/* teardown.c */
extern struct workqueue_struct *spt_mm_queue;
int spt_teardown_init(void);
void spt_teardown_exit(void);
void spt_mm_shut_down_locked(struct spt_mm *smm);
void spt_mm_shut_down(struct spt_mm *smm);
void spt_mm_release_memory(struct spt_mm *smm);
void spt_mm_disown(struct spt_mm *smm);

/* expiry.c */
void spt_expiry_init(struct spt_mm *smm);
void spt_expiry_plan(struct spt_mm *smm);

/* notifier.c */
extern const struct mmu_interval_notifier_ops spt_mmu_notifier_ops;
void spt_mm_drop_copies(struct spt_span span);

/* remap.c */
bool spt_mm_area_fits(const struct spt_mm *smm, const struct spt_cache *cache);
int spt_mm_remap(struct spt_mm *smm, struct spt_mapping *mapping);
void spt_mm_unmap_unused(struct spt_mm *smm);

/* shrinker.c */
int spt_shrinker_init(void);
void spt_shrinker_exit(void);

#endif /* SOFTPT_MM_PROCESS_H */
