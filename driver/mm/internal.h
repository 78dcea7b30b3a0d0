/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of this folder share. Each uses only those listed before it. */
#ifndef SOFTPT_MM_INTERNAL_H
#define SOFTPT_MM_INTERNAL_H

#include <linux/kref.h>
#include <linux/list_lru.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/path.h>
#include <linux/rhashtable-types.h>
#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "../compat/version.h"
#include "feed.h"
#include "mm.h"

/* With __GFP_NORETRY, neither try_charge_memcg() nor the page allocator calls the OOM killer. */
#define SPT_GFP		(GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NORETRY | __GFP_NOWARN)

#define SPT_MAX_SOURCES	64
#define SPT_MAX_STALE	4
#define SPT_OPEN_PAGES	4
#define SPT_MAX_CHANGING 16
#define SPT_NR_PIECES	8

/* The addresses from @start up to but not including @end. */
struct spt_span {
	u64 start;
	u64 end;
};

static inline bool spt_spans_overlap(struct spt_span a, struct spt_span b)
{
	return a.start < b.end && b.start < a.end;
}

static inline bool spt_try_add(atomic_long_t *total, size_t size, size_t limit)
{
	if ((size_t)atomic_long_add_return(size, total) <= limit)
		return true;
	atomic_long_sub(size, total);
	return false;
}

/* Goes through what an xarray has for the pages of a span. */
#define spt_for_each_record(records, span, index, record)				\
	xa_for_each_range(records, index, record, (span).start >> PAGE_SHIFT,		\
			  ((span).end - 1) >> PAGE_SHIFT)

/**
 * struct spt_owner - stands for an event, and takes the caches that it caused with it
 * @ref: one for the event, each that inherits it, and each thread that is making a cache
 * @opener: tells the process that opened the event from others; only for comparing. NULL if
 *	the event watches just one process.
 * @root: the opener's, with a reference until @revoked, if there is an @opener
 * @pid_ns: likewise
 * @mms: those of live processes; under spt_mms_lock
 * @spares: those of dead ones, the newest first; likewise
 * @revoked: the event has gone; under spt_mms_lock
 */
struct spt_owner {
	struct kref ref;
	const void *opener;
	struct path root;
	struct pid_namespace *pid_ns;
	struct list_head mms;
	struct list_head spares;
	bool revoked;
};

/**
 * struct spt_peer - what decides whether two processes may have each other's translations
 * @cred: with a reference. The other pointers are only for comparing.
 * @label: what the security modules call the process
 * @memcg: from spt_current_memcg()
 * @memcg_serial: tells that cgroup from a later one at the same address
 * @root: its root directory. The mount is in just one namespace.
 * @pid_ns: its PID namespace
 * @opener: that of the owner of its caches
 * @layout: its mmap_base, which is random but for fork()
 * @confined: it has no_new_privs, so it may be in a sandbox that the rest does not show
 */
struct spt_peer {
	const struct cred *cred;
	struct spt_security_label label;
	const void *memcg;
	u64 memcg_serial;
	struct path root;
	const void *pid_ns;
	const void *opener;
	unsigned long layout;
	bool confined;
};

