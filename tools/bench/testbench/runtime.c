// SPDX-License-Identifier: GPL-2.0
/*
 * Does the engine's job. SIGTRAP is a miss, SIGSEGV a full log, and SIGSYS, by
 * syscall user dispatch, a system call. SIGVTALRM is the timer tick.
 * SOFTPT_BENCH is trace, compact, filter, count, sample, branches or stack.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "report.h"
#include "testbench.h"
#include "flow/branches.h"
#include "flow/counts.h"
#include "pt/encoder.h"

#define AUX_SIZE	(4 << 20)
#define STACK_SIZE	(256 << 10)
#define TICK_US		4000
/* Instructions; on a fast CPU that is more than perf's 4,000 samples a second. */
#define PERIOD		1000003
#define TRAP_FLAG	0x100
#define RESTORER_FLAG	0x04000000
#define RESTORER_SIZE	16

static const u8 context_index[SPT_NR_REGS] = {
	REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
	REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static struct spt_cache cache;
static struct spt_encoder encoder;
static struct spt_counts counts;
static struct spt_branches branches;
static struct spt_demand demand;
static struct spt_flow flow;
static u8 *aux;
static u64 trace_bytes, traps, misses;
static u64 samples, next_sample = PERIOD;
/* The instruction that a sample is due at, while it runs under the trap flag. */
static struct {
	u64 ip;
	struct spt_retired insn;
} stepped;
static char dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;

/* The one place from which a system call is not dispatched to us. */
static __attribute__((__naked__)) void restorer(void)
{
	asm("mov $15, %eax; syscall; .fill 16, 1, 0xcc");	/* rt_sigreturn */
}

void bench_die(const char *why)
{
	dprintf(STDERR_FILENO, "testbench: %s\n", why);
	_exit(125);
}

/* A client that keeps up: the buffer is written from end to end, and over again. */
static void rewind_aux(void)
{
	trace_bytes += spt_enc_position(&encoder) - aux;
	spt_enc_set_output(&encoder, aux, AUX_SIZE - SPT_ENC_SLACK);
}

void bench_report(void)
{
	if (demand.packets)
		rewind_aux();
	dprintf(BENCH_REPORT_FD,
		"bytes=%llu count=%llu cache=%zu blocks=%llu window=%u traps=%llu misses=%llu flushes=%llu samples=%llu\n",
		trace_bytes, counts.value[SPT_COUNT_INSTRUCTIONS], bench_cache_bytes(),
		cache.nr_translated, cache.max_window, traps, misses, cache.nr_flushes, samples);
}

/* As the driver does: copy the stack into a ring, with the AUX area standing in for that. */
static void sample_if_due(void)
{
	struct spt_branch *record = (void *)aux;

	if (counts.value[SPT_COUNT_INSTRUCTIONS] < next_sample)
		return;
	record += samples++ % (AUX_SIZE / sizeof(*record) / SPT_BRANCH_DEPTH / 8) * SPT_BRANCH_DEPTH;
	for (unsigned int i = 0; i < spt_branches_count(&branches); i++)
		record[i] = *spt_branches_get(&branches, i);
	next_sample += PERIOD;
}

/* Returns false for the few instructions that would need more of the step engine. */
static bool start_step(struct spt_regs *regs)
{
	struct spt_insn insn;

	if (spt_insn_decode(&insn, (const u8 *)regs->ip, SPT_INSN_MAX, SPT_MODE_64) ||
	    insn.class == SPT_SYSCALL || insn.class == SPT_PUSHF || insn.flags & SPT_INSN_REP)
		return false;
	stepped.ip = regs->ip;
	stepped.insn = spt_flow_classify(&insn, (insn.class == SPT_JCC || insn.class == SPT_LOOP) &&
					 spt_insn_taken(&insn, regs->flags, regs->gpr[SPT_RCX]));
	regs->flags |= TRAP_FLAG;
	return true;
}

/* A tick can only come before the instruction, as SIGTRAP is delivered first. */
static void end_step(int signal, struct spt_regs *regs)
{
	if (signal == SIGSEGV)
		bench_die("the program faulted");
	if (signal == SIGTRAP)
		spt_flow_retire(&flow, stepped.insn, stepped.ip, regs->ip, SPT_MODE_64);
	regs->flags &= ~TRAP_FLAG;
	stepped.ip = 0;
}

static void leave(int signal, const siginfo_t *info, struct spt_regs *regs,
		  ucontext_t *context)
{
	enum spt_leave_cause cause = signal == SIGSYS ? SPT_CAUSE_SYSCALL :
				     signal == SIGTRAP ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT;
	struct spt_syscall_site site;

	if (stepped.ip)
		return end_step(signal, regs);
	misses += signal == SIGTRAP;
	if (signal == SIGSEGV &&
	    !spt_cache_log_full(&cache, (u64)info->si_addr, regs->gpr[SPT_R11]))
		bench_die("the program faulted");
	if (spt_cache_leave(&cache, regs, cause, &flow, &site) == SPT_LEFT_ASTRAY)
		bench_die("the program left the cache");
	if (signal == SIGSYS) {
		spt_flow_retire(&flow, SPT_SYSCALL_INSN, site.ip, regs->ip, SPT_MODE_64);
		bench_syscall(&cache, regs, context);
	} else {
		spt_flow_time(&flow, __builtin_ia32_rdtsc(), false);
	}
}

static void enter(struct spt_regs *regs)
{
	if (demand.packets) {
		if (spt_enc_room(&encoder) < AUX_SIZE / 2)
			rewind_aux();
		demand.room = spt_enc_room(&encoder);
	}
	if (demand.sampled)
		sample_if_due();
	spt_flow_resume(&flow, regs->ip, SPT_MODE_64, __builtin_ia32_rdtsc());
	if (demand.sampled) {
		u64 left = next_sample - counts.value[SPT_COUNT_INSTRUCTIONS];

		if (left == 1 && start_step(regs))
			return;
		if (left == 1) {
			next_sample++;
			left++;
		}
		demand.budget[SPT_COUNT_INSTRUCTIONS] = left;
		spt_cache_set_budget(&cache, &demand);
	}
	if (!spt_cache_knows(&cache, regs->ip))
		spt_cache_translate(&cache, regs->ip);
	if (spt_cache_enter(&cache, regs, spt_cache_window(&cache.config, &demand)) != SPT_ENTERED)
		bench_die("an instruction needs the step engine, and there is none here");
}

static void on_signal(int signal, siginfo_t *info, void *opaque)
{
	static const struct itimerval tick = { { 0, TICK_US }, { 0, TICK_US } };
	ucontext_t *context = opaque;
	greg_t *gregs = context->uc_mcontext.gregs;
	struct spt_regs regs = { .ip = gregs[REG_RIP], .flags = gregs[REG_EFL] };

	dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
	for (int i = 0; i < SPT_NR_REGS; i++)
		regs.gpr[i] = gregs[context_index[i]];
	/* The first trap is start()'s, and no tick may come before it. */
	if (traps++)
		leave(signal, info, &regs, context);
	else
		raw_syscall(SYS_setitimer, ITIMER_VIRTUAL, (long)&tick, 0, 0, 0, 0);
	enter(&regs);
	for (int i = 0; i < SPT_NR_REGS; i++)
		gregs[context_index[i]] = regs.gpr[i];
	gregs[REG_RIP] = regs.ip;
	gregs[REG_EFL] = regs.flags;
	dispatch = SYSCALL_DISPATCH_FILTER_BLOCK;
}

static void catch_signals(void)
{
	static const int signals[] = { SIGTRAP, SIGSEGV, SIGSYS, SIGVTALRM };
	stack_t stack = { .ss_sp = bench_alloc(STACK_SIZE), .ss_size = STACK_SIZE };
	struct {
		void *handler;
		unsigned long flags;
		void *restorer;
		u64 mask;
	} action = { on_signal, SA_SIGINFO | SA_ONSTACK | RESTORER_FLAG, restorer, ~0ULL };

	if (sigaltstack(&stack, NULL))
		bench_die("cannot set a signal stack");
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		raw_syscall(SYS_rt_sigaction, signals[i], (long)&action, 0, sizeof(u64), 0, 0);
	if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, restorer, RESTORER_SIZE,
		  &dispatch))
		bench_die("syscall user dispatch is missing; it needs Linux 5.11");
}

