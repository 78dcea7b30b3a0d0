/* SPDX-License-Identifier: GPL-2.0 */
/* A cache's memory: arrays that only the host sees, and chunks of the program's area. */
#ifndef SOFTPT_JIT_MEMORY_H
#define SOFTPT_JIT_MEMORY_H

#include "cache.h"

#define SPT_CHUNK_SIZE		0x10000

/* The first chunk starts with what lookup.c and rep.c keep at fixed offsets. Cold code follows. */
#define SPT_LOOKUP_HEADER	0
#define SPT_REP_STRINGS		0x840
#define SPT_HASH_MIXERS		0x1400
#define SPT_FIRST_CODE		0x1840

enum spt_chunk_use {
	SPT_CHUNK_COLD = SPT_COLD,
	SPT_CHUNK_HOT = SPT_HOT,
	SPT_CHUNK_HASH_TABLE,
	SPT_CHUNK_JUMP_TABLE,
	SPT_CHUNK_FREE,
};

struct spt_chunk {
	u8 *alias;
	enum spt_chunk_use use;
};

static inline struct spt_chunk *spt_chunk(const struct spt_cache *cache, u32 index)
{
	return (struct spt_chunk *)cache->chunks.items + index;
}

/* The host's alias of the byte at @offset in the area. It is valid to the end of the chunk. */
static inline void *spt_area(const struct spt_cache *cache, u32 offset)
{
	return spt_chunk(cache, offset / SPT_CHUNK_SIZE)->alias + offset % SPT_CHUNK_SIZE;
}

/* For a writer's loop over an array, which can have millions of items. Returns the next index. */
static inline u32 spt_next_item(u32 index)
{
	if (unlikely(!(++index % 1024)))
		cond_resched();
	return index;
}

/* How many items a reader may use. */
static inline u32 spt_array_published(const struct spt_array *array)
{
	/* Pairs with spt_array_publish(). */
	return smp_load_acquire(&array->published);
}

static inline void spt_array_publish(struct spt_array *array)
{
	/* The items are complete before spt_array_published() counts them. */
	smp_store_release(&array->published, array->nr);
}

void spt_array_init(struct spt_array *array, size_t item_size);
bool spt_array_grow(struct spt_cache *cache, struct spt_array *array, u32 capacity);
void spt_array_free(struct spt_cache *cache, struct spt_array *array);

/* Make room for @more items. Returns false if the host has no more memory. */
static inline bool spt_array_reserve(struct spt_cache *cache, struct spt_array *array, u32 more)
{
	return likely(array->nr + more <= array->capacity) ||
	       spt_array_grow(cache, array, array->nr + more);
}

bool spt_table_resize(struct spt_cache *cache, struct spt_array *table, u32 nr);
int spt_chunk_take(struct spt_cache *cache, u32 lowest, enum spt_chunk_use use);
int spt_chunk_take_pair(struct spt_cache *cache, enum spt_chunk_use use);
void spt_chunks_release(struct spt_cache *cache, enum spt_chunk_use use);

#endif /* SOFTPT_JIT_MEMORY_H */
