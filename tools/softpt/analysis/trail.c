// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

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
	size_t next, count, room;
	struct hop hops[];
};

static struct trails *trails_of(struct observer *self)
{
	return container_of(self, struct trails, observer);
}

static struct spot spot_at(const struct thread *thread, u64 address)
{
	const struct mapping *mapping = space_mapping(thread->stack.space, address);

	if (!mapping)
		return (struct spot){ .address = address };
	return (struct spot){ address, space_place(thread->stack.space, address).function,
			      mapping->binary, mapping_offset(mapping, address) };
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
	if (!stack->waiting->len || stack_top(stack)->tail ||
	    walker->branch->function->role != ROLE_PLAIN)
		return;
	last = &stack->waiting->at[stack->waiting->len - 1];
	if (last->at[last->len - 1].function != walker->branch->function)
		return;
	list_frames(&walker->abandoned, thread, last, walker->branch_ip);
	walker->abandoned_for = stack_top(stack)->id;
}

static void land(struct thread *thread, struct walker *walker, struct block *to, u64 address)
{
	struct hop *last = &walker->hops[(walker->next ?: walker->room) - 1];

	if (thread->stack.frames.len == 1 && stack_top(&thread->stack)->id != walker->bottom_id)
		note_stray(thread, walker);
	if (walker->count && last->from_ip == walker->branch_ip && last->to_ip == address) {
		last->times++;
	} else {
		walker->hops[walker->next++] = (struct hop){
			walker->branch, to, walker->branch_ip, address, 1 };
		walker->next = walker->next == walker->room ? 0 : walker->next;
		walker->count += walker->count < walker->room;
	}
	walker->branch = NULL;
}

/* Forgets the branches if the thread has run unseen since. */
static struct walker *walker_of(struct observer *self, struct thread *thread)
{
	struct walker *walker = thread->data[self->slot];

	if (!walker) {
		size_t room = trails_of(self)->max_branches;

		walker = zalloc(sizeof(*walker) + room * sizeof(struct hop));
		walker->room = room;
		walker->first_ns = thread->ns;
		thread->data[self->slot] = walker;
	}
	if (walker->seen != thread->instructions) {
		walker->branch = NULL;
		walker->count = 0;
	}
	return walker;
}

static void run_block(struct observer *self, struct thread *thread, struct block *block,
		      u64 address, bool taken)
{
	struct walker *walker = walker_of(self, thread);

	if (walker->branch)
		land(thread, walker, block, address);
	walker->seen = thread->instructions + block->instructions;
	if (block->end == BLOCK_FALLS || (block->end == BLOCK_CONDITIONAL && !taken))
		return;
	walker->branch = block;
	walker->branch_ip = address + block_last(block);
}

static void pause_thread(struct observer *self, struct thread *thread, enum pause why)
{
	struct walker *walker = walker_of(self, thread);

	if (walker->branch && why == PAUSE_INTERRUPT)
		land(thread, walker, NULL, thread->last_ip);
	walker->branch = NULL;
}

static void list_branches(struct trail *trail, const struct thread *thread,
			  const struct walker *walker)
{
	trail->branches.len = 0;
	for (size_t i = walker->room - walker->count; i < walker->room; i++) {
		const struct hop *hop = &walker->hops[(walker->next + i) % walker->room];

		*vector_push(&trail->branches) = (struct branch){
			.from = spot_in(hop->from, hop->from_ip, block_last(hop->from)),
			.to = hop->to ? spot_in(hop->to, hop->to_ip, 0) : spot_at(thread, hop->to_ip),
			.kind = hop->from->end,
			.times = hop->times,
		};
	}
}

/* Each trail of a thread replaces the one before. */
static void make_trail(struct observer *self, struct thread *thread, bool lost)
{
	const struct frames *frames = &thread->stack.frames;
	struct walker *walker = walker_of(self, thread);
	struct trail *trail;

	if (walker->trailed == thread->instructions)
		return;
	if (!walker->trail) {
		walker->trail = zalloc(sizeof(*trail));
		*vector_push(trails_of(self)) = walker->trail;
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

static void leave_selection(struct observer *self, struct thread *thread)
{
	make_trail(self, thread, false);
}

static void end(struct observer *self, struct thread *thread, enum ending why)
{
	/* The program that it starts has the same ID, and is where the thread got to. */
	if (why != END_EXEC && !thread->muted)
		make_trail(self, thread, why == END_GAP);
}

static void release(struct observer *self, struct thread *thread)
{
	struct walker *walker = thread->data[self->slot];

	if (walker)
		free(walker->abandoned.at);
	free(walker);
}

static bool is_followed(struct observer *self, const struct thread *thread)
{
	vector_each(pid, &trails_of(self)->followed)
		if (*pid == thread->pid)
			return true;
	return false;
}

/* The last branches of this process are wanted, though so much trace comes after its end. */
void trails_follow(struct trails *trails, int pid, u64 later_bytes)
{
	if (later_bytes > TAIL_SIZE / 2)
		*vector_push(&trails->followed) = pid;
}

/* After selection_begin(). */
void trails_begin(struct trails *trails, struct recording *recording, size_t branches)
{
	trails->max_branches = branches;
	trails->observer = (struct observer){
		.block = run_block,
		.block_tail = recording->observers.selector ? 0 : TAIL_SIZE,
		.needs_blocks = is_followed,
		.pause = pause_thread,
		.deselect = leave_selection,
		.end = end,
		.release = release,
	};
	recording_observe(recording, &trails->observer);
}

static int latest_first(const void *a, const void *b)
{
	return compare_u64((*(struct trail **)b)->ns, (*(struct trail **)a)->ns);
}

void trails_finish(struct trails *trails)
{
	vector_sort(trails, latest_first);
}
