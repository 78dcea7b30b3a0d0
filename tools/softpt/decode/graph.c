// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>

#include "graph.h"
#include "util/alloc.h"

#define PAGE_BITS	10
#define SLAB_VERTICES	255
#define CACHE_LINE	64

struct slab {
	struct vertex vertices[SLAB_VERTICES];
	struct slab *older;
} __aligned(CACHE_LINE);

/* The pages from @first to @last.  Those in the tree are single ones. */
struct page {
	u64 first, last;
	struct vertex *vertices;
};

static size_t bucket_count(const struct graph *graph)
{
	return 1ULL << (64 - graph->shift);
}

void graph_init(struct graph *graph, struct blocks *blocks, typeof(graph->read) read)
{
	*graph = (struct graph){ .read = read, .blocks = blocks, .shift = 64 - 6 };
	graph->buckets = zalloc(bucket_count(graph) * sizeof(*graph->buckets));
}

void graph_release(struct graph *graph)
{
	for (struct slab *slab = graph->slabs, *older; slab; slab = older) {
		older = slab->older;
		free(slab);
	}
	tdestroy(graph->pages, free);
	free(graph->buckets);
}

static void insert(struct graph *graph, struct vertex *vertex)
{
	struct vertex **bucket = graph_bucket(graph, vertex->address);

	vertex->same_hash = *bucket;
	*bucket = vertex;
}

static void grow(struct graph *graph)
{
	struct vertex **old = graph->buckets;
	size_t count = bucket_count(graph);

	graph->shift -= 2;
	graph->buckets = zalloc(bucket_count(graph) * sizeof(*graph->buckets));
	for (size_t i = 0; i < count; i++) {
		for (struct vertex *vertex = old[i], *next; vertex; vertex = next) {
			next = vertex->same_hash;
			insert(graph, vertex);
		}
	}
	free(old);
}

/* For graph_vertex(). */
struct vertex *graph_add(struct graph *graph, u64 address, u8 bits)
{
	size_t index = graph->count++ % SLAB_VERTICES;
	struct vertex *vertex;

	if (!index) {
		struct slab *slab = must(aligned_alloc(CACHE_LINE, sizeof(*slab)));

		slab->older = graph->slabs;
		graph->slabs = slab;
	}
	if (graph->count > bucket_count(graph) / 2)
		grow(graph);
	vertex = &graph->slabs->vertices[index];
	*vertex = (struct vertex){ .address = address, .bits = bits, .end = VERTEX_BLANK };
	insert(graph, vertex);
	return vertex;
}

static int compare_pages(const void *left, const void *right)
{
	const struct page *a = left, *b = right;

	return (a->first > b->last) - (a->last < b->first);
}

static void add_to_page(struct graph *graph, struct vertex *vertex)
{
	struct page key = { vertex->address >> PAGE_BITS, vertex->address >> PAGE_BITS, NULL };
	struct page **slot = must(tsearch(&key, &graph->pages, compare_pages));

	if (*slot == &key) {
		*slot = zalloc(sizeof(key));
		**slot = key;
	}
	vertex->same_page = (*slot)->vertices;
	(*slot)->vertices = vertex;
}

void vertex_set_block(struct vertex *vertex, struct block *block)
{
	vertex->block = block;
	vertex->function = block->function;
	vertex->last = block_last(block);
	vertex->size = block->size;
	vertex->instructions = block->instructions;
	vertex->end = block->end;
}

/* Returns whether @vertex has its block now. */
bool graph_fill(struct graph *graph, struct vertex *vertex)
{
	u64 mask = vertex->bits == 64 ? ~0ULL : ~0U, after;
	struct block *block;

	if (vertex->end != VERTEX_BLANK)
		return true;
	block = graph->read(graph, vertex->address, vertex->bits, &vertex->entry);
	if (!block)
		return false;
	vertex_set_block(vertex, block);
	add_to_page(graph, vertex);
	after = vertex->address + block->size;
	vertex->next[0] = NULL;
	vertex->next[1] = NULL;
	if (block->end <= BLOCK_CONDITIONAL)
		vertex->next[0] = graph_vertex(graph, after & mask, vertex->bits);
	if (block->end <= BLOCK_CALL)
		vertex->next[1] = graph_vertex(graph, (after + block->displacement) & mask,
					       vertex->bits);
	return true;
}

/* The code from @start up to @end has changed.  Its neighbours are decoded again too. */
void graph_forget(struct graph *graph, u64 start, u64 end)
{
	struct page range = { (start - min_u64(start, BLOCK_MAX_SIZE)) >> PAGE_BITS,
			      (end - 1) >> PAGE_BITS, NULL }, **found;

	while ((found = tfind(&range, &graph->pages, compare_pages))) {
		struct page *page = *found;

		for (struct vertex *vertex = page->vertices; vertex; vertex = vertex->same_page) {
			vertex->end = VERTEX_BLANK;
			vertex->function = NULL;
		}
		graph->epoch = 0;
		tdelete(page, &graph->pages, compare_pages);
		free(page);
	}
}
