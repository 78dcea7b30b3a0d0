/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Code caches in a process's address space, as the translate engine sees them.
 *
 * A struct spt_mm stands for one address space. It has one cache for each configuration in use,
 * which is nearly always just one, and all threads run that at once. A thread leases it for each
 * run, with no lock. Whatever needs a lock or may sleep is done by spt_mm_prepare().
 */
#ifndef SOFTPT_MM_MM_H
#define SOFTPT_MM_MM_H

#include <linux/mm_types.h>
#include <linux/smp.h>

#include "../core/jit/cache.h"

struct cred;
struct spt_mm;
struct spt_owner;

/* What a thread has while it runs translated code. @cache is NULL at other times. */
struct spt_lease {
	struct spt_mm *smm;
	struct spt_cache *cache;
	struct spt_context *context;
};

/**
 * struct spt_miss - what a thread needs translated
 * @config: of the cache
 * @ip: where the thread goes on
 * @also: another address that is worth translating, or 0
 * @position: where it last left the cache
 * @trapped: that was by a trap, so the cache is unlikely to be ready
 * @flushed: set if a full cache had to be emptied for this
 */
struct spt_miss {
	struct spt_cache_config config;
	u64 ip;
	u64 also;
	struct spt_position position;
	bool trapped;
	bool flushed;
};

int spt_mm_init(smp_call_func_t end_lease);
void spt_mm_exit(void);

/* process/owner.c */
struct spt_owner *spt_owner_create(const struct cred *opener);
struct spt_owner *spt_owner_get(struct spt_owner *owner);
void spt_owner_put(struct spt_owner *owner);
void spt_owner_revoke(struct spt_owner *owner);

/* process/table.c, create.c, prepare.c and teardown.c: to translate */
struct spt_mm *spt_mm_get(void);
struct spt_mm *spt_mm_create(struct spt_owner *owner, const struct spt_cache_config *config);
int spt_mm_prepare(struct spt_mm *smm, struct spt_miss *miss);
void spt_mm_put(struct spt_mm *smm);

/* process/lease.c: to run */
int spt_lease_begin(struct spt_lease *lease, const struct spt_cache_config *config);
void spt_lease_end(struct spt_lease *lease);
bool spt_lease_is_in(const struct spt_lease *lease, const struct mm_struct *mm);
bool spt_lease_may_last(const struct spt_lease *lease);
struct spt_mm *spt_mm_begin_log_fault(const struct spt_lease *lease);
void spt_mm_end_log_fault(struct spt_mm *smm);

#endif /* SOFTPT_MM_MM_H */
