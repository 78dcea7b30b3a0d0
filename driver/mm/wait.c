// SPDX-License-Identifier: GPL-2.0
/*
 * Waits for what a program can keep up without end: its mmap_lock, and a chain of invalidations
 * that overlap in time. Each wait is killable, and teardown can take the thread's cache meanwhile.
 */
#include "internal.h"

/**
 * spt_mapping_begin_wait() - let teardown and the shrinker free a borrowed cache's memory
 * @mapping: borrowed by the caller, who keeps off the cache until spt_mapping_end_wait()
 *
 * The structure itself, its file and its base address last as long as the pool has a user.
 *
 * Context: Interrupts on. Takes @mapping->smm->lock.
 */
void spt_mapping_begin_wait(struct spt_mapping *mapping)
{
	raw_spin_lock_irq(&mapping->smm->lock);
	mapping->waiting = true;
	mapping->smm->nr_waiting++;
	raw_spin_unlock_irq(&mapping->smm->lock);
}

/**
 * spt_mapping_end_wait() - undo spt_mapping_begin_wait()
 * @mapping: as it was then
 *
 * Context: Interrupts on. Takes @mapping->smm->lock.
 * Return: false if it has been lost. @mapping->lost changes only during a wait.
 */
bool spt_mapping_end_wait(struct spt_mapping *mapping)
{
	raw_spin_lock_irq(&mapping->smm->lock);
	mapping->waiting = false;
	mapping->smm->nr_waiting--;
	raw_spin_unlock_irq(&mapping->smm->lock);
	return !mapping->lost;
}

/**
 * spt_mapping_lock_mm() - take the current process's mmap_lock for reading
 * @mapping: borrowed by the caller
 *
 * Context: Process context. May sleep.
 * Return: false, without the lock, if the thread has been killed or @mapping lost.
 */
bool spt_mapping_lock_mm(struct spt_mapping *mapping)
{
	bool locked;

	if (mmap_read_trylock(current->mm))
		return true;
	spt_mapping_begin_wait(mapping);
	locked = !mmap_read_lock_killable(current->mm);
	if (spt_mapping_end_wait(mapping))
		return locked;
	if (locked)
		mmap_read_unlock(current->mm);
	return false;
}

/* mmu_interval_read_begin() is the only way to learn that an invalidation has ended. */
static void settle(struct spt_mm *smm)
{
	unsigned long seq = mmu_interval_read_begin(&smm->notifier);

	/* Sequence numbers only grow. */
	raw_spin_lock_irq(&smm->lock);
	if ((long)(seq - smm->changing_seq) >= 0)
		smm->nr_changing = 0;
	raw_spin_unlock_irq(&smm->lock);
}

static void spt_settler_run(struct work_struct *work)
{
	struct spt_mm *smm = container_of(work, struct spt_mm, settler);
	unsigned int asked = atomic_read(&smm->nr_asked);

	/* Pairs with the increment in spt_mm_settle(). */
	smp_rmb();
	settle(smm);
	WRITE_ONCE(smm->nr_answered, asked);
	wake_up_all(&smm->settled);
}

/**
 * spt_settler_init() - set up what spt_mm_settle() needs; teardown cancels the work
 * @smm: a new one
 *
 * Context: Any.
 */
void spt_settler_init(struct spt_mm *smm)
{
	INIT_WORK(&smm->settler, spt_settler_run);
	init_waitqueue_head(&smm->settled);
}

/**
 * spt_mm_settle() - wait for the end of the invalidations that are under way
 * @smm: of the current process, with its notifier inserted
 *
 * The kernel's wait cannot be killed, and lasts until there is a moment with no invalidation at
 * all. If other threads could put that off, a worker does the waiting.
 *
 * Context: Process context. May sleep.
 * Return: false if the thread has been killed.
 */
bool spt_mm_settle(struct spt_mm *smm)
{
	unsigned int ticket;

	if (atomic_read(&smm->mm->mm_users) == 1) {
		settle(smm);
		return true;
	}
	ticket = atomic_inc_return(&smm->nr_asked);
	queue_work(system_long_wq, &smm->settler);
	return !wait_event_killable(smm->settled, (int)(READ_ONCE(smm->nr_answered) - ticket) >= 0);
}

/**
 * spt_mapping_settle() - call spt_mm_settle() as a borrower
 * @mapping: borrowed by the caller
 *
 * Context: Process context. May sleep.
 * Return: false if the thread has been killed or @mapping lost.
 */
bool spt_mapping_settle(struct spt_mapping *mapping)
{
	bool settled;

	spt_mapping_begin_wait(mapping);
	settled = spt_mm_settle(mapping->smm);
	return spt_mapping_end_wait(mapping) && settled;
}