/**
 * struct spt_mm - the caches of one address space; holds the module
 * @mm: the key in the table; mmu_interval_notifier_insert() has done mmgrab()
 * @node: in the table while @listed, which is until @dying; under spt_mms_lock
 * @listed: likewise
 * @owner: NULL once that has been revoked; likewise
 * @owner_link: in one of its lists; likewise
 * @spare_link: among the spares, once the process has ended; likewise
 * @lru: in spt_mm_lru while it may have memory to give back
 * @notifier: tells of changes to the address space
 * @peer: the process as it was when this was made
 * @shares: it still is, and has run only code from files, so its peers may have its caches
 * @tgid: of that process
 * @settler: waits until no invalidation is under way, and then empties @changing
 * @nr_asked: how often threads have asked for that
 * @nr_answered: how many of those requests it has met
 * @settled: woken when that changes
 * @disowned: no VMA points to the module any more; set under mmap_lock
 * @limit: on @bytes; cache_mb when it was made
 * @bytes: of memory that the mappings have
 * @mapped: bytes of address space that they have
 * @expiry: shuts it down once it is idle
 * @reaper: tears it down
 * @rcu: lookups find it under RCU
 * @lock: for the rest, and for the mappings' fields that say so. Taken under the run
 *	queue's lock, so nothing that wakes a task may run under it.
 * @mappings: the most recently used first
 * @nr_mappings: how many
 * @nr_users: threads that have joined it, and shrinkers
 * @last_used: the jiffy in which a mapping was last lent
 * @retry_at: making a mapping has failed, and is not tried again before this jiffy
 * @nr_failures: how often in a row
 * @denied: a security module refused one, so it is never tried again
 * @crowded: it failed for a limit, so a large mapping should make way
 * @nr_waiting: users that are between spt_mapping_begin_wait() and spt_mapping_end_wait()
 * @reaper_stopped: the reaper has found such a user, who has to queue it again
 * @changing_seq: the notifier's sequence number for @changing
 * @nr_changing: how many of those are in use
 * @changing: covers the invalidations that may still be under way
 * @dying: it lends no more
 */
struct spt_mm {
	struct mm_struct *mm;
	struct rhash_head node;
	bool listed;
	struct spt_owner *owner;
	struct list_head owner_link;
	struct hlist_node spare_link;
	struct list_head lru;
	struct mmu_interval_notifier notifier;
	struct spt_peer peer;
	bool shares;
	pid_t tgid;
	struct work_struct settler;
	atomic_t nr_asked;
	unsigned int nr_answered;
	wait_queue_head_t settled;
	bool disowned;
	size_t limit;
	atomic_long_t bytes;
	atomic_long_t mapped;
	struct delayed_work expiry;
	struct delayed_work reaper;
	struct rcu_head rcu;

	raw_spinlock_t lock;
	struct list_head mappings;
	unsigned int nr_mappings;
	unsigned int nr_users;
	unsigned long last_used;
	unsigned long retry_at;
	unsigned int nr_failures;
	bool denied;
	bool crowded;
	unsigned int nr_waiting;
	bool reaper_stopped;
	unsigned long changing_seq;
	unsigned int nr_changing;
	struct spt_span changing[SPT_MAX_CHANGING];
	bool dying;
};

/**
 * struct spt_region - a piece of a cache's memory that the program sees
 * @link: in its mapping's list
 * @offset: from the cache's base
 * @size: in bytes
 * @view: where the kernel has it
 */
struct spt_region {
	struct list_head link;
	size_t offset;
	size_t size;
	u8 *view;
};

/**
 * struct spt_original - what the translator has read from one page of a file
 * @pieces: a copy of each part of the page that it has read from, or NULL
 * @address: of the page
 * @read_in: the translation that read it last
 */
struct spt_original {
	u8 *pieces[SPT_NR_PIECES];
	u64 address;
	u32 read_in;
};

/* What has kept the translator from reading a page. It waits for nothing itself. */
enum spt_obstacle {
	SPT_NO_OBSTACLE,
	SPT_PAGE_CHANGING,	/* spt_mm_settle() has to come first */
	SPT_PAGE_WRITABLE,	/* spt_anon_share() has to */
	SPT_NO_MEMORY,
};

/**
 * struct spt_open_page - a page of the program's code that is being translated
 * @page: with a reference, or NULL
 * @address: where the program has it
 * @original: keeps what is read from it, or is NULL
 * @origin: of its VMA
 * @unstable: it can change with no call to the MMU notifier
 */