/* The packets of perf's default configuration. */
static void start_trace(bool filtered, bool compact)
{
	const struct spt_enc_config packets = {
		.psb_bytes = 16 << 10, .ctc_num = 64, .ctc_den = 1, .mtc_period = 3, .cbr = 24,
		.branches = true, .retcomp = true, .tsc = true, .mtc = true, .compact = compact,
	};
	/* One filter, over an address that no program has. */
	static const struct spt_ranges none, elsewhere = { .nr = 1, .selective = true };
	const struct spt_ranges *ranges = filtered ? &elsewhere : &none;

	spt_enc_demand(&packets, ranges, &demand);
	aux = bench_alloc(AUX_SIZE);
	spt_enc_init(&encoder, &packets, ranges);
	spt_enc_set_output(&encoder, aux, AUX_SIZE - SPT_ENC_SLACK);
	spt_flow_add(&flow, &encoder.sink);
}

static void start_counting(void)
{
	demand.counts = BIT(SPT_COUNT_INSTRUCTIONS);
	spt_counts_init(&counts, demand.counts);
	spt_flow_add(&flow, &counts.sink);
}

static void start_sampling(u16 filter)
{
	start_counting();
	demand.sampled = demand.counts;
	aux = bench_alloc(AUX_SIZE);
	if (!filter)
		return;
	spt_branches_init(&branches, filter);
	spt_branches_demand(filter, &demand);
	spt_flow_add(&flow, &branches.sink);
}

static __attribute__((__constructor__)) void start(void)
{
	struct spt_cache_config config;
	const char *mode = getenv("SOFTPT_BENCH") ?: "";

	if (!strcmp(mode, "trace") || !strcmp(mode, "compact") || !strcmp(mode, "filter"))
		start_trace(!strcmp(mode, "filter"), !strcmp(mode, "compact"));
	else if (!strcmp(mode, "count"))
		start_counting();
	else if (!strcmp(mode, "sample"))
		start_sampling(0);
	else if (!strcmp(mode, "branches") || !strcmp(mode, "stack"))
		start_sampling(!strcmp(mode, "stack") ? SPT_BRANCH_CALL_STACK : SPT_BRANCH_ANY);
	else
		bench_die("set SOFTPT_BENCH to trace, compact, filter, count, sample, branches or stack");
	spt_cache_config_init(&config, &demand, false);
	bench_map_cache(&cache);
	if (spt_cache_init(&cache, &config))
		bench_die("the cache's bound is too low");
	catch_signals();
	asm volatile("int3" ::: "memory");
}
