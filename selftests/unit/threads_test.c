// SPDX-License-Identifier: GPL-2.0
/*
 * Several threads run one cache on this machine's CPUs, and translate what they miss. Another
 * interrupts them, adds code so that the tables move, and drops code. An emulator would hide
 * faults of ordering, and of code that one CPU changes while another runs it.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../host/inspect.h"
#include "../host/signals.h"
#include "../lib/randprog_emit.h"
#include "more_ops.h"
#include "unit.h"
#include "witness.h"

#define NR_RUNNERS	4
#define NR_PASSES	24
#define SMALL_CACHE	(1 << 20)
#define LARGE_CACHE	(256 << 20)
#define ALL_COUNTS	(BIT(SPT_NR_COUNTS) - 1)
/* From here on there is code that nobody runs, as much as the intruder asks for. */
#define FILLER		0x100000000000ULL
#define FILLER_SIZE	BIT_ULL(32)

/* What a thread has at its GS base. */
struct private_data {
	u64 variables[RANDPROG_VARIABLES];
	u64 initial[SPT_NR_REGS];
	u64 outer_rsp;
	u64 sum;		/* of the registers after each pass */
	u64 stack[1024];
};

static struct runner {
	pthread_t id;
	uint64_t rng;
	struct private_data data;
	struct reference reference;
	struct host_thread thread;
	struct witness witness;
} runners[NR_RUNNERS];

static struct program program;
static struct witness_setup setup;
static struct host host;
static pthread_barrier_t barrier;
static atomic_uint nr_running;
static atomic_bool quit;

static pthread_mutex_t writer_lock = PTHREAD_MUTEX_INITIALIZER;
/* A reader has this from entering the cache until it has left. */
static pthread_rwlock_t readers = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static bool readers_stopped;
static atomic_uint nr_readers;
/* How often a writer made code while some thread was in the cache. */
static unsigned long nr_overlaps;

static size_t read_program(struct host *unused, u64 ip, u8 *bytes, size_t size,
			   struct spt_origin *origin)
{
	if (ip - FILLER >= FILLER_SIZE)
		return program_read(&program, ip, bytes, size);
	/* add; jz; call *%rax; ret */
	for (size_t i = 0; i < size; i++)
		bytes[i] = "\x48\x01\xc0\x74\x08\xff\xd0\xc3"[(ip + i) % 8];
	return size;
}

static void interrupt(struct runner *runner)
{
	pthread_kill(runner->id, SIGVTALRM);
}

static void stop_readers(struct host *unused)
{
	if (readers_stopped)
		return;
	for (int i = 0; i < NR_RUNNERS; i++)
		interrupt(&runners[i]);
	pthread_rwlock_wrlock(&readers);
	readers_stopped = true;
}

static void end_writing(void)
{
	if (readers_stopped)
		pthread_rwlock_unlock(&readers);
	readers_stopped = false;
	pthread_mutex_unlock(&writer_lock);
}

static void translate(u64 ip, struct spt_position *position)
{
	pthread_mutex_lock(&writer_lock);
	expect(!host_translate(&host, ip, position), "no code at %#llx", ip);
	nr_overlaps += !readers_stopped && nr_readers;
	end_writing();
}

static u64 now(void)
{
	return __builtin_ia32_rdtsc();
}

static void run_in_place(struct runner *runner, struct spt_regs *regs)
{
	struct spt_flow *flow = &runner->witness.flow;
	struct host_step step;
	u64 address;

	if (host_start_step(&step, regs)) {
		int signal = host_run(regs, &address);

		expect(signal != SIGSEGV, "a fault in place at %#llx", regs->ip);
		host_end_step(&step, signal, regs, flow);
	} else if (expect(!host.cache.has_wrgsbase, "%#llx runs in place", regs->ip)) {
		regs->ip += SPT_SYSCALL_INSN.len;
		host_make_syscall(regs);
		spt_flow_retire(flow, SPT_SYSCALL_INSN, regs->ip - SPT_SYSCALL_INSN.len, regs->ip,
				SPT_MODE_64);
	}
}

