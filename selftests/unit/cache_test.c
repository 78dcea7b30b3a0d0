// SPDX-License-Identifier: GPL-2.0
/*
 * Feeds the translator all that a traced process controls: its code, the log,
 * the slots and its registers. ASan and UBSan judge most of the outcome.
 */
#include <stdlib.h>

#include "fake_host.h"
#include "pt/encoder.h"
#include "jit/block.h"
#include "unit.h"

#define ENTRIES		300
#define MAX_ROOM	0x8000

static struct fake_host host;
static struct spt_cache *const cache = &host.cache;
static struct spt_encoder enc;
static struct spt_flow flow;
static u8 *output;

/* What the thread has when it is in the cache, and had just before. */
static struct spt_cpu_state regs, native;
static u32 window;

static void choose_config(struct spt_cache_config *config)
{
	*config = (struct spt_cache_config){ .tally = SPT_NO_TALLY, .trace = !one_in(4) };
	if (!config->trace) {
		config->count = one_in(2);
		config->tally = config->count ? SPT_NO_TALLY : random_below(SPT_NR_COUNTS);
		return;
	}
	config->count = one_in(2);
	config->retcomp = one_in(2);
	config->time = one_in(2);
	config->fine_time = config->time && one_in(2);
	config->ranges.nr = one_in(2) ? random_below(SPT_MAX_RANGES + 1) : 0;
	for (u32 i = 0; i < config->ranges.nr; i++) {
		bool stop = one_in(8);

		config->ranges.range[i].first = FAKE_TEXT + random_below(FAKE_TEXT_SIZE);
		config->ranges.range[i].last = config->ranges.range[i].first + random_below(4096);
		config->ranges.range[i].zone = stop ? SPT_ZONE_STOP : SPT_ZONE_TRACED;
		config->ranges.selective |= !stop;
	}
}

static void start(void)
{
	struct spt_cache_config config;
	struct spt_enc_config packets = { .psb_bytes = 2048, .ctc_num = 64, .ctc_den = 1 };

	choose_config(&config);
	fake_host_start(&host, &config, one_in(2) ? 256 << 10 : 64 << 20);
	packets.branches = true;
	packets.retcomp = config.retcomp;
	packets.tsc = config.time;
	packets.mtc = config.time;
	packets.cyc = config.fine_time;
	spt_enc_init(&enc, &packets, &cache->config.ranges);
	flow.enc = config.trace ? &enc : NULL;
	flow.wanted = config.count ? BIT(SPT_NR_COUNTS) - 1 : config.trace ? 0 : BIT(config.tally);
}

/* With no byte to spare, so that ASan sees the encoder overrun it. */
static void renew_output(void)
{
	size_t room = random_below(one_in(2) ? 256 : MAX_ROOM);
	u8 *old = output;

	output = malloc(room + SPT_ENC_SLACK);
	spt_enc_set_output(&enc, output, room);
	enc.stopped = false;
	free(old);
}

/* Anywhere in the text or just outside it, and often where the last thread left. */
static bool enter(void)
{
	u64 ip = one_in(2) ? regs.ip : FAKE_TEXT - 8 + random_below(FAKE_TEXT_SIZE + 16);

	random_fill(&regs, sizeof(regs));
	regs.ip = ip;
	native = regs;
	memset(flow.counts, 0, sizeof(flow.counts));
	renew_output();
	if (!spt_cache_knows(cache, ip) && spt_cache_translate(cache, ip))
		return false;
	if (flow.enc)
		spt_enc_resume(&enc, ip, SPT_MODE_64);
	window = SPT_ENTRY_MIN * random_below(one_in(20) ? SPT_LOG_SIZE / SPT_ENTRY_MIN + 1 : 200);
	return spt_cache_enter(cache, &regs, window);
}

static enum spt_departure leave(bool trapped)
{
	struct spt_syscall_site site;
	enum spt_departure departure = spt_cache_leave(cache, &regs, trapped, &flow, &site);

	spt_enc_interrupt(&enc);
	return departure;
}

/* Calls @inside for threads that have entered caches of all kinds. */
static void for_entries(void (*inside)(void))
{
	for (unsigned long left = unit_rounds(60); left && !unit_failed(); left--) {
		start();
		for (int i = 0; i < ENTRIES; i++) {
			u64 first = FAKE_TEXT + random_below(FAKE_TEXT_SIZE);

			if (enter())
				inside();
			if (one_in(20))
				spt_cache_invalidate(cache, first, first + random_below(2000));
		}
		fake_host_stop(&host);
	}
}

static void leave_at_once(void)
{
	u64 ip = native.ip;

	expect(leave(false) == SPT_LEFT_INSIDE, "astray at %#llx", ip);
	/* A jump on the path has no code, so it may have retired. */
	native.ip = regs.ip;
	expect(!memcmp(&regs, &native, sizeof(regs)), "registers changed at %#llx", ip);
	expect(flow.counts[SPT_COUNT_INSTRUCTIONS] == flow.counts[SPT_COUNT_BRANCHES] ||
	       !cache->config.count, "instructions retired at %#llx", ip);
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
			word = random_below(cache->exits.nr) * sizeof(struct spt_exit);
		else if (one_in(2))
			word = one_in(2) ? 0 : FAKE_TEXT + random_below(FAKE_TEXT_SIZE);
		memcpy(log + at, &word, sizeof(word));
	}
}

static u64 forged_pointer(void)
{
	if (one_in(20))
		return one_in(2) ? random_u64() : cache->log_start - 8 + random_below(window + 32);
	return cache->log_start + SPT_ENTRY_MIN * random_below(window / SPT_ENTRY_MIN + 1);
}

static void leave_with_a_forged_log(void)
{
	forge_log();
	regs.gpr[SPT_LOG_REG] = forged_pointer();
	cache->slots->log = regs.gpr[SPT_LOG_REG];
	leave(false);
}

static void a_forged_log_is_harmless(void)
{
	for_entries(leave_with_a_forged_log);
}

static void leave_with_forged_slots(void)
{
	bool named;

	forge_log();
	random_fill(cache->slots, sizeof(*cache->slots));
	cache->slots->log = forged_pointer();
	if (!one_in(8))
		cache->slots->syscall = random_below(cache->exits.nr + 3);
	named = cache->slots->syscall && cache->slots->syscall <= cache->exits.nr;
	regs.ip = native.ip;
	expect(leave(false) == SPT_LEFT_ASTRAY || named, "exit %u of %u was believed",
	       cache->slots->syscall, cache->exits.nr);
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
		regs.gpr[SPT_RAX] = FAKE_TEXT + random_below(FAKE_TEXT_SIZE);
	cache->slots->indirect = random_below(cache->exits.nr + 2);
	regs.gpr[SPT_LOG_REG] = one_in(2) ? cache->log_start : forged_pointer();
	regs.ip = one_in(2) ? entry + random_below(200) :
			      spt_code_address(cache, 0) - 2 + random_below(cache->code_used + 4);
	leave(one_in(2));
}

static void a_thread_can_leave_from_any_byte_with_any_registers(void)
{
	for_entries(leave_from_anywhere);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(any_code_is_entered_and_left_with_native_registers),
		UNIT_TEST(a_forged_log_is_harmless),
		UNIT_TEST(forged_slots_are_harmless),
		UNIT_TEST(a_thread_can_leave_from_any_byte_with_any_registers),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
