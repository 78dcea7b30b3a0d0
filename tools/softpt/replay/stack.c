// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "stack.h"
#include "util/alloc.h"

#define MAX_WAITING	256

static void copy_frames(struct frames *to, const struct frames *from)
{
	to->len = 0;
	vector_each(frame, from)
		*vector_push(to) = *frame;
}

static struct frames take_out(struct stacks *list, struct frames *entry)
{
	struct frames frames = *entry;

	list->len--;
	memmove(entry, entry + 1, (list->at + list->len - entry) * sizeof(*entry));
	return frames;
}

/* Takes @frames over. */
static void add_stack(struct stacks *list, struct frames *frames)
{
	if (list->len == MAX_WAITING)
		free(take_out(list, list->at).at);
	*vector_push(list) = *frames;
	*frames = (struct frames){};
}

static void add_copy(struct stacks *list, const struct frames *frames)
{
	struct frames copy = {};

	copy_frames(&copy, frames);
	add_stack(list, &copy);
}

/* The thread may sleep in the scheduler while another runs the code that it has left. */
static void copy_to_waiting(struct stack *stack)
{
	add_copy(stack->waiting, &stack->frames);
	stack->copied = true;
	stack->guess.len = 0;
}

static void enter(struct stack *stack, struct place to)
{
	struct frame *top = stack_top(stack), *below = stack->frames.len > 1 ? top - 1 : NULL;
	struct node *caller = below ? below->node : stack->root;

	frame_jump(top, stack->branch, stack->branch_ip);
	stack->counted = frame_enter(stack, top, frame_parent(stack, top, caller), to);
	stack->fresh_id = top->id;
	if (below && to.function->role == ROLE_SETJMP)
		below->set_jump = true;
	if (below && to.function->role == ROLE_YIELD && !stack->copied)
		copy_to_waiting(stack);
}

static void push(struct stack *stack, struct frame frame, struct place to)
{
	if (stack->frames.len == STACK_MAX_FRAMES)
		stack->frames.len = 0;
	*vector_push(&stack->frames) = frame;
	enter(stack, to);
}

bool stack_returns_to(const struct stack *stack, struct place to)
{
	return stack->frames.len && returns_to(stack_top(stack), to);
}

/* Pops the innermost call that returns to @to, if there is one. */
static bool pop_call(struct frames *frames, struct place to)
{
	for (size_t depth = frames->len; depth-- > 1;) {
		const struct frame *frame = &frames->at[depth];

		if ((returns_to(frame, to) || (frame->interjected && frame->resume_at == to.address)) &&
		    frames->at[depth - 1].function == to.function) {
			frames->len = depth;
			return true;
		}
	}
	return false;
}

/* Pops the innermost call whose exceptions land at @to.  In a recursion, few of them do. */
static bool pop_thrower(struct stack *stack, struct place to)
{
	struct frames *frames = &stack->frames;

	for (size_t depth = frames->len; depth-- > 1;) {
		if (frames->at[depth - 1].function == to.function &&
		    space_catches(stack->space, frames->at[depth].call_site, to.address)) {
			frames->len = depth;
			return true;
		}
	}
	return false;
}

/* Pops the frames inside the innermost one of @to's function, if there is one. */
static bool pop_to_function(struct frames *frames, struct place to, bool only_set_jump)
{
	for (size_t depth = frames->len; depth && !to.entry; depth--) {
		const struct frame *frame = &frames->at[depth - 1];

		if (frame->function == to.function && (frame->set_jump || !only_set_jump)) {
			frames->len = depth;
			return true;
		}
	}
	return false;
}

/* Its thread has a new name, or its frames were those of a thread of another. */
void stack_follow_root(struct stack *stack)
{
	struct node *old = NULL, *moved = NULL;

	vector_each(frame, &stack->frames) {
		if (frame->node != old)
			moved = tree_moved(stack->tree, frame->node, stack->root);
		if (!old && moved == frame->node)
			return;
		old = frame->node;
		frame->node = moved;
	}
}

static void suspend(struct stack *stack)
{
	/* Without a call in it, nothing can return to it. */
	if (stack->frames.len > 1 && !stack->copied)
		add_stack(stack->waiting, &stack->frames);
	stack->frames.len = 0;
	stack->guess.len = 0;
	stack->copied = false;
}

/*
 * Of several stacks that fit, a scheduler most likely picked the one that waited longest.  If a
 * later return shows otherwise, that one goes back to waiting as it was.
 */
static bool resume_waiting(struct stack *stack, struct place to, bool guessing)
{
	vector_each(entry, stack->waiting) {
		struct frames frames = *entry, whole;

		if (!pop_call(&frames, to) && !pop_to_function(&frames, to, true))
			continue;
		whole = take_out(stack->waiting, entry);
		if (stack->guess.len) {
			copy_frames(&stack->frames, &stack->guess);
			guessing = true;
		}
		suspend(stack);
		if (guessing) {
			copy_frames(&stack->guess, &whole);
			add_copy(stack->taken, &whole);
		}
		free(stack->frames.at);
		stack->frames = frames;
		stack_follow_root(stack);
		return true;
	}
	return false;
}

/* The right stack no longer waits: it has been mistaken for another. */
static bool resume_taken(struct stack *stack, struct place to)
{
	const struct stacks *taken = stack->taken;

	for (size_t i = taken->len; i--;) {
		struct frames frames = taken->at[i];

		if (pop_call(&frames, to)) {
			copy_frames(&stack->frames, &frames);
			stack_follow_root(stack);
			return true;
		}
	}
	return false;
}

