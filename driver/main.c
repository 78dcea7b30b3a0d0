// SPDX-License-Identifier: GPL-2.0
/* softpt: Intel Processor Trace and exact counters, in software. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "compat/version.h"

#include <linux/module.h>
#include <linux/string.h>

#include "engine/init.h"
#include "params.h"
#include "pmu/context_ref.h"
#include "pmu/count.h"
#include "pmu/pt.h"
#include "stats.h"

static char *name;
module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "Name of the trace PMU (default: intel_pt, or softpt if the CPU has PT)");

static int __init softpt_init(void)
{
	int err;

	if (!name)
		name = boot_cpu_has(X86_FEATURE_INTEL_PT) ? SOFTPT_TRACE_PMU_BESIDE_PT :
							    SOFTPT_TRACE_PMU;
	if (!*name || strpbrk(name, "/,: ") || !strcmp(name, SOFTPT_COUNT_PMU)) {
		pr_err("\"%s\" cannot name the trace PMU; use a word other than %s\n", name,
		       SOFTPT_COUNT_PMU);
		return -EINVAL;
	}

	spt_params_init();
	err = spt_engine_init();
	if (err)
		return err;
	err = spt_pt_register(name);
	if (err) {
		pr_err("cannot register the PMU %s (%d); if that name is taken, pass name=\n",
		       name, err);
		goto exit_engine;
	}
	err = spt_count_register();
	if (err)
		goto unregister_pt;
	spt_stats_init();
	return 0;

unregister_pt:
	spt_pt_unregister();
exit_engine:
	spt_engine_exit();
	return err;
}
module_init(softpt_init);

static void __exit softpt_exit(void)
{
	/*
	 * Some callbacks, such as free_aux, end with a module_put(). A task that has since
	 * slept or run in user mode is out of them.
	 */
	synchronize_rcu_tasks();
	spt_stats_exit();
	spt_context_ref_exit();
	spt_count_unregister();
	spt_pt_unregister();
	spt_engine_exit();
}
module_exit(softpt_exit);

MODULE_DESCRIPTION("Intel Processor Trace and exact counters, in software");
MODULE_LICENSE("GPL");
