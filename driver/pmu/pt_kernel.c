// SPDX-License-Identifier: GPL-2.0
/* Which trace events follow system calls, and which calls. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/capability.h>
#include <linux/nospec.h>
#include <linux/security.h>
#include <linux/uaccess.h>

#include "../params.h"
#include "pt.h"

/*
 * Checks what a new, not inherited event asks of kernel mode, and fills in the @calls to trace.
 * Returns 0 or a negative errno. May sleep.
 */
int spt_pt_kernel_check(const struct perf_event_attr *attr, struct spt_pt_calls *calls)
{
	bool chosen = attr->config & SOFTPT_SYSCALLS;

	*calls = (struct spt_pt_calls){};
	if (!spt_param_kernel || attr->exclude_kernel) {
		if (attr->exclude_user)
			return spt_refuse(EINVAL, "exclude_user needs kernel mode, and kernel=1");
		if (chosen)
			return spt_refuse(EINVAL, "syscalls needs kernel mode, and kernel=1");
		return 0;
	}

	if (!capable(CAP_SYS_ADMIN))
		return spt_refuse(EACCES, "kernel mode needs CAP_SYS_ADMIN; set exclude_kernel");
	if (security_locked_down(LOCKDOWN_PERF))
		return spt_refuse(EPERM, "the kernel is locked down; set exclude_kernel");
	/* The gaps in a call must show, even one that ends where it began. */
	if (attr->config & SOFTPT_NOIRQ)
		return spt_refuse(EINVAL, "noirq is for user mode; set exclude_kernel");
	if (chosen &&
	    copy_from_user(&calls->set, u64_to_user_ptr(attr->config2), sizeof(calls->set)))
		return spt_refuse(EFAULT, "syscalls needs a struct softpt_syscalls at config2");
	calls->all = !chosen;
	return 0;
}

/* @nr comes from user space unchecked, and is -1 for a 32-bit call. */
bool spt_pt_kernel_wants(const struct spt_pt_calls *calls, unsigned int nr)
{
	if (nr >= SOFTPT_NR_SYSCALLS || calls->all)
		return calls->all;
	nr = array_index_nospec(nr, SOFTPT_NR_SYSCALLS);
	return calls->set.mask[nr / 64] & BIT_ULL(nr % 64);
}
