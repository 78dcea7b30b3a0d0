// SPDX-License-Identifier: GPL-2.0
/* A report spends most of its time here, so TNT and TIP packets are read in place. */
#include <string.h>

#include "walk.h"

/* Direct jumps use no trace, so one that closes a loop would keep the decoder busy for ever. */
#define MAX_IDLE_BLOCKS 1000000

/* A copy of what changes with each block, which the compiler keeps in registers. */
struct walker {
	const u8 *pos;
	u64 tnt;
	struct vertex *at;
	struct run *run;	/* the open one; only its @first is set */
	u32 instructions;	/* in it */
	enum run_detail detail;
	struct runs *runs;
};

static __always_inline u64 load(const u8 *bytes)
{
	u64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static __always_inline void close_run(struct walker *w, const struct vertex *last, bool taken)
{
	w->run->last = last;
	w->run->instructions = w->instructions;
	w->run->taken = w->detail == RUNS_SINGLE && taken;
	w->run->is_sequence = false;
	w->runs->instructions += w->instructions;
	w->instructions = 0;
	w->run++;
}

/* The block at hand has run.  Returns false if that leaves no room for another. */
static __always_inline bool move(struct walker *w, struct vertex *to, bool taken, bool ends_run)
{
	struct vertex *from = w->at;

	w->instructions += from->instructions;
	if (w->detail == RUNS_COUNTED) {
		from->block->runs++;
		from->block->taken += taken;
	}
	w->at = to;
	if (!ends_run && w->detail != RUNS_SINGLE && likely(to->function == from->function))
		return true;
	close_run(w, from, taken);
	if (unlikely(w->run == w->runs->end))
		return false;
	w->run->first = to;
	return true;
}

static __always_inline void push_return(struct decoder *decoder, const struct vertex *call)
{
	*returns_room(decoder) = call->address + call->size;
	decoder->top++;
}

/* As move(), for a block that needs no packet. */
static __always_inline bool move_directly(struct walker *w, struct decoder *decoder)
{
	struct vertex *at = w->at;

	if (at->end != BLOCK_CALL)
		return move(w, at->next[1], false, false);
	/* A call to the next instruction only fetches its address. */
	if (likely(at->next[1]->address != at->address + at->size))
		push_return(decoder, at);
	return move(w, at->next[1], false, true);
}

/* Returns whether there are TNT bits now, or else a whole TIP comes next. */
static __always_inline bool refill(struct walker *w, const u8 *end)
{
	while (likely(w->pos < end)) {
		u64 word = load(w->pos), bits;

		if (word & 1)
			return tip_size(word) && w->pos + tip_size(word) <= end;
		if (likely((u8)word > 2)) {
			bits = (u8)word >> 1;
			w->pos++;
		} else if ((u16)word == LONG_TNT && word >> 17 && w->pos + 8 <= end) {
			bits = word >> 16;
			w->pos += 8;
		} else if (!(u8)word) {
			w->pos++;
			continue;
		} else {
			return false;
		}
		w->tnt = (bits << 1 | 1) << __builtin_clzll(bits);
		return true;
	}
	return false;
}

static __always_inline bool take_bit(struct walker *w)
{
	bool bit = w->tnt >> 63;

	w->tnt <<= 1;
	return bit;
}

static __always_inline struct vertex *take_tip(struct walker *w, struct decoder *decoder,
					       struct graph *graph)
{
	decoder->last_ip = expand_ip(decoder->last_ip, *w->pos >> 5, load(w->pos + 1));
	w->pos += tip_size(*w->pos);
	return graph_vertex(graph, decoder->last_ip, decoder->bits);
}

static __always_inline struct walker start(struct decoder *decoder, struct graph *graph,
					   struct runs *runs, enum run_detail detail)
{
	struct walker w = {
		.pos = decoder->pos,
		.tnt = decoder->tnt,
		.at = graph_vertex(graph, decoder->ip, decoder->ip_bits),
		.run = runs->next,
		.detail = detail,
		.runs = runs,
	};

	w.run->first = w.at;
	return w;
}

static __always_inline enum event finish(struct walker *w, struct decoder *decoder,
					 const struct vertex *last, enum event event)
{
	if (w->instructions)
		close_run(w, last, false);
	w->runs->next = w->run;
	decoder->pos = w->pos;
	decoder->tnt = w->tnt;
	decoder->ip = w->at->address;
	decoder->ip_bits = w->at->bits;
	if (event == EVENT_NO_CODE || event == EVENT_MISMATCH)
		decoder->event_ip = decoder->ip;
	return event;
}

static __always_inline enum event walk(struct decoder *decoder, struct graph *graph,
				       struct runs *runs, enum run_detail detail, bool one)
{
	struct walker w = start(decoder, graph, runs, detail);
	const u8 *end = decoder->end;
	struct vertex *last = NULL, *to;
	u32 idle = decoder->idle;
	enum event event = EVENT_NONE;

	if (w.tnt == NO_TNT && !refill(&w, end))
		goto out;
	for (;;) {
		struct vertex *at = w.at;
		bool room, taken;

		if (likely(at->end == BLOCK_CONDITIONAL)) {
			if (unlikely(w.tnt == NO_TNT))
				goto mismatch;
			taken = take_bit(&w);
			room = move(&w, at->next[taken], taken, false);
		} else if (at->end <= BLOCK_CALL) {
			if (unlikely(++idle > MAX_IDLE_BLOCKS))
				goto mismatch;
			last = at;
			if (likely(move_directly(&w, decoder)))
				continue;
			break;
		} else if (at->end == BLOCK_RETURN && w.tnt != NO_TNT) {
			if (unlikely(!decoder->top && decoder->missed_calls)) {
				event = EVENT_RETURN_UNKNOWN;
				break;
			}
			if (unlikely(!decoder->top || !take_bit(&w)))
				goto mismatch;
			if (decoder->top == decoder->mark)
				decoder->mark = NO_MARK;
			to = graph_vertex(graph, decoder->returns[--decoder->top], at->bits);
			room = move(&w, to, false, true);
		} else if (likely(at->end != VERTEX_BLANK)) {
			/* Hardware may hold a TIP back until its TNT packet is full. */
			if (unlikely(w.tnt != NO_TNT) &&
			    (!tip_size(*w.pos) || w.pos + tip_size(*w.pos) > end))
				break;
			if (at->end == BLOCK_INDIRECT_CALL)
				push_return(decoder, at);
			to = take_tip(&w, decoder, graph);
			room = move(&w, to, false, at->end != BLOCK_INDIRECT_JUMP);
		} else {
			if (graph_fill(graph, at))
				continue;
			event = EVENT_NO_CODE;
			break;
		}
		last = at;
		idle = 0;
		if (one) {
			event = EVENT_TIME;
			break;
		}
		if (unlikely(!room) || (w.tnt == NO_TNT && !refill(&w, end)))
			break;
	}
out:
	decoder->idle = idle;
	if (last)
		walk_has_branched(decoder);
	return finish(&w, decoder, last, event);
mismatch:
	event = EVENT_MISMATCH;
	goto out;
}

/*
 * Follows TNT and TIP packets until another kind comes, or the input or the room ends.  With @one,
 * it returns EVENT_TIME after one branch.
 */
enum event walk_branches(struct decoder *decoder, struct graph *graph, struct runs *runs, bool one)
{
	if (one || runs->detail == RUNS_SINGLE)
		return walk(decoder, graph, runs, runs->detail, one);
	if (runs->detail == RUNS_COUNTED)
		return walk(decoder, graph, runs, RUNS_COUNTED, false);
	return walk(decoder, graph, runs, RUNS_LONG, false);
}

/* The part of the block at hand that lies before @ip, if it has an instruction there. */
static bool cut_block(struct walker *w, struct graph *graph, u64 ip)
{
	struct vertex *cut = &w->runs->cut;
	struct block *block;

	if (ip - w->at->address >= w->at->size)
		return false;
	block = block_cut(graph->blocks, w->at->block, ip - w->at->address);
	if (!block)
		return false;
	*cut = *w->at;
	vertex_set_block(cut, block);
	w->at = cut;
	return true;
}

/* If no packet's branch has taken the time, the first direct one does. */
static bool takes_time(const struct decoder *decoder, const struct vertex *vertex)
{
	return vertex->end != BLOCK_FALLS && decoder->clock.tsc != decoder->tsc;
}

/* Whether decoder->event_ip is reached with no packet, as far as the code is known. */
bool walk_can_reach_interrupt(const struct decoder *decoder, struct graph *graph)
{
	struct vertex *at = graph_vertex(graph, decoder->ip, decoder->ip_bits);

	for (int left = MAX_IDLE_BLOCKS; left; left--, at = at->next[1]) {
		if (!graph_fill(graph, at) || decoder->event_ip - at->address < at->size)
			return true;
		if (at->end > BLOCK_CALL || at->end == BLOCK_CONDITIONAL)
			break;
	}
	return false;
}

/* In user mode, where such an instruction faults, it never is. */
bool walk_interrupt_is_vm_entry(const struct decoder *decoder, struct graph *graph)
{
	struct vertex *at;

	if (!(decoder->event_ip >> 63))
		return false;
	at = graph_vertex(graph, decoder->event_ip, decoder->ip_bits);
	return graph_fill(graph, at) && at->instructions == 1 && at->block->enters_vm;
}

/* Runs up to decoder->event_ip.  Call this and the next again after EVENT_FULL or EVENT_TIME. */
enum event walk_to_interrupt(struct decoder *decoder, struct graph *graph, struct runs *runs)
{
	struct walker w = start(decoder, graph, runs, runs->detail);
	struct vertex *last = NULL;

	while (w.at->address != decoder->event_ip) {
		if (!graph_fill(graph, w.at))
			return finish(&w, decoder, last, EVENT_NO_CODE);
		if (cut_block(&w, graph, decoder->event_ip)) {
			move(&w, w.at, false, true);
			break;
		}
		if (w.at->end > BLOCK_CALL || w.at->end == BLOCK_CONDITIONAL ||
		    ++decoder->idle > MAX_IDLE_BLOCKS)
			return finish(&w, decoder, last, EVENT_MISMATCH);
		last = w.at;
		if (!move_directly(&w, decoder))
			return finish(&w, decoder, last, EVENT_FULL);
		if (takes_time(decoder, last))
			return finish(&w, decoder, last, EVENT_TIME);
	}
	return finish(&w, decoder, last, EVENT_INTERRUPT);
}

/* Runs up to and including the branch that a TIP.PGD stands for.  @target may be NULL. */
enum event walk_to_exit(struct decoder *decoder, struct graph *graph, struct runs *runs,
			const u64 *target)
{
	struct walker w = start(decoder, graph, runs, runs->detail);

	for (struct vertex *last = NULL;;) {
		struct vertex *at = w.at;
		bool conditional;

		if (!graph_fill(graph, at))
			return finish(&w, decoder, last, EVENT_NO_CODE);
		conditional = at->end == BLOCK_CONDITIONAL;
		/* Erratum SKL014: a direct branch out of the filters may not give its target. */
		if (conditional || at->end > BLOCK_CALL || (!target && at->block->leaves_filters) ||
		    (target && at->end != BLOCK_FALLS && at->next[1]->address == *target)) {
			move(&w, at, conditional && (!target || *target == at->next[1]->address), true);
			return finish(&w, decoder, at, EVENT_DISABLE);
		}
		if (++decoder->idle > MAX_IDLE_BLOCKS)
			return finish(&w, decoder, last, EVENT_MISMATCH);
		last = at;
		if (!move_directly(&w, decoder))
			return finish(&w, decoder, last, EVENT_FULL);
		if (takes_time(decoder, last))
			return finish(&w, decoder, last, EVENT_TIME);
	}
}
