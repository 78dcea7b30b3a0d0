// SPDX-License-Identifier: GPL-2.0
/*
 * An area is as large as the bound on memory, so that it never has to grow. But our VMAs count in
 * total_vm, which the kernel compares with two limits that the program needs for itself.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "../../core/jit/cache.h"
#include "size.h"

/* A program that has this much to spare under a limit runs watched too. */
#define HEADROOM		SZ_2M
#define MIN_BUDGET	(HEADROOM - SZ_256K)

/* What capable() would say, without auditing or marking the task. */
static bool may_lock_any_amount(void)
{
	return current_user_ns() == &init_user_ns && cap_raised(current_cap(), CAP_IPC_LOCK);
}

/**
 * spt_address_budget() - how much address space may the current process's caches have?
 * @mapped: what they have now
 *
 * We get no control between a system call's start and its check of a limit, so the room has
 * to be there before. The answer changes as the program maps memory and sets its limits.
 *
 * Context: Does not sleep.
 * Return: a number of bytes, at least MIN_BUDGET; or SIZE_MAX.
 */
size_t spt_address_budget(size_t mapped)
{
	size_t total = READ_ONCE(current->mm->total_vm) << PAGE_SHIFT;
	size_t own = total - min(total, mapped);
	unsigned long lockable = rlimit(RLIMIT_MEMLOCK);

	/* may_expand_vm(): the program's next mmap() may ask for all that is left. */
	if (rlimit(RLIMIT_AS) != RLIM_INFINITY)
		return MIN_BUDGET;
	/* mlockall(MCL_CURRENT) compares total_vm with this limit. */
	if (own + HEADROOM <= lockable && !may_lock_any_amount())
		return lockable - own;
	/* After MCL_FUTURE, mlock_future_ok() counts our own mmap() against it. */
	if (current->mm->def_flags & VM_LOCKED && !may_lock_any_amount())
		return MIN_BUDGET;
	return SIZE_MAX;
}

/* One context for each CPU, unless they would take more than a quarter of @size. */
unsigned int spt_contexts_in(size_t size)
{
	return min_t(size_t, nr_cpu_ids, size / 4 / SPT_CONTEXT_SIZE);
}

/*
 * The size of an area, for a bound on memory and a budget. A budget shrinks as the program
 * grows, so it is rounded down, and the area is not made anew for each page.
 */
size_t spt_area_size(size_t limit, size_t budget)
{
	return budget >= limit ? limit : round_down(budget, rounddown_pow_of_two(budget) / 4);
}
