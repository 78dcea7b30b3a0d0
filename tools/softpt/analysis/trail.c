// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "selection.h"
#include "trail.h"

#define MAX_STACK_LINES	256
/* Following each block is slow, and only the last matter.  A branch takes a few bytes at most. */
#define TAIL_SIZE	(2 * MIB)

/* A branch as it is noted while the thread runs, which has to be quick. */
struct hop {
	struct block *from, *to;	/* @to is NULL if nothing ran there */
	u64 from_ip, to_ip, times;
};

struct walker {
	struct trail *trail;	/* once the thread has one */
	struct block *branch;	/* taken, to a destination that is still to come */
	u64 branch_ip;
	u64 seen;		/* the thread's count of instructions after the last block */
	u64 trailed;		/* and when its trail was made */
	struct stack_lines abandoned;
	u64 abandoned_for;	/* the ID of the frame that began the next stack */
	u64 bottom_id;
	u64 first_ns;
	size_t next, count;
	struct hop hops[];
};

static size_t max_hops;
static struct trails trails;
static DECLARE_VECTOR(int, followed);	/* processes that end before the tail */
static int slot;

static struct spot spot_at(const struct thread *thread, u64 address)
{
	const struct mapping *mapping = space_mapping(thread->stack.space, address);

	if (!mapping)
		return (struct spot){ .address = address };
	return (struct spot){ address, space_place(thread->stack.space, address).function,
			      mapping->binary, address - mapping->start + mapping->offset };
}

static struct spot spot_in(const struct block *block, u64 address, u64 skip)
{
	return (struct spot){ address, block->function, block->binary, block->offset + skip };
}

static void add_line(struct stack_lines *lines, struct stack_line line)
{
	if (lines->len < MAX_STACK_LINES)
		*vector_push(lines) = line;
	else
		lines->deeper++;
}

/* @ip is where the top frame is. */
static void list_frames(struct stack_lines *lines, const struct thread *thread,
			const struct frames *frames, u64 ip)
{
	bool interrupted = false;

	lines->len = 0;
	lines->deeper = 0;
	lines->whole = frames->len && frames->at[0].entered;
	for (size_t depth = frames->len; depth--;) {
		const struct frame *frame = &frames->at[depth];
		struct spot spot = spot_at(thread, ip);

		/* A jump to nowhere has left the frames as they were. */
		if (!spot.function && !lines->len) {
			add_line(lines, (struct stack_line){ .spot = spot });
			spot = spot_at(thread, thread->unfinished_ip);
		}
		if (spot.function != frame->function)
			spot = (struct spot){ .function = frame->function };
		if (!frame->hidden || !lines->len)
			add_line(lines, (struct stack_line){ spot, interrupted, false });
		if (frame->tail && frame->site)
			add_line(lines, (struct stack_line){
				spot_in(frame->site, frame->site_ip, block_last(frame->site)),
				.replaced = true });
		interrupted = frame->interjected;
		ip = interrupted ? frame->resume_at : frame->call_site;
	}
}

/* A smashed return address starts a new stack, but the one before is what explains it. */
static void note_stray(struct thread *thread, struct walker *walker)
{
	const struct stack *stack = &thread->stack;
	const struct frames *last;

	walker->bottom_id = stack_top(stack)->id;
	if (!stack->parked->len || stack_top(stack)->tail ||
	    walker->branch->function->role != ROLE_PLAIN)
		return;
	last = &stack->parked->at[stack->parked->len - 1];
	if (last->at[last->len - 1].function != walker->branch->function)
		return;
	list_frames(&walker->abandoned, thread, last, walker->branch_ip);
	walker->abandoned_for = stack_top(stack)->id;
}

static void land(struct thread *thread, struct walker *walker, struct block *to, u64 address)
{
	struct hop *last = &walker->hops[(walker->next ?: max_hops) - 1];

	if (thread->stack.frames.len == 1 && stack_top(&thread->stack)->id != walker->bottom_id)
		note_stray(thread, walker);
	if (walker->count && last->from_ip == walker->branch_ip && last->to_ip == address) {
		last->times++;
	} else {
		walker->hops[walker->next++] = (struct hop){
			walker->branch, to, walker->branch_ip, address, 1 };
		walker->next = walker->next == max_hops ? 0 : walker->next;
		walker->count += walker->count < max_hops;
	}
	walker->branch = NULL;
}

/* Forgets the branches if the thread has run unseen since. */
static struct walker *walker_of(struct thread *thread)
{
	struct walker *walker = thread->data[slot];

