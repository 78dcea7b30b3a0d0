// SPDX-License-Identifier: GPL-2.0
/* Fills a cache with the longest blocks of every kind, at near and far addresses. */
#include "hostile.h"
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

/* While exits are counted, all paths are long. Each side gets its exit, as if it was taken. */
static void translate_hot(u64 ip)
{
	u32 first = cache->edges.nr, end;

	/* A landing has the longest string. */
	cache->run.miss.ip = ip;
	cache->run.miss.edge = SPT_BY_LOOKUP;
	cache->profile.counts_exits = true;
	spt_cache_translate(cache, ip);
	cache->profile.counts_exits = false;
	for (end = cache->edges.nr; first < end && spt_reserve_step(cache); first++)
		if (!spt_edge(cache, first)->exit)
			spt_emit_stub(cache, first);
	cache->max_window = spt_window_for_time(cache);
}

/* A cache with about @nr_blocks blocks, among them one for each return address. */
void cache_build(const struct spt_cache_config *config, unsigned int nr_blocks)
{
	static const struct host_ops ops = { read_text };

	for (unsigned int i = 0; i < NR_PIECES; i++)
		write_piece(text + i * PIECE_SIZE);
	host_start(&host, &ops, config, SPT_MAX_CACHE_SIZE, HOST_FAR);
	host_thread_start(&thread, &host);

	while (cache->blocks.nr < nr_blocks) {
		u32 first = cache->exits.nr, end;

		translate_hot(any_piece());
		for (end = cache->exits.nr; first < end; first++)
			for (unsigned int i = 0; i < spt_exit(cache, first)->nr_calls; i++)
				translate_hot(spt_exit(cache, first)->calls[i]);
	}
}

void cache_free(void)
{
	host_thread_stop(&thread);
	host_stop(&host);
}
