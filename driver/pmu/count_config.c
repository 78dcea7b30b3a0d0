// SPDX-License-Identifier: GPL-2.0
/* What softcount lists in sysfs, and the check of a config against it. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <asm/processor.h>

#include "../core/flow/raw_codes.h"
#include "count.h"

static ssize_t spt_count_event_show(struct device *dev, struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "event=%#llx\n",
			  container_of(attr, struct perf_pmu_events_attr, attr)->id);
}

#define EVENT(name, code)	PMU_EVENT_ATTR_ID(name, spt_count_event_show, SOFTPT_##code)
#define FALLBACKS(name, reason)	EVENT(name, FALLBACKS_BY_REASON + SOFTPT_FALLBACK_##reason)

static struct attribute *event_attrs[] = {
	EVENT(instructions, INSTRUCTIONS),
	EVENT(branches, BRANCHES),
	EVENT(branches-taken, BRANCHES_TAKEN),
	EVENT(conditional-branches, CONDITIONAL_BRANCHES),
	EVENT(calls, CALLS),
	EVENT(returns, RETURNS),
	EVENT(indirect-branches, INDIRECT_BRANCHES),
	EVENT(loads, LOADS),
	EVENT(stores, STORES),
	EVENT(gaps, GAPS),
	EVENT(log-faults, LOG_FAULTS),
	EVENT(cache-flushes, CACHE_FLUSHES),
	EVENT(fallbacks, FALLBACKS),
	FALLBACKS(fallbacks-cold, COLD),
	FALLBACKS(fallbacks-instruction, INSTRUCTION),
	FALLBACKS(fallbacks-sample, SAMPLE),
	FALLBACKS(fallbacks-breakpoint, BREAKPOINT),
	FALLBACKS(fallbacks-flags, FLAGS),
	FALLBACKS(fallbacks-compat, COMPAT),
	FALLBACKS(fallbacks-shstk, SHSTK),
	FALLBACKS(fallbacks-pkey, PKEY),
	FALLBACKS(fallbacks-unreadable, UNREADABLE),
	FALLBACKS(fallbacks-denied, DENIED),
	FALLBACKS(fallbacks-memory, MEMORY),
	FALLBACKS(fallbacks-notsc, NOTSC),
	FALLBACKS(fallbacks-signals, SIGNALS),
	NULL
};

PMU_FORMAT_ATTR(event, "config:0-7");

static struct attribute *format_attrs[] = {
	&format_attr_event.attr,
	&spt_format_engine.attr,
	&spt_format_step.attr,
	&spt_format_translate.attr,
	NULL
};

static const struct attribute_group event_group = { .name = "events", .attrs = event_attrs };
static const struct attribute_group format_group = { .name = "format", .attrs = format_attrs };

const struct attribute_group *spt_count_attr_groups[] = { &event_group, &format_group, NULL };

static bool counts_driver(u64 code)
{
	return (code >= SOFTPT_GAPS && code <= SOFTPT_CACHE_FLUSHES) ||
	       code - SOFTPT_FALLBACKS_BY_REASON < SOFTPT_NR_FALLBACKS;
}

/* The enum softpt_event for an event of softcount's own type, or a negative errno. */
int spt_count_own_code(const struct perf_event_attr *attr)
{
	u64 reserved = attr->config & ~(SOFTPT_EVENT_MASK | SOFTPT_ENGINE_MASK);
	u64 code = attr->config & SOFTPT_EVENT_MASK;

	if (reserved)
		return spt_refuse(EINVAL, "config bits %#llx are reserved", reserved);
	if (code < SPT_NR_COUNTS)
		return code;
	if (!counts_driver(code))
		return spt_refuse(EINVAL, "no such event; see events/ in sysfs");
	if (attr->sample_period)
		return spt_refuse(EOPNOTSUPP, "the driver's own events can only be counted");
	return code;
}

static enum spt_vendor cpu_vendor(void)
{
	switch (boot_cpu_data.x86_vendor) {
	case X86_VENDOR_INTEL:
		return SPT_VENDOR_INTEL;
	case X86_VENDOR_AMD:
	case X86_VENDOR_HYGON:
		return SPT_VENDOR_AMD;
	default:
		return SPT_VENDOR_OTHER;
	}
}

static int raw_code(const struct perf_event_attr *attr)
{
	struct spt_cpu_model cpu = { cpu_vendor(), boot_cpu_data.x86, boot_cpu_data.x86_model };
	int code = spt_raw_code_count(cpu, attr->config);

	if (code < 0)
		return spt_refuse(ENOENT, "on this CPU, raw code %#llx is nothing that we count",
				  attr->config);
	if (code >= SPT_NR_COUNTS && attr->sample_period)
		return spt_refuse(EOPNOTSUPP, "raw code %#llx can only be counted", attr->config);
	return code;
}

/*
 * The enum softpt_event or spt_derived_count for an event that is meant for the CPU's own PMU, or
 * a negative errno. -ENOENT lets perf_init_event() try the next PMU.
 */
int spt_count_generic_code(const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_RAW)
		return raw_code(attr);
	if (attr->type != PERF_TYPE_HARDWARE)
		return -ENOENT;
	if (attr->config == PERF_COUNT_HW_INSTRUCTIONS)
		return SOFTPT_INSTRUCTIONS;
	if (attr->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS)
		return SOFTPT_BRANCHES;
	return -ENOENT;
}
