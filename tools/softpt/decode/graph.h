/* SPDX-License-Identifier: GPL-2.0 */
/* The blocks of one address space, each decoded once and linked to those that can follow it. */
#ifndef SOFTPT_GRAPH_H
#define SOFTPT_GRAPH_H

#include "block.h"

/* A vertex's @end until it is needed, and again once its code has changed. */
#define VERTEX_BLANK 0xff

/* An address that control can reach.  It lasts as long as the graph, so links never dangle. */
struct vertex {
	u64 address;
	struct vertex *next[2];	/* behind the block, and at the target of a direct branch */
	struct function *function;
	struct block *block;
	u16 last;		/* block_last(); this and the next three are copies, for speed */
	u16 size;
	u8 instructions;
	u8 end;
	u8 bits;
	bool entry;		/* its function starts here */
	struct vertex *same_hash, *same_page;
};

struct graph {
	/* The block at @address, or NULL if its code is unavailable. */
	struct block *(*read)(struct graph *graph, u64 address, u8 bits, bool *entry);
	struct blocks *blocks;
	struct vertex **buckets;
	unsigned int shift;
	size_t count;
	void *pages;		/* a search tree of the vertices that are not blank */
	struct slab *slabs;
	u64 epoch;		/* for sequences.c; 0 again when code has changed */
};

void graph_init(struct graph *graph, struct blocks *blocks, typeof(graph->read) read);
void graph_release(struct graph *graph);
struct vertex *graph_add(struct graph *graph, u64 address, u8 bits);
bool graph_fill(struct graph *graph, struct vertex *vertex);
void graph_forget(struct graph *graph, u64 start, u64 end);
void vertex_set_block(struct vertex *vertex, struct block *block);

static inline struct vertex **graph_bucket(const struct graph *graph, u64 address)
{
	return &graph->buckets[address * 0x9e3779b97f4a7c15 >> graph->shift];
}

static inline struct vertex *graph_vertex(struct graph *graph, u64 address, u8 bits)
{
	for (struct vertex *vertex = *graph_bucket(graph, address); vertex; vertex = vertex->same_hash)
		if (likely(vertex->address == address && vertex->bits == bits))
			return vertex;
	return graph_add(graph, address, bits);
}

#endif
