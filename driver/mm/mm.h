/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Code caches in a process's address space, as the translate engine sees them.
 *
 * A struct spt_mm stands for one address space, and has a pool of struct spt_mapping. Each
 * mapping is one struct spt_cache with its memory and its VMAs. A thread borrows a mapping
 * only while it runs, so their number follows the CPUs, not the threads.
 */
#ifndef SOFTPT_MM_MM_H
#define SOFTPT_MM_MM_H

#include <linux/mm_types.h>
#include <linux/smp.h>

#include "../core/jit/cache.h"

struct cred;
struct spt_mapping;
struct spt_mm;
struct spt_owner;

/* init.c */
int spt_mm_init(smp_call_func_t leave_cache);
void spt_mm_exit(void);

/* owner.c */
struct spt_owner *spt_owner_create(const struct cred *opener);
struct spt_owner *spt_owner_get(struct spt_owner *owner);
void spt_owner_put(struct spt_owner *owner);
void spt_owner_revoke(struct spt_owner *owner);

/* pool.c: to translate */
struct spt_mm *spt_mm_join(void);
struct spt_mm *spt_mm_create(struct spt_owner *owner);
int spt_mm_prepare(struct spt_mm *smm, const struct spt_cache_config *config, u64 ip, u64 also);

/* pool.c: to run */
struct spt_mapping *spt_mapping_borrow(const struct spt_cache_config *config);
struct spt_cache *spt_mapping_cache(struct spt_mapping *mapping);
bool spt_mapping_is_in(const struct spt_mapping *mapping, const struct mm_struct *mm);
bool spt_mapping_is_ready(const struct spt_mapping *mapping, u64 ip);
void spt_mapping_keep_for_fault(struct spt_mapping *mapping);
void spt_mapping_return(struct spt_mapping *mapping);

#endif /* SOFTPT_MM_MM_H */
