// SPDX-License-Identifier: GPL-2.0
// tags: default cloud(translate)
/* With generic=1, libpfm4 and PAPI count what a single-stepper sees, by this CPU's own names. */
#include <glob.h>
#include <papi.h>

#include "lib/generic.h"
#include "lib/census.h"
#include "lib/cpu.h"
#include "lib/work.h"

/* This has its own copy of <linux/perf_event.h>, unless that comes first. */
#include <perfmon/pfmlib_perf_event.h>

#define PARANOID "/proc/sys/kernel/perf_event_paranoid"

/* @terms has OF() for each count to add, and LESS() for each to take away. */
struct meaning {
	const char *name;
	unsigned int terms;
};

#define OF(event)		(1U << (event))
#define LESS(event)		(OF(event) << NR_COUNTED)
#define NOT_TAKEN		(OF(BRANCHES) | LESS(BRANCHES_TAKEN))
#define CONDITIONAL_TAKEN	(OF(CONDITIONAL_BRANCHES) | OF(BRANCHES_TAKEN) | LESS(BRANCHES))

/* Each CPU has some of them. */
static const struct meaning native_events[] = {
	{ "INST_RETIRED:ANY_P", OF(INSTRUCTIONS) },
	{ "BR_INST_RETIRED:ALL_BRANCHES", OF(BRANCHES) },
	{ "BR_INST_RETIRED:CONDITIONAL", OF(CONDITIONAL_BRANCHES) },
	{ "BR_INST_RETIRED:COND", OF(CONDITIONAL_BRANCHES) },
	{ "BR_INST_RETIRED:JCC", OF(CONDITIONAL_BRANCHES) },
	{ "BR_INST_RETIRED:COND_TAKEN", CONDITIONAL_TAKEN },
	{ "BR_INST_RETIRED:TAKEN_JCC", CONDITIONAL_TAKEN },
	{ "BR_INST_RETIRED:NOT_TAKEN", NOT_TAKEN },
	{ "BR_INST_RETIRED:COND_NTAKEN", NOT_TAKEN },
	{ "BR_INST_RETIRED:NEAR_TAKEN", OF(BRANCHES_TAKEN) },
	{ "BR_INST_RETIRED:NEAR_CALL", OF(CALLS) },
	{ "BR_INST_RETIRED:NEAR_RETURN", OF(RETURNS) },
	{ "BR_INST_RETIRED:INDIRECT", OF(INDIRECT_BRANCHES) },
	{ "MEM_INST_RETIRED:ALL_LOADS", OF(LOADS) },
	{ "MEM_INST_RETIRED:ALL_STORES", OF(STORES) },
	{ "RETIRED_INSTRUCTIONS", OF(INSTRUCTIONS) },
	{ "RETIRED_BRANCH_INSTRUCTIONS", OF(BRANCHES) },
	{ "RETIRED_TAKEN_BRANCH_INSTRUCTIONS", OF(BRANCHES_TAKEN) },
	{ "RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS", OF(CONDITIONAL_BRANCHES) },
	{ "RETIRED_NEAR_RETURNS", OF(RETURNS) },
};

static const char *const unmeasured_events[] = {
	"BR_MISP_RETIRED:ALL_BRANCHES",
	"BR_INST_RETIRED:FAR_BRANCH",
	"BR_INST_RETIRED:ALL_BRANCHES:c=1",
	"MEM_INST_RETIRED:SPLIT_LOADS",
	"RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED",
	"RETIRED_BRANCH_INSTRUCTIONS:c=1",
	"LS_DISPATCH:LD_DISPATCH",
};

/* PAPI's own table makes PAPI_BR_TKN all taken branches on AMD, and the conditional on Intel. */
static const struct meaning amd_presets[] = {
	{ "PAPI_TOT_INS", OF(INSTRUCTIONS) },
	{ "PAPI_BR_INS", OF(BRANCHES) },
	{ "PAPI_BR_TKN", OF(BRANCHES_TAKEN) },
	{}
};

