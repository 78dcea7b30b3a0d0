// SPDX-License-Identifier: GPL-2.0
/* Lets a thread run in its process's cache. All of this but the end of a fault takes no lock. */
#include <linux/sched/signal.h>
#include <linux/wait_bit.h>

#include "process.h"

static struct spt_mapping *find_usable(struct spt_mm *smm, const struct spt_cache_config *config)
{
	struct spt_mapping *mapping;
	unsigned int i;

	spt_for_each_mapping(smm, i, mapping)
		if (spt_mapping_is_usable(mapping) && spt_mapping_has_config(mapping, config))
			return mapping;
	return NULL;
}

/**
 * spt_lease_begin() - get an up-to-date cache and a context, for the current thread to run in
 * @lease: filled in
 * @config: that the code was made for
 *
 * The thread has to end it before it leaves this CPU, and when the callback of spt_mm_init() is
 * called there.
 *
 * Context: Interrupts off.
 * Return: 0; -EBUSY if other threads are in the way; or -ENOENT. Either error is for
 * spt_mm_prepare() to resolve.
 */
int spt_lease_begin(struct spt_lease *lease, const struct spt_cache_config *config)
{
	struct spt_mm *smm = spt_table_find();
	struct spt_mapping *mapping;

	lockdep_assert_irqs_disabled();

	if (!smm)
		return -ENOENT;
	if (!spt_gate_enter(&smm->gate))
		return -EBUSY;
	mapping = find_usable(smm, config);
	lease->context = mapping ? spt_context_get(mapping) : NULL;
	if (!lease->context) {
		spt_gate_exit();
		return mapping ? -EBUSY : -ENOENT;
	}
	lease->smm = smm;
	lease->cache = &mapping->cache;
	return 0;
}

/* In any context with interrupts off, on the CPU where it began. */
void spt_lease_end(struct spt_lease *lease)
{
	spt_context_put(lease->context);
	lease->cache = NULL;
	spt_gate_exit();
}

/* False once the thread has called exec_mmap() or exit_mm(). */
bool spt_lease_is_in(const struct spt_lease *lease, const struct mm_struct *mm)
{
	return lease->smm->mm == mm;
}

/*
 * False if spt_mm_prepare() has work that did not close the gate. The last system call may have
 * changed a limit or the cgroup, or brought the program closer to a limit.
 */
bool spt_lease_may_last(const struct spt_lease *lease)
{
	const struct spt_mm *smm = lease->smm;

	return spt_mm_area_fits(smm, lease->cache) &&
	       smm->reuse.peer.memcg == spt_current_memcg() &&
	       !spt_sources_retry_is_due(&smm->sources);
}

/**
 * spt_mm_begin_log_fault() - have the page fault of a full log end quietly
 * @lease: the current thread's, which it is about to end
 *
 * handle_mm_fault() is yet to see the write to the guard page, and has to find our VMA. With
 * TIF_NOTIFY_SIGNAL, spt_vma_fault() can have it give up, and the task work runs next.
 *
 * Context: The page_fault_user tracepoint.
 * Return: what that work has to pass to spt_mm_end_log_fault().
 */
struct spt_mm *spt_mm_begin_log_fault(const struct spt_lease *lease)
{
	/* The reaper stops the readers before it drops its reference, so there is still one. */
	kref_get(&lease->smm->ref);
	atomic_inc(&lease->smm->nr_log_faults);
	set_thread_flag(TIF_NOTIFY_SIGNAL);
	return lease->smm;
}

void spt_mm_end_log_fault(struct spt_mm *smm)
{
	if (atomic_dec_and_test(&smm->nr_log_faults))
		wake_up_var(&smm->nr_log_faults);
	spt_mm_put(smm);
}
