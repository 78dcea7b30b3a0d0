// SPDX-License-Identifier: GPL-2.0
#include <stdint.h>
#include <string.h>

#include "sequences.h"
#include "util/alloc.h"
#include "walk.h"

#define SLOT_BITS	16
#define ARENA_SIZE	(32 * MIB)
#define MAX_BLOCKS	512
#define MAX_SEQUENCE_SIZE \
	(sizeof(struct sequence) + MAX_BLOCKS * (sizeof(struct run) + sizeof(struct counted_block)))
/* A slot's key has the graph's epoch above the 48 bits of a pointer. */
#define EPOCH_SHIFT	48
#define EPOCHS		(1ULL << (64 - EPOCH_SHIFT))
/* While the cache misses too often, this much is walked without it each time. */
#define SKIPPED_BYTES	(2 * SEQUENCE_BYTES)

struct sequence_slot {
	u64 bytes[SEQUENCE_WORDS];
	u64 from;			/* 0 if the slot is free */
	struct vertex *to;
	struct sequence *sequence;
	u32 last_ip;			/* its low half, if @has_tip */
	u16 instructions;
	u8 size;			/* how many of @bytes it takes */
	u8 calls : 7, has_tip : 1;
} __aligned(64);

/* A vertex does not outlast its process, but a block does. */
struct counted_block {
	struct block *block;
	bool taken;
};

static struct counted_block *blocks_of(struct sequence *sequence)
{
	return (void *)(sequence->runs + sequence->count);
}

static size_t size_of(const struct sequence *sequence)
{
	return sizeof(*sequence) + sequence->count * sizeof(struct run) +
	       sequence->blocks * sizeof(struct counted_block);
}

struct sequences *sequences_new(void)
{
	struct sequences *sequences = zalloc(sizeof(*sequences));

	sequences->slots = zalloc_table(sizeof(*sequences->slots) << SLOT_BITS);
	sequences->arena = zalloc_huge(ARENA_SIZE);
	sequences->first_epoch = 1;
	return sequences;
}

/* Adds the hits so far to the counts of the blocks. */
void sequences_count(struct sequences *sequences)
{
	for (size_t at = 0; at < sequences->used;) {
		struct sequence *sequence = (void *)sequences->arena + at;
		const struct counted_block *counted = blocks_of(sequence);

		for (u32 i = 0; i < sequence->blocks; i++) {
			counted[i].block->runs += sequence->hits;
			counted[i].block->taken += counted[i].taken * sequence->hits;
		}
		sequence->hits = 0;
		at += size_of(sequence);
	}
}

/* No run may refer to a sequence any longer. */
void sequences_clear(struct sequences *sequences)
{
	sequences_count(sequences);
	memset(sequences->slots, 0, sizeof(*sequences->slots) << SLOT_BITS);
	sequences->first_epoch = sequences->last_epoch + 1;
	sequences->used = 0;
	sequences->full = false;
}

struct key {
	u64 bytes[SEQUENCE_WORDS];
	u64 from, hash;
};

static __always_inline void make_key(struct key *key, const u8 *pos, const struct vertex *from,
				     u64 epoch)
{
	static const u64 primes[SEQUENCE_WORDS] = {
		0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9, 0x85ebca77c2b2ae63, 0x27d4eb2f165667c5,
	};

	key->from = (unsigned long)from | epoch << EPOCH_SHIFT;
	key->hash = key->from * 0x9e3779b97f4a7c15;
#pragma GCC unroll 4
	for (int i = 0; i < SEQUENCE_WORDS; i++) {
		memcpy(&key->bytes[i], pos + 8 * i, 8);
		key->hash += key->bytes[i] * primes[i];
	}
}

/* A key may be in either of two slots. */
static __always_inline struct sequence_slot *slot_of(const struct sequences *sequences,
						     const struct key *key, int way)
{
	return &sequences->slots[key->hash >> (64 - SLOT_BITS) ^ way];
}

static __always_inline bool has_key(const struct sequence_slot *slot, const struct key *key)
{
	u64 difference = slot->from ^ key->from;

#pragma GCC unroll 4
	for (int i = 0; i < SEQUENCE_WORDS; i++)
		difference |= slot->bytes[i] ^ key->bytes[i];
	return !difference;
}