	if (!walker) {
		walker = zalloc(sizeof(*walker) + max_hops * sizeof(struct hop));
		walker->first_ns = thread->ns;
		thread->data[slot] = walker;
	}
	if (walker->seen != thread->instructions) {
		walker->branch = NULL;
		walker->count = 0;
	}
	return walker;
}

static void run_block(struct thread *thread, struct block *block, u64 address, bool taken)
{
	struct walker *walker = walker_of(thread);

	if (walker->branch)
		land(thread, walker, block, address);
	walker->seen = thread->instructions + block->instructions;
	if (block->end == BLOCK_FALLS || (block->end == BLOCK_CONDITIONAL && !taken))
		return;
	walker->branch = block;
	walker->branch_ip = address + block_last(block);
}

static void pause_thread(struct thread *thread, enum pause why)
{
	struct walker *walker = walker_of(thread);

	if (walker->branch && why == PAUSE_INTERRUPT)
		land(thread, walker, NULL, thread->last_ip);
	walker->branch = NULL;
}

static void list_branches(struct trail *trail, const struct thread *thread,
			  const struct walker *walker)
{
	trail->branches.len = 0;
	for (size_t i = max_hops - walker->count; i < max_hops; i++) {
		const struct hop *hop = &walker->hops[(walker->next + i) % max_hops];

		*vector_push(&trail->branches) = (struct branch){
			.from = spot_in(hop->from, hop->from_ip, block_last(hop->from)),
			.to = hop->to ? spot_in(hop->to, hop->to_ip, 0) : spot_at(thread, hop->to_ip),
			.kind = hop->from->end,
			.times = hop->times,
		};
	}
}

/* Each trail of a thread replaces the one before. */
static void make_trail(struct thread *thread, bool lost)
{
	const struct frames *frames = &thread->stack.frames;
	struct walker *walker = walker_of(thread);
	struct trail *trail;

	if (walker->trailed == thread->instructions)
		return;
	if (!walker->trail) {
		walker->trail = zalloc(sizeof(*trail));
		*vector_push(&trails) = walker->trail;
	}
	trail = walker->trail;
	trail->pid = thread->pid;
	trail->tid = thread->tid;
	trail->command = thread->command;
	trail->first_ns = walker->first_ns;
	trail->ns = thread->ns;
	trail->lost = lost;
	list_frames(&trail->stack, thread, frames, thread->last_ip);
	list_branches(trail, thread, walker);

	trail->abandoned.len = 0;
	if (frames->len && frames->at[0].id == walker->abandoned_for)
		vector_each(line, &walker->abandoned)
			*vector_push(&trail->abandoned) = *line;
	trail->abandoned.deeper = walker->abandoned.deeper;
	trail->abandoned.whole = walker->abandoned.whole;

	/* What comes next does not follow on from this. */
	walker->trailed = thread->instructions;
	walker->branch = NULL;
	walker->count = 0;
}

static void leave_selection(struct thread *thread)
{
	make_trail(thread, false);
}

static void end(struct thread *thread, enum ending why)
{
	/* The program that it starts has the same ID, and is where the thread got to. */
	if (why != END_EXEC && !thread->muted)
		make_trail(thread, why == END_GAP);
}

static void release(struct thread *thread)
{
	struct walker *walker = thread->data[slot];

	if (walker)
		free(walker->abandoned.at);
	free(walker);
}

static bool is_followed(const struct thread *thread)
{
	vector_each(pid, &followed)
		if (*pid == thread->pid)
			return true;
	return false;
}

/* The last branches of this process are wanted, though so much trace comes after its end. */
void trails_follow(int pid, u64 later_bytes)
{
	if (later_bytes > TAIL_SIZE / 2)
		*vector_push(&followed) = pid;
}

void trails_begin(size_t branches)
{
	static struct observer observer = {
		.block = run_block,
		.needs_blocks = is_followed,
		.pause = pause_thread,
		.end = end,
		.release = release,
	};

	max_hops = branches;
	observer.block_tail = selection_is_made() ? 0 : TAIL_SIZE;
	slot = model_observe(&observer);
	selection_on_leaving(leave_selection);
}

static int latest_first(const void *a, const void *b)
{
	return compare_u64((*(struct trail **)b)->ns, (*(struct trail **)a)->ns);
}

struct trails trails_finish(void)
{
	vector_sort(&trails, latest_first);
	return trails;
}
