// SPDX-License-Identifier: GPL-2.0
/* How a cache keeps its blocks: stale ones, colliding ones, and its bounds on space and time. */
#include "../host/inspect.h"
#include "jit/emit.h"
#include "jit/pages.h"
#include "jit/scratch.h"
#include "jit/tier.h"
#include "random_text.h"
#include "unit.h"

#define NOP	0x90

static struct random_text text;
static struct spt_cache *const cache = &text.host.cache;
static struct spt_tier *const cold = &text.host.cache.tiers[SPT_COLD];
static struct spt_demand demand;

/* A cache for @wanted, in a program that is all returns. */
static void start(struct spt_demand wanted, size_t bound)
{
	struct spt_cache_config config;

	demand = wanted;
	spt_cache_config_init(&config, &demand, false);
	random_text_start(&text, &config, bound);
	memset(text.bytes, 0xc3, sizeof(text.bytes));
}

static void start_counting(void)
{
	start((struct spt_demand){ .counts = BIT(SPT_NR_COUNTS) - 1 }, 64 << 20);
}

/* As a host does it. */
static enum spt_enter_result enter(u64 ip)
{
	struct spt_regs regs = { .ip = ip };

	host_prepare(&text.thread, ip);
	return host_enter(&text.thread, &regs, &demand, spt_cache_window(&cache->config, &demand));
}

static bool knows(u64 ip)
{
	return spt_cache_knows(cache, ip, &text.thread.position);
}

static void a_removed_breakpoint_is_translated(void)
{
	u8 *byte = text.bytes + (UNSTABLE_TEXT - TEXT);

	start_counting();
	*byte = X86_INT3;
	for (int i = 0; i < 3; i++)
		expect(enter(UNSTABLE_TEXT) == SPT_ENTER_IN_PLACE, "an INT3 was translated");
	expect(count_blocks(cache) == 1, "one INT3 made %u blocks", count_blocks(cache));

	*byte = NOP;
	expect(enter(UNSTABLE_TEXT) == SPT_ENTERED, "the NOP still runs in place");
	expect(knows(UNSTABLE_TEXT), "the NOP is still in doubt");
	random_text_stop(&text);
}

static void a_change_to_any_byte_of_an_instruction_in_place_is_seen(void)
{
	start_counting();
	memcpy(text.bytes, "\x0f\x34", 2);	/* SYSENTER */
	expect(enter(TEXT) == SPT_ENTER_IN_PLACE && knows(TEXT),
	       "stable code is not settled");

	text.bytes[1] = 0x31;			/* RDTSC */
	spt_cache_invalidate(cache, TEXT + 1, TEXT + 1);
	expect(enter(TEXT) == SPT_ENTERED, "the RDTSC runs in place");
	random_text_stop(&text);
}

/* The offset that the code of @edge goes on to, or 0 if it traps. */
static u32 jump_target(const struct spt_edge *edge)
{
	u32 at = edge->jump - X86_JMP_SIZE;
	const u8 *code = spt_area(cache, at);
	s32 distance;

	memcpy(&distance, code + 1, sizeof(distance));
	return *code == X86_INT3 ? 0 : *code == X86_JMP ? edge->jump + distance : at;
}

static bool copies_from(const struct spt_block *block, u64 first, u64 last)
{
	const struct spt_block_insn *insns = spt_block_insns(cache, block);

	for (unsigned int i = 0; i < block->nr_insns; i++)
		if (block->ip + insns[i].offset <= last &&
		    block->ip + insns[i].offset + insns[i].len > first)
			return true;
	return false;
}

static bool leads_to_dead_code(const struct spt_edge *edge)
{
	bool jumps = edge->exit && spt_edge_can_link(edge);
	u32 target = jumps ? jump_target(edge) : 0;
	bool dead = target;

	if (!spt_block_is_valid(spt_edge_block(cache, edge)))
		return false;
	for_each_tier(cache, tier) {
		for_each_block(tier, block) {
			/* The block that was written over the jump may itself start with one. */
			bool follows = block->code <= edge->jump - X86_JMP_SIZE &&
				       block->code > edge->jump - X86_JMP_SIZE - sizeof(u32);

			if (spt_block_is_valid(block) && (block->code == target || follows))
				dead = false;
		}
	}
	return dead;
}

