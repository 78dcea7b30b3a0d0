// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host.h"

#define READ_WRITE	(PROT_READ | PROT_WRITE)
/* Beyond the descriptors of a program under the test bench. */
#define LOWEST_FD	256

static struct host *host_of(struct spt_cache *cache)
{
	return container_of(cache, struct host, cache);
}

static size_t whole_pages(size_t size)
{
	return (size + HOST_PAGE - 1) & -HOST_PAGE;
}

static u8 *mapped(void *memory)
{
	if (memory == MAP_FAILED)
		err(1, "cannot map memory for a code cache");
	return memory;
}

static void protect(void *memory, size_t size, int protection)
{
	if (mprotect(memory, size, protection))
		err(1, "cannot set the access rights of a code cache");
}

static u8 *reserve(u64 address, size_t size)
{
	return mapped(mmap((void *)address, size, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

static u8 *reserve_guarded(size_t size)
{
	return reserve(0, whole_pages(size) + 2 * HOST_PAGE) + HOST_PAGE;
}

static u8 *reserve_area(u64 address, size_t size)
{
	u8 *start = reserve(address, size + SPT_CACHE_ALIGN);
	size_t before = -(u64)start % SPT_CACHE_ALIGN;

	if (before)
		munmap(start, before);
	munmap(start + before + size, SPT_CACHE_ALIGN - before);
	return start + before;
}

static int create_file(size_t size)
{
	int low = memfd_create("softpt", 0), fd = fcntl(low, F_DUPFD_CLOEXEC, LOWEST_FD);

	if (fd < 0 || ftruncate(fd, size))
		err(1, "cannot create a code cache's file");
	close(low);
	return fd;
}

static u64 map_area(const struct host *host, u64 address, size_t size)
{
	return (u64)mapped(mmap(reserve_area(address, size), size, PROT_READ | PROT_EXEC,
				MAP_SHARED | MAP_FIXED, host->area_fd, 0));
}

/* In small pages, as from vmalloc(). ASan guards the rest of the last one. */
void *host_alloc(size_t size)
{
	u8 *memory = reserve_guarded(size);

	protect(memory, size, READ_WRITE);
	madvise(memory, size, MADV_NOHUGEPAGE);
	ASAN_POISON_MEMORY_REGION(memory + size, whole_pages(size) - size);
	return memory;
}

static void host_free(void *memory, size_t size)
{
	ASAN_UNPOISON_MEMORY_REGION(memory, whole_pages(size));
	munmap(memory - HOST_PAGE, whole_pages(size) + 2 * HOST_PAGE);
}

/* It always moves, so that a stale pointer faults. As in the kernel, nothing is copied. */
static void *move_table(u8 *old, size_t old_size, size_t new_size)
{
	size_t old_pages = whole_pages(old_size), new_pages = whole_pages(new_size);
	u8 *memory;

	WARN_ON_ONCE(new_size < old_size);
	ASAN_UNPOISON_MEMORY_REGION(old, old_pages);
	memory = mapped(mremap(old, old_pages, new_pages, MREMAP_MAYMOVE | MREMAP_FIXED,
			       reserve_guarded(new_size)));
	/* Another thread may have mapped something between the guards by now. */
	munmap(old - HOST_PAGE, HOST_PAGE);
	munmap(old + old_pages, HOST_PAGE);
	ASAN_POISON_MEMORY_REGION(memory + new_size, new_pages - new_size);
	return memory;
}

static bool charge(struct host *host, size_t old_size, size_t new_size)
{
	size_t in_use = host->in_use - whole_pages(old_size) + whole_pages(new_size);

	if (new_size > old_size && in_use > host->bound)
		return false;
	host->in_use = in_use;
	return true;
}

void *spt_host_resize(struct spt_cache *cache, void *memory, size_t old_size, size_t new_size)
{
	if (!charge(host_of(cache), memory ? old_size : 0, new_size))
		return NULL;
	if (!memory)
		return new_size ? host_alloc(new_size) : NULL;
	if (new_size)
		return move_table(memory, old_size, new_size);
	host_free(memory, old_size);
	return NULL;
}

/* An alias lies at twice its offset, so that a write across its end faults. */
u8 *spt_host_map(struct spt_cache *cache, size_t offset, size_t size)
{
	struct host *host = host_of(cache);
	u8 *alias = host->aliases + 2 * offset + HOST_PAGE;

	WARN_ON_ONCE(!size || (offset | size) % HOST_PAGE || offset + size > cache->size);
	if (!charge(host, 0, size))
		return NULL;
	host->mapped += size;
	return mapped(mmap(alias, size, READ_WRITE, MAP_SHARED | MAP_FIXED, host->area_fd, offset));
}

void spt_host_stop_readers(struct spt_cache *cache)
{
	struct host *host = host_of(cache);

	host->nr_stops++;
	if (host->ops->stop_readers)
		host->ops->stop_readers(host);
}

size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size,
		     struct spt_origin *origin)
{
	WARN_ON_ONCE(size > SPT_MAX_READ);
	return host_of(cache)->ops->read(host_of(cache), ip, bytes, size, origin);
}

u64 spt_host_peek(struct spt_cache *cache, u64 address)
{
	struct host *host = host_of(cache);

	return host->ops->peek ? host->ops->peek(host, address) : 0;
}

void host_start(struct host *host, const struct host_ops *ops,
		const struct spt_cache_config *config, size_t bound, u64 address)
{
	size_t size = round_up(max(bound, SPT_MIN_CACHE_SIZE), SPT_CACHE_ALIGN);

	*host = (struct host){
		.cache.size = size,
		.cache.has_wrgsbase = !host->lacks_wrgsbase,
		.ops = ops,
		.bound = bound,
		.area_fd = create_file(size),
		.aliases = reserve(0, 2 * size + HOST_PAGE),
		.aliases_size = 2 * size + HOST_PAGE,
	};
	host->cache.base = map_area(host, address, size);
	if (spt_cache_init(&host->cache, config))
		errx(1, "%zu bytes are too few for a code cache", bound);
}

void host_stop(struct host *host)
{
	u64 base = host->cache.base;
	size_t size = host->cache.size;

	spt_cache_destroy(&host->cache);
	if (host->in_use != host->mapped)
		errx(1, "%zu bytes of tables were not given back", host->in_use - host->mapped);
	munmap((void *)base, size);
	munmap(host->aliases, host->aliases_size);
	close(host->area_fd);
}

void host_relocate(struct host *host, u64 address, size_t size)
{
	struct spt_cache *cache = &host->cache;
	u64 base;

	/* The file and the room for its aliases do not grow. */
	WARN_ON_ONCE(size < cache->extent || size > host->aliases_size / 2);
	base = map_area(host, address, size);
	munmap((void *)cache->base, cache->size);
	spt_cache_relocate(cache, base, size);
}

int host_translate(struct host *host, u64 ip, struct spt_position *position)
{
	struct spt_cache *cache = &host->cache;
	int err = spt_cache_translate(cache, ip, position);

	if (err == -ENOSPC || err == -ESTALE) {
		struct spt_cache_config config = cache->config;

		spt_host_stop_readers(cache);
		spt_cache_reset(cache, &config);
		host->nr_resets++;
		err = spt_cache_translate(cache, ip, position);
	}
	WARN_ON_ONCE(err && err != -EFAULT);
	return err;
}

void host_thread_start(struct host_thread *thread, struct host *host)
{
	u8 *data = mapped(mmap(reserve_guarded(SPT_CONTEXT_DATA_SIZE), SPT_CONTEXT_DATA_SIZE,
			       READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));

	*thread = (struct host_thread){ .host = host, .context = { (u64)data, data } };
}

void host_thread_stop(struct host_thread *thread)
{
	host_free(thread->context.data, SPT_CONTEXT_DATA_SIZE);
}

static void switch_gs(struct host_thread *thread, struct spt_regs *regs)
{
	thread->gs_base = regs->gs_base;
	regs->gs_base = thread->context.base;
}

enum spt_enter_result host_enter(struct host_thread *thread, struct spt_regs *regs,
				 const struct spt_demand *demand, u32 window)
{
	enum spt_enter_result result = spt_cache_enter(&thread->host->cache, &thread->context, regs,
						       &thread->position, demand, window);

	if (result == SPT_ENTERED)
		switch_gs(thread, regs);
	return result;
}

bool host_continue(struct host_thread *thread, struct spt_regs *regs, u64 time)
{
	if (!spt_cache_continue(&thread->host->cache, &thread->context, regs, time))
		return false;
	switch_gs(thread, regs);
	return true;
}

enum spt_leave_result host_leave(struct host_thread *thread, struct spt_regs *regs,
				 enum spt_leave_cause cause, struct spt_flow *flow,
				 struct spt_syscall_site *site)
{
	if (regs->gs_base == thread->context.base)
		regs->gs_base = thread->gs_base;
	return spt_cache_leave(&thread->host->cache, &thread->context, regs, cause, flow, site,
			       &thread->position);
}

int host_prepare(struct host_thread *thread, u64 ip)
{
	if (spt_cache_knows(&thread->host->cache, ip, &thread->position))
		return 0;
	return host_translate(thread->host, ip, &thread->position);
}
