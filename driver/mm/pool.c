// SPDX-License-Identifier: GPL-2.0
/* Lends a process's caches to its threads, and makes one or brings it up to date for them. */
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "../compat/version.h"
#include "../params.h"
#include "../stats.h"
#include "internal.h"

/* Beyond one for each CPU, for a process whose events want different code. */
#define SPARE_MAPPINGS	3
/* A mapping that is no larger has nothing to give up. */
#define SMALL_MAPPING	SZ_512K
/* Each failure to make one doubles the delay before the next try, so many times. */
#define RETRY_DELAY	DIV_ROUND_UP(HZ, 50)
#define MAX_DOUBLINGS	4U

/* An idle mapping for @config; if there are several, the one that is warm on this CPU. */
static struct spt_mapping *find_idle(struct spt_mm *smm, const struct spt_cache_config *config)
{
	struct spt_mapping *mapping, *found = NULL;

	lockdep_assert_held(&smm->lock);

	list_for_each_entry(mapping, &smm->mappings, link) {
		if (mapping->borrowed || memcmp(&mapping->cache.config, config, sizeof(*config)))
			continue;
		if (mapping->cpu == smp_processor_id())
			return mapping;
		found = found ?: mapping;
	}
	return found;
}

static void lend(struct spt_mapping *mapping)
{
	lockdep_assert_held(&mapping->smm->lock);

	mapping->borrowed = true;
	mapping->cpu = smp_processor_id();
	WRITE_ONCE(mapping->smm->last_used, jiffies);
	list_move(&mapping->link, &mapping->smm->mappings);
}

/* Stop being a user of @smm, and give back @mapping unless it is NULL. */
static void leave_pool(struct spt_mm *smm, struct spt_mapping *mapping)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&smm->lock, flags);
	if (mapping && !mapping->lost) {
		WARN_ON_ONCE(!mapping->borrowed);
		mapping->borrowed = false;
		mapping->running = false;
		WRITE_ONCE(mapping->file->private_data, NULL);
	}
	WARN_ON_ONCE(!smm->nr_users);
	smm->nr_users--;
	raw_spin_unlock_irqrestore(&smm->lock, flags);
}

/**
 * spt_mapping_borrow() - borrow an up-to-date cache, for the current thread to run in
 * @config: that its code was made for
 *
 * The thread has to give it back before it leaves this CPU, and when the callback of
 * spt_mm_init() is called there.
 *
 * Context: Interrupts off. Takes the spt_mm's lock.
 * Return: the mapping, or NULL if spt_mm_prepare() has to run first.
 */
struct spt_mapping *spt_mapping_borrow(const struct spt_cache_config *config)
{
	struct spt_mm *smm = spt_table_find();
	struct spt_mapping *mapping;

	if (!smm)
		return NULL;

	raw_spin_lock(&smm->lock);
	mapping = smm->dying ? NULL : find_idle(smm, config);
	if (mapping && spt_mapping_is_current(mapping)) {
		lend(mapping);
		mapping->running = true;
		smm->nr_users++;
	} else {
		mapping = NULL;
	}
	raw_spin_unlock(&smm->lock);
	return mapping;
}

/**
 * spt_mapping_cache() - get at a mapping's cache
 * @mapping: borrowed by the caller
 *
 * Context: Any.
 * Return: the cache.
 */
struct spt_cache *spt_mapping_cache(struct spt_mapping *mapping)
{
	return &mapping->cache;
}

/**
 * spt_mapping_is_in() - does a mapping belong to this address space?
 * @mapping: borrowed by the caller
 * @mm: may be NULL
 *
 * Context: Any.
 * Return: false if the borrower has since called exec_mmap() or exit_mm().
 */
bool spt_mapping_is_in(const struct spt_mapping *mapping, const struct mm_struct *mm)
{
	return mapping->smm->mm == mm;
}

/**
 * spt_mapping_is_ready() - would spt_mm_prepare() have nothing to do?
 * @mapping: borrowed by the current thread, and in its address space
 * @ip: where the thread goes on
 *
 * It takes no lock. A change that it misses costs one step, as after spt_mm_prepare().
 *
 * Context: Process context; interrupts may be off.
 * Return: true if so.
 */
