// SPDX-License-Identifier: GPL-2.0
/*
 * Runs generated code on this CPU, one instruction at a time, with this process as its host.
 * At each one, a copy of the cache is left as if for an interrupt, and must give the registers,
 * counts and trace of the original. Now and then the cache itself is left and entered again.
 */
#include <err.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../host/inspect.h"
#include "../lib/randprog.h"
#include "more_ops.h"
#include "unit.h"
#include "witness.h"

#define ALL_COUNTS	(BIT(SPT_NR_COUNTS) - 1)
#define INT3		0xcc
#define NOP		0x90
#define HOPS		40
#define LOW_ADDRESS	0x10000000ULL

enum {
	TRACE		= BIT(0),
	CYC		= BIT(1),
	NO_RETCOMP	= BIT(2),
	FILTERS		= BIT(3),
	COUNTS		= BIT(4),
	ONE_COUNT	= BIT(5),
	ANY_BRANCH	= BIT(6),
	CHECKED		= BIT(7),	/* the code may change unnoticed */
	COMPACT		= BIT(8),
	PROFILED	= BIT(9),	/* each run is as if after a long time */
	HOT		= BIT(10),	/* the profile knows all branches */
	COLD		= BIT(11),	/* it knows none */
	SAMPLED		= BIT(12),	/* one of the counts */
	DROPPED		= BIT(13),	/* blocks are dropped all the time */
	USES_GS		= BIT(14),
	SOME_BRANCHES	= BIT(15),
	CALL_STACK	= BIT(16),
	RING		= BIT(17),	/* the one count allows that */
	NO_WRGSBASE	= BIT(18),	/* the cache may not use it */
	INSTRUCTIONS	= BIT(19),	/* are the one count */
};

static struct program program;
static struct reference reference;
static struct witness_setup setup;
static struct host host;
static struct host_thread thread;
static struct tracee tracee;
/* One sees the whole run; the other, each stay in the cache up to one instruction. */
static struct witness whole, probe;
/* Where the program is, by its registers. */
static const struct reference_state *state;
static unsigned long nr_probes, nr_in_place, nr_samples;
/* The count that is sampled, or SPT_NR_COUNTS. */
static enum spt_count sampled;
static bool invalidates, unstable;
/* Where the program's second segment starts, if it has two. */
static u64 second_segment;
/* How often the rarer kinds of code were made. */
static struct {
	unsigned long continuations, lookup_blocks, guards, failed_guards;
} shapes;

static u64 now(void)
{
	return __builtin_ia32_rdtsc();
}

static size_t read_program(struct host *unused, u64 ip, u8 *bytes, size_t size,
			   struct spt_origin *origin)
{
	origin->unstable |= unstable;
	origin->segment = ip == (u64)tracee_end ? 0 : second_segment && ip >= second_segment ? 2 : 1;
	if (ip < second_segment)
		size = min(size, second_segment - ip);
	return program_read(&program, ip, bytes, size);
}

/* Now and then the hint is wrong, in any one bit. */
static u64 peek_at_program(struct host *unused, u64 address)
{
	u64 value = 0;
	struct iovec to = { &value, sizeof(value) }, from = { (void *)address, sizeof(value) };

	process_vm_readv(getpid(), &to, 1, &from, 1, 0);
	return one_in(4) ? value ^ BIT_ULL(random_below(64)) : value;
}

static bool catch_up(const struct spt_regs *regs)
{
	const struct reference_state *found = reference_find(&reference, state, regs);

	if (expect(found, "wrong registers at %#llx, after instruction %u at %#llx", regs->ip,
		   state->retired, state->regs.ip))
		state = found;
	else
		reference_explain(&reference, state, regs);
	return found;
}

