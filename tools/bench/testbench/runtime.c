// SPDX-License-Identifier: GPL-2.0
/*
 * Does the engine's job. SOFTPT_BENCH is trace, compact, filter, count, sample, branches or stack.
 * SOFTPT_BENCH_CALLS may name a file for cost/replay.c.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "../cost/calls.h"
#include "report.h"
#include "testbench.h"
#include "flow/branches.h"
#include "flow/counts.h"
#include "pt/encoder.h"

#define AUX_SIZE	(4 << 20)
#define CACHE_BOUND	(64 << 20)
#define TICK_US		4000
/* Instructions; on a fast CPU that is more than perf's 4,000 samples a second. */
#define PERIOD		1000003

static struct host host;
static struct host_thread thread;
static struct spt_encoder encoder;
static struct spt_counts counts;
static struct spt_branches branches;
static struct spt_demand demand;
static struct spt_flow flow;
static u8 *aux;
static u64 trace_bytes, traps, misses;
static u64 samples, next_sample = PERIOD;
/* The instruction that a sample is due at. */
static struct host_step step;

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
		"bytes=%llu count=%llu cache=%zu blocks=%llu copied=%llu window=%u traps=%llu misses=%llu flushes=%llu stops=%llu samples=%llu\n",
		trace_bytes, counts.value[SPT_COUNT_INSTRUCTIONS],
		host.in_use + SPT_CONTEXT_DATA_SIZE, host.cache.nr_translated, host.cache.nr_copied,
		host.cache.window.size, traps, misses, host.nr_resets, host.nr_stops, samples);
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

static void leave(int signal, const siginfo_t *info, struct spt_regs *regs)
{
	struct spt_syscall_site site;

	if (signal == SIGSEGV &&
	    (step.ip || !spt_cache_log_full(&host.cache, &thread.context, (u64)info->si_addr,
					    regs->gpr[SPT_R11])))
		bench_die("the program faulted");
	if (step.ip)
		return host_end_step(&step, signal, regs, &flow);
	misses += signal == SIGTRAP;
	if (host_leave(&thread, regs, host_leave_cause(signal), &flow, &site) == SPT_LEFT_CORRUPT)
		bench_die("the program left the cache");
	if (signal == SIGSYS) {
		spt_flow_retire(&flow, SPT_SYSCALL_INSN, site.ip, regs->ip, SPT_MODE_64);
		bench_syscall(&host.cache, regs);
	} else {
		spt_flow_time(&flow, __builtin_ia32_rdtsc(), false);
	}
}

static void translate(u64 ip)
{
	struct spt_position before = thread.position;

	host_translate(&host, ip, &thread.position);
	bench_record(&(struct call){ CALL_TRANSLATE, sizeof(before), ip }, &before);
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

		if (left == 1 && host_start_step(&step, regs))
			return;
		if (left == 1) {
			next_sample++;
			left++;
		}
		demand.budget[SPT_COUNT_INSTRUCTIONS] = left;
	}
	if (!spt_cache_knows(&host.cache, regs->ip, &thread.position))
		translate(regs->ip);
	if (host_enter(&thread, regs, &demand,
		       spt_cache_window(&host.cache.config, &demand)) != SPT_ENTERED)
		bench_die("an instruction needs the step engine, and there is none here");
}

static bool on_signal(int signal, const siginfo_t *info, struct spt_regs *regs)
{
	static const struct itimerval tick = { { 0, TICK_US }, { 0, TICK_US } };

	/* The first trap is start()'s, and no tick may come before it. */
	if (traps++)
		leave(signal, info, regs);
	else
		raw_syscall(SYS_setitimer, ITIMER_VIRTUAL, (long)&tick, 0, 0, 0, 0);
	enter(regs);
	return true;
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
	aux = host_alloc(AUX_SIZE);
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
	aux = host_alloc(AUX_SIZE);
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
	const char *calls = getenv("SOFTPT_BENCH_CALLS");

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
	if (calls)
		bench_record_calls(calls);
	bench_record(&(struct call){ CALL_START, sizeof(config) }, &config);
	host_start(&host, &bench_ops, &config, CACHE_BOUND, HOST_FAR);
	host_thread_start(&thread, &host);
	host_catch_signals(on_signal);
	host_catch_syscalls();
	asm volatile("int3" ::: "memory");
}