bool spt_mapping_is_ready(const struct spt_mapping *mapping, u64 ip)
{
	const struct spt_mm *smm = mapping->smm;

	/* The notifier and other threads write these under the lock. */
	return !data_race(mapping->broken || mapping->nr_stale || smm->crowded || smm->dying) &&
	       !READ_ONCE(mapping->file_changed) &&
	       spt_cache_knows(&mapping->cache, ip) && !spt_anon_retry_is_due(mapping) &&
	       smm->peer.memcg == spt_current_memcg() &&
	       atomic_long_read(&smm->mapped) <= spt_mm_address_budget(smm);
}

/**
 * spt_mapping_keep_for_fault() - stop running in a cache whose log is full, but keep it
 * @mapping: borrowed by the current thread, which may now leave this CPU
 *
 * handle_mm_fault() is yet to see the write to the guard page, and has to find our VMA.
 *
 * Context: Interrupts off. Takes the spt_mm's lock.
 */
void spt_mapping_keep_for_fault(struct spt_mapping *mapping)
{
	raw_spin_lock(&mapping->smm->lock);
	mapping->running = false;
	WRITE_ONCE(mapping->file->private_data, current);
	raw_spin_unlock(&mapping->smm->lock);
}

/**
 * spt_mapping_return() - undo spt_mapping_borrow()
 * @mapping: borrowed by the current thread
 *
 * Context: Any but NMI, also under the run queue's lock. Takes the spt_mm's lock.
 */
void spt_mapping_return(struct spt_mapping *mapping)
{
	leave_pool(mapping->smm, mapping);
}

/**
 * spt_mm_join() - become a user of the current address space's pool
 *
 * Context: Interrupts off. Takes the spt_mm's lock.
 * Return: what to pass to spt_mm_prepare(), or NULL if there is no pool.
 */
struct spt_mm *spt_mm_join(void)
{
	return spt_table_join(current->mm);
}

static void shut_down_mm(struct spt_mm *smm)
{
	spin_lock(&spt_mms_lock);
	spt_mm_shut_down(smm);
	spin_unlock(&spt_mms_lock);
}

/* mmu_interval_notifier_insert() would wait for mmap_lock beyond SIGKILL. */
static int insert_notifier(struct spt_mm *smm)
{
	int err = mmap_write_lock_killable(smm->mm);

	if (err)
		return err;
	err = mmu_interval_notifier_insert_locked(&smm->notifier, smm->mm, 0, ULONG_MAX,
						  &spt_mmu_notifier_ops);
	mmap_write_unlock(smm->mm);
	return err;
}

/**
 * spt_mm_create() - give the current address space a pool, and join it
 * @owner: with which it is to go
 *
 * Context: Process context, with a reference to the module. May sleep, and takes mmap_lock
 * for writing.
 * Return: as for spt_mm_join(), which is NULL if @owner has gone; or ERR_PTR(-ENOMEM).
 */
struct spt_mm *spt_mm_create(struct spt_owner *owner)
{
	struct spt_mm *smm = spt_mm_alloc();
	bool settled;

	if (!smm)
		return ERR_PTR(-ENOMEM);
	smm->mm = current->mm;
	smm->tgid = current->tgid;
	smm->shares = spt_peer_init(&smm->peer, owner);
	smm->limit = (size_t)READ_ONCE(spt_param_cache_mb) * SZ_1M;
	smm->retry_at = jiffies;
	INIT_LIST_HEAD(&smm->owner_link);
	INIT_LIST_HEAD(&smm->lru);
	INIT_LIST_HEAD(&smm->mappings);
	raw_spin_lock_init(&smm->lock);
	spt_settler_init(smm);
	spt_expiry_init(smm);
	if (insert_notifier(smm)) {
		spt_mm_free(smm);
		return ERR_PTR(-ENOMEM);
	}
	/* It is not called until the invalidations that are under way have ended. */
	settled = spt_mm_settle(smm);

