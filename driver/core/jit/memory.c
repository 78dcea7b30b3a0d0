// SPDX-License-Identifier: GPL-2.0
/* Gets memory from the host, up to its bound. Nothing is given back before the cache goes. */
#include "memory.h"

#define PAGE_BYTES	4096
/* Each growth stops the readers, so a small array doubles. A large one wastes less. */
#define SMALL_ARRAY	0x8000

/* Until it has memory, readers find one item of all zeroes in an array. */
void spt_array_init(struct spt_array *array, size_t item_size)
{
	static const u64 zeroes[SPT_CACHE_LINE / sizeof(u64)];

	*array = (struct spt_array){ .items = (void *)zeroes, .item_size = item_size };
}

static size_t array_bytes(const struct spt_array *array, u32 capacity)
{
	return round_up((size_t)capacity * array->item_size, PAGE_BYTES);
}

static bool resize(struct spt_cache *cache, struct spt_array *array, size_t size)
{
	void *items = array->capacity ? array->items : NULL;

	spt_host_stop_readers(cache);
	items = spt_host_resize(cache, items, array_bytes(array, array->capacity), size);
	if (!items)
		return false;
	array->items = items;
	array->capacity = size / array->item_size;
	return true;
}

bool spt_array_grow(struct spt_cache *cache, struct spt_array *array, u32 capacity)
{
	u32 old = array->capacity;
	u32 ample = array_bytes(array, old) < SMALL_ARRAY ? 2 * old : old + old / 4;

	return resize(cache, array, array_bytes(array, max(capacity, ample)));
}

void spt_array_free(struct spt_cache *cache, struct spt_array *array)
{
	if (array->capacity)
		spt_host_resize(cache, array->items, array_bytes(array, array->capacity), 0);
}

/* Make an array into a table of @nr zeroed items. It stays as it is if there is no memory. */
bool spt_table_resize(struct spt_cache *cache, struct spt_array *table, u32 nr)
{
	size_t dirty = (size_t)min(nr, table->capacity) * table->item_size;

	if (nr > table->capacity && !resize(cache, table, array_bytes(table, nr)))
		return false;
	if (dirty)
		memset(table->items, 0, dirty);
	table->nr = nr;
	return true;
}

/* Add @nr free chunks, with one alias, at the end of the area. */
static bool map_chunks(struct spt_cache *cache, u32 nr)
{
	size_t size = nr * SPT_CHUNK_SIZE, offset = cache->extent;
	u8 *alias;

	if (offset + size > cache->size || !spt_array_reserve(cache, &cache->chunks, nr))
		return false;
	alias = spt_host_map(cache, offset, size);
	if (!alias)
		return false;
	for (; nr; nr--, alias += SPT_CHUNK_SIZE)
		*spt_chunk(cache, cache->chunks.nr++) = (struct spt_chunk){ alias, SPT_CHUNK_FREE };
	spt_array_publish(&cache->chunks);
	WRITE_ONCE(cache->extent, offset + size);
	return true;
}

/* Returns the index of a chunk, which is at least @lowest and may hold anything; or -ENOSPC. */
int spt_chunk_take(struct spt_cache *cache, u32 lowest, enum spt_chunk_use use)
{
	u32 i = lowest;

	while (i < cache->chunks.nr && spt_chunk(cache, i)->use != SPT_CHUNK_FREE)
		i++;
	if (i == cache->chunks.nr && !map_chunks(cache, 1))
		return -ENOSPC;
	WRITE_ONCE(spt_chunk(cache, i)->use, use);
	return i;
}

/* Likewise for two in a row, with one alias. The first has an even index. */
int spt_chunk_take_pair(struct spt_cache *cache, enum spt_chunk_use use)
{
	u32 i = round_up(cache->chunks.nr, 2);

	if ((cache->chunks.nr < i && !map_chunks(cache, 1)) || !map_chunks(cache, 2))
		return -ENOSPC;
	spt_chunk_take(cache, i + 1, use);
	return spt_chunk_take(cache, i, use);
}

void spt_chunks_release(struct spt_cache *cache, enum spt_chunk_use use)
{
	u32 i;

	for (i = 0; i < cache->chunks.nr; i++)
		if (spt_chunk(cache, i)->use == use)
			spt_chunk(cache, i)->use = SPT_CHUNK_FREE;
}
