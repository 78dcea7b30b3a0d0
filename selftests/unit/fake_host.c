// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "fake_host.h"
#include "jit/block.h"
#include "random_insn.h"
#include "unit.h"

#define CACHE_BASE	0x7f0000000000ULL

void *spt_host_alloc(struct spt_cache *cache, size_t size)
{
	struct fake_host *host = (struct fake_host *)cache;

	if (host->in_use + size > host->bound)
		return NULL;
	host->in_use += size;
	return calloc(1, size);
}

void spt_host_free(struct spt_cache *cache, void *memory, size_t size)
{
	((struct fake_host *)cache)->in_use -= size;
	free(memory);
}

u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address)
{
	return spt_host_alloc(cache, SPT_CHUNK_SIZE);
}

size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size, bool *unstable)
{
	const struct fake_host *host = (struct fake_host *)cache;
	u64 offset = host->repeats ? ip % FAKE_TEXT_SIZE : ip - FAKE_TEXT;

	if (offset >= FAKE_TEXT_SIZE)
		return 0;
	if (size > FAKE_TEXT_SIZE - offset)
		size = FAKE_TEXT_SIZE - offset;
	memcpy(bytes, host->text + offset, size);
	*unstable |= FAKE_TEXT + offset + size > FAKE_UNSTABLE;
	return size;
}

u64 spt_host_peek(struct spt_cache *cache, u64 address)
{
	return one_in(4) ? random_u64() >> random_below(64) : FAKE_TEXT + random_below(FAKE_TEXT_SIZE);
}

void fake_host_profile(struct fake_host *host)
{
	if (!spt_reserve_biases(&host->cache))
		return;
	for (u64 ip = FAKE_TEXT; ip < FAKE_TEXT + FAKE_TEXT_SIZE; ip++)
		for (int taken = 0; taken < 2; taken++)
			if (!one_in(3))
				spt_profile_note(&host->cache, ip, taken, 1 + random_below(20));
}

/* Those that make the most code, marks or trace for their size. */
static void costly_insn(u8 *bytes)
{
	static const u8 costly[][SPT_INSN_MAX] = {
		"\x74\x02", "\x75\xe0", "\xe2\x02", "\x67\xe3\xf0", "\xeb\x02", "\xe8\x05", "\xc3",
		"\xc2\x08", "\x41\xff\xd3", "\x64\x67\xff\x15", "\xff\xe0", "\x0f\x31", "\x0f\x05",
		"\x4d\x01\xdb", "\x4c\x03\x1d", "\x2e\x2e\x2e\x2e\x49\xc7\x05", "\x90",
		"\xff\x15", "\xff\x25", "\x53", "\x5b", "\xe8\x01\0\0\0\xc3",
	};

	memcpy(bytes, random_of(costly), SPT_INSN_MAX);
}

/* In runs of the same few instructions, so that blocks reach each of their limits. */
static void fill_text(u8 *text)
{
	u8 few[3][SPT_INSN_MAX];
	unsigned int nr = 0;

	for (size_t at = 0; at < FAKE_TEXT_SIZE;) {
		struct spt_insn insn;
		const u8 *bytes;
		size_t size;

		if (!nr || one_in(at < FAKE_TEXT_SIZE / 2 ? 2 : 60)) {
			nr = 1 + random_below(ARRAY_SIZE(few));
			for (unsigned int i = 0; i < nr; i++)
				one_in(3) ? random_insn(few[i], SPT_MODE_64) : costly_insn(few[i]);
		}
		bytes = few[random_below(nr)];
		size = spt_insn_decode(&insn, bytes, SPT_INSN_MAX, SPT_MODE_64) ? 1 : insn.len;
		for (size_t i = 0; i < size && at < FAKE_TEXT_SIZE; i++)
			text[at++] = bytes[i];
	}
}

void fake_host_start(struct fake_host *host, const struct spt_cache_config *config, size_t bound)
{
	*host = (struct fake_host) {
		.cache.base = CACHE_BASE,
		.cache.slots = calloc(1, sizeof(struct spt_slots)),
		.cache.log = calloc(1, SPT_LOG_SIZE),
		.cache.table = calloc(1, SPT_TABLE_SIZE),
		.bound = bound,
	};
	fill_text(host->text);
	if (spt_cache_init(&host->cache, config))
		abort();
}

void fake_host_stop(struct fake_host *host)
{
	struct spt_cache *cache = &host->cache;

	for (u32 i = 0; i < cache->chunks.nr; i++)
		spt_host_free(cache, ((u8 **)cache->chunks.items)[i], SPT_CHUNK_SIZE);
	spt_cache_destroy(cache);
	expect(!host->in_use, "%zu bytes were not given back", host->in_use);
	free(cache->slots);
	free(cache->log);
	free(cache->table);
}
