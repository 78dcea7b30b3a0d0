// SPDX-License-Identifier: GPL-2.0
/*
 * How long can a program keep interrupts off? Times spt_cache_leave() and spt_cache_enter()
 * on forged logs with cold caches, and prints the worst that it finds for each configuration.
 */
#include <err.h>
#include <time.h>

#include "flow/branches.h"
#include "flow/counts.h"
#include "hostile.h"
#include "pt/encoder.h"

#define AUX_SIZE	(2 << 20)
#define LINE		64
/* More than the last-level cache and the TLB hold. */
#define SWEEP_SIZE	(96 << 20)
#define RANDOM_ATTACKS	30
#define FINALISTS	3

enum {
	TRACE		= BIT(0),
	CYC		= BIT(1),
	FILTERS		= BIT(2),
	COUNTS		= BIT(3),
	COMPACT		= BIT(4),
	NO_TIME		= BIT(5),
	ANY_BRANCH	= BIT(6),
	RARE_BRANCH	= BIT(7),	/* a filter that has the whole log searched */
	CALL_STACK	= BIT(8),
	SAMPLED		= BIT(9),	/* one count, which with one filter gets a ring */
};

static const struct {
	const char *name;
	unsigned int features;
} setups[] = {
	{ "counts", COUNTS },
	{ "trace", TRACE },
	{ "trace, no time", TRACE | NO_TIME },
	{ "trace, compact", TRACE | COMPACT },
	{ "trace, counts", TRACE | COUNTS },
	{ "trace, 8 filters", TRACE | FILTERS },
	{ "trace, cyc", TRACE | CYC },
	{ "trace, cyc, 8 filters, counts", TRACE | CYC | FILTERS | COUNTS },
	{ "samples, branches", SAMPLED | ANY_BRANCH },
	{ "counts, branches", COUNTS | ANY_BRANCH },
	{ "counts, two branch filters", COUNTS | ANY_BRANCH | RARE_BRANCH },
	{ "counts, call stack", COUNTS | CALL_STACK },
	{ "trace, counts, both stacks", TRACE | COUNTS | ANY_BRANCH | CALL_STACK },
	{ "all of these", TRACE | CYC | FILTERS | COUNTS | ANY_BRANCH | RARE_BRANCH },
};

static struct spt_encoder encoder;
static struct spt_counts counts;
static struct spt_demand demand;
static struct spt_flow flow;
static u8 aux[AUX_SIZE], sweep[SWEEP_SIZE];

static void add_stack(u16 filter)
{
	static struct spt_branches stacks[SPT_MAX_STACKS];
	struct spt_branches *stack = &stacks[demand.branch_stacks + demand.call_stacks];

	spt_branches_init(stack, filter);
	spt_branches_demand(filter, &demand);
	spt_flow_add(&flow, &stack->sink);
}

static void set_up(unsigned int features, unsigned int nr_blocks)
{
	static const struct spt_ranges none;
	const struct spt_ranges *ranges = features & FILTERS ? &eight_filters : &none;
	/* The most PSBs that there can be where there is room for a long log. */
	const struct spt_enc_config packets = {
		.psb_bytes = 2048, .ctc_num = 64, .ctc_den = 1, .mtc_period = 3, .cbr = 24,
		.branches = true, .retcomp = true, .compact = features & COMPACT,
		.tsc = !(features & NO_TIME), .mtc = !(features & NO_TIME), .cyc = features & CYC,
	};
	struct spt_cache_config config;

	flow = (struct spt_flow){};
	demand = (struct spt_demand){ .room = AUX_SIZE - SPT_ENC_SLACK };
	if (features & TRACE) {
		spt_enc_init(&encoder, &packets, ranges);
		spt_enc_demand(&packets, ranges, &demand);
		spt_flow_add(&flow, &encoder.sink);
	}
	if (features & (COUNTS | SAMPLED)) {
		demand.sampled = features & SAMPLED ? BIT(SPT_COUNT_INSTRUCTIONS) : 0;
		demand.counts = demand.sampled ?: BIT(SPT_NR_COUNTS) - 1;
		spt_counts_init(&counts, demand.counts);
		spt_flow_add(&flow, &counts.sink);
	}
	if (features & ANY_BRANCH)
		add_stack(SPT_BRANCH_ANY);
	if (features & RARE_BRANCH)
		add_stack(BIT(SPT_FLOW_JUMP_INDIRECT));
	if (features & CALL_STACK)
		add_stack(SPT_BRANCH_CALL_STACK);
	spt_cache_config_init(&config, &demand, false);
	cache_build(&config, nr_blocks);
}

static void evict(const void *memory, size_t size)
{
	for (size_t i = 0; i < size; i += LINE)
		asm volatile("clflush %0" : : "m"(((const u8 *)memory)[i]));
}

/* Quickly, just what a drain reads most; @thoroughly, also the code and the page tables. */
static void chill(bool thoroughly)
{
	size_t window = cache->window.size;
	const u8 *log = host_log(&thread) + SPT_LOG_SIZE - window;

	for (size_t i = 0; thoroughly && i < SWEEP_SIZE; i += LINE)
		((volatile u8 *)sweep)[i]++;
	for (size_t i = 0; i < window; i += sizeof(u32)) {
		u32 name = *(const u32 *)(log + i), index = name >> SPT_NAME_SHIFT;
		const struct spt_tier *tier = &cache->tiers[name & SPT_NAME_HOT];

		if (index < tier->summaries.nr)
			evict(summary_at(tier, index), 1);
		if (index < tier->words.nr)
			evict((u64 *)tier->words.items + index, 1);
	}
	evict(log, window);
	asm volatile("mfence" ::: "memory");
}

