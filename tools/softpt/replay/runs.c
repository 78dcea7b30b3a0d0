// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "effects.h"
#include "observe.h"
#include "runs.h"

/* Of the nanoseconds that an instruction takes. */
#define FRACTION_BITS 32

static enum transfer transfer_of(const struct vertex *vertex)
{
	static const u8 transfers[] = {
		[BLOCK_FALLS] = TRANSFER_DIRECT,
		[BLOCK_CONDITIONAL] = TRANSFER_DIRECT,
		[BLOCK_JUMP] = TRANSFER_DIRECT,
		[BLOCK_CALL] = TRANSFER_CALL,
		[BLOCK_INDIRECT_JUMP] = TRANSFER_INDIRECT,
		[BLOCK_INDIRECT_CALL] = TRANSFER_CALL,
		[BLOCK_RETURN] = TRANSFER_RETURN,
		[BLOCK_FAR_CALL] = TRANSFER_RESUME,
		[BLOCK_FAR_JUMP] = TRANSFER_INDIRECT,
	};

	return transfers[vertex->end];
}

static struct place place_of(const struct vertex *vertex)
{
	return (struct place){ vertex->address, vertex->function, vertex->entry, false };
}

static __always_inline void set_last(struct thread *thread, const struct vertex *last)
{
	thread->transfer = transfer_of(last);
	thread->last = last->block;
	thread->last_ip = last->address + last->last;
}

/* The slow way from the end of one run to the start of the next.  Returns the top frame there. */
static struct frame *cross_slowly(struct thread *thread, struct frame *top,
				  const struct vertex *from, const struct vertex *to)
{
	thread->stack.frames.len = top + 1 - thread->stack.frames.at;
	set_last(thread, from);
	flow_arrive(thread, place_of(to));
	return stack_top(&thread->stack);
}

/* The time between two readings, as it is shared out by instructions. */
struct shares {
	u64 each;		/* with FRACTION_BITS */
	u64 instructions, ns;	/* so far */
};

static __always_inline u64 take_share(struct shares *shares, u32 instructions)
{
	u64 before = shares->ns;

	shares->instructions += instructions;
	shares->ns = (__uint128_t)shares->instructions * shares->each >> FRACTION_BITS;
	return shares->ns - before;
}

static __always_inline void charge_run(const struct frame *top, const struct run *run, u64 ns)
{
	top->node->self[INSTRUCTIONS] += run->instructions;
	top->node->self[TIME] += ns;
	run->first->function->self[INSTRUCTIONS] += run->instructions;
}

/* As cross_slowly(), and it tells the observers. */
static __always_inline struct frame *cross_watched(struct thread *thread, struct frame *top,
						   const struct vertex *from,
						   const struct vertex *to)
{
	const struct observers *all = &thread->recording->observers;
	struct stack *stack = &thread->stack;
	u64 id = top->id, newest = *stack->last_id;
	bool counted = false, shown = !top->hidden;
	struct frame *next = stack_transfer_quickly(stack, top, from, place_of(to), &counted);

	if (unlikely(!next))
		return cross_slowly(thread, top, from, to);
	if (next->id == id)
		return next;
	stack->frames.len = next + 1 - stack->frames.at;
	if (all->selector) {
		stack->fresh_id = next->id > newest ? next->id : 0;
		stack->counted = counted;
		flow_observe_transfer(thread, transfer_of(from));
		return next;
	}
	if (all->calls) {
		if (next <= top && shown)
			observe_return(thread, transfer_of(from));
		if (next >= top && !next->hidden)
			observe_call(thread, next, stack->frames.len - 1, transfer_of(from));
	}
	if (next->id > newest)
		frame_count_call(next, counted);
	return next;
}

static void show_block(struct thread *thread, const struct run *run)
{
	struct block *block = run->last->block;

	block->runs++;
	block->taken += run->taken;
	notify(thread->recording, block, thread, block, run->last->address, run->taken);
}

/* Keeps the thread's time, count and last block up to date, for the observers' hooks. */
static void follow_watched(struct thread *thread, const struct run_list *runs,
			   struct shares *shares)
{
	const struct run *last = runs->end - 1;
	struct frame *top;

	/* After a fork, observers have yet to hear of the frames. */
	observe_stack(thread, TRANSFER_NONE);
	top = stack_top(&thread->stack);
	for (const struct run *run = runs->first;; run++) {
		u64 ns = take_share(shares, run->instructions);

		if (runs->single && !thread->muted)
			show_block(thread, run);
		if (!thread->muted)
			charge_run(top, run, ns);
		thread->instructions += run->instructions;
		thread->ns += ns;
		set_last(thread, run->last);
		if (run == last)
			break;
		top = cross_watched(thread, top, run->last, run[1].first);
	}
}

/*
 * Follows @count runs, none of which is a sequence, and goes on to @next unless that is NULL.  With
 * @charges, it lists what it has charged.  Returns false if it has had to cross slowly.
 */
