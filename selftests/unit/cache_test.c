// SPDX-License-Identifier: GPL-2.0
/*
 * Feeds the translator all that a traced process controls: its code, the log,
 * the slots and its registers. ASan and UBSan judge most of the outcome.
 */
#include <intel-pt.h>
#include <stdlib.h>

#include "flow/branches.h"
#include "flow/counts.h"
#include "pt/encoder.h"
#include "jit/block.h"
#include "random_text.h"
#include "unit.h"

#define ENTRIES		300
#define MAX_ROOM	0x8000

static struct random_text text;
static struct spt_cache *const cache = &text.host.cache;
static struct host_thread *const thread = &text.thread;
static struct spt_encoder enc;
static struct spt_counts counts;
static struct spt_branches branches;
static struct spt_flow flow;
static struct spt_ranges ranges;
static struct spt_demand demand;
static u8 *output;

/* What the thread has when it is in the cache, and had just before. */
static struct spt_regs regs, native;
static struct spt_syscall_site site;
static u32 window;

static void choose_ranges(void)
{
	ranges = (struct spt_ranges){ .nr = one_in(2) ? random_below(SPT_MAX_RANGES + 1) : 0 };
	for (u32 i = 0; i < ranges.nr; i++) {
		bool stop = one_in(8);

		ranges.range[i].first = TEXT + random_below(TEXT_SIZE);
		ranges.range[i].last = ranges.range[i].first + random_below(4096);
		ranges.range[i].zone = stop ? SPT_ZONE_STOP : SPT_ZONE_TRACED;
		ranges.selective |= !stop;
	}
}

static void start(void)
{
	struct spt_enc_config packets = { .psb_bytes = 2048, .ctc_num = 64, .ctc_den = 1 };
	struct spt_cache_config config;

	packets.branches = !one_in(4);
	packets.retcomp = one_in(2);
	packets.compact = one_in(4);
	packets.tsc = one_in(2);
	packets.mtc = packets.tsc;
	packets.mtc_period = 3;
	packets.cyc = packets.tsc && one_in(3);
	choose_ranges();
	spt_enc_init(&enc, &packets, &ranges);

	demand = (struct spt_demand){};
	spt_enc_demand(&packets, &ranges, &demand);
	if (one_in(2))
		demand.counts = BIT(SPT_NR_COUNTS) - 1;
	else if (!demand.packets)
		demand.counts = BIT(random_below(SPT_NR_COUNTS));
	if (one_in(2))
		demand.sampled = demand.counts & BIT(one_in(2) ? 0 : random_below(SPT_NR_COUNTS));
	spt_branches_init(&branches, one_in(3) ? SPT_BRANCH_CALL_STACK :
					 (random_u64() & SPT_BRANCH_ANY) | BIT(SPT_FLOW_RETURN));
	if (one_in(2))
		spt_branches_demand(branches.filter, &demand);
	spt_cache_config_init(&config, &demand, false);
	for (int i = 0; i < SPT_MAX_BREAKPOINTS && one_in(2); i++)
		config.breakpoints[i] = TEXT + random_below(TEXT_SIZE);
	random_text_start(&text, &config, one_in(2) ? 1 << 20 : 64 << 20);
	if (one_in(2))
		random_text_profile(&text);
}

/* With no byte to spare, so that ASan sees the encoder overrun it. */
static void renew_output(void)
{
	size_t room = random_below(one_in(2) ? 256 : MAX_ROOM);
	u8 *old = output;

	output = malloc(room + SPT_ENC_SLACK);
	spt_enc_set_output(&enc, output, room);
	spt_enc_take_stop(&enc);
	free(old);
}

/* Anywhere in the text or just outside it, and often where the last thread left. */
static bool enter(void)
{
	u64 ip = one_in(2) ? regs.ip : TEXT - 8 + random_below(TEXT_SIZE + 16);

	random_fill(&regs, sizeof(regs));
	regs.ip = ip;
	native = regs;
	flow = (struct spt_flow){};
	spt_counts_init(&counts, demand.counts);
	spt_flow_add(&flow, &counts.sink);
	spt_flow_add(&flow, &enc.sink);
	if (demand.branch_stacks || demand.call_stacks)
		spt_flow_add(&flow, &branches.sink);
	renew_output();
	if (host_prepare(thread, ip))
		return false;
	spt_flow_resume(&flow, ip, SPT_MODE_64, 0);
	window = random_below(one_in(20) ? SPT_LOG_SIZE + 1 : 800) & -SPT_LOG_ENTRY_MIN;
	for (int i = 0; i < SPT_NR_COUNTS; i++)
		demand.budget[i] = one_in(8) ? random_u64() : 1 + random_below(100);
	if (host_enter(thread, &regs, &demand, window) != SPT_ENTERED)
		return false;
	window = cache->config.mode == SPT_LOG_TALLY ? SPT_RING_SIZE :
		 cache->base + SPT_GUARD_OFFSET - cache->run.log_start;
	return true;
}

