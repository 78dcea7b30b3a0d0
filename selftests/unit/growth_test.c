// SPDX-License-Identifier: GPL-2.0
/*
 * A cache stays fast as it grows: counts the instructions and the traps that generated code takes
 * on this CPU. The program is made up as it is read, and never runs in place.
 */
#include "../host/inspect.h"
#include "../host/signals.h"
#include "unit.h"

#define TRAP_FLAG	0x100
#define INT3		0xcc
#define LEA		0x8d
#define JRCXZ		0xe3

#define DISPATCH	0x10000ULL	/* jmp *%rax */
#define LOOP		0x10040ULL	/* 1: dec %rcx; jz 2f; jmp 1b; 2: int3 */
#define TARGETS		0x20000ULL	/* at each even address from here: nop; int3 */

static struct host host;
static struct host_thread thread;
static struct spt_demand demand;
/* The target that has a second NOP in place of its INT3. */
static u64 changed_target;
/* In the last run_from(). A lookup compares addresses with an LEA and then a JRCXZ. */
static unsigned long nr_traps, nr_comparisons;

static u8 byte_at(u64 ip)
{
	static const u8 low[] = {
		0xff, 0xe0,
		[LOOP - DISPATCH] = 0x48, 0xff, 0xc9, 0x74, 0x02, 0xeb, 0xf9,
	};

	if (ip >= TARGETS)
		return ip % 2 && ip != changed_target + 1 ? INT3 : 0x90;
	return ip - DISPATCH < sizeof(low) ? low[ip - DISPATCH] : INT3;
}

static size_t read_program(struct host *unused, u64 ip, u8 *bytes, size_t size,
			   struct spt_origin *origin)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = byte_at(ip + i);
	return size;
}

static void start(bool traces)
{
	static const struct host_ops ops = { read_program };
	struct spt_cache_config config;

	demand = traces ? (struct spt_demand){ .packets = true, .room = 16 << 20 } :
			  (struct spt_demand){ .counts = BIT(SPT_COUNT_INSTRUCTIONS) };
	spt_cache_config_init(&config, &demand, false);
	host_start(&host, &ops, &config, 256 << 20, HOST_FAR);
	host_thread_start(&thread, &host);
}

static void stop(void)
{
	expect(!host.nr_resets, "the cache was emptied %llu times", host.nr_resets);
	host_thread_stop(&thread);
	host_stop(&host);
}

/* Up to an INT3 or a fault. Returns the signal. */
static int run_in_cache(struct spt_regs *regs, bool counts)
{
	bool after_lea = false;
	u64 address;
	int signal;
	u8 opcode;

	do {
		opcode = *(const u8 *)regs->ip;
		nr_comparisons += counts && after_lea && opcode == JRCXZ;
		after_lea = opcode == LEA || ((const u8 *)regs->ip)[1] == LEA;
		regs->flags |= counts ? TRAP_FLAG : 0;
		signal = host_run(regs, &address);
		regs->flags &= ~TRAP_FLAG;
	} while (counts && signal == SIGTRAP && opcode != INT3);
	return signal;
}

/* Runs up to the program's own INT3, with @value in RAX and RCX. Returns its address. */
static u64 run_from(u64 ip, u64 value, bool counts)
{
	struct spt_regs regs = { .ip = ip, .gpr = { [SPT_RAX] = value, [SPT_RCX] = value } };
	struct spt_syscall_site site;
	struct spt_flow no_sinks = {};

	nr_traps = 0;
	nr_comparisons = 0;
	while (!host_prepare(&thread, regs.ip) &&
	       host_enter(&thread, &regs, &demand,
			  spt_cache_window(&host.cache.config, &demand)) == SPT_ENTERED) {
		int signal = run_in_cache(&regs, counts);

		nr_traps += signal == SIGTRAP;
		if (!expect(host_leave(&thread, &regs, host_leave_cause(signal), &no_sinks,
				       &site) == SPT_LEFT_INSIDE, "astray at %#llx", regs.ip))
			break;
	}
	return regs.ip;
}

