// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <sys/uio.h>
#include <unistd.h>

#include "stepped_run.h"
#include "unit.h"

#define ALL_COUNTS	(BIT(SPT_NR_COUNTS) - 1)

struct program program;
struct reference reference;
static struct witness_setup setup;
struct host host;
struct host_thread thread;
struct tracee tracee;
/* One sees the whole run; the other, each stay in the cache up to one instruction. */
struct witness whole;
static struct witness probe;
/* Where the program is, by its registers. */
static const struct reference_state *state;
unsigned long nr_probes, nr_samples;
/* The count that is sampled, or SPT_NR_COUNTS. */
static enum spt_count sampled;
static bool invalidates, unstable;
u64 second_segment;
struct shapes shapes;

static u64 now(void)
{
	return __builtin_ia32_rdtsc();
}

static size_t read_program(struct host *unused, u64 ip, u8 *bytes, size_t size,
			   struct spt_origin *origin)
{
	origin->unstable |= unstable;
	origin->segment = ip == (u64)tracee_end ? 0 : 1 + (second_segment && ip >= second_segment);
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
	enum spt_leave_result result;

	witness_start(&probe, &setup, &reference, entered->retired);
	spt_flow_resume(&probe.flow, entered->regs.ip, SPT_MODE_64, 1);
	copy.host = &host_copy;
	result = host_leave(&copy, &regs, SPT_CAUSE_INTERRUPT, &probe.flow, &site);
	if (expect(result != SPT_LEFT_CORRUPT, "astray at %#llx", tracee.regs.ip) &&
	    catch_up(&regs))
		witness_check(&probe, &program, state->retired);
	nr_probes++;
}

static bool belongs_in_place(const struct spt_insn *insn)
{
	bool registers = !(insn->flags & SPT_INSN_MEM);

	if (insn->class == SPT_FAR_RET || insn->class == SPT_IRET || insn->class == SPT_POPF)
		return true;
	if (insn->class == SPT_SYSCALL)
		return !host.cache.has_wrgsbase || unstable;
	/* An operand in GS needs a register, and these two are the last choice. */
	if (insn->seg == SPT_GS && insn->regs & BIT(SPT_RSI) && insn->regs & BIT(SPT_RDI))
		return true;
	/* A string, an absolute address or a POP in GS */
	if (insn->seg == SPT_GS && (registers || (!insn->map && insn->opcode == 0x8f)))
		return true;
	/* RDGSBASE and WRGSBASE; MOV to GS; POP GS */
	if (insn->map == 1 && insn->opcode == 0xae)
		return registers && (insn->modrm & 0x28) == 0x08;
	return insn->map ? insn->map == 1 && insn->opcode == 0xa9 : insn->opcode == 0x8e;
}

/* The step engine's job. Returns false if the instruction faults. */
static bool run_in_place(bool is_sample)
{
	struct spt_regs before = tracee.regs;
	u8 bytes[SPT_INSN_MAX];
	struct spt_insn insn;
	bool taken;

	spt_insn_decode(&insn, bytes, program_read(&program, before.ip, bytes, sizeof(bytes)),
			SPT_MODE_64);
	taken = spt_insn_taken(&insn, before.flags, before.gpr[SPT_RCX]);
	do {
		if (!tracee_step(&tracee))
			return false;
	} while (insn.flags & SPT_INSN_REP && tracee.regs.ip == before.ip);
	spt_flow_retire(&whole.flow, spt_flow_classify(&insn, taken), before.ip, tracee.regs.ip,
			SPT_MODE_64);
	expect(is_sample || belongs_in_place(&insn), "%s ran in place", hex(bytes, insn.len));
	return true;
}

static void leave_cache(enum spt_leave_cause cause, enum spt_leave_result expected)
{
	struct spt_profile *profile = &host.cache.profile;
	struct spt_syscall_site site = {};

	/* Exit counters are collected only after much work, and the run must not end the round. */
	if (profile->counting) {
		thread.context.run.work = 1 << 17;
		profile->work = profile->rebuilt_at;
	}
	expect(host_leave(&thread, &tracee.regs, cause, &whole.flow, &site) == expected,
	       "the wrong result at %#llx", state->regs.ip);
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
			expect(spt_cache_log_full(&host.cache, &thread.context,
						  tracee.fault_address, tracee.regs.gpr[SPT_R11]),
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
	expect(whole.counts.value[sampled] < due, "a sample was missed before %#llx",
	       tracee.regs.ip);
	if (whole.counts.value[sampled] != due - 1 || !catch_up(&tracee.regs) ||
	    spt_insn_decode(&insn, bytes,
			    program_read(&program, tracee.regs.ip, bytes, sizeof(bytes)),
			    SPT_MODE_64) ||
	    !spt_may_count(spt_flow_classify(&insn, false), sampled) || insn.flags & SPT_INSN_REP ||
	    insn.class == SPT_PUSHF)
		return;
	spt_flow_resume(&whole.flow, tracee.regs.ip, SPT_MODE_64, now());
	run_in_place(true);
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
		size_t soon = state->retired + random_below(8);
		u64 ip = reference.insns[min(soon, reference.nr_insns - 1) >> random_below(2)].ip;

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
		 !run_in_place(false))
		return false;
	return !unit_failed() && catch_up(&tracee.regs);
}

void run_once(void)
{
	u64 result[ARRAY_SIZE(reference.result)];

	witness_start(&whole, &setup, &reference, 0);
	state = reference.states;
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
	expect(nr_seen >= nr_taken * 3 / 4, "%zu of %zu taken branches were seen",
	       nr_seen, nr_taken);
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

void count_shapes(void)
{
	for_each_tier(&host.cache, tier) {
		for_each_block(tier, block) {
			shapes.continuations += block->continuation;
			shapes.lookup_blocks += !!(block->entry & SPT_ENTRY_LOOKUP);
		}
		for_each_edge(tier, edge) {
			shapes.guards += edge->kind == SPT_EDGE_GUARD;
			shapes.failed_guards += edge->kind == SPT_EDGE_GUARD && edge->exit;
		}
	}
}

void start_host(unsigned int features, const struct spt_ranges *ranges)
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

void stop_host(void)
{
	host_thread_stop(&thread);
	host_stop(&host);
	reference_free(&reference);
}

void run_twice(unsigned int features)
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

void create_program(struct randprog *random, u64 seed, u64 address)
{
	/* With this bit, the code would be in a file. */
	if (randprog_create_at(random, seed & ~2ULL, address))
		err(1, "cannot map a program");
	*random->state = random->initial;
	program = (struct program){ random->code, random->size, (u64)random->entry, random->state,
				    sizeof(*random->state), (u64)random->state->variables };
}
