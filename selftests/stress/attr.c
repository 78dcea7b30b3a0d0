// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <string.h>

#include "../driver/uapi/softpt.h"
#include "lib/kernel_text.h"
#include "lib/sysfs.h"
#include "stress.h"

static const char *const trace_terms[] = {
	"tsc", "noretcomp", "cyc", "cyc,cyc_thresh=3", "mtc", "mtc,mtc_period=3", "psb_period=1",
	"psb_period=4", "ptw", "ptw,fup_on_ptw", "pt", "pt,branch", "noirq", "compact",
};

/* Looked up in advance, as sysfs comes and goes with the module. */
static __u64 trace_configs[sizeof(trace_terms) / sizeof(*trace_terms)];
static char *own_path;

void attrs_prepare(void)
{
	for (size_t i = 0; i < sizeof(trace_terms) / sizeof(*trace_terms); i++)
		trace_configs[i] = pmu_config(trace_pmu(), trace_terms[i]);
	/* Through /proc, the perf core would look it up against its own lock order. */
	own_path = realpath("/proc/self/exe", NULL);
	REQUIRE(own_path);
}

static void include_kernel(uint64_t *rng, struct perf_event_attr *attr)
{
	static __thread struct softpt_syscalls set;

	attr->exclude_kernel = 0;
	attr->exclude_user = rng_one_in(rng, 3);
	if (rng_one_in(rng, 4)) {
		set.mask[rng_below(rng, 5)] = rng_next(rng);
		attr->config |= SOFTPT_SYSCALLS;
		attr->config2 = ADDR(&set);
	}
}

static void make_trace(uint64_t *rng, struct perf_event_attr *attr, bool may_stall, int code_fd)
{
	attr->type = board->trace_type;
	attr->inherit |= rng_one_in(rng, 3);
	for (int n = rng_below(rng, 4); n; n--)
		attr->config |= rng_pick(rng, trace_configs);
	if (may_stall && rng_one_in(rng, 3))
		attr->config |= SOFTPT_LOSSLESS;
	if (rng_one_in(rng, 3)) {
		attr->config |= SOFTPT_CODE | SOFTPT_TSC;
		attr->config1 = (__u32)code_fd;
	}
	if (attr->config & SOFTPT_LOSSLESS && rng_one_in(rng, 2))
		attr->config1 |= (__u64)rng_below(rng, 50) << SOFTPT_MAX_WAIT_MS_SHIFT;
	if (attr->config & SOFTPT_LOSSLESS && rng_one_in(rng, 2))
		attr->config1 |= SOFTPT_WAIT_RECORDS;
	if (rng_one_in(rng, 3))
		attr->aux_watermark = random_number(rng);
	if (board->kernel && !geteuid())
		include_kernel(rng, attr);
}

void ask_for_branches(uint64_t *rng, struct perf_event_attr *attr)
{
	static const __u64 filters[] = {
		PERF_SAMPLE_BRANCH_ANY, PERF_SAMPLE_BRANCH_ANY, PERF_SAMPLE_BRANCH_CALL_STACK,
		PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN, PERF_SAMPLE_BRANCH_COND,
		PERF_SAMPLE_BRANCH_IND_JUMP,
	};

	attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
	attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | rng_pick(rng, filters);
}

