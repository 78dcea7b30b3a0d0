// SPDX-License-Identifier: GPL-2.0
/* Puts a cache into its area and takes it out again, and is the translator's host. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "../../gfp.h"
#include "mapping.h"

/* Memory that the program sees at @offset from the cache's base, and we at @alias. */
struct spt_backing {
	struct list_head link;
	size_t offset;
	size_t size;
	void *alias;
};

static struct spt_mapping *mapping_of(struct spt_cache *cache)
{
	return container_of(cache, struct spt_mapping, cache);
}

void *spt_host_resize(struct spt_cache *cache, void *memory, size_t old_size, size_t new_size)
{
	return spt_account_resize(mapping_of(cache)->sources->account, memory, old_size, new_size);
}

static void free_backing(struct spt_account *account, struct spt_backing *backing)
{
	if (backing->alias)
		spt_account_resize(account, backing->alias, backing->size, 0);
	spt_account_kfree(account, backing, sizeof(*backing));
}

static int insert_backing(struct spt_mapping *mapping, const struct spt_backing *backing)
{
	return spt_area_insert(&mapping->area, mapping->area.code + backing->offset, backing->alias,
			       backing->size);
}

u8 *spt_host_map(struct spt_cache *cache, size_t offset, size_t size)
{
	struct spt_mapping *mapping = mapping_of(cache);
	struct spt_account *account = mapping->sources->account;
	struct spt_backing *backing = spt_account_kzalloc(account, sizeof(*backing));

	if (!backing)
		return NULL;
	backing->offset = offset;
	backing->size = size;
	backing->alias = spt_account_resize(account, NULL, 0, size);
	if (!backing->alias || insert_backing(mapping, backing)) {
		free_backing(account, backing);
		return NULL;
	}
	list_add(&backing->link, &mapping->backings);
	return backing->alias;
}

void spt_host_stop_readers(struct spt_cache *cache)
{
	spt_gate_stop_readers(mapping_of(cache)->sources->changes->gate);
}

size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size,
		     struct spt_origin *origin)
{
	return spt_sources_read(mapping_of(cache)->sources, cache->config.tag, ip, bytes, size,
				origin);
}

u64 spt_host_peek(struct spt_cache *cache, u64 address)
{
	u64 value;

	return copy_from_user_nofault(&value, u64_to_user_ptr(address), sizeof(value)) ? 0 : value;
}

/* Returns one that is withdrawn and has no cache, or NULL. */
struct spt_mapping *spt_mapping_alloc(struct spt_sources *sources, unsigned int slot)
{
	struct spt_mapping *mapping = kmalloc(sizeof(*mapping), SPT_GFP);

	if (!mapping)
		return NULL;
	mapping->sources = sources;
	mapping->slot = slot;
	mapping->last_used = jiffies;
	INIT_LIST_HEAD(&mapping->backings);
	return mapping;
}

/* It has been released, and its VMAs have gone or been disowned. */
void spt_mapping_free(struct spt_mapping *mapping)
{
	spt_area_destroy(&mapping->area);
	kfree(mapping);
}

/* Take a cache out of its area, and keep its code. Safe in reclaim. */
void spt_mapping_withdraw(struct spt_mapping *mapping)
{
	if (mapping->state == SPT_WITHDRAWN)
		return;
	spt_host_stop_readers(&mapping->cache);
	WRITE_ONCE(mapping->state, SPT_WITHDRAWN);
	spt_area_zap(&mapping->area);
	spt_contexts_free(mapping);
}

/* Free all of a cache's memory, and leave its VMAs empty. Safe in reclaim. */
void spt_mapping_release(struct spt_mapping *mapping)
{
	struct spt_backing *backing, *next;

	spt_mapping_withdraw(mapping);
	if (!spt_mapping_has_cache(mapping))
		return;
	mapping->sources->caches[mapping->slot] = NULL;
	spt_cache_destroy(&mapping->cache);
	list_for_each_entry_safe(backing, next, &mapping->backings, link) {
		list_del(&backing->link);
		free_backing(mapping->sources->account, backing);
	}
}

/* Has anybody a page of a cache that is withdrawn, as in a pipe? */
bool spt_mapping_is_pinned(const struct spt_mapping *mapping)
{
	const struct spt_backing *backing;
	size_t at;

	list_for_each_entry(backing, &mapping->backings, link)
		for (at = 0; at < backing->size; at += PAGE_SIZE)
			if (page_count(vmalloc_to_page(backing->alias + at)) != 1)
				return true;
	return false;
}

static int create_cache(struct spt_mapping *mapping, const struct spt_cache_config *config)
{
	struct spt_cache *cache = &mapping->cache;

	memset(cache, 0, sizeof(*cache));
	cache->base = mapping->area.code;
	cache->size = mapping->area.end - mapping->area.code;
	cache->has_wrgsbase = cpu_feature_enabled(X86_FEATURE_FSGSBASE);
	mapping->sources->caches[mapping->slot] = cache;
	return spt_cache_init(cache, config);
}

static int relocate_cache(struct spt_mapping *mapping)
{
	const struct spt_backing *backing;
	int err;

	spt_cache_relocate(&mapping->cache, mapping->area.code,
			   mapping->area.end - mapping->area.code);
	list_for_each_entry(backing, &mapping->backings, link) {
		err = insert_backing(mapping, backing);
		if (err)
			return err;
		cond_resched();
	}
	return 0;
}

/**
 * spt_mapping_install() - put the cache into a new area, or make one there
 * @mapping: SPT_MAPPED, in an area that is large enough for its code
 * @config: for a new cache
 *
 * Context: mmap_lock is held. May sleep.
 * Return: 0, -ENOMEM or -EAGAIN. After a failure, @mapping has been released.
 */
int spt_mapping_install(struct spt_mapping *mapping, const struct spt_cache_config *config)
{
	const struct spt_area *area = &mapping->area;
	int err;

	mapping->max_contexts = (area->code - area->start) / SPT_CONTEXT_SIZE;
	err = spt_mapping_has_cache(mapping) ? relocate_cache(mapping) :
					       create_cache(mapping, config);
	if (err) {
		spt_mapping_release(mapping);
		return err;
	}
	/* Pairs with spt_mapping_is_usable(). */
	smp_store_release(&mapping->state, SPT_INSTALLED);
	return 0;
}