static __always_inline bool follow_plain(struct thread *thread, const struct run *run, size_t count,
					 const struct vertex *next, struct shares *shares,
					 struct charge *charges)
{
	struct effects *effects = thread->recording->pipeline.effects;
	struct stack *stack = &thread->stack;
	struct frame *top = stack_top(stack);
	size_t kept = stack->frames.len - 1;
	bool quick = true;

	for (size_t i = 0; i < count; i++, run++) {
		const struct vertex *to = i + 1 < count ? run[1].first : next;
		u64 newest = *stack->last_id;
		bool counted = false;
		struct frame *new_top;

		charge_run(top, run, take_share(shares, run->instructions));
		if (charges)
			charges[i] = (struct charge){ .node = top->node,
						      .function = run->first->function,
						      .instructions = run->instructions };
		if (!to) {
			set_last(thread, run->last);
			break;
		}
		new_top = stack_transfer_quickly(stack, top, run->last, place_of(to), &counted);
		if (unlikely(!new_top)) {
			top = cross_slowly(thread, top, run->last, to);
			quick = false;
			kept = 0;
			continue;
		}
		top = new_top;
		kept = min_u64(kept, top - stack->frames.at);
		if (top->id <= newest)
			continue;
		frame_count_call(top, counted);
		if (charges) {
			charges[i].called_node = counted ? top->node : NULL;
			charges[i].called_function =
				frame_is_call(top, counted) ? top->function : NULL;
		}
	}
	stack->frames.len = top + 1 - stack->frames.at;
	if (effects)
		effects->known = min_u64(effects->known, kept);
	return quick;
}

/* Follows a sequence that has no effect in the cache for the stack @before, and may add one. */
static void follow_miss(struct thread *thread, const struct context *before, const struct run *run,
			struct shares *shares)
{
	struct effects *effects = thread->recording->pipeline.effects;
	const struct sequence *sequence = run->sequence;
	struct effect *effect = before ? effects_admit(effects, before, sequence) : NULL;
	struct charge *charges = effect ? zalloc(sequence->count * sizeof(*charges)) : NULL;
	const struct context *after = NULL;

	if (follow_plain(thread, sequence->runs, sequence->count, run[1].first, shares, charges) &&
	    effect)
		after = effects_context(effects, &thread->stack.frames);
	if (after)
		*effect = (struct effect){ .before = before, .after = after, .sequence = sequence,
					   .charges = charges, .count = sequence->count,
					   .instructions = run->instructions };
	else
		free(charges);
}

/* Follows sequences from @run on, but not @last.  Returns the first run that is left. */
static const struct run *follow_sequences(struct thread *thread, const struct run *run,
					  const struct run *last, struct shares *shares)
{
	struct effects *effects = thread->recording->pipeline.effects;
	const struct context *context = NULL;
	const struct run *first = run;
	struct shares local = *shares;

	if (admission_tries(&effects->admission))
		context = effects_context(effects, &thread->stack.frames);
	for (struct effect *effect; context && run < last && run->is_sequence &&
	     (effect = effects_find(effects, context, run->sequence)); run++) {
		effect->hits++;
		effect->ns += take_share(&local, run->instructions);
		context = effect->after;
	}
	*shares = local;
	admission_hits(&effects->admission, run - first);
	if (run > first)
		effects_restore(effects, context, &thread->stack);
	if (run < last && run->is_sequence)
		follow_miss(thread, context, run++, shares);
	return run;
}

/* Keeps only the profile up to date on the way. */
static void follow_unwatched(struct thread *thread, const struct run_list *runs,
			     struct shares *shares)
{
	struct effects *effects = thread->recording->pipeline.effects;
	const struct run *run = runs->first, *last = runs->end - 1;

	if (effects && effects->full)
		effects_clear(effects);
	if (effects)
		effects->known = 0;
	while (run < last) {
		const struct run *end = run;

		while (end < last && !end->is_sequence)
			end++;
		if (end > run)
			follow_plain(thread, run, end - run, end->first, shares, NULL);
		run = end < last ? follow_sequences(thread, end, last, shares) : end;
	}
	/* Where the last branch leads is known only with the next runs. */
	if (last->is_sequence)
		follow_plain(thread, last->sequence->runs, last->sequence->count, NULL, shares, NULL);
	else
		follow_plain(thread, last, 1, NULL, shares, NULL);
	thread->instructions += shares->instructions;
	thread->ns += shares->ns;
}

/* The @runs, of which there is at least one, took @ns.  thread->ns may get a little less. */
void runs_follow(struct thread *thread, const struct run_list *runs, u64 ns)
{
	__uint128_t each = ((__uint128_t)ns << FRACTION_BITS) / runs->instructions;
	struct shares shares = { .each = each >> 64 ? ~0ULL : each };

	flow_arrive(thread, place_of(runs->first->first));
	if (runs->watched)
		follow_watched(thread, runs, &shares);
	else
		follow_unwatched(thread, runs, &shares);
}
