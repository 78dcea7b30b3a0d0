// SPDX-License-Identifier: GPL-2.0
/* The cache's memory. The program may be inside malloc(), so all of it is mapped. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "testbench.h"

#define CACHE_BOUND	(64 << 20)
/* As in the module, no code of the program is within reach of 32 bits. */
#define CACHE_ADDRESS	0x200000000000ULL
#define PAGE		4096ULL

static size_t in_use;
/* Pages of code that were found readable, by the low bits of their numbers. */
static u64 readable[4096];

static void *map_near(u64 hint, size_t size)
{
	void *memory = mmap((void *)hint, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		bench_die("cannot map memory");
	return memory;
}

void *bench_alloc(size_t size)
{
	return map_near(0, size);
}

void bench_map_cache(struct spt_cache *cache)
{
	u64 area = (u64)map_near(CACHE_ADDRESS, SPT_CACHE_ALIGN + SPT_CODE_OFFSET + CACHE_BOUND);

	cache->base = (area + SPT_CACHE_ALIGN - 1) & -(u64)SPT_CACHE_ALIGN;
	cache->slots = (void *)(cache->base + SPT_SLOTS_OFFSET);
	cache->log = (void *)(cache->base + SPT_LOG_OFFSET);
	cache->table = (void *)(cache->base + SPT_TABLE_OFFSET);
	if (mprotect((void *)(cache->base + SPT_GUARD_OFFSET), 1, PROT_NONE))
		bench_die("cannot protect the log's guard");
	in_use = SPT_CODE_OFFSET;
}

size_t bench_cache_bytes(void)
{
	return in_use;
}

static bool charge(size_t size)
{
	if (in_use + size > CACHE_BOUND)
		return false;
	in_use += size;
	return true;
}

void *spt_host_alloc(struct spt_cache *cache, size_t size)
{
	return charge(size) ? bench_alloc(size) : NULL;
}

void spt_host_free(struct spt_cache *cache, void *memory, size_t size)
{
	munmap(memory, size);
	in_use -= size;
}

u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address)
{
	return charge(SPT_CHUNK_SIZE) ? (u8 *)address : NULL;
}

/* Is the page at @address mapped and readable? A bad buffer makes a system call fail. */
static bool can_read(u64 address)
{
	/* An invalid "how" is checked only after the set has been read. */
	return raw_syscall(SYS_rt_sigprocmask, -1, address, 0, sizeof(u64), 0, 0) != -EFAULT;
}

void bench_forget_pages(void)
{
	memset(readable, 0, sizeof(readable));
}

static bool is_readable(u64 page)
{
	u64 *known = &readable[page / PAGE % ARRAY_SIZE(readable)];

	if (*known != page && can_read(page))
		*known = page;
	return page && *known == page;
}

/* The workloads have no code that changes without a system call. */
size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size, bool *unstable)
{
	u64 page = ip & -PAGE;

	if (!is_readable(page))
		return 0;
	if (ip + size > page + PAGE && !is_readable(page + PAGE))
		size = page + PAGE - ip;
	memcpy(bytes, (void *)ip, size);
	return size;
}

u64 spt_host_peek(struct spt_cache *cache, u64 address)
{
	return address % sizeof(u64) || !is_readable(address & -PAGE) ? 0 : *(const u64 *)address;
}
