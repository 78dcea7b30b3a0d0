// SPDX-License-Identifier: GPL-2.0
/* Fills a cache with the longest blocks of every kind, at near and far addresses. */
#include "hostile.h"
#include "jit/emit.h"
#include "jit/tier.h"
#include "jit/window.h"
#include "lib/rng.h"

#define PIECE_SIZE	256
#define NR_PIECES	4096
#define TEXT_SIZE	(NR_PIECES * PIECE_SIZE)
/* The text repeats all over the address space. Each filter covers one copy. */
#define COPY(i)		(((i) / 4 * 0x1000ULL << 32) + ((i) % 4 + 1) * 0x1000000ULL)
#define FILTER(i)	{ COPY(i), COPY(i) + TEXT_SIZE - 1, SPT_ZONE_TRACED }

struct host host;
struct host_thread thread;
const struct spt_ranges eight_filters = {
	.nr = 8,
	.selective = true,
	.range = { FILTER(0), FILTER(1), FILTER(2), FILTER(3),
		   FILTER(4), FILTER(5), FILTER(6), FILTER(7) },
};

static u8 text[TEXT_SIZE + SPT_MAX_READ];
static uint64_t rng = 1;

u64 random_below(u64 bound)
{
	return rng_next(&rng) % bound;
}

static size_t read_text(struct host *unused, u64 ip, u8 *bytes, size_t size,
			struct spt_origin *origin)
{
	memcpy(bytes, text + ip % TEXT_SIZE, size);
	return size;
}

#define APPEND(at, bytes)	((u8 *)mempcpy(at, bytes, sizeof(bytes) - 1))

static void write_piece(u8 *at)
{
	static const char ends[][6] = {
		"\xff\xe0", "\xff\xd0", "\xc3", "\xc3",	/* jmp *%rax; call *%rax; ret */
		"\x0f\x31\xcc", "\x0f\x05", "\xcc",	/* rdtsc; syscall; on to the step engine */
		"\xe9\x00\x00\x80\x00",			/* jmp out of the filters */
	};
	unsigned int branches = random_below(SPT_MAX_SIDES + 1), calls = random_below(3);

	memset(at, 0xc3, PIECE_SIZE);
	for (unsigned int left = SPT_MAX_INSNS - 2; left; left--) {
		u64 choice = random_below(left);

		if (choice < branches) {
			at = APPEND(at, "\x74\x00");		/* jz */
			branches--;
		} else if (choice < branches + calls) {
			at = APPEND(at, "\xe8\x01\x00\x00\x00\xc3");	/* call, over a ret */
			calls--;
		} else {
			at = APPEND(at, "\x01\x00");		/* add %eax, (%rax) */
		}
	}
	memcpy(at, ends[random_below(ARRAY_SIZE(ends))], sizeof(ends[0]) - 1);
}

/* Half are near each other, so that no size of IP packet can be predicted. */
static u64 any_piece(void)
{
	u64 copy = random_below(8), outside = random_below(8) ? 0 : TEXT_SIZE;

	if (random_below(2))
		return COPY(0) + random_below(0x10000);
	return COPY(copy) + outside + random_below(NR_PIECES) * PIECE_SIZE;
}

/* Each side gets its exit, as if it was taken. While exits are counted, all new code is hot. */
static void translate(u64 ip, enum spt_tier_id id)
{
	/* The entry of a lookup has the longest string. */
	struct spt_position position = { .ip = ip, .reason = SPT_STOP_LOOKUP };
	struct spt_tier *tier = &cache->tiers[id];
	u32 first = tier->edges.nr;

	cache->profile.counting = id == SPT_HOT;
	host_translate(&host, ip, &position);
	cache->profile.counting = false;
	for (; first < tier->edges.nr && spt_tier_reserve_exit(cache, id); first++)
		if (!spt_edge(tier, first)->exit)
			spt_emit_stub(cache, spt_edge(tier, first));
	spt_window_update(cache);
	spt_tier_publish(tier);
}

static void fill_tier(enum spt_tier_id id, unsigned int nr_blocks)
{
	const struct spt_tier *tier = &cache->tiers[id];

	while (tier->blocks.nr < nr_blocks) {
		u32 first = tier->summaries.nr, end;

		translate(any_piece(), id);
		for (end = tier->summaries.nr; first < end && cache->format.packets; first++)
			for (unsigned int i = 0; i < summary_at(tier, first)->nr_calls; i++)
				translate(summary_at(tier, first)->calls[i], id);
	}
}

/* A cache with about @nr_blocks blocks, half of them hot, and one for each return address. */
void cache_build(const struct spt_cache_config *config, unsigned int nr_blocks)
{
	static const struct host_ops ops = { read_text };

	for (unsigned int i = 0; i < NR_PIECES; i++)
		write_piece(text + i * PIECE_SIZE);
	host_start(&host, &ops, config, SPT_MAX_CACHE_SIZE, HOST_FAR);
	host_thread_start(&thread, &host);

	fill_tier(SPT_COLD, nr_blocks / 2);
	spt_profile_start(cache);
	fill_tier(SPT_HOT, nr_blocks / 2);
}

void cache_free(void)
{
	host_thread_stop(&thread);
	host_stop(&host);
}
