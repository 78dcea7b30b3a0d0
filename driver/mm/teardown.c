// SPDX-License-Identifier: GPL-2.0
/*
 * Ends a struct spt_mm. A program can hold its mmap_lock for as long as it likes, as in a
 * fault on a FUSE file, so the shared workqueue never waits for that lock or for a thread.
 * It frees the memory, and leaves the empty VMAs to a kthread that serves this process alone.
 */
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "../compat/version.h"
#include "internal.h"

/* A mapping comes back under the run queue's lock, where nobody can be woken, so we poll. */
#define POLL_DELAY	DIV_ROUND_UP(HZ, 50)

struct workqueue_struct *spt_mm_queue;

/* Take an idle mapping for good. Sets @busy if there is one that a thread still has. */
static struct spt_mapping *claim_idle_mapping(struct spt_mm *smm, bool *busy)
{
	struct spt_mapping *mapping, *found = NULL;

	*busy = false;
	raw_spin_lock_irq(&smm->lock);
	list_for_each_entry(mapping, &smm->mappings, link) {
		if (spt_mapping_is_idle(mapping))
			found = mapping;
		else if (!mapping->released)
			*busy = true;
	}
	if (found) {
		found->borrowed = true;
		found->lost = true;
	}
	raw_spin_unlock_irq(&smm->lock);
	return found;
}

/**
 * spt_mm_release_memory() - free the memory of all mappings but those being translated into
 * @smm: one that is dying. The caller is its reaper or one of its users.
 *
 * Context: Process context, reclaim included. May sleep. Takes @smm->lock, not mmap_lock.
 * Return: true if no memory is left.
 */
bool spt_mm_release_memory(struct spt_mm *smm)
{
	struct spt_mapping *mapping;
	bool busy;

	raw_spin_lock_irq(&smm->lock);
	WARN_ON_ONCE(!smm->dying);
	list_for_each_entry(mapping, &smm->mappings, link)
		mapping->broken = true;
	raw_spin_unlock_irq(&smm->lock);
	spt_mm_evict(smm);

	while ((mapping = claim_idle_mapping(smm, &busy))) {
		spt_mapping_release_memory(mapping);
		raw_spin_lock_irq(&smm->lock);
		mapping->released = true;
		raw_spin_unlock_irq(&smm->lock);
	}
	return !busy;
}

/* Nobody else touches the list of a drained spt_mm, but for the notifier, which only reads. */
static void free_mappings(struct spt_mm *smm, bool unmap)
{
	struct spt_mapping *mapping, *next;

	list_for_each_entry_safe(mapping, next, &smm->mappings, link) {
		WARN_ON_ONCE(!mapping->released);
		if (unmap)
			spt_vma_unmap(mapping);
		spt_mapping_free(mapping);
	}
}

/* Any mappings that are left belong to a process that has ended. Waits for invalidations. */
static void finish(struct spt_mm *smm)
{
	if (smm->nr_mappings)
		spt_vma_disown_all(smm);
	free_mappings(smm, false);
	cancel_work_sync(&smm->settler);
	mmu_interval_notifier_remove(&smm->notifier);
	spt_mm_free(smm);
}

static int spt_unmap_thread(void *data)
{
	struct spt_mm *smm = data;
	struct mm_struct *mm = smm->mm;

	if (mmget_not_zero(mm)) {
		kthread_use_mm(mm);
		free_mappings(smm, true);
		kthread_unuse_mm(mm);
		mmput(mm);
	}
	finish(smm);
	module_put_and_kthread_exit(0);
}

/* Returns false while @smm has users, and sees to another try. It can get no new user. */
static bool drain(struct spt_mm *smm)
{
	bool released = spt_mm_release_memory(smm), drained, stop;

	raw_spin_lock_irq(&smm->lock);
	drained = released && !smm->nr_users;
	stop = released && smm->nr_waiting;
	smm->reaper_stopped = stop;
	raw_spin_unlock_irq(&smm->lock);
	if (!drained && !stop)
		queue_delayed_work(spt_mm_queue, &smm->reaper, POLL_DELAY);
	return drained;
}

/**
 * spt_mm_resume_teardown() - queue the reaper again, if it has stopped for a thread that waited
 * @smm: of which the caller is a user, and will not wait again
 *
 * Context: Process context. Takes @smm->lock.
 */
void spt_mm_resume_teardown(struct spt_mm *smm)
{
	bool stopped;

	/* If it was set for the caller, that was before spt_mapping_end_wait() took the lock. */
	if (!data_race(smm->reaper_stopped))
		return;
	raw_spin_lock_irq(&smm->lock);
	stopped = smm->reaper_stopped;
	smm->reaper_stopped = false;
	raw_spin_unlock_irq(&smm->lock);
	if (stopped)
		queue_delayed_work(spt_mm_queue, &smm->reaper, POLL_DELAY);
}

static void spt_mm_reap(struct work_struct *work)
{
	struct spt_mm *smm = container_of(to_delayed_work(work), struct spt_mm, reaper);

	cancel_delayed_work_sync(&smm->expiry);
	if (!drain(smm))
		return;
	list_lru_del_obj(&spt_mm_lru, &smm->lru);

	if (!atomic_read(&smm->mm->mm_users)) {
		finish(smm);
		/* spt_teardown_exit() waits for us. */
		module_put(THIS_MODULE);
	} else if (IS_ERR(kthread_run(spt_unmap_thread, smm, KBUILD_MODNAME "-unmap"))) {
		queue_delayed_work(spt_mm_queue, &smm->reaper, POLL_DELAY);
	}
}

/**
 * spt_mm_shut_down() - stop lending an address space's caches, and have them torn down
 * @smm: may be dying already
 *
 * If an event still watches the process, it gets new ones.
 *
 * Context: spt_mms_lock is held. Takes @smm->lock.
 */
void spt_mm_shut_down(struct spt_mm *smm)
{
	lockdep_assert_held(&spt_mms_lock);

	if (smm->dying)
		return;
	raw_spin_lock_irq(&smm->lock);
	smm->dying = true;
	raw_spin_unlock_irq(&smm->lock);
	spt_table_remove(smm);
	INIT_DELAYED_WORK(&smm->reaper, spt_mm_reap);
	queue_delayed_work(spt_mm_queue, &smm->reaper, 0);
}

/**
 * spt_teardown_init() - make the workqueue
 *
 * Context: Module init.
 * Return: 0 or -ENOMEM.
 */
int spt_teardown_init(void)
{
	spt_mm_queue = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND, 0);
	return spt_mm_queue ? 0 : -ENOMEM;
}

/**
 * spt_teardown_exit() - wait for the reapers, all of which have put the module
 *
 * Context: Module exit.
 */
void spt_teardown_exit(void)
{
	destroy_workqueue(spt_mm_queue);
}
