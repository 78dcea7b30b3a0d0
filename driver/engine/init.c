// SPDX-License-Identifier: GPL-2.0
/* Sets up the engines and all below them, in order. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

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

/**
 * spt_engine_init() - get ready for clients
 *
 * Context: Module init.
 * Return: 0 or a negative errno.
 */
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

/**
 * spt_engine_exit() - undo spt_engine_init()
 *
 * Context: Module exit, when there are no events.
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