static enum spt_departure leave(enum spt_leave_cause cause)
{
	enum spt_departure departure = host_leave(thread, &regs, cause, &flow, &site);

	spt_enc_interrupt(&enc);
	/* Whatever the log says, only the program's instructions are reported. */
	for (unsigned int age = 0; age < spt_branches_count(&branches); age++)
		expect(spt_branches_get(&branches, age)->from - TEXT < TEXT_SIZE,
		       "%#llx is no instruction", spt_branches_get(&branches, age)->from);
	return departure;
}

/* Calls @inside for threads that have entered caches of all kinds. */
static void for_entries(void (*inside)(void))
{
	for (unsigned long left = unit_rounds(60); left && !unit_failed(); left--) {
		start();
		for (int i = 0; i < ENTRIES; i++) {
			u64 first = TEXT + random_below(TEXT_SIZE);

			if (enter())
				inside();
			/* The log is forged, or holds forged counts of exits. */
			if (one_in(100))
				cache->profile.logged = cache->profile.logged * 8 + (1 << 24);
			if (one_in(20))
				spt_cache_invalidate(cache, first, first + random_below(2000));
		}
		random_text_stop(&text);
	}
}

static void leave_at_once(void)
{
	u64 ip = native.ip;

	expect(leave(SPT_CAUSE_INTERRUPT) == SPT_LEFT_INSIDE, "astray at %#llx", ip);
	/* A jump on the path has no code, so it may have retired. */
	native.ip = regs.ip;
	expect(!memcmp(&regs, &native, sizeof(regs)), "registers changed at %#llx", ip);
	expect(counts.value[SPT_COUNT_INSTRUCTIONS] == counts.value[SPT_COUNT_BRANCHES] ||
	       demand.counts != BIT(SPT_NR_COUNTS) - 1, "instructions retired at %#llx", ip);
}

static void any_code_is_entered_and_left_with_native_registers(void)
{
	for_entries(leave_at_once);
}

/* Mostly the names of real exits, or the drain would see little but empty ones. */
static void forge_log(void)
{
	u8 *log = cache->log + SPT_LOG_SIZE - window;

	for (u32 at = 0; at < window; at += sizeof(u32)) {
		u32 word = random_u64();

		if (!one_in(8) && cache->exits.nr)
			word = SPT_LOG_NAME(random_below(cache->exits.nr));
		else if (one_in(2))
			word = one_in(2) ? 0 : TEXT + random_below(TEXT_SIZE);
		memcpy(log + at, &word, sizeof(word));
	}
}

static u64 forged_pointer(void)
{
	if (one_in(20))
		return one_in(2) ? random_u64() : cache->run.log_start - 8 + random_below(window + 32);
	return cache->run.log_start + SPT_LOG_ENTRY_MIN * random_below(window / SPT_LOG_ENTRY_MIN + 1);
}

static void check_packets(void)
{
	struct pt_packet_decoder *decoder;
	struct pt_packet packet;
	struct pt_config config;
	int status;

	pt_config_init(&config);
	config.begin = output;
	config.end = spt_enc_position(&enc);
	decoder = pt_pkt_alloc_decoder(&config);
	for (status = pt_pkt_sync_set(decoder, 0); status >= 0 && config.begin < config.end;) {
		status = pt_pkt_next(decoder, &packet, sizeof(packet));
		config.begin += max(status, 0);
	}
	expect(config.begin == config.end, "'%s' at %s", pt_errstr(pt_errcode(status)),
	       hex(config.begin, config.end - config.begin));
	pt_pkt_free_decoder(decoder);
}

static void leave_with_a_forged_log(void)
{
	forge_log();
	regs.gpr[SPT_LOG_REG] = forged_pointer();
	cache->slots->log = regs.gpr[SPT_LOG_REG];
	leave(SPT_CAUSE_INTERRUPT);
	check_packets();
}

static void a_forged_log_yields_only_whole_packets(void)
{
	for_entries(leave_with_a_forged_log);
}

/* Names a system call's exit in the slots as often as any other. Returns it, if it did. */
static const struct spt_exit *forge_slots(void)
{
	u32 index = random_below(cache->exits.nr + 2);

	random_fill(cache->slots, sizeof(*cache->slots));
	cache->slots->log = forged_pointer();
	if (one_in(2))
		while (index < cache->exits.nr && !spt_exit(cache, index)->syscall)
			index++;
	if (!one_in(8))
		cache->slots->syscall = index + 1;
	index = cache->slots->syscall - 1;
	return index < cache->exits.nr && spt_exit(cache, index)->syscall ? spt_exit(cache, index) :
									    NULL;
}