static void stay_in_cache(struct runner *runner, struct spt_regs *regs)
{
	struct spt_flow *flow = &runner->witness.flow;
	struct host_thread *thread = &runner->thread;
	struct spt_syscall_site site;
	u64 address;
	int signal;

	while ((signal = host_run(regs, &address)) == SIGSYS) {
		expect(regs->gs_base == (u64)&runner->data, "a SYSCALL has the GS base %#llx",
		       regs->gs_base);
		host_make_syscall(regs);
		if (rng_one_in(&runner->rng, 4) || !host_continue(thread, regs, now()))
			break;
	}
	expect(signal != SIGSEGV ||
	       spt_cache_log_full(&host.cache, &thread->context, address, regs->gpr[SPT_R11]),
	       "the code at %#llx faults at %#llx", regs->ip, address);
	expect(host_leave(thread, regs, host_leave_cause(signal), flow, &site) != SPT_LEFT_CORRUPT,
	       "astray at %#llx", regs->ip);
	if (signal == SIGSYS)
		spt_flow_retire(flow, SPT_SYSCALL_INSN, site.ip, regs->ip, SPT_MODE_64);
}

static void run_for_a_while(struct runner *runner, struct spt_regs *regs)
{
	struct witness *witness = &runner->witness;
	struct host_thread *thread = &runner->thread;
	enum spt_enter_result result;
	bool known;

	pthread_rwlock_rdlock(&readers);
	known = spt_cache_knows(&host.cache, regs->ip, &thread->position);
	pthread_rwlock_unlock(&readers);
	if (!known)
		translate(regs->ip, &thread->position);

	/* Another writer may have dropped the code since; then this is all tried again. */
	spt_flow_resume(&witness->flow, regs->ip, SPT_MODE_64, now());
	pthread_rwlock_rdlock(&readers);
	nr_readers++;
	result = host_enter(thread, regs, &witness->demand,
			    spt_cache_window(&host.cache.config, &witness->demand));
	if (result == SPT_ENTERED)
		stay_in_cache(runner, regs);
	nr_readers--;
	pthread_rwlock_unlock(&readers);
	if (result == SPT_ENTER_IN_PLACE)
		run_in_place(runner, regs);
}

/* Each pass returns to the start of the next. */
static void run_passes(struct runner *runner)
{
	u64 returns[NR_PASSES];
	struct spt_regs regs = {
		.ip = program.entry, .gpr[SPT_RSP] = (u64)returns, .gs_base = (u64)&runner->data,
	};

	for (int i = 0; i < NR_PASSES; i++)
		returns[i] = i + 1 < NR_PASSES ? program.entry : (u64)tracee_end;
	while (regs.ip != (u64)tracee_end && !unit_failed())
		run_for_a_while(runner, &regs);
}

static void *run_rounds(void *runner)
{
	host_catch_syscalls();
	for (;;) {
		pthread_barrier_wait(&barrier);
		if (quit)
			return NULL;
		run_passes(runner);
		nr_running--;
		pthread_barrier_wait(&barrier);
	}
}

static void intrude(bool drops)
{
	const struct reference *reference = &random_of(runners).reference;
	u64 ip = reference->insns[random_below(reference->nr_insns)].ip;

	interrupt(&random_of(runners));
	if (drops && one_in(20)) {
		pthread_mutex_lock(&writer_lock);
		spt_cache_invalidate(&host.cache, ip, ip + random_below(200));
		end_writing();
	} else if (one_in(40)) {
		pthread_mutex_lock(&writer_lock);
		stop_readers(&host);
		host_age(&host, random_below(3));
		end_writing();
	} else {
		translate(one_in(2) ? ip : FILLER + (random_below(FILLER_SIZE / 2) & -8),
			  &(struct spt_position){});
	}
	usleep(random_below(50));
}

