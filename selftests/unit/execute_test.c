// SPDX-License-Identifier: GPL-2.0
/*
 * Runs generated code on this CPU, one instruction at a time, with this process as its host.
 * At each one, a copy of the cache is left as if for an interrupt, and must give the registers,
 * counts and trace of the original. Now and then the cache itself is left and entered again.
 */
#include <sched.h>
#include <sys/mman.h>

#include "../lib/randprog.h"
#include "jit/block.h"
#include "live_host.h"
#include "unit.h"
#include "witness.h"

#define ALL_COUNTS	(BIT(SPT_NR_COUNTS) - 1)
#define INT3		0xcc
#define NOP		0x90
#define HOPS		40

enum {
	TRACE		= BIT(0),
	CYC		= BIT(1),
	NO_RETCOMP	= BIT(2),
	FILTERS		= BIT(3),
	COUNTS		= BIT(4),
	ONE_COUNT	= BIT(5),
	THIRD_SINK	= BIT(6),
	CHECKED		= BIT(7),	/* the code may change unnoticed */
	COMPACT		= BIT(8),
	PROFILED	= BIT(9),	/* each run is as if after a long time */
};

static struct program program;
static struct reference reference;
static struct witness_setup setup;
static struct live_host host;
static struct tracee tracee;
/* One sees the whole run; the other, each stay in the cache up to one instruction. */
static struct witness whole, probe;
/* Where the program is, by its registers. */
static const struct reference_state *state;
static unsigned long nr_probes, nr_in_place;

static u64 now(void)
{
	return __builtin_ia32_rdtsc();
}

static bool catch_up(const struct spt_regs *regs)
{
	const struct reference_state *found = reference_find(&reference, state, regs);

	if (expect(found, "wrong registers at %#llx, after instruction %u at %#llx", regs->ip,
		   state->retired, state->regs.ip))
		state = found;
	return found;
}

/* What would an interrupt find now, in a stay that began at @entered? */
static void probe_interrupt(const struct reference_state *entered)
{
	struct spt_cache copy = host.cache;
	struct spt_regs regs = tracee.regs;
	struct spt_syscall_site site;
	enum spt_departure departure;

	witness_start(&probe, &setup, &reference, entered->retired);
	spt_flow_resume(&probe.flow, entered->regs.ip, SPT_MODE_64, 1);
	departure = spt_cache_leave(&copy, &regs, SPT_CAUSE_INTERRUPT, &probe.flow, &site);
	if (expect(departure != SPT_LEFT_ASTRAY, "astray at %#llx", tracee.regs.ip) &&
	    catch_up(&regs))
		witness_check(&probe, &program, state->retired);
	nr_probes++;
}

/* The step engine's job. Returns false if the instruction faults. */
static bool run_in_place(void)
{
	struct spt_regs before = tracee.regs;
	u8 bytes[SPT_INSN_MAX];
	struct spt_insn insn;
	bool taken;

	spt_insn_decode(&insn, bytes, program_read(&program, before.ip, bytes, sizeof(bytes)),
			SPT_MODE_64);
	taken = spt_insn_taken(&insn, before.flags, before.gpr[SPT_RCX]);
	if (!tracee_step(&tracee))
		return false;
	spt_flow_retire(&whole.flow, spt_flow_classify(&insn, taken), before.ip, tracee.regs.ip,
			SPT_MODE_64);
	nr_in_place++;
	return true;
}

static void leave_cache(enum spt_leave_cause cause, enum spt_departure expected)
{
	struct spt_syscall_site site = {};

	expect(spt_cache_leave(&host.cache, &tracee.regs, cause, &whole.flow, &site) == expected,
	       "the wrong departure at %#llx", state->regs.ip);
	if (expected == SPT_LEFT_FOR_SYSCALL)
		expect(site.ip == state->regs.ip && site.sp == state->regs.gpr[SPT_RSP],
		       "the system call at %#llx is put at %#llx", state->regs.ip, site.ip);
}

/* The thread has jumped to a SYSCALL. The host hears of it before it runs, or after. */
static void leave_for_syscall(void)
{
	const struct spt_insn syscall = { .class = SPT_SYSCALL, .len = 2 };
	u64 ip = tracee.regs.ip;

	if (one_in(4)) {
		leave_cache(SPT_CAUSE_INTERRUPT, SPT_LEFT_FOR_SYSCALL);
		return;
	}
	tracee_step(&tracee);
	leave_cache(SPT_CAUSE_SYSCALL, SPT_LEFT_FOR_SYSCALL);
	spt_flow_retire(&whole.flow, spt_flow_classify(&syscall, false), ip, tracee.regs.ip,
			SPT_MODE_64);
}

