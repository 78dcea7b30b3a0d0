// SPDX-License-Identifier: GPL-2.0
/*
 * Which of our counts a raw event code stands for. Vendors reuse codes, so that depends on the
 * model. The names and the models are those of the kernel's tools/perf/pmu-events/arch/x86.
 * Codes that count micro-operations, or instructions that may never retire, are left out.
 */
#include "raw_codes.h"

/* USR, OS, INT and EN. Clients may set them, and x86_pmu_hw_config() ignores them too. */
#define CONTROL_BITS	(BIT_ULL(16) | BIT_ULL(17) | BIT_ULL(20) | BIT_ULL(22))

/* Each stands for the CPUs that agree on all the codes below. */
#define UNKNOWN		BIT(0)	/* has only Intel's architectural events */
#define NEHALEM		BIT(1)	/* and Westmere */
#define SANDY_BRIDGE	BIT(2)	/* to Broadwell */
#define SKYLAKE		BIT(3)	/* to Comet Lake */
#define ICE_LAKE	BIT(4)	/* to Granite Rapids */
#define LUNAR_LAKE	BIT(5)
#define SILVERMONT	BIT(6)	/* to Goldmont Plus */
#define TREMONT		BIT(7)	/* to Crestmont, and Xeon Phi */
#define EARLY_AMD	BIT(8)
#define ZEN		BIT(9)

#define BEFORE_ICE_LAKE	(NEHALEM | SANDY_BRIDGE | SKYLAKE)
#define SINCE_SANDY	(SANDY_BRIDGE | SKYLAKE | ICE_LAKE)
#define SINCE_SKYLAKE	(SKYLAKE | ICE_LAKE | LUNAR_LAKE)
#define ATOM		(SILVERMONT | TREMONT)
#define AMD		(EARLY_AMD | ZEN)
#define NOT_AMD		(UNKNOWN | NEHALEM | SINCE_SANDY | LUNAR_LAKE | ATOM)

#define ZEN_FAMILY	0x17

/* Of family 6. A hybrid CPU is listed by its large cores, as PERF_TYPE_RAW means those. */
static const struct {
	u16 kind;
	u8 models[20];
} intel_cpus[] = {
	{ NEHALEM,	{ 0x1a, 0x1e, 0x1f, 0x25, 0x2c, 0x2e, 0x2f } },
	{ SANDY_BRIDGE,	{ 0x2a, 0x2d, 0x3a, 0x3c, 0x3d, 0x3e, 0x3f, 0x45, 0x46, 0x47, 0x4f, 0x56 } },
	{ SKYLAKE,	{ 0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 } },
	{ ICE_LAKE,	{ 0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0x8f, 0x97, 0x9a, 0xa7, 0xaa, 0xac,
			  0xad, 0xae, 0xb7, 0xba, 0xbf, 0xcf } },
	{ LUNAR_LAKE,	{ 0xbd } },
	{ SILVERMONT,	{ 0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x5c, 0x5f, 0x7a } },
	{ TREMONT,	{ 0x57, 0x85, 0x86, 0x96, 0x9c, 0xaf, 0xb6, 0xbe } },
};

static const struct {
	u16 config;
	u16 kinds;
	u8 count;
} codes[] = {
	/* INST_RETIRED.ANY_P, and ex_ret_instr */
	{ 0x00c0, NOT_AMD | AMD,	SPT_COUNT_INSTRUCTIONS },
	{ 0x01c0, NEHALEM,		SPT_COUNT_INSTRUCTIONS },

	/* BR_INST_RETIRED */
	{ 0x00c4, NOT_AMD,		SPT_COUNT_BRANCHES },
	{ 0x04c4, BEFORE_ICE_LAKE,	SPT_COUNT_BRANCHES },
	{ 0x01c4, BEFORE_ICE_LAKE,	SPT_COUNT_CONDITIONAL },
	{ 0x11c4, ICE_LAKE,		SPT_COUNT_CONDITIONAL },
	{ 0x7ec4, ATOM,			SPT_COUNT_CONDITIONAL },
	{ 0x01c4, ICE_LAKE,		SPT_COUNT_CONDITIONAL_TAKEN },
	{ 0xfec4, ATOM,			SPT_COUNT_CONDITIONAL_TAKEN },
	{ 0x10c4, SINCE_SANDY,		SPT_COUNT_NOT_TAKEN },
	{ 0x20c4, SINCE_SANDY,		SPT_COUNT_TAKEN },
	{ 0x80c4, SILVERMONT,		SPT_COUNT_TAKEN },
	{ 0x02c4, NEHALEM | SINCE_SANDY, SPT_COUNT_CALLS },
	{ 0xf9c4, ATOM,			SPT_COUNT_CALLS },
	{ 0x08c4, SINCE_SANDY,		SPT_COUNT_RETURNS },
	{ 0xf7c4, ATOM,			SPT_COUNT_RETURNS },
	{ 0x80c4, ICE_LAKE,		SPT_COUNT_INDIRECT },
	{ 0xebc4, ATOM,			SPT_COUNT_INDIRECT },

	/* MEM_INST_RETIRED. On other cores, 0xd0 is MEM_UOPS_RETIRED. */
	{ 0x010b, NEHALEM,		SPT_COUNT_LOADS },
	{ 0x81d0, SINCE_SKYLAKE,	SPT_COUNT_LOADS },
	{ 0x020b, NEHALEM,		SPT_COUNT_STORES },
	{ 0x82d0, SINCE_SKYLAKE,	SPT_COUNT_STORES },

	/* ex_ret_brn, ex_ret_brn_tkn, ex_ret_near_ret and ex_ret_cond */
	{ 0x00c2, AMD,			SPT_COUNT_BRANCHES },
	{ 0x00c4, AMD,			SPT_COUNT_TAKEN },
	{ 0x00c8, AMD,			SPT_COUNT_RETURNS },
	{ 0x00d1, ZEN,			SPT_COUNT_CONDITIONAL },
};

static u16 kind_of(struct spt_cpu_model cpu)
{
	size_t i;

	if (cpu.vendor == SPT_VENDOR_AMD)
		return cpu.family >= ZEN_FAMILY ? ZEN : EARLY_AMD;
	/* The lists are padded with model 0. */
	if (cpu.vendor != SPT_VENDOR_INTEL || cpu.family != 6 || !cpu.model)
		return UNKNOWN;
	for (i = 0; i < ARRAY_SIZE(intel_cpus); i++)
		if (memchr(intel_cpus[i].models, cpu.model, sizeof(intel_cpus[i].models)))
			return intel_cpus[i].kind;
	return UNKNOWN;
}

/*
 * The enum spt_count or spt_derived_count that @cpu's own PMU would give for the PERF_TYPE_RAW code
 * @config, or -ENOENT. A code with a modifier, such as a counter mask, matches nothing.
 */
int spt_raw_code_count(struct spt_cpu_model cpu, u64 config)
{
	u16 kind = kind_of(cpu);
	size_t i;

	for (i = 0; i < ARRAY_SIZE(codes); i++)
		if (codes[i].config == (config & ~CONTROL_BITS) && codes[i].kinds & kind)
			return codes[i].count;
	return -ENOENT;
}