/* What would an interrupt find now, in a stay that began at @entered? */
static void probe_interrupt(const struct reference_state *entered)
{
	struct host host_copy = host;
	struct host_thread copy = thread;
	struct spt_regs regs = tracee.regs;
	struct spt_syscall_site site;
	enum spt_departure departure;

	witness_start(&probe, &setup, &reference, entered->retired);
	spt_flow_resume(&probe.flow, entered->regs.ip, SPT_MODE_64, 1);
	copy.host = &host_copy;
	departure = host_leave(&copy, &regs, SPT_CAUSE_INTERRUPT, &probe.flow, &site);
	if (expect(departure != SPT_LEFT_ASTRAY, "astray at %#llx", tracee.regs.ip) &&
	    catch_up(&regs))
		witness_check(&probe, &program, state->retired);
	nr_probes++;
}

/* Apart from far returns, IRET and POPF, which are rare enough. */
static bool belongs_in_place(const struct spt_insn *insn)
{
	bool registers = !(insn->flags & SPT_INSN_MEM);

	if (insn->class == SPT_SYSCALL)
		return !host.cache.has_wrgsbase;
	/* A string or an absolute address in GS */
	if (insn->seg == SPT_GS && registers)
		return true;
	/* RDGSBASE and WRGSBASE; MOV to GS; POP GS */
	if (insn->map == 1 && insn->opcode == 0xae)
		return registers && (insn->modrm & 0x28) == 0x08;
	return insn->map ? insn->map == 1 && insn->opcode == 0xa9 : insn->opcode == 0x8e;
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
	nr_in_place += !belongs_in_place(&insn);
	return true;
}

