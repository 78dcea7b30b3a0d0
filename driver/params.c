// SPDX-License-Identifier: GPL-2.0
/* The module's parameters that the layers read. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/string.h>

#include "params.h"

#define MAX_CACHE_MB	1024
#define MIN_DEFAULT_CACHE_MB 64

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

static unsigned int cache_mb;
module_param_call(cache_mb, set_cache_mb, param_get_uint, &cache_mb, 0644);
MODULE_PARM_DESC(cache_mb, "Bound on the code caches of one process, in MiB (default: RAM / 8)");

bool spt_param_reuse = true;
module_param_named(reuse, spt_param_reuse, bool, 0644);
MODULE_PARM_DESC(reuse, "Leave a process's translated code to the next (default: yes)");

unsigned short spt_param_idle_seconds = 10;
module_param_named(idle_seconds, spt_param_idle_seconds, ushort, 0644);
MODULE_PARM_DESC(idle_seconds, "Free unused code caches after this long; 0 is never (default: 10)");

bool spt_param_lossless;
module_param_named(lossless, spt_param_lossless, bool, 0644);
MODULE_PARM_DESC(lossless, "Make traced threads wait for buffer space (default: no)");

bool spt_param_generic;
module_param_named(generic, spt_param_generic, bool, 0644);
MODULE_PARM_DESC(generic, "Serve the generic and raw events that we count (default: no)");

bool spt_param_protect __ro_after_init = true;
module_param_named(protect, spt_param_protect, bool, 0444);
MODULE_PARM_DESC(protect, "Write-protect generated code instead of checking it (default: yes)");

bool spt_param_kernel __ro_after_init;
module_param_named(kernel, spt_param_kernel, bool, 0444);
MODULE_PARM_DESC(kernel, "Let root trace system calls; for test machines only (default: no)");

/* A bound only stops a runaway: the memory is charged to the process, and reclaim can take it. */
void spt_params_init(void)
{
	unsigned long ram_mb = totalram_pages() / (SZ_1M / PAGE_SIZE);

	if (!cache_mb)
		cache_mb = clamp_t(unsigned long, ram_mb / 8, MIN_DEFAULT_CACHE_MB, MAX_CACHE_MB);
}

size_t spt_cache_limit(void)
{
	return (size_t)READ_ONCE(cache_mb) * SZ_1M;
}