/* Runs the cache until it traps, or else for @steps instructions. */
static void stay_in_cache(unsigned int steps)
{
	const struct reference_state *entered = state;

	for (;;) {
		bool traps;

		probe_interrupt(entered);
		if (unit_failed())
			return;
		if (!spt_cache_contains(&host.cache, tracee.regs.ip))
			return leave_for_syscall();
		if (!steps--)
			break;

		traps = *(const u8 *)tracee.regs.ip == INT3;
		if (!tracee_step(&tracee)) {
			expect(spt_cache_log_full(&host.cache, tracee.fault_address,
						  tracee.regs.gpr[SPT_R11]),
			       "a fault at %#llx", tracee.fault_address);
			break;
		}
		if (traps)
			return leave_cache(SPT_CAUSE_TRAP, SPT_LEFT_INSIDE);
	}
	leave_cache(SPT_CAUSE_INTERRUPT, SPT_LEFT_INSIDE);
	if (one_in(2))
		spt_flow_interrupt(&whole.flow, now());
}

/* Returns false once the program has returned or faulted. */
static bool run_for_a_while(void)
{
	struct spt_cache *cache = &host.cache;
	u32 window = spt_cache_window(&cache->config, &whole.demand);
	enum spt_enter_result result;

	if (tracee.regs.ip == (u64)tracee_end)
		return false;
	spt_flow_resume(&whole.flow, tracee.regs.ip, SPT_MODE_64, now());
	if (!spt_cache_knows(cache, tracee.regs.ip))
		spt_cache_translate(cache, tracee.regs.ip);
	if (one_in(2))
		window = (cache->config.mode == SPT_LOG_STRINGS ? SPT_LOG_ENTRY_MAX :
								  SPT_LOG_ENTRY_FULL) +
			 SPT_LOG_ENTRY_MIN * random_below(16);

	result = spt_cache_enter(cache, &tracee.regs, window);
	if (result == SPT_ENTERED)
		stay_in_cache(random_below(one_in(2) ? 30 : 1000));
	else if (!expect(result == SPT_ENTER_IN_PLACE, "no code for %#llx", tracee.regs.ip) ||
		 !run_in_place())
		return false;
	return !unit_failed() && catch_up(&tracee.regs);
}

static void run_once(void)
{
	u64 result[ARRAY_SIZE(reference.result)];

	witness_start(&whole, &setup, &reference, 0);
	state = reference.states;
	nr_in_place = 0;
	tracee_call(&tracee, program.entry);
	while (run_for_a_while())
		;
	tracee_read(&tracee, program.result, result, program.result_size);
	tracee_kill(&tracee);
	if (unit_failed())
		return;

	expect(state->retired == reference.nr_insns, "it ended after %u of %zu instructions",
	       state->retired, reference.nr_insns);
	expect(!memcmp(result, reference.result, program.result_size), "the result differs");
	/* Only far returns, IRET and POPF are for the step engine. */
	expect(nr_in_place <= 1 + reference.nr_insns / 20, "%lu of %zu instructions ran in place",
	       nr_in_place, reference.nr_insns);
	witness_check(&whole, &program, reference.nr_insns);
}

static void choose_setup(unsigned int features)
{
	setup = (struct witness_setup){
		.packets = {
			.psb_bytes = 128 << random_below(6),
			.ctc_num = 64, .ctc_den = 1, .mtc_period = 3, .cbr = 24,
			.branches = features & TRACE, .retcomp = !(features & NO_RETCOMP),
			.tsc = true, .mtc = true, .cyc = features & CYC,
			.compact = features & COMPACT,
		},
		.counts = features & COUNTS ? ALL_COUNTS :
			  features & ONE_COUNT ? BIT(random_below(SPT_NR_COUNTS)) : 0,
		.third_sink = features & THIRD_SINK,
	};
	for (; features & FILTERS && setup.ranges.nr < SPT_MAX_RANGES; setup.ranges.nr++) {
		u64 first = reference.insns[random_below(reference.nr_insns)].ip;

		setup.ranges.range[setup.ranges.nr].first = first;
		setup.ranges.range[setup.ranges.nr].last = first + random_below(program.size / 6);
		setup.ranges.selective = true;
	}
}