static void check_dropped(struct spt_tier *tier, u64 first, u64 last)
{
	for_each_block(tier, block) {
		bool valid = spt_block_is_valid(block);

		expect(!valid || !copies_from(block, first, last), "%#llx lives", block->ip);
		expect(valid || spt_block_find_published(cache, block->ip) != block,
		       "%#llx is found", block->ip);
	}
	for_each_edge(tier, edge)
		expect(!leads_to_dead_code(edge), "an edge of %#llx is linked",
		       spt_edge_block(cache, edge)->ip);
}

/* Judged by a search of all blocks and all code. */
static void a_change_cuts_all_ways_to_the_blocks_that_copied_it(void)
{
	for (unsigned long left = unit_rounds(20); left && !unit_failed(); left--) {
		u64 first = TEXT + random_below(TEXT_SIZE);
		u64 last = first + random_below(BIT_ULL(random_below(30)));
		struct spt_cache_config config;

		demand = (struct spt_demand){ .counts = 1 };
		spt_cache_config_init(&config, &demand, false);
		random_text_start(&text, &config, 64 << 20);
		if (one_in(2))
			random_text_profile(&text);
		for (int i = 0; i < 200; i++)
			enter(TEXT + random_below(TEXT_SIZE));
		spt_cache_invalidate(cache, first, last);

		for_each_tier(cache, tier)
			check_dropped(tier, first, last);
		random_text_stop(&text);
	}
}

static void a_change_looks_at_few_blocks_of_other_pages(void)
{
	const unsigned int pages = 4096;
	u32 longest = 0;

	start_counting();
	text.repeats = true;
	for (u64 i = 0; i < 4 * pages; i++)
		enter(TEXT + i * 1024);
	spt_cache_invalidate(cache, TEXT + 4096, TEXT + 8191);
	expect(cold->nr_dead == 4, "a page of 4 blocks took %u with it", cold->nr_dead);

	for (u32 i = 0; i < cold->page_hash.nr; i++) {
		u32 length = 0;

		for (u32 next = ((u32 *)cold->page_hash.items)[i]; next; length++)
			next = spt_page_span(cold, next)->next;
		longest = max(longest, length);
	}
	expect(longest < 100, "a chain has %u of %u blocks", longest, count_blocks(cache));
	random_text_stop(&text);
}

static void likely_code_is_translated_ahead_and_unlikely_code_is_not(void)
{
	static const u8 code[] = {
		0x0f, 0x84, 0x00, 0x10, 0, 0,	/* jz, far off to another far branch */
		0x74, 0x01, NOP,		/* jz 1f; nop; 1: */
		0xe8, 0x20, 0, 0, 0,		/* call */
	};
	const struct spt_block *site;

	start_counting();
	memcpy(text.bytes, code, sizeof(code));
	for (int i = 0; i < 2; i++)
		memcpy(text.bytes + (i + 1) * 0x1006, code, 6);
	enter(TEXT);
	site = spt_block_find_published(cache, TEXT + sizeof(code));
	expect(site && site->is_target, "the return would trap");
	expect(spt_block_find_published(cache, TEXT + 9), "the join would trap");
	expect(spt_block_find_published(cache, TEXT + sizeof(code) + 0x20), "the call would trap");
	expect(!spt_block_find_published(cache, TEXT + 3 * 0x1006), "all was translated");
	expect(cold->exits.nr < cold->edges.nr, "each edge has an exit");
	random_text_stop(&text);
}

static void apx_instructions_run_in_place(void)
{
	start_counting();
	memcpy(text.bytes, "\xd5\x10\x01\xc0\xd5\x10\xff\xe0", 8);	/* add; jmp *%r16 */
	expect(enter(TEXT) == SPT_ENTER_IN_PLACE, "the ADD was translated");
	expect(enter(TEXT + 4) == SPT_ENTER_IN_PLACE, "the JMP was translated");
	random_text_stop(&text);
}

