// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "live_host.h"
#include "unit.h"

#define CODE_BOUND	(16 * SPT_CHUNK_SIZE)
#define MAPPING_SIZE	(SPT_CACHE_ALIGN + SPT_CODE_OFFSET + CODE_BOUND)
/* Above ASan's shadow memory, and below the libraries. */
#define FAR_ADDRESS	0x200000000000ULL

void *spt_host_alloc(struct spt_cache *cache, size_t size)
{
	return calloc(1, size);
}

void spt_host_free(struct spt_cache *cache, void *memory, size_t size)
{
	free(memory);
}

u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address)
{
	return address < cache->base + SPT_CODE_OFFSET + CODE_BOUND ? (u8 *)address : NULL;
}

size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size, bool *unstable)
{
	const struct live_host *host = container_of(cache, struct live_host, cache);

	*unstable |= host->unstable;
	return program_read(host->program, ip, bytes, size);
}

/* Now and then the hint is wrong, in any one bit. */
u64 spt_host_peek(struct spt_cache *cache, u64 address)
{
	u64 value = 0;
	struct iovec to = { &value, sizeof(value) }, from = { (void *)address, sizeof(value) };

	process_vm_readv(getpid(), &to, 1, &from, 1, 0);
	return one_in(4) ? value ^ BIT_ULL(random_below(64)) : value;
}

void live_host_start(struct live_host *host, const struct spt_cache_config *config)
{
	struct spt_cache *cache = &host->cache;

	host->mapping = mmap(host->far ? (void *)FAR_ADDRESS : NULL, MAPPING_SIZE,
			     PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (host->mapping == MAP_FAILED)
		err(1, "cannot map a code cache");
	cache->base = ((u64)host->mapping + SPT_CACHE_ALIGN - 1) & -(u64)SPT_CACHE_ALIGN;
	cache->slots = (void *)(cache->base + SPT_SLOTS_OFFSET);
	cache->log = (void *)(cache->base + SPT_LOG_OFFSET);
	cache->table = (void *)(cache->base + SPT_TABLE_OFFSET);
	if (mprotect((void *)(cache->base + SPT_GUARD_OFFSET), 1, PROT_NONE) ||
	    spt_cache_init(cache, config))
		err(1, "cannot set up a code cache");
}

void live_host_stop(struct live_host *host)
{
	spt_cache_destroy(&host->cache);
	munmap(host->mapping, MAPPING_SIZE);
}
