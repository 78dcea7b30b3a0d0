// SPDX-License-Identifier: GPL-2.0
/*
 * do_user_addr_fault() counts PERF_COUNT_SW_PAGE_FAULTS before it looks for the VMA, and nothing
 * can make it return sooner. But perf drops a software event that comes while it is handling
 * another in the same context. So from our tracepoint until our fault handler, we pretend that it
 * is. Interrupts have contexts of their own.
 */
#include <linux/percpu.h>

#include "../../compat/perf_overflow.h"
#include "log_fault.h"

/* One more than the recursion context that this CPU's thread has, or 0. */
static DEFINE_PER_CPU(int, held_context);

/* In the page_fault_user tracepoint, once the run has been reported. */
void spt_log_fault_hide(void)
{
	__this_cpu_write(held_context, spt_compat_block_sw_events() + 1);
}

/* With interrupts off: in the fault handler, or wherever the thread gets to without that. */
void spt_log_fault_unhide(void)
{
	int context = __this_cpu_read(held_context) - 1;

	if (likely(context < 0))
		return;
	__this_cpu_write(held_context, 0);
	spt_compat_unblock_sw_events(context);
}