static unsigned int chain_length(u32 hash)
{
	unsigned int length = 0;

	for (u32 next = ((u32 *)cold->block_hash.items)[hash]; next; length++)
		next = spt_block(cold, next)->next;
	return length;
}

static void colliding_addresses_cannot_make_a_long_chain(void)
{
	unsigned int colliding = 0;

	start_counting();
	text.repeats = true;
	for (u64 ip = TEXT; colliding < 4 * SPT_MAX_CHAIN; ip++) {
		if (spt_hash(ip) % (cold->block_hash.nr / 2))
			continue;
		colliding++;
		expect(enter(ip) == SPT_ENTERED, "no code for %#llx", ip);
		expect(chain_length(0) && chain_length(0) <= SPT_MAX_CHAIN, "a chain of %u",
		       chain_length(0));
	}
	random_text_stop(&text);
}

static void code_at_any_regular_stride_is_all_kept(void)
{
	for (unsigned long left = unit_rounds(4); left && !unit_failed(); left--) {
		u64 stride = (1 + random_below(1000)) << random_below(16);

		start_counting();
		text.repeats = true;
		for (u64 i = 0; i < 10000; i++)
			enter(TEXT + i * stride);
		for (u64 i = 0; i < 10000 && !unit_failed(); i++)
			expect(knows(TEXT + i * stride),
			       "block %llu at a stride of %llu is lost", i, stride);
		random_text_stop(&text);
	}
}

static void a_full_cache_asks_for_a_reset_and_keeps_its_code_until_then(void)
{
	u64 ip = TEXT;
	int err;

	start((struct spt_demand){ .counts = BIT(SPT_COUNT_CALLS) }, 1 << 20);
	text.repeats = true;
	while (!(err = spt_cache_translate(cache, ip, &text.thread.position)))
		ip += 8;
	expect(err == -ENOSPC, "the error is %d", err);
	for (u64 earlier = TEXT; earlier < ip && !unit_failed(); earlier += 8)
		expect(knows(earlier), "%#llx was dropped", earlier);

	expect(enter(ip) == SPT_ENTERED, "no code after the reset");
	expect(text.host.nr_resets == 1 && count_blocks(cache) == 1, "%llu resets left %u blocks",
	       text.host.nr_resets, count_blocks(cache));
	random_text_stop(&text);
}

static void a_change_stops_the_readers_only_if_it_drops_code(void)
{
	u64 nr_stops;

	start_counting();
	enter(TEXT + 100);
	nr_stops = text.host.nr_stops;
	spt_cache_invalidate(cache, TEXT, TEXT + 99);
	spt_cache_invalidate(cache, TEXT + 101, ~0ULL);
	expect(text.host.nr_stops == nr_stops && knows(TEXT + 100), "other bytes were changed");
	spt_cache_invalidate(cache, TEXT + 100, TEXT + 100);
	expect(text.host.nr_stops > nr_stops && !knows(TEXT + 100), "its byte was changed");
	random_text_stop(&text);
}

/* The bytes of log that a thread gets, in a cache of @nr_blocks blocks. */
static u64 window_for(struct spt_demand wanted, unsigned int nr_blocks)
{
	u64 window;

	wanted.room = 16 << 20;
	start(wanted, 64 << 20);
	while (nr_blocks--)
		enter(TEXT + nr_blocks);
	window = host_window(&text.thread);
	random_text_stop(&text);
	return window;
}

/* The benchmark shows that the sizes are right. */
static void the_slower_the_drain_the_smaller_the_window(void)
{
	static const struct spt_ranges filter = { .nr = 1, .range = { { 0, ~0ULL } } };
	static const struct spt_demand slower[] = {
		{ .packets = true },
		{ .counts = BIT(SPT_NR_COUNTS) - 1 },
		{ .packets = true, .compact = true },
		{ .packets = true, .counts = 1 },
		{ .packets = true, .counts = 1, .ranges = &filter },
		{ .packets = true, .counts = 1, .ranges = &filter,
		  .time = true, .fine_time = true },
	};
	u64 last = SPT_LOG_SIZE + 1;

	for (size_t i = 0; i < ARRAY_SIZE(slower); i++) {
		u64 window = window_for(slower[i], 100);

		expect(window >= SPT_LOG_ENTRY_MAX && window < last, "case %zu has %llu bytes", i,
		       window);
		last = window;
	}
	expect(window_for(slower[2], 10000) < window_for(slower[2], 100),
	       "a large cache, with more to miss, has as long a log");
}

