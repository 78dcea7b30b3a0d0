// SPDX-License-Identifier: GPL-2.0
/* Sets up the engines and all below them, in order. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "../compat/anon_page.h"
#include "../compat/task_work.h"
#include "../mm/mm.h"
#include "../params.h"
#include "boundary.h"
#include "dispatch.h"
#include "hooks.h"
#include "init.h"
#include "kernel_call.h"
#include "task_work.h"

static void spt_on_evict_ipi(void *unused)
{
	spt_leave(SPT_TRAP_OTHER);
}

int spt_engine_init(void)
{
	int err;

	err = spt_compat_task_work_check();
	if (err) {
		pr_err("cannot confirm how this kernel queues task work (%d)\n", err);
		return err;
	}
	err = spt_param_kernel ? spt_calls_init() : 0;
	if (err)
		return err;
	if (!spt_compat_check_pageblocks())
		pr_notice("cannot identify CMA pages, so generated code may be slower\n");
	spt_clients_init();
	spt_boundary_init();
	err = spt_mm_init(spt_on_evict_ipi);
	if (err)
		return err;
	err = spt_hooks_register();
	if (err)
		spt_mm_exit();
	return err;
}

/*
 * There are no events. The trap flag has to be out of every kernel frame before the die notifier
 * goes, and the task works have to end before mm/, which they use.
 */
void spt_engine_exit(void)
{
	spt_calls_stop();
	spt_hooks_unregister();
	spt_calls_exit();
	spt_task_work_exit();
	spt_mm_exit();
	spt_boundary_exit();
}