/*
 * What a TIP means depends on the last one's address.  That is no part of a key, so a sequence
 * starts and ends only where the upper half of it is that of the vertex.
 */
static bool is_between_sequences(const struct decoder *decoder)
{
	return decoder->tnt == NO_TNT && decoder->bits == decoder->ip_bits &&
	       !((decoder->last_ip ^ decoder->ip) >> 32);
}

/* Returns the vertex at which there are no more hits. */
static struct vertex *follow_hits(struct decoder *decoder, struct graph *graph, struct runs *runs)
{
	struct vertex *at = graph_vertex(graph, decoder->ip, decoder->ip_bits);
	const struct sequences *sequences = runs->sequences;
	const u8 *pos = decoder->pos, *last = decoder->end - SEQUENCE_BYTES;
	struct run *run = runs->next;
	bool counted = runs->detail == RUNS_COUNTED;
	u32 last_ip = decoder->last_ip;
	u64 epoch = graph->epoch, instructions = 0;

	for (; pos <= last && run < runs->end; run++) {
		const struct sequence_slot *slot;
		struct key key;

		make_key(&key, pos, at, epoch);
		slot = slot_of(sequences, &key, 0);
		if (unlikely(!has_key(slot, &key))) {
			slot = slot_of(sequences, &key, 1);
			if (!has_key(slot, &key))
				break;
		}
		*run = (struct run){ .first = at, .sequence = slot->sequence,
				     .instructions = slot->instructions, .is_sequence = true };
		/* Copying all of them needs no branch. */
		memcpy(returns_room(decoder), slot->sequence->returns, RETURNS_SLACK * sizeof(u64));
		decoder->top += slot->calls;
		if (counted)
			slot->sequence->hits++;
		instructions += slot->instructions;
		last_ip = slot->has_tip ? slot->last_ip : last_ip;
		pos += slot->size;
		at = slot->to;
	}
	if (run == runs->next)
		return at;
	admission_hits(&runs->sequences->admission, run - runs->next);
	runs->next = run;
	runs->instructions += instructions;
	decoder->pos = pos;
	decoder->ip = at->address;
	decoder->last_ip = at->address >> 32 << 32 | last_ip;
	decoder->idle = 0;
	walk_has_branched(decoder);
	return at;
}

/* The state before a walk that may become a sequence. */
struct start {
	struct key key;
	const struct vertex *at;
	const u8 *pos;
	const struct run *run;
	u64 instructions;
};

/* Returns the size of the shortest TIP among whole TNT, TIP and PAD packets, or 0. */
static unsigned int shortest_tip(const u8 *pos, const u8 *end)
{
	unsigned int shortest = 0;

	for (unsigned int size; pos < end; pos += size ?: *pos == (u8)LONG_TNT ? 8 : 1) {
		size = tip_size(*pos);
		if (size && (!shortest || size < shortest))
			shortest = size;
	}
	return shortest;
}

/* Walks the bytes since @start again, a block at a time.  Returns false if they are too many. */
static bool list_blocks(const struct decoder *decoder, struct graph *graph,
			const struct start *start, struct sequence *sequence)
{
	struct run single[MAX_BLOCKS];
	struct runs runs = { .next = single, .end = single + MAX_BLOCKS, .detail = RUNS_SINGLE };
	struct decoder again = {
		.pos = start->pos,
		.end = decoder->pos,
		.tnt = NO_TNT,
		.ip = start->at->address,
		.last_ip = start->at->address,
		.ip_bits = start->at->bits,
		.bits = start->at->bits,
	};

	walk_branches(&again, graph, &runs, false);
	sequence->blocks = runs.next - single;
	for (u32 i = 0; i < sequence->blocks; i++)
		blocks_of(sequence)[i] =
			(struct counted_block){ single[i].last->block, single[i].taken };
	return runs.next < runs.end;
}