static void start_stack(struct stack *stack, struct place to)
{
	suspend(stack);
	push(stack, (struct frame){}, to);
}

static void switch_stack(struct stack *stack, struct place to)
{
	if (stack->frames.len > 1 && stack_top(stack)[-1].function->role == ROLE_RESTACK &&
	    pop_call(&stack->frames, to))
		return;
	suspend(stack);
	if (!resume_waiting(stack, to, true))
		start_stack(stack, to);
}

/* Looks for the frame that control has gone back to, from the best evidence to the weakest. */
static bool find_frame(struct stack *stack, struct place to)
{
	struct frames *frames = &stack->frames;

	return pop_thrower(stack, to) || pop_to_function(frames, to, true) ||
	       pop_call(frames, to) || resume_waiting(stack, to, false) ||
	       (stack->guess.len && resume_taken(stack, to)) ||
	       pop_to_function(frames, to, false);
}

/* Unlike a return that does not fit, a jump says nothing against the last switch. */
static bool find_frame_after_jump(struct stack *stack, struct place to)
{
	stack->guess.len = 0;
	return find_frame(stack, to);
}

static bool same_binary(const struct stack *stack, u64 a, u64 b)
{
	const struct mapping *first = space_mapping(stack->space, a);
	const struct mapping *second = space_mapping(stack->space, b);

	return first && second && first->binary == second->binary;
}

static void follow_indirect(struct stack *stack, u64 from, struct place to)
{
	struct frame *top = stack_top(stack);

	if (top->function == to.function)
		return;
	if (top->function->role == ROLE_SWITCH) {
		switch_stack(stack, to);
	} else if (to.entry || to.function->role == ROLE_STUB) {
		enter(stack, to);
	} else if (!find_frame_after_jump(stack, to)) {
		/* Hand-written functions share their tails. */
		if (top->function->role == ROLE_STUB || same_binary(stack, from, to.address))
			enter(stack, to);
		else
			start_stack(stack, to);
	}
}

static void follow_return(struct stack *stack, u64 from, struct place to)
{
	struct frame *top = stack_top(stack);
	bool to_below = stack->frames.len > 1 && top[-1].function == to.function;

	/* Go has a signal handler make its goroutine call the scheduler. */
	if (top->interjected && stack->guess.len && !to.entry && to.address != top->resume_at &&
	    (resume_waiting(stack, to, true) || resume_taken(stack, to)))
		return;
	if (top->function->role == ROLE_SWITCH && !top->internal) {
		switch_stack(stack, to);
	} else if (to_below && (top->interjected || returns_to(top, to))) {
		stack->frames.len--;
	} else if (top->linked && to.entry) {
		/* The 32-bit linker "returns" to the function that it has looked up. */
		enter(stack, to);
	} else if (top->interjected) {
		top->returned = true;
	} else if (top->internal && stack->frames.len > 1) {
		stack->frames.len--;
		follow_indirect(stack, from, to);
	} else if (!pop_call(&stack->frames, to) && !find_frame(stack, to)) {
		/* After wrong guesses, the last switch may have found no stack to guess. */
		if (!resume_taken(stack, to))
			start_stack(stack, to);
	}
}

/* @from is where the thread left off. */
static void follow_resume(struct stack *stack, u64 from, struct place to)
{
	struct frame *top = stack_top(stack);

	if (top->returned) {
		from = top->resume_at;
		if (!--stack->frames.len) {
			push(stack, (struct frame){}, to);
			return;
		}
		top--;
	}
	if (to.address == from)
		return;
	if (to.entry)
		push(stack, (struct frame){ .interjected = true, .resume_at = from }, to);
	else if (top->function != to.function && !find_frame(stack, to))
		start_stack(stack, to);
}

/* Control has gone from the instruction at @from to @to. */
void stack_transfer(struct stack *stack, enum transfer how, u64 from, struct place to)
{
	struct frame *top = stack_top(stack);

	if (!top) {
		suspend(stack);
		push(stack, (struct frame){}, to);
		return;
	}
	stack->branch_ip = from;
	switch (how) {
	case TRANSFER_NONE:
		break;
	case TRANSFER_DIRECT:
		/* A tail call replaces its caller's frame, as it does on the real stack. */
		if (top->function != to.function && !top->returned) {
			top->internal = false;
			enter(stack, to);
		}
		break;
	case TRANSFER_INDIRECT:
		follow_indirect(stack, from, to);
		break;
	case TRANSFER_CALL:
		/* A call to the next instruction only fetches its address. */
		if (to.address != from + 5 || to.entry)
			push(stack, (struct frame){
				.site = stack->branch,
				.site_ip = from,
				.call_site = from,
				.internal = top->function == to.function && !to.entry,
			}, to);
		break;
	case TRANSFER_RETURN:
		follow_return(stack, from, to);
		break;
	case TRANSFER_RESUME:
		follow_resume(stack, from, to);
		break;
	}
}

/* Code outside the filters gets no frames.  Unless it was called, it ends the current one. */
void stack_leave_filter(struct stack *stack, enum transfer how)
{
	if (how != TRANSFER_CALL && stack->frames.len)
		stack->frames.len--;
}

void stack_release(struct stack *stack)
{
	free(stack->frames.at);
	free(stack->guess.at);
}

void stacks_release(struct stacks *list)
{
	vector_each(frames, list)
		free(frames->at);
	free(list->at);
}
