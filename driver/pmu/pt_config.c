// SPDX-License-Identifier: GPL-2.0
/* What the trace PMU advertises in sysfs, and the check of a config against it. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/bitfield.h>
#include <asm/tsc.h>

#include "../compat/version.h"
#include "../params.h"
#include "pt.h"

#define UNSUPPORTED_BITS	(SOFTPT_PWR_EVT | SOFTPT_EVENT_TRACE | SOFTPT_NOTNT)
#define SUPPORTED_BITS		(SOFTPT_PT | SOFTPT_CYC | SOFTPT_FUP_ON_PTW | SOFTPT_MTC | \
				 SOFTPT_TSC | SOFTPT_NORETCOMP | SOFTPT_PTW | SOFTPT_BRANCH | \
				 SOFTPT_MTC_PERIOD_MASK | SOFTPT_CYC_THRESH_MASK | \
				 SOFTPT_PSB_PERIOD_MASK | SOFTPT_COMPACT | SOFTPT_LOSSLESS | \
				 SOFTPT_ENGINE_MASK | SOFTPT_CODE | SOFTPT_SYSCALLS | SOFTPT_NOIRQ)

/* A bit for each value that is allowed: the same as on Intel's cores. */
#define MTC_PERIODS		0x249
#define CYCLE_THRESHOLDS	0x3fff
#define PSB_PERIODS		0x3f

#define CPUID_CRYSTAL_RATIO	0x15
#define BUS_KHZ			100000

/* Where CPUID gives no ratio, MTC counts a clock that we define. */
static u32 ctc_num = 64, ctc_den = 1;
static u8 core_ratio;

PMU_FORMAT_ATTR(pt,		"config:0");
PMU_FORMAT_ATTR(cyc,		"config:1");
PMU_FORMAT_ATTR(pwr_evt,	"config:4");
PMU_FORMAT_ATTR(fup_on_ptw,	"config:5");
PMU_FORMAT_ATTR(mtc,		"config:9");
PMU_FORMAT_ATTR(tsc,		"config:10");
PMU_FORMAT_ATTR(noretcomp,	"config:11");
PMU_FORMAT_ATTR(ptw,		"config:12");
PMU_FORMAT_ATTR(branch,		"config:13");
PMU_FORMAT_ATTR(mtc_period,	"config:14-17");
PMU_FORMAT_ATTR(cyc_thresh,	"config:19-22");
PMU_FORMAT_ATTR(psb_period,	"config:24-27");
PMU_FORMAT_ATTR(event,		"config:31");
PMU_FORMAT_ATTR(notnt,		"config:55");
PMU_FORMAT_ATTR(syscalls,	"config:56");
PMU_FORMAT_ATTR(code,		"config:57");
PMU_FORMAT_ATTR(code_fd,	"config1:0-30");
PMU_FORMAT_ATTR(noirq,		"config:58");
PMU_FORMAT_ATTR(compact,	"config:59");
PMU_FORMAT_ATTR(lossless,	"config:62");
PMU_FORMAT_ATTR(max_wait_ms,	"config1:32-55");
PMU_FORMAT_ATTR(wait_records,	"config1:56");

static struct attribute *format_attrs[] = {
	&format_attr_pt.attr,
	&format_attr_cyc.attr,
	&format_attr_pwr_evt.attr,
	&format_attr_fup_on_ptw.attr,
	&format_attr_mtc.attr,
	&format_attr_tsc.attr,
	&format_attr_noretcomp.attr,
	&format_attr_ptw.attr,
	&format_attr_branch.attr,
	&format_attr_mtc_period.attr,
	&format_attr_cyc_thresh.attr,
	&format_attr_psb_period.attr,
	&format_attr_event.attr,
	&format_attr_notnt.attr,
	&format_attr_syscalls.attr,
	&format_attr_code.attr,
	&format_attr_code_fd.attr,
	&format_attr_noirq.attr,
	&format_attr_compact.attr,
	&format_attr_lossless.attr,
	&format_attr_max_wait_ms.attr,
	&format_attr_wait_records.attr,
	&spt_format_engine.attr,
	&spt_format_step.attr,
	&spt_format_translate.attr,
	NULL
};

static ssize_t spt_pt_cap_show(struct device *dev, struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "%llx\n",
			  container_of(attr, struct perf_pmu_events_attr, attr)->id);
}

#define CAP(name, value)	PMU_EVENT_ATTR_ID(name, spt_pt_cap_show, value)

static ssize_t user_only_show(struct device *dev, struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "%d\n", !spt_param_kernel);
}
static DEVICE_ATTR_RO(user_only);

static struct attribute *cap_attrs[] = {
	CAP(max_subleaf, 1),
	CAP(cr3_filtering, 0),
	CAP(psb_cyc, 1),
	CAP(ip_filtering, 1),
	CAP(mtc, 1),
	CAP(ptwrite, 1),
	CAP(power_event_trace, 0),
	CAP(event_trace, 0),
	CAP(tnt_disable, 0),
	/* To a client these two mean that the buffer can have any number of pages. */
	CAP(topa_output, 1),
	CAP(topa_multiple_entries, 1),
	CAP(single_range_output, 0),
	CAP(output_subsys, 0),
	CAP(payloads_lip, 0),
	CAP(num_address_ranges, SPT_MAX_RANGES),
	CAP(mtc_periods, MTC_PERIODS),
	CAP(cycle_thresholds, CYCLE_THRESHOLDS),
	CAP(psb_periods, PSB_PERIODS),
	&dev_attr_user_only.attr,
	NULL
};