struct spt_open_page {
	struct page *page;
	u64 address;
	struct spt_original *original;
	struct spt_code_origin origin;
	bool unstable;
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
 * @nr_translations: how many calls of spt_mapping_translate() have begun
 * @emptied_in: the one that last emptied the cache
 * @open: the pages that the current one has read last
 * @obstacle: the first that it has met
 * @obstacle_at: the address of that page
 * @files: a struct file_use for each file that has unchecked code here; see files.c
 * @file_changed: one of those has changed. Anybody may set it.
 * @anon_pages: by page number, what anon_pages.c knows
 * @has_retry: it has a page with checked code
 * @next_retry: the jiffy at which one of those is due
 * @originals: by page number, a struct spt_original
 * @lacks_originals: the cache has code for which there was no memory in @originals
 * @lacked_in: the last translation that made such code
 * @sources_read: a bit for each of @sources that the current translation has read from
 * @link: in @smm->mappings; this and the rest are under @smm->lock
 * @borrowed: a thread has it, or it is being torn down
 * @running: that thread runs in it, on @cpu
 * @waiting: that thread waits for the program, and does not touch the cache meanwhile
 * @lost: it is being torn down. A thread that was @waiting must not touch the cache again.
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
	u32 nr_translations;
	u32 emptied_in;
	struct spt_open_page open[SPT_OPEN_PAGES];
	enum spt_obstacle obstacle;
	u64 obstacle_at;
	struct list_head files;
	bool file_changed;
	struct xarray anon_pages;
	bool has_retry;
	unsigned long next_retry;
	struct xarray originals;
	bool lacks_originals;
	u32 lacked_in;
	u64 sources_read;

	struct list_head link;
	bool borrowed;
	bool running;
	bool waiting;
	bool lost;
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

	return !mapping->broken && !mapping->nr_stale && !READ_ONCE(mapping->file_changed);
}

/* May teardown free its memory without waiting for a thread? */
static inline bool spt_mapping_is_idle(const struct spt_mapping *mapping)
{
	lockdep_assert_held(&mapping->smm->lock);

	return !mapping->borrowed || (mapping->waiting && !mapping->lost);
}

static inline bool spt_anon_retry_is_due(const struct spt_mapping *mapping)
{
	return mapping->has_retry && time_is_before_eq_jiffies(mapping->next_retry);
}

/* evict.c */
void spt_evict_init(smp_call_func_t leave_cache);
void spt_mm_evict(struct spt_mm *smm);

/* source_ranges.c */
void spt_sources_add(struct spt_mapping *mapping, struct spt_span span);
bool spt_sources_note_change(struct spt_mapping *mapping, struct spt_span changed);
unsigned int spt_sources_take_stale(struct spt_mapping *mapping, struct spt_span *stale);
void spt_sources_drop_unread(struct spt_mapping *mapping);
void spt_mm_note_changing(struct spt_mm *smm, struct spt_span span, unsigned long seq);
bool spt_mm_is_changing(struct spt_mm *smm, u64 address);

/* charge.c */
bool spt_mapping_charge(struct spt_mapping *mapping, size_t size);
void spt_mapping_uncharge(struct spt_mapping *mapping, size_t size);
void *spt_record_add(struct spt_mapping *mapping, struct xarray *records, u64 address, size_t size);
void spt_record_remove(struct spt_mapping *mapping, struct xarray *records, unsigned long index,
		       size_t size);

/* wait.c */
void spt_mapping_begin_wait(struct spt_mapping *mapping);
bool spt_mapping_end_wait(struct spt_mapping *mapping);
bool spt_mapping_lock_mm(struct spt_mapping *mapping);
void spt_settler_init(struct spt_mm *smm);
bool spt_mm_settle(struct spt_mm *smm);
bool spt_mapping_settle(struct spt_mapping *mapping);

/* files.c */
int spt_files_init(void);
void spt_files_exit(void);
int spt_files_watch(struct spt_mapping *mapping, const struct vm_area_struct *vma);
bool spt_files_take_changed(struct spt_mapping *mapping, struct spt_span *span);
void spt_files_let_go(struct spt_mapping *mapping, struct spt_span span);
void spt_files_drop_unread(struct spt_mapping *mapping);
void spt_files_drop_all(struct spt_mapping *mapping);

/* peer.c */
bool spt_peer_init(struct spt_peer *peer, const struct spt_owner *owner);
void spt_peer_destroy(struct spt_peer *peer);
bool spt_peers_match(const struct spt_peer *a, const struct spt_peer *b);
bool spt_mm_still_shares(struct spt_mm *smm);

/* anon_pages.c */
int spt_anon_init(void);
bool spt_anon_wants_sharing(struct spt_mapping *mapping, struct vm_area_struct *vma, u64 address,
			    struct page *page);
