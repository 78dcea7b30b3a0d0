// SPDX-License-Identifier: GPL-2.0
/* softpt: Intel Processor Trace and exact counters, in software. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "compat.h"

#include <linux/module.h>
#include <linux/string.h>

#include "engine/engine.h"
#include "params.h"
#include "pmu/pmu.h"
#include "stats.h"

#define MAX_CACHE_MB	1024

static char *name;
module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "Name of the trace PMU (default: intel_pt, or softpt if the CPU has PT)");

static const char *const engine_names[] = { "step", "translate" };

static int set_engine(const char *value, const struct kernel_param *kp)
{
	int index = sysfs_match_string(engine_names, value);

	if (index < 0) {
		pr_err("engine must be step or translate\n");
		return index;
	}
	WRITE_ONCE(spt_param_engine, SPT_ENGINE_STEP + index);
	return 0;
}

static int get_engine(char *buffer, const struct kernel_param *kp)
{
	return sysfs_emit(buffer, "%s\n", engine_names[spt_param_engine - SPT_ENGINE_STEP]);
}

enum spt_engine spt_param_engine = SPT_ENGINE_TRANSLATE;
module_param_call(engine, set_engine, get_engine, NULL, 0644);
MODULE_PARM_DESC(engine, "Engine of events that name none: step or translate (default)");

static int set_cache_mb(const char *value, const struct kernel_param *kp)
{
	int err = param_set_uint_minmax(value, kp, 1, MAX_CACHE_MB);

	if (err)
		pr_err("cache_mb must be from 1 to %d\n", MAX_CACHE_MB);
	return err;
}

unsigned int spt_param_cache_mb = 64;
module_param_call(cache_mb, set_cache_mb, param_get_uint, &spt_param_cache_mb, 0644);
MODULE_PARM_DESC(cache_mb, "Bound on the code caches of one process, in MiB (default: 64)");

bool spt_param_lossless;
module_param_named(lossless, spt_param_lossless, bool, 0644);
MODULE_PARM_DESC(lossless, "Make traced threads wait for buffer space (default: no)");

bool spt_param_generic;
module_param_named(generic, spt_param_generic, bool, 0644);
MODULE_PARM_DESC(generic, "Count the generic instruction and branch events (default: no)");

static int __init softpt_init(void)
{
	int err;

	if (!name)
		name = boot_cpu_has(X86_FEATURE_INTEL_PT) ? "softpt" : "intel_pt";
	if (!*name || strpbrk(name, "/,: ") || !strcmp(name, SPT_COUNT_NAME)) {
		pr_err("\"%s\" cannot name the trace PMU; use a word other than " SPT_COUNT_NAME "\n",
		       name);
		return -EINVAL;
	}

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
	/* The last lodger drops the module before it is done with the PMU's context. */
	synchronize_rcu_tasks();
	spt_stats_exit();
	spt_count_unregister();
	spt_pt_unregister();
	spt_engine_exit();
}
module_exit(softpt_exit);

MODULE_DESCRIPTION("Intel Processor Trace and exact counters, in software");
MODULE_LICENSE("GPL");