	__module_get(THIS_MODULE);
	spin_lock(&spt_mms_lock);
	if (settled && spt_table_add(smm, owner))
		spt_expiry_plan(smm);
	else
		spt_mm_shut_down(smm);
	spin_unlock(&spt_mms_lock);

	local_irq_disable();
	smm = spt_mm_join();
	local_irq_enable();
	return smm;
}

/* Whatever is left undone here, teardown does. */
static void destroy_mapping(struct spt_mapping *mapping)
{
	bool unmapped;

	if (mapping->lost)
		return;
	spt_mapping_release_memory(mapping);
	raw_spin_lock_irq(&mapping->smm->lock);
	mapping->lost = true;
	mapping->released = true;
	raw_spin_unlock_irq(&mapping->smm->lock);

	spt_mapping_begin_wait(mapping);
	unmapped = spt_vma_unmap(mapping);
	spt_mapping_end_wait(mapping);
	if (unmapped)
		spt_mapping_free(mapping);
}

/* A process at its limits is stepped, which must not cost a try for each step. */
static bool may_add_mapping(const struct spt_mm *smm)
{
	return !smm->dying && !smm->denied && time_is_before_eq_jiffies(smm->retry_at) &&
	       smm->nr_mappings < num_online_cpus() + SPARE_MAPPINGS;
}

/* Note how an attempt to make a mapping has ended. */
static void note_attempt(struct spt_mm *smm, int err)
{
	raw_spin_lock_irq(&smm->lock);
	if (err)
		smm->retry_at = jiffies + (RETRY_DELAY << min(smm->nr_failures++, MAX_DOUBLINGS));
	else
		smm->nr_failures = 0;
	smm->crowded = err == -ENOSPC;
	/* Each try would put a line into the audit log. */
	smm->denied = err == -EACCES || err == -EPERM;
	raw_spin_unlock_irq(&smm->lock);
}

/* Before a mapping gets VMAs or sources, so that the notifier misses no change to them. */
static bool add_to_pool(struct spt_mapping *mapping)
{
	struct spt_mm *smm = mapping->smm;
	bool allowed;

	raw_spin_lock_irq(&smm->lock);
	allowed = may_add_mapping(smm);
	if (allowed) {
		lend(mapping);
		smm->nr_mappings++;
	}
	raw_spin_unlock_irq(&smm->lock);
	if (allowed)
		list_lru_add_obj(&spt_mm_lru, &smm->lru);
	return allowed;
}

/* Take on a cache that another process has filled, or free it if too little of it holds here. */
static bool adopt(struct spt_mapping *mapping)
{
	if (add_to_pool(mapping) && spt_mapping_revalidate(mapping) && spt_mapping_attach(mapping)) {
		spt_stat_add(SPT_STAT_REUSES, 1);
		return true;
	}
	destroy_mapping(mapping);
	return false;
}

static struct spt_mapping *add_mapping(struct spt_mm *smm, const struct spt_cache_config *config)
{
	struct spt_mapping *mapping;
	int err;

	/* Only to save the allocation; it is checked again under the lock. */
	if (!data_race(may_add_mapping(smm)))
		return NULL;
	mapping = spt_spare_take(smm, config);
	if (mapping && adopt(mapping)) {
		note_attempt(smm, 0);
		return mapping;
	}

	mapping = spt_mapping_alloc(smm);
	if (!mapping) {
		note_attempt(smm, -ENOMEM);
		return NULL;
	}
	if (!add_to_pool(mapping)) {
		kfree(mapping);
		return NULL;
	}
	err = spt_mapping_setup(mapping, config);
	if (err)
		destroy_mapping(mapping);
	note_attempt(smm, err);
	return err ? NULL : mapping;
}

/* Borrow the mapping that has been idle longest, whatever code it holds. */
static struct spt_mapping *borrow_oldest(struct spt_mm *smm)
{
	struct spt_mapping *mapping, *found = NULL;

	raw_spin_lock_irq(&smm->lock);
	list_for_each_entry(mapping, &smm->mappings, link)
		if (!mapping->borrowed)
			found = mapping;
	if (found)
		lend(found);
	raw_spin_unlock_irq(&smm->lock);
	return found;
}