/* Makes a sequence of the walk since @start, if that can be one and has come often enough. */
static void add_sequence(struct decoder *decoder, struct graph *graph, struct runs *runs,
			 const struct start *start)
{
	struct sequences *sequences = runs->sequences;
	struct sequence_slot *slot = slot_of(sequences, &start->key, 0);
	struct sequence_slot *other = slot_of(sequences, &start->key, 1);
	struct sequence *sequence = (void *)sequences->arena + sequences->used;
	u64 count = runs->next - start->run, calls = decoder->top - decoder->mark;
	u64 instructions = runs->instructions - start->instructions;
	unsigned int tip;

	/* If both are taken, a bit that is as good as random chooses. */
	if (slot->from && (!other->from || sequences->used & 64))
		slot = other;
	if (!admission_miss(&sequences->admission, start->key.hash, slot->from) || !count ||
	    !is_between_sequences(decoder) || decoder->mark == NO_MARK || calls > RETURNS_SLACK ||
	    count > MAX_BLOCKS || instructions > UINT16_MAX)
		return;
	tip = shortest_tip(start->pos, decoder->pos);
	sequences->full |= sequences->used + MAX_SEQUENCE_SIZE > ARENA_SIZE;
	/* A TIP of three bytes depends on more than the upper half of the last address. */
	if (tip == 3 || sequences->full)
		return;

	*sequence = (struct sequence){ .count = count };
	if (runs->detail == RUNS_COUNTED && !list_blocks(decoder, graph, start, sequence))
		return;
	sequences->used += size_of(sequence);
	memcpy(sequence->returns, decoder->returns + decoder->mark, calls * sizeof(u64));
	memcpy(sequence->runs, start->run, count * sizeof(struct run));
	*slot = (struct sequence_slot){
		.from = start->key.from,
		.to = graph_vertex(graph, decoder->ip, decoder->ip_bits),
		.sequence = sequence,
		.last_ip = decoder->last_ip,
		.instructions = instructions,
		.size = decoder->pos - start->pos,
		.calls = calls,
		.has_tip = !!tip,
	};
	memcpy(slot->bytes, start->key.bytes, sizeof(slot->bytes));
}

/* Walks at most @size bytes without the cache. */
static enum event walk_some(struct decoder *decoder, struct graph *graph, struct runs *runs,
			    u64 size)
{
	const u8 *end = decoder->end;
	enum event event;

	decoder->end = decoder->pos + min_u64(size, end - decoder->pos);
	event = walk_branches(decoder, graph, runs, false);
	decoder->end = end;
	return event;
}

/* Returns false if the graph can have no entries for now. */
static bool has_epoch(struct sequences *sequences, struct graph *graph)
{
	if (graph->epoch >= sequences->first_epoch)
		return true;
	if (sequences->last_epoch + 1 - sequences->first_epoch == EPOCHS) {
		sequences->full = true;
		return false;
	}
	graph->epoch = ++sequences->last_epoch;
	return true;
}

/* As walk_branches(), but some of the runs are sequences.  Not for RUNS_SINGLE. */
enum event sequences_walk(struct decoder *decoder, struct graph *graph, struct runs *runs)
{
	struct sequences *sequences = runs->sequences;

	if (!has_epoch(sequences, graph))
		return walk_branches(decoder, graph, runs, false);
	for (;;) {
		bool tries = is_between_sequences(decoder) && admission_tries(&sequences->admission);
		struct start start;
		enum event event;

		if (tries)
			start.at = follow_hits(decoder, graph, runs);
		if (runs->next == runs->end)
			return EVENT_NONE;
		if (decoder->end - decoder->pos < SEQUENCE_BYTES)
			return walk_branches(decoder, graph, runs, false);

		start.pos = decoder->pos;
		start.run = runs->next;
		start.instructions = runs->instructions;
		decoder->mark = decoder->top;
		event = walk_some(decoder, graph, runs, tries ? SEQUENCE_BYTES : SKIPPED_BYTES);
		if (event || decoder->pos == start.pos || runs->next == runs->end)
			return event;
		if (tries) {
			make_key(&start.key, start.pos, start.at, graph->epoch);
			add_sequence(decoder, graph, runs, &start);
		}
	}
}