/* With a tally, the first run counts its exits, and the second is translated by those counts. */
static void check_profile(bool second_run)
{
	const u16 taken = BIT(SPT_COUNT_CONDITIONAL) | BIT(SPT_COUNT_TAKEN);
	size_t nr_taken = 0, nr_seen = 0;

	expect(host.cache.profile.counts_exits != second_run, "the wrong run counts its exits");
	for (size_t i = 0; second_run && i < reference.nr_insns; i++) {
		if ((reference.insns[i].counts & taken) != taken)
			continue;
		nr_taken++;
		nr_seen += !!spt_bias(&host.cache, reference.insns[i].ip)->taken;
	}
	/* An interrupt can take an exit that is not counted. */
	expect(nr_seen >= nr_taken * 3 / 4, "%zu of %zu taken branches were seen", nr_seen, nr_taken);
}

/* The first run translates and links, and the second follows the links. */
static void run_twice(unsigned int features)
{
	struct spt_cache_config config;

	reference_record(&reference, &program);
	choose_setup(features);
	witness_start(&whole, &setup, &reference, 0);
	spt_cache_config_init(&config, &whole.demand, false);
	host = (struct live_host){ .program = &program, .far = one_in(2) };
	host.unstable = features & CHECKED;
	live_host_start(&host, &config);
	/* As if the profile had learnt something. */
	if (!(features & PROFILED) && one_in(2))
		random_fill(host.cache.scratch->bias, sizeof(host.cache.scratch->bias));

	for (int i = 0; i < 2 && !unit_failed(); i++) {
		if (features & PROFILED)
			host.cache.profile.logged = (host.cache.profile.logged + (1 << 20)) * 9;
		run_once();
		if (features & PROFILED)
			check_profile(i);
	}
	live_host_stop(&host);
	reference_free(&reference);
}

static void run_random_programs(unsigned int features)
{
	nr_probes = 0;
	for (unsigned long left = unit_rounds(2); left && !unit_failed(); left--) {
		struct randprog random;

		/* With this bit, the code would be in a file. */
		if (!expect(!randprog_create(&random, (random_u64() + features * 5) & ~2ULL),
			    "cannot map a program"))
			return;
		*random.state = random.initial;
		program = (struct program){ random.code, random.size, (u64)random.entry,
					    random.state, sizeof(*random.state) };
		run_twice(features);
		randprog_destroy(&random);
	}
	printf("# interrupted at %lu instructions\n", nr_probes);
}

#define RANDOM_PROGRAMS(name, features) \
	static void name(void) \
	{ \
		run_random_programs(features); \
	}

RANDOM_PROGRAMS(a_trace_is_exact, TRACE)
RANDOM_PROGRAMS(a_trace_without_compressed_returns_is_exact, TRACE | NO_RETCOMP)
RANDOM_PROGRAMS(a_compact_trace_is_exact, TRACE | COMPACT)
RANDOM_PROGRAMS(a_trace_with_cycles_and_counts_is_exact, TRACE | CYC | COUNTS)
RANDOM_PROGRAMS(a_filtered_trace_is_exact, TRACE | FILTERS)
RANDOM_PROGRAMS(a_tally_is_exact, ONE_COUNT)
RANDOM_PROGRAMS(a_tally_is_exact_while_it_is_profiled, ONE_COUNT | PROFILED)
RANDOM_PROGRAMS(counts_of_checked_code_are_exact, COUNTS | CHECKED)
RANDOM_PROGRAMS(a_third_sink_beside_one_count_gets_each_source_and_target, ONE_COUNT | THIRD_SINK)
RANDOM_PROGRAMS(three_sinks_agree_beside_filters, TRACE | FILTERS | COUNTS | THIRD_SINK)

static void any_mix_of_sinks_is_exact(void)
{
	run_random_programs(random_below(CHECKED) | TRACE | NO_RETCOMP);
}