/* Does @mapping have more than its share of a limit that keeps another thread from a cache? */
static bool should_make_way(const struct spt_mapping *mapping, size_t budget)
{
	const struct spt_mm *smm = mapping->smm;

	return smm->crowded && mapping->bytes > SMALL_MAPPING &&
	       (mapping->bytes > smm->limit / (smm->nr_mappings + 1) ||
		mapping->mapped > budget / (smm->nr_mappings + 1));
}

/* Borrow an idle mapping for @config and drop its stale code. One that has to go is removed. */
static struct spt_mapping *borrow_and_update(struct spt_mm *smm,
					     const struct spt_cache_config *config, size_t budget)
{
	struct spt_mapping *mapping;
	bool remove = false;

	raw_spin_lock_irq(&smm->lock);
	mapping = find_idle(smm, config);
	if (mapping) {
		lend(mapping);
		remove = mapping->broken;
		if (should_make_way(mapping, budget)) {
			smm->crowded = false;
			smm->retry_at = jiffies;
			remove = true;
		}
	}
	raw_spin_unlock_irq(&smm->lock);

	if (remove) {
		destroy_mapping(mapping);
		return NULL;
	}
	if (mapping)
		spt_mapping_refresh(mapping);
	return mapping;
}

static struct spt_mapping *provide_mapping(struct spt_mm *smm,
					   const struct spt_cache_config *config)
{
	size_t budget = spt_mm_address_budget(smm);
	struct spt_mapping *mapping;

	/* The last system call may have lowered a limit, or brought the program closer to one. */
	while (atomic_long_read(&smm->mapped) > budget && (mapping = borrow_oldest(smm)))
		destroy_mapping(mapping);

	mapping = borrow_and_update(smm, config, budget) ?: add_mapping(smm, config);
	if (mapping)
		return mapping;

	/* There is no room for one more, so change one over to @config. */
	mapping = borrow_oldest(smm);
	if (!mapping)
		return NULL;
	spt_mapping_reset(mapping, config);
	raw_spin_lock_irq(&smm->lock);
	mapping->borrowed = false;
	raw_spin_unlock_irq(&smm->lock);
	return borrow_and_update(smm, config, budget);
}

/* Unless making one has failed, the pool is dying or others are translating into all of it. */
static int why_no_mapping(const struct spt_mm *smm)
{
	if (READ_ONCE(smm->denied))
		return -EACCES;
	return READ_ONCE(smm->nr_failures) && !READ_ONCE(smm->dying) ? -ENOMEM : -EAGAIN;
}

/**
 * spt_mm_prepare() - see that a cache has code for an address, and leave the pool
 * @smm: that the current thread has joined
 * @config: for the cache
 * @ip: the address
 * @also: another that is worth translating, or 0
 *
 * Context: Process context. May sleep, and takes mmap_lock for reading or writing.
 * Return: 0; -EFAULT if there is no code at @ip that may be copied; -EACCES if a security
 * module forbids a cache; -ENOMEM if there is no room for one; or -EAGAIN.
 */
int spt_mm_prepare(struct spt_mm *smm, const struct spt_cache_config *config, u64 ip, u64 also)
{
	struct spt_mapping *mapping = NULL;
	int err = 0;

	might_sleep();

	/* Only reclaim in the cgroup where it was made would find it in spt_mm_lru. */
	if (smm->peer.memcg != spt_current_memcg())
		shut_down_mm(smm);
	else
		mapping = provide_mapping(smm, config);

	/* First, as any translation can empty the cache. */
	if (mapping && also && !spt_cache_knows(&mapping->cache, also))
		spt_mapping_translate(mapping, also);
	if (!mapping || mapping->lost)
		err = why_no_mapping(smm);
	else if (!spt_cache_knows(&mapping->cache, ip))
		err = spt_mapping_translate(mapping, ip);
	spt_mm_resume_teardown(smm);
	leave_pool(smm, mapping);
	return err;
}