static const struct meaning intel_presets[] = {
	{ "PAPI_TOT_INS", OF(INSTRUCTIONS) },
	{ "PAPI_BR_INS", OF(BRANCHES) },
	{ "PAPI_BR_CN", OF(CONDITIONAL_BRANCHES) },
	{ "PAPI_BR_UCN", OF(BRANCHES) | LESS(CONDITIONAL_BRANCHES) },
	{ "PAPI_BR_TKN", CONDITIONAL_TAKEN },
	{ "PAPI_BR_NTK", NOT_TAKEN },
	{ "PAPI_LD_INS", OF(LOADS) },
	{ "PAPI_SR_INS", OF(STORES) },
	{ "PAPI_LST_INS", OF(LOADS) | OF(STORES) },
	{}
};

/* All counts of this differ, so none can pass for another. */
static long work_mixed(void *turns)
{
	work_branches(turns);
	work_indirect(turns);
	return work_memory(turns);
}

static long long stepped_count(const struct meaning *meaning, const struct counts *counts)
{
	long long sum = 0;

	for (int i = 0; i < NR_COUNTED; i++) {
		sum += meaning->terms & OF(i) ? counts->of[i] : 0;
		sum -= meaning->terms & LESS(i) ? counts->of[i] : 0;
	}
	return sum;
}

static struct counts step_mixed(long turns)
{
	struct path path;

	region_step(&path, work_mixed, turns);
	return census(&path);
}

/* Returns false if this CPU has no such event. */
static bool encode(const char *name, struct perf_event_attr *attr)
{
	pfm_perf_encode_arg_t arg = { .attr = attr, .size = sizeof(arg) };

	REQUIRE(pfm_initialize() == PFM_SUCCESS);
	*attr = (struct perf_event_attr) { .size = sizeof(*attr), .disabled = 1 };
	return pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT, &arg) == PFM_SUCCESS;
}

TEST_F(generic, libpfm4_counts_exactly)
{
	struct counts expected = step_mixed(5);
	struct perf_event_attr attr;
	int known = 0, fd;

	for (int i = 0; i < NR_COUNTED; i++)
		for (int j = 0; j < i; j++)
			ASSERT_NE(expected.of[i], expected.of[j]);

	for (size_t i = 0; i < ARRAY_SIZE(native_events); i++) {
		const struct meaning *event = &native_events[i];

		if (!encode(event->name, &attr))
			continue;
		known++;
		ASSERT_EQ(PERF_TYPE_RAW, attr.type);
		fd = event_open(&attr, 0, -1, -1);
		ASSERT_LE(0, fd) TH_LOG("%s", event->name);
		region_count(fd, 0, work_mixed, 5);
		EXPECT_EQ(stepped_count(event, &expected), event_count(fd))
			TH_LOG("%s", event->name);
		close(fd);
	}
	if (!known)
		SKIP(return, "[kvm] libpfm4 knows no such event on this CPU");
	TH_LOG("%d events", known);
}

TEST_F(generic, libpfm4_gets_nothing_that_is_not_measured)
{
	struct perf_event_attr attr;
	int known = 0;

	for (size_t i = 0; i < ARRAY_SIZE(unmeasured_events); i++) {
		if (!encode(unmeasured_events[i], &attr))
			continue;
		known++;
		EXPECT_EQ(-ENOENT, event_open(&attr, 0, -1, -1)) TH_LOG("%s", unmeasured_events[i]);
	}
	if (!known)
		SKIP(return, "[kvm] libpfm4 knows no such event on this CPU");
}