static void a_branch_to_a_wild_address_faults_at_the_branch(void)
{
	static const u8 branches[][8] = {
		"\x90\xff\xe0",				/* jmp *%rax */
		"\x90\xff\xd0",				/* call *%rax */
		"\x50\xc2\x08",				/* push %rax; ret $8 */
		"\xe8\x01\x00\x00\x00\xcc\x50\xc3",	/* call 1f; int3; 1: push %rax; ret */
	};
	static const u8 load_wild_address[] = { 0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0x80 };
	static const unsigned int features[] = { TRACE | COUNTS | THIRD_SINK, ONE_COUNT };
	const size_t size = sizeof(load_wild_address) + sizeof(branches[0]);
	u8 *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ code, size, (u64)code };
	for (size_t i = 0; i < ARRAY_SIZE(branches) * ARRAY_SIZE(features); i++) {
		memcpy(mempcpy(code, load_wild_address, sizeof(load_wild_address)),
		       branches[i / ARRAY_SIZE(features)], sizeof(branches[0]));
		run_twice(features[i % ARRAY_SIZE(features)]);
	}
	munmap(code, size);
}

/*
 * A ring of pieces of code, each at a line between two regions of 4 GiB, and in more regions
 * than can have strings. Each crosses its line by a direct jump, and goes on by an indirect one.
 */
static u8 *write_hop(u8 *line, u64 next)
{
	static const u8 before[] = {
		0xe8, 0x02, 0, 0, 0, 0xeb, 0x01, 0xc3,	/* call 1f; jmp 2f; 1: ret; 2: */
		0x48, 0x8d, 0x05, 0x02, 0, 0, 0,	/* lea 3f(%rip), %rax */
		0xff, 0xe0,				/* jmp *%rax; 3: */
		0x75, 0x40,				/* jnz across the line, or fall across it */
	}, after[] = {
		0xff, 0xc1, 0x83, 0xf9, HOPS,		/* inc %ecx; cmp $HOPS, %ecx */
		0x72, 0x01, 0xc3,			/* jb 4f; ret; 4: */
		0x48, 0x8d, 0x05, 0x02, 0, 0, 0,	/* lea 5f(%rip), %rax */
		0xff, 0xe0,				/* jmp *%rax; 5: */
		0x48, 0xb8,				/* movabs $next, %rax */
	};
	u8 *at = memset(line - 32, NOP, 64);

	memcpy(at - sizeof(before), before, sizeof(before));
	at = mempcpy(line + 32, after, sizeof(after));
	at = mempcpy(at, &next, sizeof(next));
	memcpy(at, "\xff\xe0", 2);			/* jmp *%rax */
	return line - 32 - sizeof(before);
}

static void a_trace_through_many_regions_is_exact(void)
{
	const u64 region = 1ULL << 32, page = 4096, nr = SPT_MAX_REGIONS / 2 + 2;
	const size_t size = (2 * nr + 2) * region;
	u8 *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	u8 *first = area + region + (-(u64)area & (region - 1)), *entry;

	if (!expect(area != MAP_FAILED, "cannot reserve %zu bytes", size))
		return;
	for (u64 i = 0; i < nr; i++)
		mprotect(first + 2 * i * region - page, 2 * page, PROT_READ | PROT_WRITE | PROT_EXEC);
	entry = write_hop(first, 0);
	for (u64 i = 0; i < nr; i++)
		write_hop(first + 2 * i * region, (u64)entry + 2 * ((i + 1) % nr) * region);

	program = (struct program){ area, size, (u64)entry };
	run_twice(TRACE);
	munmap(area, size);
}

/* A step then wakes no other CPU, which is slow in a virtual machine. */
static void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_trace_is_exact),
		UNIT_TEST(a_trace_without_compressed_returns_is_exact),
		UNIT_TEST(a_compact_trace_is_exact),
		UNIT_TEST(a_trace_through_many_regions_is_exact),
		UNIT_TEST(a_trace_with_cycles_and_counts_is_exact),
		UNIT_TEST(a_filtered_trace_is_exact),
		UNIT_TEST(a_tally_is_exact),
		UNIT_TEST(a_tally_is_exact_while_it_is_profiled),
		UNIT_TEST(counts_of_checked_code_are_exact),
		UNIT_TEST(a_third_sink_beside_one_count_gets_each_source_and_target),
		UNIT_TEST(three_sinks_agree_beside_filters),
		UNIT_TEST(any_mix_of_sinks_is_exact),
		UNIT_TEST(a_branch_to_a_wild_address_faults_at_the_branch),
	};
	int result;

	stay_on_this_cpu();
	result = unit_run(tests, ARRAY_SIZE(tests));
	printf("# The programs had %s\n", __builtin_cpu_supports("avx512f") ? "AVX-512" :
	       "no AVX-512, which this CPU lacks");
	return result;
}
