// SPDX-License-Identifier: GPL-2.0
/* The table of raw codes, against libpfm4's for CPUs that no guest has. */
#include <perfmon/pfmlib.h>

#include "flow/raw_codes.h"
#include "unit.h"

#define NR_CODES 0x10000	/* an event and a unit mask */

#define INTEL(model)	{ SPT_VENDOR_INTEL, 6, model }
#define AMD(family)	{ SPT_VENDOR_AMD, family }

static const struct pmu {
	const char *name;
	struct spt_cpu_model cpu;
} pmus[] = {
	{ "nhm", INTEL(0x1a) },
	{ "wsm", INTEL(0x25) },
	{ "snb", INTEL(0x2a) },
	{ "ivb_ep", INTEL(0x3e) },
	{ "hsw_ep", INTEL(0x3f) },
	{ "bdw_ep", INTEL(0x4f) },
	{ "skl", INTEL(0x5e) },
	{ "skx", INTEL(0x55) },
	{ "icl", INTEL(0x7e) },
	{ "icx", INTEL(0x6a) },
	{ "spr", INTEL(0x8f) },
	{ "slm", INTEL(0x37) },
	{ "glm", INTEL(0x5c) },
	{ "knl", INTEL(0x57) },
	{ "amd64_k8_revg", AMD(0x0f) },
	{ "amd64_fam15h_interlagos", AMD(0x15) },
	{ "amd64_fam17h_zen1", AMD(0x17) },
	{ "amd64_fam17h_zen2", AMD(0x17) },
	{ "amd64_fam19h_zen3", AMD(0x19) },
	{ "amd64_fam19h_zen4", AMD(0x19) },
};

static const struct {
	const char *name;
	int count;
} meanings[] = {
	{ "INST_RETIRED:ANY_P", SPT_COUNT_INSTRUCTIONS },
	{ "INSTRUCTIONS_RETIRED", SPT_COUNT_INSTRUCTIONS },
	{ "BRANCH_INSTRUCTIONS_RETIRED", SPT_COUNT_BRANCHES },
	{ "BR_INST_RETIRED:ALL_BRANCHES", SPT_COUNT_BRANCHES },
	{ "BR_INST_RETIRED:CONDITIONAL", SPT_COUNT_CONDITIONAL },
	{ "BR_INST_RETIRED:COND", SPT_COUNT_CONDITIONAL },
	{ "BR_INST_RETIRED:JCC", SPT_COUNT_CONDITIONAL },
	{ "BR_INST_RETIRED:COND_TAKEN", SPT_COUNT_CONDITIONAL_TAKEN },
	{ "BR_INST_RETIRED:TAKEN_JCC", SPT_COUNT_CONDITIONAL_TAKEN },
	{ "BR_INST_RETIRED:NOT_TAKEN", SPT_COUNT_NOT_TAKEN },
	{ "BR_INST_RETIRED:COND_NTAKEN", SPT_COUNT_NOT_TAKEN },
	{ "BR_INST_RETIRED:NEAR_TAKEN", SPT_COUNT_TAKEN },
	{ "BR_INST_RETIRED:ALL_TAKEN_BRANCHES", SPT_COUNT_TAKEN },
	{ "BR_INST_RETIRED:NEAR_CALL", SPT_COUNT_CALLS },
	{ "BR_INST_RETIRED:CALL", SPT_COUNT_CALLS },
	{ "BR_INST_RETIRED:NEAR_RETURN", SPT_COUNT_RETURNS },
	{ "BR_INST_RETIRED:RETURN", SPT_COUNT_RETURNS },
	{ "BR_INST_RETIRED:INDIRECT", SPT_COUNT_INDIRECT },
	{ "BR_INST_RETIRED:NON_RETURN_IND", SPT_COUNT_INDIRECT },
	{ "MEM_INST_RETIRED:LOADS", SPT_COUNT_LOADS },
	{ "MEM_INST_RETIRED:ALL_LOADS", SPT_COUNT_LOADS },
	{ "MEM_INST_RETIRED:STORES", SPT_COUNT_STORES },
	{ "MEM_INST_RETIRED:ALL_STORES", SPT_COUNT_STORES },
	{ "RETIRED_INSTRUCTIONS", SPT_COUNT_INSTRUCTIONS },
	{ "RETIRED_BRANCH_INSTRUCTIONS", SPT_COUNT_BRANCHES },
	{ "RETIRED_TAKEN_BRANCH_INSTRUCTIONS", SPT_COUNT_TAKEN },
	{ "RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS", SPT_COUNT_CONDITIONAL },
	{ "RETIRED_NEAR_RETURNS", SPT_COUNT_RETURNS },
};

