// SPDX-License-Identifier: GPL-2.0
/*
 * Ends a struct spt_mm. A program can hold its mmap_lock for as long as it likes, as in a fault on
 * a FUSE file, and its threads keep their references while they wait for that. So the reaper frees
 * the memory at once, and the empty VMAs are left to a kthread that serves this process alone.
 */
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "process.h"

#define RETRY_DELAY	DIV_ROUND_UP(HZ, 50)

struct workqueue_struct *spt_mm_queue;

/*
 * Leave no pointer to the module in an address space that has no users, since exit_mmap() may
 * come after the module has gone. That calls this too, before it frees the VMAs, so only the first
 * call looks at them.
 */
void spt_mm_disown(struct spt_mm *smm)
{
	if (READ_ONCE(smm->disowned))
		return;
	mmap_write_lock(smm->mm);
	if (!smm->disowned)
		spt_areas_disown(smm->mm);
	WRITE_ONCE(smm->disowned, true);
	mmap_write_unlock(smm->mm);
}

/* Any VMAs that are left belong to a process that has ended. */
static void finish(struct spt_mm *smm)
{
	struct spt_mapping *mapping;
	unsigned int i;

	spt_for_each_mapping(smm, i, mapping)
		if (mapping->area.end)
			spt_mm_disown(smm);
	spt_changes_stop(&smm->changes);
	spt_for_each_mapping(smm, i, mapping)
		spt_mapping_free(mapping);
	spt_peer_destroy(&smm->reuse.peer);
	spt_mm_free(smm);
}

static int spt_unmap_thread(void *data)
{
	struct spt_mm *smm = data;
	struct mm_struct *mm = smm->mm;
	struct spt_mapping *mapping;
	unsigned int i;

	if (mmget_not_zero(mm)) {
		kthread_use_mm(mm);
		spt_for_each_mapping(smm, i, mapping)
			spt_area_unmap(&mapping->area);
		kthread_unuse_mm(mm);
		mmput(mm);
	}
	finish(smm);
	module_put_and_kthread_exit(0);
}

static void spt_mm_finish(struct work_struct *work)
{
	struct spt_mm *smm = container_of(to_delayed_work(work), struct spt_mm, finisher);

	/* If the notifier could not be inserted, nothing keeps the address space allocated. */
	if (!smm->changes.notifier.mm || !atomic_read(&smm->mm->mm_users)) {
		finish(smm);
		/* spt_teardown_exit() waits for us. */
		module_put(THIS_MODULE);
	} else if (IS_ERR(kthread_run(spt_unmap_thread, smm, KBUILD_MODNAME "-unmap"))) {
		queue_delayed_work(spt_mm_queue, &smm->finisher, RETRY_DELAY);
	}
}

static void spt_mm_release(struct kref *ref)
{
	struct spt_mm *smm = container_of(ref, struct spt_mm, ref);

	INIT_DELAYED_WORK(&smm->finisher, spt_mm_finish);
	queue_delayed_work(spt_mm_queue, &smm->finisher, 0);
}

/* Not under the run queue's lock, since this may wake a worker. */
void spt_mm_put(struct spt_mm *smm)
{
	kref_put(&smm->ref, spt_mm_release);
}

/* Free all that the caches have, and leave their VMAs empty. Safe in reclaim. */
void spt_mm_release_memory(struct spt_mm *smm)
{
	struct spt_mapping *mapping;
	unsigned int i;

	lockdep_assert_held(&smm->lock);

	spt_gate_stop_readers(&smm->gate);
	spt_for_each_mapping(smm, i, mapping)
		spt_mapping_release(mapping);
	spt_sources_clear(&smm->sources);
	WARN_ON_ONCE(smm->account.bytes);
}

static void spt_mm_reap(struct work_struct *work)
{
	struct spt_mm *smm = container_of(to_delayed_work(work), struct spt_mm, reaper);

	cancel_delayed_work_sync(&smm->expiry);
	/* The holder is one of the program's threads, which the program can keep from running. */
	if (!mutex_trylock(&smm->lock)) {
		queue_delayed_work(spt_mm_queue, &smm->reaper, RETRY_DELAY);
		return;
	}
	spt_mm_release_memory(smm);
	spt_mm_unlock(smm);
	list_lru_del_obj(&spt_mm_lru, &smm->lru);
	spt_mm_put(smm);
}

/* Start to tear the caches down, if nobody has. A process that is still watched gets new ones. */
void spt_mm_shut_down_locked(struct spt_mm *smm)
{
	lockdep_assert_held(&spt_mms_lock);

	if (smm->dying)
		return;
	smm->dying = true;
	spt_gate_close(&smm->gate, SPT_GATE_DEAD);
	spt_table_remove(smm);
	INIT_DELAYED_WORK(&smm->reaper, spt_mm_reap);
	queue_delayed_work(spt_mm_queue, &smm->reaper, 0);
}

void spt_mm_shut_down(struct spt_mm *smm)
{
	spin_lock(&spt_mms_lock);
	spt_mm_shut_down_locked(smm);
	spin_unlock(&spt_mms_lock);
}

int spt_teardown_init(void)
{
	spt_mm_queue = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND, 0);
	return spt_mm_queue ? 0 : -ENOMEM;
}

/* Waits for the finishers, all of which have put the module. */
void spt_teardown_exit(void)
{
	destroy_workqueue(spt_mm_queue);
}