/* Paths that spt_path_choose() would not make: 120 of one instruction. */
static bool can_emit(const u8 *bytes, bool checked)
{
	struct spt_block *block;
	struct spt_path *path;
	bool emitted;

	start_counting();
	path = &cache->scratch->path;
	*path = (struct spt_path){ .ip = TEXT, .end_ip = TEXT, .checked = checked };
	for (; path->nr < SPT_MAX_INSNS; path->nr++) {
		struct spt_path_insn *insn = &path->insns[path->nr];

		insn->ip = path->end_ip;
		memcpy(insn->bytes, bytes, SPT_INSN_MAX);
		spt_insn_decode(&insn->insn, bytes, SPT_INSN_MAX, SPT_MODE_64);
		path->end_ip += insn->insn.len;
	}
	spt_tier_reserve_block(cache, path);
	spt_pool_reserve(cache, cold, SPT_MAX_EXITS, 1);
	block = spt_block(cold, cold->blocks.nr);
	*block = (struct spt_block){ .ip = TEXT, .nr_insns = path->nr, .checked = checked };
	emitted = spt_emit_block(cache, block, path);
	expect(cold->edges.nr <= 1 + SPT_MAX_EXITS, "%u edges", cold->edges.nr);
	random_text_stop(&text);
	return emitted;
}

static void the_emitter_refuses_too_many_exits_or_checked_bytes(void)
{
	static const u8 jz[SPT_INSN_MAX] = "\x74", add[SPT_INSN_MAX] = "\x48\x01\xc0";

	expect(can_emit(add, false), "120 ADDs were refused");
	expect(!can_emit(add, true), "360 bytes are checked");
	expect(!can_emit(jz, false), "120 branches were emitted");
}

/* ASan sees a write beyond the buffer for code, or beyond the marks. */
static void the_emitter_stays_within_its_code_and_marks(void)
{
	static const u8 longest[SPT_INSN_MAX] = "\x65\x4c\x01\x1d";	/* add %r11, %gs:0(%rip) */
	struct spt_asm a;

	expect(!can_emit(longest, true), "a fragment is too long for its marks");

	start_counting();
	spt_asm_start(&a, cache, spt_block(cold, 1));
	for (u32 i = 0; i <= cold->marks.capacity; i++) {
		a.pos = a.start;
		asm_progress(&a, SPT_AT_INSN, i % SPT_MAX_INSNS);
		ASM(&a, NOP);
	}
	expect(!spt_asm_finish(&a) && cold->marks.nr <= cold->marks.capacity, "%u marks",
	       cold->marks.nr);
	random_text_stop(&text);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_removed_breakpoint_is_translated),
		UNIT_TEST(a_change_to_any_byte_of_an_instruction_in_place_is_seen),
		UNIT_TEST(a_change_cuts_all_ways_to_the_blocks_that_copied_it),
		UNIT_TEST(a_change_looks_at_few_blocks_of_other_pages),
		UNIT_TEST(likely_code_is_translated_ahead_and_unlikely_code_is_not),
		UNIT_TEST(apx_instructions_run_in_place),
		UNIT_TEST(colliding_addresses_cannot_make_a_long_chain),
		UNIT_TEST(code_at_any_regular_stride_is_all_kept),
		UNIT_TEST(a_full_cache_asks_for_a_reset_and_keeps_its_code_until_then),
		UNIT_TEST(a_change_stops_the_readers_only_if_it_drops_code),
		UNIT_TEST(the_slower_the_drain_the_smaller_the_window),
		UNIT_TEST(the_emitter_refuses_too_many_exits_or_checked_bytes),
		UNIT_TEST(the_emitter_stays_within_its_code_and_marks),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