static void jump_to(u64 target, bool counts)
{
	expect(run_from(DISPATCH, target, counts) == target + 1, "%#llx was not reached", target);
}

static void check_lookups(u64 first, u64 stride, unsigned int nr_targets)
{
	const unsigned int nr_samples = 200;
	unsigned long total = 0, most = 0, misses = 0;

	start(one_in(2));
	/* Twice, as a table that grows may forget. */
	for (unsigned int i = 0; i < 2 * nr_targets && !unit_failed(); i++)
		jump_to(first + i % nr_targets * stride, false);
	for (unsigned int i = 0; i < nr_samples && !unit_failed(); i++) {
		jump_to(first + random_below(nr_targets) * stride, true);
		total += nr_comparisons;
		most = max(most, nr_comparisons);
		misses += nr_traps - 1;
	}
	expect(total >= nr_samples, "the comparisons are not being counted");
	expect(total <= 3 * nr_samples && most <= 16 && !misses,
	       "%u targets at a stride of %llu: %.1f comparisons, at most %lu; %lu misses",
	       nr_targets, stride, (double)total / nr_samples, most, misses);
	stop();
}

static void lookups_are_short_at_any_stride(void)
{
	static const u64 strides[] = { 16, 64, 4096, 16384, 65536, 1 << 20, 1 << 24 };

	for (size_t i = 0; i < ARRAY_SIZE(strides) && !unit_failed(); i++)
		check_lookups(one_in(2) ? TARGETS : 0x555555554000, strides[i], 2000);
	for (unsigned long left = unit_rounds(3); left && !unit_failed(); left--)
		check_lookups(TARGETS, 2 * (1 + random_below(1000)) << random_below(16), 2000);
}

static void lookups_are_short_among_very_many_targets(void)
{
	check_lookups(TARGETS, 16, 50000);
}

static void cold_code_stays_when_hot_code_is_promoted(void)
{
	const unsigned int nr_targets = 200;

	for (int traces = 0; traces < 2; traces++) {
		u64 nr_blocks;

		start(traces);
		for (unsigned int i = 0; i < nr_targets; i++)
			jump_to(TARGETS + 64 * i, false);
		run_from(LOOP, 100, false);
		nr_blocks = host.cache.nr_translated;

		for (int i = 0; i < 200; i++)
			run_from(LOOP, 100000, false);
		expect(host.cache.nr_translated > nr_blocks, "the loop was not promoted");
		for (unsigned int i = 0; i < nr_targets; i++)
			jump_to(TARGETS + 64 * i, false);
		expect(host.cache.nr_translated < nr_blocks + nr_targets / 4,
		       "a loop beside %llu cold blocks made %llu more", nr_blocks,
		       host.cache.nr_translated - nr_blocks);
		stop();
	}
}

/* Cold and hot targets are in different tables. */
static void a_lookup_does_not_find_dropped_code(void)
{
	for (int hot = 0; hot < 2; hot++) {
		start(one_in(2));
		for (int turn = 0; turn < 3; turn++) {
			for (unsigned int i = 0; i < 100; i++)
				jump_to(TARGETS + (i << 14), false);
			if (hot)
				host_age(&host, SPT_HOT_WEIGHT);
		}
		for (unsigned int i = 0; i < 100; i++) {
			changed_target = TARGETS + (i * 37 % 100 << 14);
			spt_cache_invalidate(&host.cache, changed_target, changed_target + 1);
			expect(run_from(DISPATCH, changed_target, false) == changed_target + 3,
			       "the old code of %#llx ran", changed_target);
		}
		changed_target = 0;
		stop();
	}
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(lookups_are_short_at_any_stride),
		UNIT_TEST(lookups_are_short_among_very_many_targets),
		UNIT_TEST(a_lookup_does_not_find_dropped_code),
		UNIT_TEST(cold_code_stays_when_hot_code_is_promoted),
	};

	host_catch_signals(host_switch_on_signal);
	host_catch_syscalls();
	return unit_run(tests, ARRAY_SIZE(tests));
}
