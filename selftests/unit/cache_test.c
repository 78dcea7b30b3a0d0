// SPDX-License-Identifier: GPL-2.0
/*
 * Feeds the translator all that a traced process controls: its code, the log,
 * the slots and its registers. ASan and UBSan judge most of the outcome.
 */
#include <intel-pt.h>
#include <stdlib.h>

#include "../host/inspect.h"
#include "flow/branches.h"
#include "flow/counts.h"
#include "jit/asm.h"
#include "pt/encoder.h"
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
static struct spt_slots *slots;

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
	slots = spt_slots(&thread->context);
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
	/* With a tally, the log holds the counts of exits. */
	window = cache->format.is_tally ? HOST_PAGE : host_window(thread);
	return true;
}

static enum spt_leave_result leave(enum spt_leave_cause cause)
{
	enum spt_leave_result result = host_leave(thread, &regs, cause, &flow, &site);

	spt_enc_interrupt(&enc);
	/* Whatever the log says, only the program's instructions are reported. */
	for (unsigned int age = 0; age < spt_branches_count(&branches); age++)
		expect(spt_branches_get(&branches, age)->from - TEXT < TEXT_SIZE,
		       "%#llx is no instruction", spt_branches_get(&branches, age)->from);
	return result;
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
				host_age(&text.host, random_below(4));
			/* The position is from another cache. */
			if (one_in(20)) {
				thread->position.block = random_below(2 * count_blocks(cache) + 8);
				thread->position.index = random_below(one_in(2) ? 4 : 256);
				thread->position.reason = random_below(SPT_STOP_BAD_BRANCH + 1);
			}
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

/* That of an exit, or just beyond the last, with any flags. */
static u32 any_name(void)
{
	unsigned int tier = cache->tiers[SPT_HOT].exits.nr > 1 && one_in(2);

	return random_below(cache->tiers[tier].exits.nr + 2) << SPT_NAME_SHIFT |
	       (random_below(BIT(SPT_NAME_SHIFT)) & ~SPT_NAME_HOT) | tier;
}

/* Mostly the names of real exits, or the drain would see little but empty ones. */
static void forge_names(u32 *names, size_t size)
{
	for (size_t i = 0; i < size / sizeof(u32); i++) {
		names[i] = random_u64();
		if (!one_in(8))
			names[i] = any_name();
		else if (one_in(2))
			names[i] = one_in(2) ? random_below(8) : TEXT + random_below(TEXT_SIZE);
	}
}

static void forge_log(void)
{
	size_t start = cache->format.is_tally ? 0 : SPT_LOG_SIZE - window;

	forge_names((u32 *)(host_log(thread) + start), window);
	if (cache->config.ring)
		forge_names((u32 *)&slots->ring, sizeof(slots->ring));
}

static u64 forged_pointer(void)
{
	u64 start = thread->context.run.log_start;

	if (one_in(20))
		return one_in(2) ? random_u64() : start - 8 + random_below(window + 32);
	return start + SPT_LOG_ENTRY_MIN * random_below(window / SPT_LOG_ENTRY_MIN + 1);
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
	slots->log = regs.gpr[SPT_LOG_REG];
	leave(SPT_CAUSE_INTERRUPT);
	check_packets();
}

static void a_forged_log_yields_only_whole_packets(void)
{
	for_entries(leave_with_a_forged_log);
}

/* The SYSCALL that @edge leads to, or 0. */
static u64 syscall_of(const struct spt_edge *edge)
{
	if (!edge || edge->kind != SPT_EDGE_SYSCALL)
		return 0;
	return spt_edge_target(spt_edge_block(cache, edge), edge);
}

/* Names a system call's exit in the slots as often as any other. Returns its SYSCALL, or 0. */
static u64 forge_slots(void)
{
	struct spt_block *block;
	u32 name = any_name();

	random_fill(slots, offsetof(struct spt_slots, ring));
	slots->log = forged_pointer();
	for (int left = one_in(2) ? 200 : 0; left; left--)
		if (!syscall_of(spt_exit_edge(cache, name, &block)))
			name = any_name();
	if (!one_in(8))
		slots->syscall = name;
	return syscall_of(spt_exit_edge(cache, slots->syscall, &block));
}

/* Most of the area is unused, so this is near a fragment of code. */
static u64 any_code_address(void)
{
	const struct spt_tier *tier = &cache->tiers[random_below(SPT_NR_TIERS)];

	if (!tier->fragments.nr || one_in(8))
		return cache->base - 2 + random_below(cache->extent + 4);
	return cache->base + spt_fragment(tier, random_below(tier->fragments.nr))->code +
	       random_below(one_in(2) ? 40 : 400);
}

static unsigned long syscalls_believed;

static void check_departure(enum spt_leave_result result, u64 named)
{
	if (result == SPT_LEFT_CORRUPT ||
	    !expect(result == SPT_LEFT_FOR_SYSCALL && named, "the name %#x was believed",
		    slots->syscall))
		return;
	expect(!memcmp(text.bytes + (site.ip - TEXT), "\x0f\x05", 2),
	       "there is no SYSCALL at %#llx", site.ip);
	syscalls_believed++;
}

static void leave_with_forged_slots(void)
{
	u64 named = forge_slots();

	forge_log();
	regs.ip = native.ip;
	check_departure(leave(one_in(2) ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT), named);
}

/* As after a SYSCALL in the middle of a copied instruction, or an exec to such an address. */
static void leave_in_a_system_call(void)
{
	u64 named = forge_slots();

	forge_log();
	regs.ip = any_code_address();
	native = regs;
	native.gs_base = thread->gs_base;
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
		u64 named = forge_slots();
		u64 pointer = thread->context.run.log_start;

		slots->log = one_in(8) ? slots->log : pointer + 4 * random_below(40);
		regs.ip = named && !one_in(8) ? named + 2 : native.ip;
		native = regs;
		if (!host_continue(thread, &regs, random_u64())) {
			expect(!memcmp(&regs, &native, sizeof(regs)), "registers changed");
			continue;
		}
		syscalls_continued++;
		expect(named && native.ip == named + 2, "%#llx follows no SYSCALL", native.ip);
		expect(cache->format.is_tally ||
		       regs.gpr[SPT_LOG_REG] - pointer <= spt_log_limit(&thread->context) - pointer,
		       "the log pointer has left its window");
	}
	leave(one_in(2) ? SPT_CAUSE_SYSCALL : SPT_CAUSE_INTERRUPT);
}

/* Translates what follows each SYSCALL, as a thread that had returned there would have. */
static void continue_in_a_warm_cache(void)
{
	leave(SPT_CAUSE_INTERRUPT);
	for (int i = 0; i < 200; i++) {
		struct spt_block *block;
		u64 ip = syscall_of(spt_exit_edge(cache, any_name(), &block));

		if (ip)
			host_prepare(thread, ip + SPT_SYSCALL_INSN.len);
	}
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
	slots->indirect = any_name();
	slots->target = regs.gpr[SPT_TARGET_REG];
	regs.gpr[SPT_LOG_REG] = one_in(2) ? thread->context.run.log_start : forged_pointer();
	regs.ip = one_in(2) ? entry + random_below(200) : any_code_address();
	/* Among the INT3s of edges, whether those exist or not, and the constants. */
	if (one_in(4))
		regs.ip = cache->base + cache->tiers[one_in(2)].pool.code +
			  random_below(SPT_POOL_SIZE);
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