bool spt_anon_share(struct spt_mapping *mapping, u64 address);
bool spt_anon_protect(struct spt_mapping *mapping, struct vm_area_struct *vma, u64 address,
		    struct page *page);
void spt_anon_retry(struct spt_mapping *mapping);
void spt_anon_let_go(struct spt_mapping *mapping, struct spt_span span);
void spt_anon_drop_unread(struct spt_mapping *mapping, u32 since);
void spt_anon_drop_all(struct spt_mapping *mapping);

/* originals.c */
struct spt_original *spt_original_open(struct spt_mapping *mapping, u64 address);
void spt_original_keep(struct spt_mapping *mapping, const struct spt_open_page *open, size_t offset,
		       const u8 *bytes, size_t size);
bool spt_original_matches(const struct spt_original *original, struct page *page);
void spt_originals_drop(struct spt_mapping *mapping, struct spt_span span);
void spt_originals_drop_unread(struct spt_mapping *mapping);
void spt_originals_drop_all(struct spt_mapping *mapping);

/* code_read.c */
void spt_code_map_ahead(struct spt_mapping *mapping, u64 address);
bool spt_code_is_unchanged(struct spt_mapping *mapping, const struct spt_original *original);
void spt_code_close_pages(struct spt_mapping *mapping);

/* refresh.c */
void spt_mapping_refresh(struct spt_mapping *mapping);
void spt_mapping_reset(struct spt_mapping *mapping, const struct spt_cache_config *config);
bool spt_mapping_revalidate(struct spt_mapping *mapping);

/* limits.c */
size_t spt_mm_address_budget(const struct spt_mm *smm);

/* vma.c */
u64 spt_vma_choose_base(size_t size);
bool spt_vma_has_room(u64 base, size_t size);
int spt_vma_map(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot);
int spt_vma_insert(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot);
bool spt_vma_unmap(struct spt_mapping *mapping);
void spt_vma_disown_all(struct spt_mm *smm);

/* mapping.c */
struct spt_mapping *spt_mapping_alloc(struct spt_mm *smm);
int spt_mapping_setup(struct spt_mapping *mapping, const struct spt_cache_config *config);
void spt_mapping_grow(struct spt_mapping *mapping);
bool spt_mapping_detach(struct spt_mapping *mapping);
bool spt_mapping_attach(struct spt_mapping *mapping);
void spt_mapping_release_memory(struct spt_mapping *mapping);
void spt_mapping_free(struct spt_mapping *mapping);

/* miss.c */
int spt_mapping_translate(struct spt_mapping *mapping, u64 ip);

/* table.c */
extern spinlock_t spt_mms_lock;
extern struct list_lru spt_mm_lru;
int spt_table_init(void);
void spt_table_exit(void);
struct spt_mm *spt_mm_alloc(void);
void spt_mm_free(struct spt_mm *smm);
struct spt_mm *spt_table_find(void);
struct spt_mm *spt_table_join(struct mm_struct *mm);
void spt_table_leave(struct spt_mm *smm);
bool spt_table_add(struct spt_mm *smm, struct spt_owner *owner);
void spt_table_remove(struct spt_mm *smm);

/* teardown.c */
extern struct workqueue_struct *spt_mm_queue;
int spt_teardown_init(void);
void spt_teardown_exit(void);
void spt_mm_shut_down(struct spt_mm *smm);
bool spt_mm_release_memory(struct spt_mm *smm);
void spt_mm_resume_teardown(struct spt_mm *smm);

/* expiry.c */
void spt_expiry_init(struct spt_mm *smm);
void spt_expiry_plan(struct spt_mm *smm);

/* spares.c */
bool spt_spare_leave(struct spt_mm *smm);
struct spt_mapping *spt_spare_take(struct spt_mm *smm, const struct spt_cache_config *config);

/* notifier.c */
extern const struct mmu_interval_notifier_ops spt_mmu_notifier_ops;

/* shrinker.c */
int spt_shrinker_init(void);
void spt_shrinker_exit(void);

#endif /* SOFTPT_MM_INTERNAL_H */