/* As Debian 13's libpfm4 starts, it may ask for a negative size, and copes with the refusal. */
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1";
}

/* The value for the event select register, or 0 if @pmu has no such event. */
static u64 encode(const struct pmu *pmu, const char *event)
{
	uint64_t code = 0;
	pfm_pmu_encode_arg_t arg = { .codes = &code, .count = 1, .size = sizeof(arg) };
	char name[128];

	snprintf(name, sizeof(name), "%s::%s", pmu->name, event);
	return pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_NONE, &arg) ? 0 : code;
}

/* Some Intel CPUs have two codes for instructions or branches, and libpfm4 names just one. */
static bool is_second_code(const struct pmu *pmu, u64 code)
{
	int count = spt_raw_code_count(pmu->cpu, code);

	if (pmu->cpu.vendor != SPT_VENDOR_INTEL)
		return false;
	return code == 0x01c0 ? count == SPT_COUNT_INSTRUCTIONS :
	       (code == 0x00c4 || code == 0x04c4) && count == SPT_COUNT_BRANCHES;
}

static void check_pmu(const struct pmu *pmu)
{
	static int expected[NR_CODES];
	size_t i;

	for (i = 0; i < NR_CODES; i++)
		expected[i] = -ENOENT;
	for (i = 0; i < ARRAY_SIZE(meanings); i++) {
		u64 code = encode(pmu, meanings[i].name);

		if (!code)
			continue;
		expected[code % NR_CODES] = meanings[i].count;
		expect(spt_raw_code_count(pmu->cpu, code) == meanings[i].count, "%s: %s is %#llx",
		       pmu->name, meanings[i].name, code);
	}
	for (i = 0; i < NR_CODES; i++)
		expect(spt_raw_code_count(pmu->cpu, i) == expected[i] || is_second_code(pmu, i),
		       "%s: %#zx is not count %d", pmu->name, i, expected[i]);
}

static void each_code_means_what_libpfm4_calls_it(void)
{
	setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
	if (!expect(pfm_initialize() == PFM_SUCCESS, "libpfm4 does not start"))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(pmus); i++)
		check_pmu(&pmus[i]);
	pfm_terminate();
}

static void an_unknown_cpu_has_only_the_architectural_codes(void)
{
	static const struct spt_cpu_model cpus[] = {
		INTEL(0), INTEL(0xff),
		{ SPT_VENDOR_INTEL, 15, 0x55 }, { SPT_VENDOR_OTHER, 6, 0x55 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cpus); i++) {
		for (u64 code = 0; code < NR_CODES; code++) {
			int count = code == 0xc0 ? SPT_COUNT_INSTRUCTIONS :
				    code == 0xc4 ? SPT_COUNT_BRANCHES : -ENOENT;

			expect(spt_raw_code_count(cpus[i], code) == count, "CPU %zu: %#llx", i, code);
		}
	}
}

static void a_forged_log_makes_no_derived_count_negative(void)
{
	struct spt_counts counts = { .value = { [SPT_COUNT_TAKEN] = 1 } };

	expect(!spt_counts_value(&counts, SPT_COUNT_NOT_TAKEN), "more taken than branches");
	counts.value[SPT_COUNT_BRANCHES] = 2;
	expect(!spt_counts_value(&counts, SPT_COUNT_CONDITIONAL_TAKEN), "too few conditional");
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(each_code_means_what_libpfm4_calls_it),
		UNIT_TEST(an_unknown_cpu_has_only_the_architectural_codes),
		UNIT_TEST(a_forged_log_makes_no_derived_count_negative),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