static ssize_t max_nonturbo_ratio_show(struct device *dev, struct device_attribute *attr,
				       char *page)
{
	return sysfs_emit(page, "%u\n", core_ratio);
}
static DEVICE_ATTR_RO(max_nonturbo_ratio);

static ssize_t tsc_art_ratio_show(struct device *dev, struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "%u:%u\n", ctc_num, ctc_den);
}
static DEVICE_ATTR_RO(tsc_art_ratio);

static struct attribute *timing_attrs[] = {
	&dev_attr_max_nonturbo_ratio.attr,
	&dev_attr_tsc_art_ratio.attr,
	NULL
};

static const struct attribute_group format_group = { .name = "format", .attrs = format_attrs };
static const struct attribute_group cap_group = { .name = "caps", .attrs = cap_attrs };
static const struct attribute_group timing_group = { .attrs = timing_attrs };

const struct attribute_group *spt_pt_attr_groups[] = {
	&format_group, &cap_group, &timing_group, NULL
};

/* Computes the clock ratios for CBR and MTC packets. */
void spt_pt_config_init(void)
{
	u32 den, num, unused;

	core_ratio = clamp(DIV_ROUND_CLOSEST(tsc_khz, BUS_KHZ), 1U, 255U);
	/*
	 * perf's intel_pt_tsc_ctc_ratio() reads this leaf, not sysfs. Newer ones do so even beyond
	 * the highest leaf, where an Intel CPU answers with that one, and others with zeroes.
	 */
	if (boot_cpu_data.cpuid_level < CPUID_CRYSTAL_RATIO &&
	    boot_cpu_data.x86_vendor != X86_VENDOR_INTEL)
		return;
	cpuid(CPUID_CRYSTAL_RATIO, &den, &num, &unused, &unused);
	if (den && num) {
		ctc_num = num;
		ctc_den = den;
	}
}

/* These fields of config1 are ignored without lossless. */
static u64 wait_fields(const struct perf_event_attr *attr)
{
	return attr->config & SOFTPT_LOSSLESS ?
	       attr->config1 & (SOFTPT_MAX_WAIT_MS_MASK | SOFTPT_WAIT_RECORDS) : 0;
}

/* Returns -EINVAL for what sysfs does not advertise, as the hardware driver does. */
int spt_pt_config_check(const struct perf_event_attr *attr)
{
	u64 config = attr->config;

	if (config & ~(SUPPORTED_BITS | UNSUPPORTED_BITS))
		return spt_refuse(EINVAL, "config bits %#llx are reserved",
				  config & ~(SUPPORTED_BITS | UNSUPPORTED_BITS));
	if (config & UNSUPPORTED_BITS)
		return spt_refuse(EINVAL, "pwr_evt, event and notnt are not supported");
	if (!(PSB_PERIODS & BIT(FIELD_GET(SOFTPT_PSB_PERIOD_MASK, config))))
		return spt_refuse(EINVAL, "psb_period is not in caps/psb_periods");
	if (!(CYCLE_THRESHOLDS & BIT(FIELD_GET(SOFTPT_CYC_THRESH_MASK, config))))
		return spt_refuse(EINVAL, "cyc_thresh is not in caps/cycle_thresholds");
	if (!(MTC_PERIODS & BIT(FIELD_GET(SOFTPT_MTC_PERIOD_MASK, config))))
		return spt_refuse(EINVAL, "mtc_period is not in caps/mtc_periods");
	if (config & SOFTPT_FUP_ON_PTW && !(config & SOFTPT_PTW))
		return spt_refuse(EINVAL, "fup_on_ptw needs ptw");
	if (config & SOFTPT_BRANCH && !(config & SOFTPT_PT))
		return spt_refuse(EINVAL, "branch needs pt");
	if (config & SOFTPT_CODE &&
	    (!(config & SOFTPT_TSC) || attr->config1 & ~(SOFTPT_CODE_FD_MASK | wait_fields(attr))))
		return spt_refuse(EINVAL, "code needs tsc, and a descriptor in code_fd");
	return 0;
}

/* @attr must have passed spt_pt_config_check(). */
void spt_pt_config_apply(struct spt_pt_event *pt, const struct perf_event_attr *attr)
{
	struct spt_enc_config *packets = &pt->packets;
	u64 config = attr->config, wait = wait_fields(attr);

	packets->psb_bytes = 2048 << FIELD_GET(SOFTPT_PSB_PERIOD_MASK, config);
	packets->ctc_num = ctc_num;
	packets->ctc_den = ctc_den;
	packets->mtc_period = FIELD_GET(SOFTPT_MTC_PERIOD_MASK, config);
	packets->cyc_thresh = FIELD_GET(SOFTPT_CYC_THRESH_MASK, config);
	packets->cbr = core_ratio;
	/* As on hardware, the branch bit is honoured only with pt; otherwise branches are on. */
	packets->branches = config & SOFTPT_BRANCH || !(config & SOFTPT_PT);
	packets->retcomp = !(config & SOFTPT_NORETCOMP);
	packets->tsc = config & SOFTPT_TSC;
	packets->mtc = config & SOFTPT_MTC;
	packets->cyc = config & SOFTPT_CYC;
	packets->fup_on_ptw = config & SOFTPT_FUP_ON_PTW;
	packets->compact = config & SOFTPT_COMPACT;
	packets->noirq = config & SOFTPT_NOIRQ;
	pt->ptwrite = config & SOFTPT_PTW;
	pt->lossless = config & SOFTPT_LOSSLESS || READ_ONCE(spt_param_lossless);
	pt->wait_records = wait & SOFTPT_WAIT_RECORDS;
	pt->max_wait = msecs_to_jiffies(FIELD_GET(SOFTPT_MAX_WAIT_MS_MASK, wait));
}