/* As its PerfCounters::Create() opens --benchmark_perf_counters=r00c0,r00c4, or r00c2 on AMD. */
TEST_F(generic, google_benchmark_counts_raw_codes)
{
	const char *const names[] = { "r00c0", __builtin_cpu_is("amd") ? "r00c2" : "r00c4" };
	struct counts expected = step_mixed(5);
	struct perf_event_attr attr;
	__u64 group[3];
	int leader = -1;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int fd;

		ASSERT_TRUE(encode(names[i], &attr));
		/* Only for PERF_TYPE_HARDWARE does it look for a core PMU. */
		ASSERT_EQ(PERF_TYPE_RAW, attr.type);
		attr.disabled = !i;
		attr.pinned = !i;
		attr.inherit = 1;
		attr.exclude_kernel = 1;
		attr.exclude_hv = 1;
		attr.read_format = PERF_FORMAT_GROUP;
		fd = MUST(event_open(&attr, 0, -1, leader));
		if (!i)
			leader = fd;
	}
	region_count(leader, 0, work_mixed, 5);
	ASSERT_EQ(sizeof(group), read(leader, group, sizeof(group)));
	EXPECT_EQ(expected.of[INSTRUCTIONS], group[1]);
	EXPECT_EQ(expected.of[BRANCHES], group[2]);
}

/* perf would list the CPU's hundreds of events under such a PMU, and send their codes to it. */
TEST_F(generic, no_pmu_passes_for_the_cpus_own)
{
	glob_t found;

	EXPECT_EQ(GLOB_NOMATCH, glob("/sys/bus/event_source/devices/*/cpus", 0, NULL, &found));
}

TEST_F(generic, a_derived_count_does_not_sample)
{
	struct perf_event_attr attr;

	if (__builtin_cpu_is("amd"))
		SKIP(return, "[amd] AMD has no code for branches that are not taken");
	if (!encode("BR_INST_RETIRED:NOT_TAKEN", &attr) &&
	    !encode("BR_INST_RETIRED:COND_NTAKEN", &attr))
		SKIP(return, "[kvm] libpfm4 knows no such event on this CPU");
	attr.sample_period = 1000;
	EXPECT_EQ(-EOPNOTSUPP, event_open(&attr, 0, -1, -1));
}

/* PAPI gives up at Debian's perf_event_paranoid of 3, even for root. */
static void start_papi(void)
{
	char paranoid[16];
	int version;

	MUST(read_text(PARANOID, paranoid, sizeof(paranoid)));
	MUST(write_text(PARANOID, "2"));
	version = PAPI_library_init(PAPI_VER_CURRENT);
	MUST(write_text(PARANOID, paranoid));
	REQUIRE(version == PAPI_VER_CURRENT);
}

static long long papi_count(int set, long turns)
{
	long long value;

	REQUIRE(PAPI_start(set) == PAPI_OK);
	work_mixed((void *)turns);
	REQUIRE(PAPI_stop(set, &value) == PAPI_OK);
	return value;
}

/* PAPI counts some of its own instructions, so this compares what more turns add. */
TEST_F(generic, papi_counts_exactly)
{
	const struct meaning *preset = __builtin_cpu_is("amd") ? amd_presets : intel_presets;
	struct counts few = step_mixed(1), many = step_mixed(6);
	struct perf_event_attr attr;
	int set = PAPI_NULL;

	/* Zen, or Skylake and later; the presets of others count micro-operations. */
	if (!encode("RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS", &attr) &&
	    !encode("MEM_INST_RETIRED:ALL_LOADS", &attr))
		SKIP(return, "[kvm] libpfm4 knows no such event on this CPU");
	start_papi();
	if (PAPI_query_named_event("PAPI_TOT_INS") == PAPI_ENOEVNT && !cpu_is_emulated())
		SKIP(return, "[kvm] PAPI has no presets for this CPU");
	ASSERT_EQ(PAPI_OK, PAPI_create_eventset(&set));
	EXPECT_NE(PAPI_OK, PAPI_add_named_event(set, "PAPI_BR_MSP"));

	for (; preset->name; preset++) {
		ASSERT_EQ(PAPI_OK, PAPI_add_named_event(set, preset->name))
			TH_LOG("%s", preset->name);
		/* Lazy binding makes the first call longer than the rest. */
		papi_count(set, 1);
		EXPECT_EQ(stepped_count(preset, &many) - stepped_count(preset, &few),
			  papi_count(set, 6) - papi_count(set, 1)) TH_LOG("%s", preset->name);
		ASSERT_EQ(PAPI_OK, PAPI_cleanup_eventset(set));
	}
}

TEST_HARNESS_MAIN