static unsigned long syscalls_believed;

static void check_departure(enum spt_departure departure, const struct spt_exit *named)
{
	if (departure == SPT_LEFT_ASTRAY ||
	    !expect(departure == SPT_LEFT_FOR_SYSCALL && named, "exit %u of %u was believed",
		    cache->slots->syscall, cache->exits.nr))
		return;
	expect(!memcmp(text.bytes + (site.ip - TEXT), "\x0f\x05", 2),
	       "there is no SYSCALL at %#llx", site.ip);
	syscalls_believed++;
}

static void leave_with_forged_slots(void)
{
	const struct spt_exit *named = forge_slots();

	forge_log();
	regs.ip = native.ip;
	check_departure(leave(one_in(2) ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT), named);
}

/* As after a SYSCALL in the middle of a copied instruction, or an exec to such an address. */
static void leave_in_a_system_call(void)
{
	const struct spt_exit *named = forge_slots();

	forge_log();
	regs.ip = spt_code_address(cache, random_below(cache->code_used));
	native = regs;
	check_departure(leave(SPT_CAUSE_SYSCALL), named);
	expect(!memcmp(&regs, &native, sizeof(regs)), "registers changed at %#llx", native.ip);
}

static void registers_are_never_written_in_a_system_call(void)
{
	syscalls_believed = 0;
	for_entries(leave_in_a_system_call);
	expect(syscalls_believed, "no system call's exit was believed");
}

static unsigned long syscalls_continued;

/* Each time with other slots, and an IP that fits them or not. */
static void continue_after_system_calls(void)
{
	forge_log();
	for (int left = random_below(2 * SPT_MAX_SYSCALLS); left; left--) {
		const struct spt_exit *named = forge_slots();
		u64 pointer = cache->run.log_start;

		cache->slots->log = one_in(8) ? cache->slots->log : pointer + 4 * random_below(40);
		regs.ip = named && !one_in(8) ? named->target + 2 : native.ip;
		native = regs;
		if (!host_continue(thread, &regs, random_u64())) {
			expect(!memcmp(&regs, &native, sizeof(regs)), "registers changed");
			continue;
		}
		syscalls_continued++;
		expect(named && native.ip == named->target + 2, "%#llx follows no SYSCALL", native.ip);
		expect(cache->config.mode == SPT_LOG_TALLY ||
		       regs.gpr[SPT_LOG_REG] - pointer <= cache->base + SPT_GUARD_OFFSET - pointer,
		       "the log pointer has left its window");
	}
	leave(one_in(2) ? SPT_CAUSE_SYSCALL : SPT_CAUSE_INTERRUPT);
}

/* Translates what follows each SYSCALL, as a thread that had returned there would have. */
static void continue_in_a_warm_cache(void)
{
	leave(SPT_CAUSE_INTERRUPT);
	for (u32 i = 0; i < cache->exits.nr && i < 200; i++)
		if (spt_exit(cache, i)->syscall)
			host_prepare(thread, spt_exit(cache, i)->target + 2);
	if (one_in(4) && enter())
		continue_after_system_calls();
}

static void going_on_after_forged_system_calls_is_harmless(void)
{
	for_entries(continue_in_a_warm_cache);
	expect(syscalls_continued, "no thread went on");
}

static void forged_slots_are_harmless(void)
{
	for_entries(leave_with_forged_slots);
}

static void leave_from_anywhere(void)
{
	u64 entry = regs.ip;

	forge_log();
	random_fill(&regs, sizeof(regs));
	if (!one_in(4))
		regs.gpr[SPT_TARGET_REG] = TEXT + random_below(TEXT_SIZE);
	cache->slots->indirect = random_below(cache->edges.nr + 2);
	regs.gpr[SPT_LOG_REG] = one_in(2) ? cache->run.log_start : forged_pointer();
	regs.ip = one_in(2) ? entry + random_below(200) :
			      spt_code_address(cache, 0) - 2 + random_below(cache->code_used + 4);
	/* Among the INT3s of edges, whether those exist or not, and the constants. */
	if (one_in(4))
		regs.ip = spt_code_address(cache, cache->island.code + random_below(SPT_ISLAND_SIZE));
	leave(one_in(2) ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT);
}

static void a_thread_can_leave_from_any_byte_with_any_registers(void)
{
	for_entries(leave_from_anywhere);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(any_code_is_entered_and_left_with_native_registers),
		UNIT_TEST(a_forged_log_yields_only_whole_packets),
		UNIT_TEST(forged_slots_are_harmless),
		UNIT_TEST(registers_are_never_written_in_a_system_call),
		UNIT_TEST(going_on_after_forged_system_calls_is_harmless),
		UNIT_TEST(a_thread_can_leave_from_any_byte_with_any_registers),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