/* @op with @reg and the word at @offset from the GS base. */
static void emit_private(struct emitter *e, int op, int reg, size_t offset)
{
	EMIT(e, 0x65);
	emit_opcode(e, op, reg, 0);
	EMIT(e, (reg & 7) << 3 | 4, 0x25);
	emit32(e, offset);
}

#define PRIVATE(field)	offsetof(struct private_data, field)

/* Append one pass: set all that the body depends on, call it, and add up the registers. */
static void emit_pass(const struct randprog *random)
{
	struct emitter e = { random->code + random->size };
	u8 *page = (u8 *)((u64)e.at & -HOST_PAGE);

	if (mprotect(page, 2 * HOST_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC))
		err(1, "cannot add to a program");
	program = (struct program){ .code = random->code, .entry = (u64)e.at };
	emit_private(&e, OP_STORE, RSP, PRIVATE(outer_rsp));
	for (int reg = 0; reg < SPT_NR_REGS; reg++)
		emit_private(&e, OP_LOAD, reg, PRIVATE(initial[reg]));
	for (int i = 0; i < RANDPROG_VARIABLES; i++)
		emit_private(&e, OP_STORE, i % SPT_NR_REGS, PRIVATE(variables[i]));
	emit_reg_reg(&e, 0x39, RAX, RCX);	/* CMP */
	EMIT(&e, 0xe8);
	emit32(&e, random->body - (e.at + 4));
	for (int reg = 0; reg < SPT_NR_REGS; reg++)
		emit_private(&e, 0x01, reg, PRIVATE(sum));	/* ADD */
	emit_private(&e, OP_LOAD, RSP, PRIVATE(outer_rsp));
	EMIT(&e, 0xc3);
	program.size = e.at - random->code;
}

/* All passes of a thread are the same, so one is stepped. Each thread takes its own path. */
static void record_passes(struct runner *runner)
{
	struct reference *reference = &runner->reference;
	struct private_data *data = &runner->data;
	size_t nr;

	random_fill(data->initial, sizeof(data->initial));
	data->initial[SPT_RSP] = (u64)&data->stack[ARRAY_SIZE(data->stack) - 1];
	data->sum = 0;
	program.gs_base = (u64)data;
	program.result = &data->sum;
	program.result_size = sizeof(data->sum);
	reference_record(reference, &program);

	nr = reference->nr_insns;
	reference->nr_insns *= NR_PASSES;
	reference->insns = reallocarray(reference->insns, nr * NR_PASSES,
					sizeof(*reference->insns));
	for (size_t i = nr; i < reference->nr_insns; i++)
		reference->insns[i] = reference->insns[i % nr];
	for (int pass = 1; pass < NR_PASSES; pass++)
		reference->insns[pass * nr - 1].next = program.entry;
}

static void choose_setup(unsigned long round)
{
	enum { STRINGS, TALLY, COUNTS, COMPACT, ALL_SINKS, NR_KINDS } kind = round % NR_KINDS;

	setup = (struct witness_setup){
		.packets = {
			.psb_bytes = 2048, .ctc_num = 64, .ctc_den = 1, .mtc_period = 3, .cbr = 24,
			.branches = kind != TALLY && kind != COUNTS, .retcomp = true,
			.tsc = true, .mtc = true, .compact = kind == COMPACT,
		},
		.counts = kind == TALLY ? BIT(random_below(SPT_NR_COUNTS)) :
			  kind == COUNTS || kind == ALL_SINKS ? ALL_COUNTS : 0,
		.branch_filter = kind == ALL_SINKS ? SPT_BRANCH_ANY : 0,
	};
}

static void add_filler(u64 index)
{
	host_translate(&host, FILLER + 64 * index, &(struct spt_position){});
}