static void make_sampler(uint64_t *rng, struct perf_event_attr *attr)
{
	static const __u64 fields[] = {
		PERF_SAMPLE_TID, PERF_SAMPLE_TIME, PERF_SAMPLE_ADDR, PERF_SAMPLE_READ,
		PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_PERIOD, PERF_SAMPLE_RAW, PERF_SAMPLE_AUX,
		PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER, PERF_SAMPLE_DATA_PAGE_SIZE,
	};

	attr->sample_period = 1 + rng_below(rng, 2 << rng_below(rng, 17));
	attr->freq = rng_one_in(rng, 10);
	attr->wakeup_events = rng_below(rng, 10);
	attr->sample_type = PERF_SAMPLE_IP | rng_pick(rng, fields) | rng_pick(rng, fields);
	if (rng_one_in(rng, 3))
		ask_for_branches(rng, attr);
	if (attr->sample_type & PERF_SAMPLE_AUX)
		attr->aux_sample_size = 8 << rng_below(rng, 12);
	if (attr->sample_type & PERF_SAMPLE_REGS_USER)
		attr->sample_regs_user = 1 + rng_below(rng, 0x3ff);
	if (attr->sample_type & PERF_SAMPLE_STACK_USER)
		attr->sample_stack_user = 8 << rng_below(rng, 13);
}

/* One in five counts what the driver does, and refuses to sample. */
static __u64 random_event(uint64_t *rng)
{
	if (!rng_one_in(rng, 5))
		return rng_below(rng, SOFTPT_STORES + 1);
	if (rng_one_in(rng, 2))
		return SOFTPT_GAPS + rng_below(rng, SOFTPT_FALLBACKS - SOFTPT_GAPS + 1);
	return SOFTPT_FALLBACKS_BY_REASON + rng_below(rng, SOFTPT_NR_FALLBACKS);
}

struct perf_event_attr random_attr(uint64_t *rng, bool may_stall, int code_fd)
{
	/* One event that asks for stepping decides for the whole thread, so few do. */
	__u64 other_engine = rng_one_in(rng, 2) ? SOFTPT_ENGINE_STEP : 0;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.config = rng_one_in(rng, 6) ? other_engine : SOFTPT_ENGINE_TRANSLATE,
		.disabled = rng_one_in(rng, 4),
		.inherit = rng_one_in(rng, 2),
		.pinned = rng_one_in(rng, 20),
		.exclude_user = rng_one_in(rng, 50),
		.exclude_kernel = !rng_one_in(rng, 4),
		.enable_on_exec = rng_one_in(rng, 8),
		.remove_on_exec = rng_one_in(rng, 8),
		.read_format = rng_below(rng, 16),
	};

	if (rng_one_in(rng, 10)) {
		/* In a group with a counter, it can outlive that. */
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_TASK_CLOCK;
	} else if (rng_one_in(rng, 2)) {
		make_trace(rng, &attr, may_stall, code_fd);
	} else {
		attr.type = board->count_type;
		attr.config |= random_event(rng);
		if (rng_one_in(rng, 2))
			make_sampler(rng, &attr);
	}
	if (rng_one_in(rng, 20))
		attr.config ^= 1ULL << rng_below(rng, 64) & ~SOFTPT_LOSSLESS;
	return attr;
}

/* Ranges of this program, which the tracees run too, and now and then nonsense. */
void random_filter(uint64_t *rng, char *text, size_t size)
{
	static const char *const actions[] = { "filter", "filter", "filter", "stop" };
	size_t length = 0;

	for (int n = 1 + rng_below(rng, rng_one_in(rng, 8) ? 10 : 2); n && length < size; n--) {
		bool wild = rng_one_in(rng, 10);

		if (board->kernel && rng_one_in(rng, 3)) {
			length += snprintf(text + length, size - length, "%s %#llx/%#zx%s",
					   rng_pick(rng, actions),
					   KERNEL_BASE + MIB(rng_below(rng, 64)),
					   MIB(1) << rng_below(rng, 11), n > 1 ? "," : "");
			continue;
		}
		length += snprintf(text + length, size - length,
				   "%s %#llx/%#llx@%s%s",
				   rng_one_in(rng, 30) ? "start" : rng_pick(rng, actions),
				   wild ? random_number(rng) : rng_below(rng, KIB(40)),
				   wild ? random_number(rng) : rng_below(rng, KIB(16)),
				   own_path, n > 1 ? "," : "");
	}
	if (rng_one_in(rng, 10))
		text[rng_below(rng, strlen(text))] = rng_next(rng);
}