static void leave_cache(enum spt_leave_cause cause, enum spt_departure expected)
{
	struct spt_profile *profile = &host.cache.profile;
	struct spt_syscall_site site = {};

	/* Exit counters are collected only after much work, and the run must not end the round. */
	if (profile->counting) {
		thread.context.run.work = 1 << 17;
		profile->work = profile->rebuilt_at;
	}
	expect(host_leave(&thread, &tracee.regs, cause, &whole.flow, &site) == expected,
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

	expect(host.cache.has_wrgsbase && tracee.regs.gs_base == state->regs.gs_base,
	       "the SYSCALL at %#llx has the GS base %#llx", ip, tracee.regs.gs_base);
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
			expect(spt_cache_log_full(&host.cache, &thread.context, tracee.fault_address,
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

/* The cache must stop short of a sample. As in the driver, that instruction is then stepped. */
static void stay_until_a_sample(unsigned int steps)
{
	u64 due = whole.counts.value[sampled] + whole.demand.budget[sampled];
	struct spt_insn insn;
	u8 bytes[SPT_INSN_MAX];

	stay_in_cache(steps);
	expect(whole.counts.value[sampled] < due, "a sample was missed before %#llx", tracee.regs.ip);
	if (whole.counts.value[sampled] != due - 1 || !catch_up(&tracee.regs) ||
	    spt_insn_decode(&insn, bytes, program_read(&program, tracee.regs.ip, bytes, sizeof(bytes)),
			    SPT_MODE_64) ||
	    !spt_may_count(spt_flow_classify(&insn, false), sampled) || insn.flags & SPT_INSN_REP ||
	    insn.class == SPT_PUSHF)
		return;
	spt_flow_resume(&whole.flow, tracee.regs.ip, SPT_MODE_64, now());
	if (run_in_place())
		nr_in_place -= !belongs_in_place(&insn);
	nr_samples++;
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
	/* As if some code that has run, or is about to, had been written again. */
	if (invalidates && one_in(4)) {
		u64 ip = reference.insns[min(state->retired + random_below(8), reference.nr_insns - 1) >>
					 random_below(2)].ip;

		spt_cache_invalidate(cache, ip, ip + random_below(64));
	}
	/* The host may lose a position. */
	if (one_in(50))
		thread.position = (struct spt_position){};
	host_prepare(&thread, tracee.regs.ip);
	if (one_in(2))
		window = (cache->format.has_tips ? SPT_LOG_ENTRY_MAX : SPT_LOG_ENTRY_FULL) +
			 SPT_LOG_ENTRY_MIN * random_below(16);

	if (sampled < SPT_NR_COUNTS)
		whole.demand.budget[sampled] = 1 + random_below(one_in(2) ? 4 : 100);
	result = host_enter(&thread, &tracee.regs, &whole.demand, window);
	if (result == SPT_ENTERED && sampled < SPT_NR_COUNTS)
		stay_until_a_sample(random_below(one_in(4) ? 30 : 3000));
	else if (result == SPT_ENTERED)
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
	tracee_call(&tracee, program.entry, program.gs_base);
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
		.branch_filter = features & ANY_BRANCH ? SPT_BRANCH_ANY :
				 features & CALL_STACK ? SPT_BRANCH_CALL_STACK : 0,
	};
	while (features & SOME_BRANCHES && !(setup.branch_filter & 0xff))
		setup.branch_filter = random_u64() & random_u64() & SPT_BRANCH_ANY;
	if (features & INSTRUCTIONS)
		setup.counts = BIT(SPT_COUNT_INSTRUCTIONS);
	if (features & RING)
		setup.counts = BIT(random_below(SPT_COUNT_TAKEN + 1));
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

	expect(host.cache.profile.counting != second_run, "the wrong run counts its exits");
	for (size_t i = 0; second_run && i < reference.nr_insns; i++) {
		if ((reference.insns[i].counts & taken) != taken)
			continue;
		nr_taken++;
		nr_seen += !!spt_profile_bias(&host.cache, reference.insns[i].ip).taken;
	}
	/* An interrupt can take an exit that is not counted. */
	expect(nr_seen >= nr_taken * 3 / 4, "%zu of %zu taken branches were seen", nr_seen, nr_taken);
}

/* As if a profile had seen the whole run, or else parts of some other. */
static void make_up_profile(bool truly)
{
	spt_profile_start(&host.cache);
	for (size_t i = 0; i < reference.nr_insns; i++) {
		const struct reference_insn *insn = &reference.insns[i];

		if (truly || !one_in(4))
			spt_profile_note(&host.cache, insn->ip,
					 truly ? insn->counts & BIT(SPT_COUNT_TAKEN) : one_in(2),
					 SPT_HOT_WEIGHT);
	}
}

static void count_shapes(void)
{
	for_each_block(&host.cache, block) {
		shapes.continuations += block->continuation;
		shapes.lookup_blocks += !!(block->entry & SPT_ENTRY_LOOKUP);
	}
	for_each_edge(&host.cache, edge) {
		shapes.guards += edge->kind == SPT_EDGE_GUARD;
		shapes.failed_guards += edge->kind == SPT_EDGE_GUARD && edge->exit;
	}
}

/* With @ranges, those are the address filters. */
static void start_host(unsigned int features, const struct spt_ranges *ranges)
{
	static const struct host_ops ops = { read_program, peek_at_program };
	struct spt_cache_config config;

	reference_record(&reference, &program);
	choose_setup(features);
	if (ranges)
		setup.ranges = *ranges;
	witness_start(&whole, &setup, &reference, 0);
	do
		sampled = features & SAMPLED ? random_below(SPT_NR_COUNTS) : SPT_NR_COUNTS;
	while (features & SAMPLED && !(setup.counts & BIT(sampled)));
	whole.demand.sampled = BIT(sampled) & ALL_COUNTS;
	spt_cache_config_init(&config, &whole.demand, false);
	expect(!(features & RING) || config.ring, "there is no ring");
	unstable = features & CHECKED;
	invalidates = features & DROPPED;
	host.lacks_wrgsbase = features & NO_WRGSBASE;
	host_start(&host, &ops, &config, 16 << 20, one_in(2) ? HOST_FAR : 0);
	host_thread_start(&thread, &host);
	if (features & HOT || (!(features & (PROFILED | COLD)) && !one_in(3)))
		make_up_profile(features & HOT || one_in(2));
}

static void stop_host(void)
{
	host_thread_stop(&thread);
	host_stop(&host);
	reference_free(&reference);
}

/* The first run translates and links, and the second follows the links. */
static void run_twice(unsigned int features)
{
	start_host(features, NULL);
	for (int i = 0; i < 2 && !unit_failed(); i++) {
		if (features & PROFILED)
			host_age(&host, 0);
		run_once();
		/* An edge has no counter until it has been linked. */
		if (features & PROFILED && !i)
			run_once();
		if (features & PROFILED)
			check_profile(i);
	}
	count_shapes();
	stop_host();
}

static void create_program(struct randprog *random, u64 seed, u64 address)
{
	/* With this bit, the code would be in a file. */
	if (randprog_create_at(random, seed & ~2ULL, address))
		err(1, "cannot map a program");
	*random->state = random->initial;
	program = (struct program){ random->code, random->size, (u64)random->entry, random->state,
				    sizeof(*random->state), (u64)random->state->variables };
}

static void run_random_programs(unsigned int features)
{
	nr_probes = 0;
	more_ops = features & USES_GS ? GS_OPS : USUAL_OPS;
	for (unsigned long left = unit_rounds(2); left && !unit_failed(); left--) {
		struct randprog random;

		create_program(&random, random_u64() + features * 5, one_in(2) ? LOW_ADDRESS : 0);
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
RANDOM_PROGRAMS(a_trace_is_exact_while_blocks_are_dropped, TRACE | DROPPED)
RANDOM_PROGRAMS(a_filtered_trace_is_exact_while_blocks_are_dropped, TRACE | FILTERS | HOT | DROPPED)
RANDOM_PROGRAMS(a_tally_is_exact, ONE_COUNT)
RANDOM_PROGRAMS(a_tally_is_exact_while_it_is_profiled, ONE_COUNT | PROFILED)
RANDOM_PROGRAMS(counts_of_checked_code_are_exact, COUNTS | CHECKED)
RANDOM_PROGRAMS(a_log_beside_one_count_has_each_source_and_target, ONE_COUNT | ANY_BRANCH)
RANDOM_PROGRAMS(three_sinks_agree_beside_filters, TRACE | FILTERS | COUNTS | ANY_BRANCH)
RANDOM_PROGRAMS(a_ring_has_the_last_branches, ANY_BRANCH | RING | SAMPLED)
RANDOM_PROGRAMS(a_filtered_ring_has_the_last_branches, SOME_BRANCHES | RING | SAMPLED | HOT)
RANDOM_PROGRAMS(the_end_of_a_log_has_the_last_branches, SOME_BRANCHES | COUNTS)
RANDOM_PROGRAMS(the_last_branches_are_exact_beside_a_trace, ANY_BRANCH | TRACE | FILTERS | CYC)
RANDOM_PROGRAMS(a_call_stack_has_the_open_calls, CALL_STACK | ONE_COUNT | SAMPLED | HOT)
RANDOM_PROGRAMS(a_call_stack_is_exact_beside_a_trace, CALL_STACK | TRACE)

static void a_program_can_use_gs(void)
{
	run_random_programs(USES_GS | TRACE);
	run_random_programs(USES_GS | ONE_COUNT | SAMPLED | HOT);
}

static void a_program_can_use_gs_in_a_cache_without_wrgsbase(void)
{
	run_random_programs(USES_GS | NO_WRGSBASE | TRACE | COUNTS | (one_in(2) ? CHECKED : 0));
}

static void any_mix_of_sinks_is_exact(void)
{
	run_random_programs(random_below(CHECKED) | TRACE | NO_RETCOMP);
}

static void hot_code_is_exact_in_all_its_shapes(void)
{
	shapes = (typeof(shapes)){};
	run_random_programs(TRACE | HOT);
	run_random_programs(TRACE | COMPACT | COUNTS | CHECKED | HOT);
	expect(shapes.lookup_blocks, "no block has kept the registers of a lookup");
	expect(shapes.continuations && shapes.guards > shapes.failed_guards && shapes.failed_guards,
	       "%lu continuations, and %lu guards of which %lu failed", shapes.continuations, shapes.guards,
	       shapes.failed_guards);
}

static void a_thread_stops_just_before_a_sample(void)
{
	run_random_programs(ONE_COUNT | SAMPLED);
	run_random_programs(TRACE | COUNTS | HOT | SAMPLED | (one_in(2) ? CHECKED : 0));
	expect(nr_samples, "no sample came due");
}

/* Below 2 GiB, near the libraries, anywhere, or across a multiple of 4 GiB. */
static u64 any_address(void)
{
	u64 high = HOST_FAR + (random_below(1 << 12) << 32);
	const u64 choices[] = {
		LOW_ADDRESS + random_below(1 << 16) * HOST_PAGE, 0,
		high + random_below(1 << 20) * HOST_PAGE, high - (1 + random_below(2)) * HOST_PAGE,
	};

	return random_of(choices);
}

/* As for a new process, which has recorded no run yet. */
static void move_cache(void)
{
	host_thread_stop(&thread);
	host_relocate(&host, any_address(), host.cache.size - random_below(4) * SPT_CACHE_ALIGN);
	host_thread_start(&thread, &host);
	reference_free(&reference);
	reference_record(&reference, &program);
}

static void a_relocated_cache_keeps_its_code(void)
{
	static const unsigned int features[] = {
		TRACE | COLD, ONE_COUNT | SAMPLED | COLD, TRACE | HOT, COUNTS | CHECKED,
	};
	struct randprog random;

	more_ops = GS_OPS;
	for (size_t i = 0; i < ARRAY_SIZE(features) && !unit_failed(); i++) {
		u64 nr_blocks;

		create_program(&random, random_u64(), any_address());
		start_host(features[i], NULL);
		run_once();
		nr_blocks = host.cache.nr_translated;
		move_cache();
		run_once();
		/* Hot code is made anew, and an interrupt in checked code makes a block. */
		expect(!(features[i] & COLD) || host.cache.nr_translated < nr_blocks * 3 / 2,
		       "%llu blocks became %llu", nr_blocks, host.cache.nr_translated);
		stop_host();
		randprog_destroy(&random);
	}
}

/* Returns the percentage of the first process's blocks that the second had to make again. */
static u64 run_in_two_processes(unsigned int features, bool moves)
{
	u64 seed = random_u64(), nr_blocks, old;
	struct randprog random;

	create_program(&random, seed, any_address());
	start_host(features, NULL);
	run_once();
	nr_blocks = host.cache.nr_translated;

	/* Some processes in between may not map the file at all. */
	do
		spt_cache_detach(&host.cache);
	while (one_in(3));
	old = (u64)random.code;
	expect(!spt_cache_knows(&host.cache, program.entry, &thread.position), "a block is left");
	randprog_destroy(&random);
	create_program(&random, seed, moves ? any_address() : old);
	move_cache();
	spt_cache_attach(&host.cache, 1, (u64)random.code - old);
	run_once();

	nr_blocks = (host.cache.nr_translated - nr_blocks) * 100 / nr_blocks;
	stop_host();
	randprog_destroy(&random);
	return nr_blocks;
}

static void a_segment_is_exact_at_any_new_address(void)
{
	static const unsigned int features[] = {
		TRACE | HOT, TRACE | COLD, ONE_COUNT, TRACE | COMPACT | COUNTS | ANY_BRANCH,
		CALL_STACK | ONE_COUNT | SAMPLED,
	};

	more_ops = USUAL_OPS;
	for (unsigned long i = 0; i < unit_rounds(ARRAY_SIZE(features)) && !unit_failed(); i++)
		run_in_two_processes(features[i % ARRAY_SIZE(features)], true);
}

static void a_segment_that_stays_in_place_keeps_its_code(void)
{
	u64 share;

	more_ops = USUAL_OPS;
	share = run_in_two_processes(TRACE | COLD, false);
	expect(share < 50, "%llu%% of the blocks were made again", share);
}

/* The same bytes then lead to another place, directly or through a pointer. */
static void segments_can_move_apart(void)
{
	static const u8 caller[] = {
		0xe8, 0xfb, 0x2f, 0, 0,			/* call 0x3000 */
		0x89, 0xc3,				/* mov %eax, %ebx */
		0xff, 0x15, 0xf3, 0x0f, 0, 0,		/* call *0x1000 */
		0x03, 0x1d, 0xee, 0x2f, 0, 0, 0xc3,	/* add 0x3001, %ebx; ret */
	};
	static const unsigned int features[] = { TRACE | HOT, TRACE | COLD, ONE_COUNT | HOT };
	const size_t size = 6 * HOST_PAGE;

	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		u8 *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		memcpy(code, caller, sizeof(caller));
		program = (struct program){ code, size, (u64)code };
		for (int shift = 0; shift < 2; shift++) {
			u8 *second = code + (2 + shift) * HOST_PAGE;

			memcpy(second, "\xb8\x01\0\0\0\xc3", 6);	/* mov $1, %eax; ret */
			memcpy(second + HOST_PAGE, "\xb8\x02\0\0\0\xc3", 6);
			memcpy(code + HOST_PAGE, &second, sizeof(second));
			second_segment = (u64)second;
			if (shift) {
				spt_cache_detach(&host.cache);
				move_cache();
				spt_cache_attach(&host.cache, 1, 0);
				spt_cache_attach(&host.cache, 2, HOST_PAGE);
			} else {
				start_host(features[i], NULL);
			}
			run_once();
			run_once();
		}
		second_segment = 0;
		stop_host();
		munmap(code, size);
	}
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
	static const unsigned int features[] = {
		TRACE | COUNTS | ANY_BRANCH, ONE_COUNT, TRACE, ANY_BRANCH | RING | SAMPLED,
	};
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

static void a_filter_can_start_at_a_system_call(void)
{
	/* mov $SYS_getppid, %eax; syscall; ret */
	static const u8 bytes[] = "\xb8\x6e\0\0\0\x0f\x05\xc3";
	u8 *code = mmap(NULL, sizeof(bytes), PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ memcpy(code, bytes, sizeof(bytes)), sizeof(bytes), (u64)code };
	start_host(TRACE, &(struct spt_ranges){ 1, true, { { (u64)code + 5, (u64)code + 7 } } });
	for (int i = 0; i < 8; i++)
		run_once();
	stop_host();
	munmap(code, sizeof(bytes));
}

static void a_block_that_is_just_a_system_call_is_traced(void)
{
	static const u8 loops[] = {
		0xbb, 4, 0, 0, 0,		/* mov $4, %ebx */
		0xb8, 102, 0, 0, 0,		/* 1: mov $SYS_getuid, %eax */
		0xb9, 6, 0, 0, 0,		/* mov $6, %ecx */
		0xeb, 0x00, 0xff, 0xc9,		/* 2: jmp .+2; dec %ecx */
		0x75, 0xfa, 0xeb, 0x00,		/* jnz 2b; jmp .+2 */
		0x0f, 0x05,			/* syscall */
		0xff, 0xcb, 0x75, 0xe8, 0xc3,	/* dec %ebx; jnz 1b; ret */
	};
	u8 *code = mmap(NULL, sizeof(loops), PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ memcpy(code, loops, sizeof(loops)), sizeof(loops), (u64)code };
	for (int i = 0; i < 4; i++)
		run_twice(TRACE | COLD | (i ? COMPACT : 0));
	munmap(code, sizeof(loops));
}

/* A countdown copy leaves by the block's own branch, which has prefixes at some alignments. */
static void a_branch_can_be_taken_just_before_a_sample(void)
{
	const size_t size = 64;
	u8 *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ code, size, (u64)code };
	for (size_t nr_nops = 0; nr_nops < sizeof(u64); nr_nops++) {
		/* cmp %eax, %eax; jz to the RET at the end */
		const u8 branch[] = { 0x39, 0xc0, 0x74, size - nr_nops - 5 };

		memset(code, NOP, size);
		memcpy(code + nr_nops, branch, sizeof(branch));
		code[size - 1] = 0xc3;
		start_host(INSTRUCTIONS | SAMPLED | COLD, NULL);
		for (int i = 0; i < 6 && !unit_failed(); i++)
			run_once();
		stop_host();
	}
	munmap(code, size);
}

#define CODE(bytes)	{ (const u8 *)bytes, sizeof(bytes) - 1 }

struct code {
	const u8 *bytes;
	size_t size;
};

/*
 * A function that calls @callee, directly or @by_pointer, and returns 1 in EAX. It returns 2
 * if the callee goes back to the address that it gets in RSI.
 */
static u8 *write_caller(struct code callee, bool by_pointer)
{
	static const u8 caller[] = {
		0x55, 0x48, 0x89, 0xe5,			/* push %rbp; mov %rsp, %rbp */
		0x48, 0x8d, 0x35, 0x0d, 0, 0, 0,	/* lea 1f(%rip), %rsi */
		0x90, 0xe8, 0x16, 0, 0, 0,		/* nop; call 3f */
		0xb8, 1, 0, 0, 0, 0xc9, 0xc3,		/* mov $1, %eax; leave; ret */
		0xb8, 2, 0, 0, 0, 0xc9, 0xc3,		/* 1: mov $2, %eax; leave; ret */
		0, 0, 0, 0, 0, 0, 0, 0,			/* 2: .quad 3f; 3: */
	};
	u8 *code = mmap(one_in(2) ? (void *)0x10000000 : NULL, 4096,
			PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	u8 *start = mempcpy(code, caller, sizeof(caller));

	memcpy(start - sizeof(start), &start, sizeof(start));
	memcpy(start, callee.bytes, callee.size);
	if (by_pointer)
		memcpy(code + 11, "\xff\x15\x0e", 3);	/* call *2f(%rip) */
	program = (struct program){ code, sizeof(caller) + callee.size, (u64)code };
	return code;
}

static void a_callee_that_changes_its_return_address_is_followed(void)
{
	static const struct code callees[] = {
		CODE("\x48\x89\x34\x24\xc3"),		/* mov %rsi, (%rsp) */
		CODE("\x48\x89\x75\xf8\xc3"),		/* mov %rsi, -8(%rbp) */
		CODE("\x58\x56\xc3"),			/* pop %rax; push %rsi */
		CODE("\x56\xc3"),			/* push %rsi */
		CODE("\x48\x83\xc4\x08\x56\xc3"),	/* add $8, %rsp; push %rsi */
		CODE("\x48\x83\xec\xf8\x56\xc3"),	/* sub $-8, %rsp; push %rsi */
		CODE("\x48\x89\xec\x56\x58\x48\x83\xec\x08\xc3"),	/* mov %rbp, %rsp; push; ... */
		CODE("\x55\x5c\x56\x58\x48\x83\xec\x08\xc3"),	/* push %rbp; pop %rsp; ... */
		CODE("\x56\x8f\x04\x24\xc3"),		/* push %rsi; pop (%rsp) */
		CODE("\x56\x49\x83\xc4\x08\xc3"),	/* push %rsi; add $8, %r12 */
		CODE("\x66\x58\x66\x56\xc3"),		/* pop %ax; push %si */
		CODE("\xe8\x01\0\0\0\xc3\x48\x89\x75\xf8\xc3"),	/* a callee's callee does it */
	};
	static const unsigned int features[] = {
		TRACE, TRACE | COMPACT | COUNTS, ONE_COUNT, CALL_STACK | ONE_COUNT,
	};

	shapes = (typeof(shapes)){};
	for (size_t i = 0; i < ARRAY_SIZE(callees) * 2 && !unit_failed(); i++) {
		u8 *code = write_caller(callees[i / 2], i % 2);

		run_twice(random_of(features) | HOT);
		munmap(code, 4096);
	}
	expect(shapes.failed_guards >= ARRAY_SIZE(callees), "%lu guards failed",
	       shapes.failed_guards);
}

/* Returns false if the program ends within @steps instructions of the cache. */
static bool change_return_address_after(unsigned int steps, u64 callee)
{
	struct spt_syscall_site site;
	struct spt_flow no_sinks = {};
	bool changed = false, interrupted = false;

	tracee_call(&tracee, program.entry, program.gs_base);
	while (tracee.regs.ip != (u64)tracee_end) {
		bool traps = false;

		host_prepare(&thread, tracee.regs.ip);
		if (!expect(host_enter(&thread, &tracee.regs, &whole.demand, 4096) == SPT_ENTERED,
			    "no code"))
			break;
		while (!traps && steps--) {
			traps = *(const u8 *)tracee.regs.ip == INT3;
			tracee_step(&tracee);
		}
		host_leave(&thread, &tracee.regs, traps ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT,
			   &no_sinks, &site);
		interrupted |= !traps;
		if (!traps && tracee.regs.ip - callee < program.size - (callee - program.entry)) {
			tracee_write(&tracee, tracee.regs.gpr[SPT_RBP] - 8, tracee.regs.gpr[SPT_RSI]);
			changed = true;
		}
	}
	expect(tracee.regs.gpr[SPT_RAX] == 1 + changed, "it returned to the wrong place");
	tracee_kill(&tracee);
	return interrupted;
}

/* As a debugger or a runtime's signal handler may. */
static void a_return_address_can_be_changed_while_a_leaf_is_interrupted(void)
{
	/* push %rbx; sub $8, %rsp; inc %ebx; add $8, %rsp; pop %rbx; ret */
	const struct code leaf = CODE("\x53\x48\x83\xec\x08\xff\xc3\x48\x83\xc4\x08\x5b\xc3");

	shapes = (typeof(shapes)){};
	for (int by_pointer = 0; by_pointer < 2; by_pointer++) {
		u8 *code = write_caller(leaf, by_pointer);
		bool more = true;

		for (unsigned int steps = 0; more && !unit_failed(); steps++) {
			start_host(ONE_COUNT | HOT, NULL);
			more = change_return_address_after(steps, (u64)code + program.size - leaf.size);
			count_shapes();
			stop_host();
		}
		munmap(code, 4096);
		expect(by_pointer ? shapes.continuations : !shapes.guards, "the leaf is not a cheap one");
	}
}

/*
 * A ring of pieces of code, each at a line between two regions of 4 GiB, and in more regions
 * than can have lanes. Each crosses its line by a direct jump, and goes on by an indirect one.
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
	run_twice(TRACE | COLD);
	run_twice(TRACE | HOT);
	munmap(area, size);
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
		UNIT_TEST(a_trace_is_exact_while_blocks_are_dropped),
		UNIT_TEST(a_filtered_trace_is_exact_while_blocks_are_dropped),
		UNIT_TEST(a_tally_is_exact),
		UNIT_TEST(a_tally_is_exact_while_it_is_profiled),
		UNIT_TEST(counts_of_checked_code_are_exact),
		UNIT_TEST(a_log_beside_one_count_has_each_source_and_target),
		UNIT_TEST(three_sinks_agree_beside_filters),
		UNIT_TEST(a_ring_has_the_last_branches),
		UNIT_TEST(a_filtered_ring_has_the_last_branches),
		UNIT_TEST(the_end_of_a_log_has_the_last_branches),
		UNIT_TEST(the_last_branches_are_exact_beside_a_trace),
		UNIT_TEST(a_call_stack_has_the_open_calls),
		UNIT_TEST(a_call_stack_is_exact_beside_a_trace),
		UNIT_TEST(a_program_can_use_gs),
		UNIT_TEST(a_program_can_use_gs_in_a_cache_without_wrgsbase),
		UNIT_TEST(a_relocated_cache_keeps_its_code),
		UNIT_TEST(a_segment_is_exact_at_any_new_address),
		UNIT_TEST(a_segment_that_stays_in_place_keeps_its_code),
		UNIT_TEST(segments_can_move_apart),
		UNIT_TEST(any_mix_of_sinks_is_exact),
		UNIT_TEST(hot_code_is_exact_in_all_its_shapes),
		UNIT_TEST(a_thread_stops_just_before_a_sample),
		UNIT_TEST(a_branch_can_be_taken_just_before_a_sample),
		UNIT_TEST(a_callee_that_changes_its_return_address_is_followed),
		UNIT_TEST(a_return_address_can_be_changed_while_a_leaf_is_interrupted),
		UNIT_TEST(a_filter_can_start_at_a_system_call),
		UNIT_TEST(a_block_that_is_just_a_system_call_is_traced),
		UNIT_TEST(a_branch_to_a_wild_address_faults_at_the_branch),
	};
	int result;

	tracee_share_cpu();
	result = unit_run(tests, ARRAY_SIZE(tests));
	printf("# The programs had %s\n", __builtin_cpu_supports("avx512f") ? "AVX-512" :
	       "no AVX-512, which this CPU lacks");
	return result;
}
