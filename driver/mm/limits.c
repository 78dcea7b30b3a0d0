// SPDX-License-Identifier: GPL-2.0
/* Keeps the caches from using up a limit that the program needs for itself. */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "internal.h"

/* A program that has this much to spare under a limit runs watched too. */
#define SPARE		SZ_2M

/* What capable() would say, without auditing or marking the task. */
static bool may_lock_any_amount(void)
{
	return current_user_ns() == &init_user_ns && cap_raised(current_cap(), CAP_IPC_LOCK);
}

/**
 * spt_mm_address_budget() - how much address space may the caches have in all?
 * @smm: of the current process
 *
 * We get no control between a system call's start and its check of a limit, so the room has
 * to be there before. The answer changes as the program maps memory and sets its limits.
 *
 * Context: Process context; does not sleep.
 * Return: a number of bytes, at least 2 MiB.
 */
size_t spt_mm_address_budget(const struct spt_mm *smm)
{
	size_t total = READ_ONCE(smm->mm->total_vm) << PAGE_SHIFT;
	size_t own = total - min_t(size_t, total, atomic_long_read(&smm->mapped));
	unsigned long lockable = rlimit(RLIMIT_MEMLOCK);

	/* may_expand_vm(): the program's next mmap() may ask for all that is left. */
	if (rlimit(RLIMIT_AS) != RLIM_INFINITY)
		return SPARE;
	/* mlockall(MCL_CURRENT) compares total_vm, ours included, with this limit. */
	if (own + SPARE <= lockable && !may_lock_any_amount())
		return lockable - own;
	return SIZE_MAX;
}