static u64 now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static const struct spt_block *any_long_block(void)
{
	const struct spt_block *block;

	do {
		const struct spt_tier *tier = &cache->tiers[random_below(SPT_NR_TIERS)];

		block = spt_block(tier, random_below(tier->blocks.nr));
	} while (block->nr_insns < cache->format.max_insns / 2 || block->continuation);
	return block;
}

/* The last byte of @block at which its exit has not begun. */
static u64 late_address(const struct spt_block *block)
{
	const struct spt_tier *tier = &cache->tiers[block->tier];
	const struct spt_fragment *fragment = spt_fragment_at(tier, block->code);
	const struct spt_mark *mark = spt_mark(tier, fragment[1].marks - 1);

	while (mark[-1].progress > SPT_AT_COPIES)
		mark--;
	return cache->base + block->code + mark->offset - 1;
}

static void enter_at(struct spt_regs *regs, u64 ip)
{
	regs->ip = ip;
	cache->profile.due = false;
	spt_flow_resume(&flow, ip, SPT_MODE_64, 1);
	if (host_enter(&thread, regs, &demand,
		       spt_cache_window(&cache->config, &demand)) != SPT_ENTERED)
		errx(1, "cannot enter the cache");
}

/* A thread is interrupted late in a block, with a full log, and then goes on elsewhere. */
static u64 time_once(struct attack attack, bool thoroughly)
{
	const struct spt_block *block = any_long_block();
	u64 next_ip = any_long_block()->ip, start;
	struct spt_syscall_site site;
	struct spt_regs regs = {};

	spt_enc_set_output(&encoder, aux, demand.room);
	enter_at(&regs, block->ip);
	forge_log(attack);
	regs.ip = late_address(block);
	regs.gpr[SPT_LOG_REG] = spt_slots(&thread.context)->log;
	chill(thoroughly);

	now_ns();
	start = now_ns();
	if (host_leave(&thread, &regs, SPT_CAUSE_INTERRUPT, &flow, &site) != SPT_LEFT_INSIDE &&
	    !(cache->format.has_tips && attack.kinds & BIT_ULL(KIND_BEYOND_TABLE)))
		errx(1, "the log was not drained to its end");
	enter_at(&regs, next_ip);
	return now_ns() - start;
}

static int by_value(const void *a, const void *b)
{
	return (*(const u64 *)a > *(const u64 *)b) - (*(const u64 *)a < *(const u64 *)b);
}

/* Of several logs, as this process gets interrupted and the kernel would not. */
static u64 median_ns(struct attack attack, bool thoroughly)
{
	u64 times[7];

	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		times[i] = time_once(attack, thoroughly);
	qsort(times, ARRAY_SIZE(times), sizeof(*times), by_value);
	return times[ARRAY_SIZE(times) / 2];
}

/* Tries each kind of exit alone and in random mixes, and the worst again with all cold. */
static u64 worst_ns(void)
{
	struct {
		u64 ns;
		struct attack attack;
	} tries[NR_KINDS + RANDOM_ATTACKS] = {};
	u64 all = forge_sort_exits(), worst = 0;

	for (size_t i = 0; i < ARRAY_SIZE(tries); i++) {
		u64 kinds = i < NR_KINDS ? BIT_ULL(i) : random_below(~0ULL);

		/* Half of the mixes stay in the encoder's fast loop. */
		for (unsigned int kind = 0; i >= NR_KINDS && i % 2 && kind < NR_KINDS; kind++)
			if (kind & SPT_EXIT_SLOW)
				kinds &= ~BIT_ULL(kind);
		if (i >= NR_KINDS && i % 4 > 1 && cache->format.has_tips)
			kinds &= ~BIT_ULL(KIND_BEYOND_TABLE);
		tries[i].attack = (struct attack){ kinds & all, random_below(3) };
		if (tries[i].attack.kinds)
			tries[i].ns = median_ns(tries[i].attack, false);
	}
	qsort(tries, ARRAY_SIZE(tries), sizeof(*tries), by_value);
	for (size_t i = ARRAY_SIZE(tries) - FINALISTS; i < ARRAY_SIZE(tries); i++) {
		u64 ns = tries[i].ns ? median_ns(tries[i].attack, true) : 0;

		worst = max(worst, ns);
	}
	return worst;
}

/* With an argument, only the configuration of that name. */
int main(int argc, char **argv)
{
	static const unsigned int sizes[] = { 60, 1000, 4000, 20000 };

	printf("%-30s", "");
	for (size_t j = 0; j < ARRAY_SIZE(sizes); j++)
		printf("%11u blocks", sizes[j]);
	putchar('\n');
	memset(aux, 0, sizeof(aux));
	for (size_t i = 0; i < ARRAY_SIZE(setups); i++) {
		if (argc > 1 && strcmp(argv[1], setups[i].name))
			continue;
		printf("%-30s", setups[i].name);
		for (size_t j = 0; j < ARRAY_SIZE(sizes); j++) {
			set_up(setups[i].features, sizes[j]);
			printf("%5llu us, %6u B", (worst_ns() + 500) / 1000, cache->window.size);
			cache_free();
		}
		putchar('\n');
	}
	return 0;
}