/* Find out how much fits, and then add a little less. */
static void nearly_fill(void)
{
	u64 most = 0;

	while (!host.nr_resets)
		add_filler(most++);
	for (u64 i = 2 + random_below(20); i < most; i++)
		add_filler(i);
	host.nr_resets = 0;
}

static void run_round(size_t bound, bool drops)
{
	static const struct host_ops ops = { read_program, NULL, stop_readers };
	struct spt_cache_config config;
	struct runner *runner;

	for (runner = runners; runner < runners + NR_RUNNERS; runner++)
		witness_start(&runner->witness, &setup, &runner->reference, 0);
	spt_cache_config_init(&config, &runners->witness.demand, false);
	host.lacks_wrgsbase = one_in(5);
	host_start(&host, &ops, &config, bound, one_in(2) ? HOST_FAR : 0);
	if (bound == SMALL_CACHE)
		nearly_fill();
	for (runner = runners; runner < runners + NR_RUNNERS; runner++) {
		host_thread_start(&runner->thread, &host);
		runner->rng = random_u64();
		runner->data.sum = 0;
	}

	nr_running = NR_RUNNERS;
	pthread_barrier_wait(&barrier);
	while (nr_running)
		intrude(drops);
	pthread_barrier_wait(&barrier);

	for (runner = runners; runner < runners + NR_RUNNERS; runner++) {
		if (!unit_failed() &&
		    expect(runner->data.sum == NR_PASSES * runner->reference.result[0],
			   "thread %td has another result", runner - runners))
			witness_check(&runner->witness, &program, runner->reference.nr_insns);
		host_thread_stop(&runner->thread);
	}
	host_stop(&host);
}

/* Returns how often a cache was full. */
static unsigned long run_program(size_t bound, bool drops)
{
	unsigned long nr_stops = 0, nr_resets = 0;
	struct randprog random;

	if (randprog_create(&random, random_u64() & ~2ULL))
		err(1, "cannot map a program");
	emit_pass(&random);
	for (int i = 0; i < NR_RUNNERS; i++)
		record_passes(&runners[i]);

	nr_overlaps = 0;
	for (unsigned long round = 0; round < unit_rounds(10) && !unit_failed(); round++) {
		choose_setup(round);
		run_round(bound, drops);
		nr_stops += host.nr_stops;
		nr_resets += host.nr_resets;
	}
	printf("# %lu translations beside readers, %lu stops, %lu resets\n", nr_overlaps, nr_stops,
	       nr_resets);
	expect(nr_overlaps && nr_stops, "the threads took turns");

	for (int i = 0; i < NR_RUNNERS; i++)
		reference_free(&runners[i].reference);
	randprog_destroy(&random);
	return nr_resets;
}

static void threads_are_exact_while_code_is_added_and_promoted(void)
{
	run_program(LARGE_CACHE, false);
}

static void threads_are_exact_while_code_is_dropped(void)
{
	run_program(LARGE_CACHE, true);
}

static void threads_are_exact_in_a_cache_that_fills_up(void)
{
	expect(run_program(SMALL_CACHE, false), "the cache never filled up");
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(threads_are_exact_while_code_is_added_and_promoted),
		UNIT_TEST(threads_are_exact_while_code_is_dropped),
		UNIT_TEST(threads_are_exact_in_a_cache_that_fills_up),
	};
	int result;

	more_ops = REENTRANT_OPS;
	host_catch_signals(host_switch_on_signal);
	pthread_barrier_init(&barrier, NULL, NR_RUNNERS + 1);
	for (int i = 0; i < NR_RUNNERS; i++)
		if (pthread_create(&runners[i].id, NULL, run_rounds, &runners[i]))
			errx(1, "cannot start a thread");
	result = unit_run(tests, ARRAY_SIZE(tests));
	quit = true;
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < NR_RUNNERS; i++)
		pthread_join(runners[i].id, NULL);
	return result;
}
