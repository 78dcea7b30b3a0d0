// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's frames, which lie on top of those of user mode.  The kernel has no coroutines or
 * exceptions.  But its trace begins in the middle of a call, has gaps, and goes through thunks.
 */
#include <fnmatch.h>
#include <string.h>

#include "stack.h"

static bool has_frames(const struct stack *stack)
{
	return stack->frames.len > stack->floor;
}

static void name_top(struct stack *stack, struct place to)
{
	struct frame *top = stack_top(stack);

	frame_enter(stack, top, stack->frames.len > 1 ? top[-1].node : stack->root, to);
	stack->counted = to.entry && (stack->frames.len == 1 || top->node != top[-1].node);
	stack->fresh_id = top->id;
}

/* The outermost one counts as called by the instruction that entered the kernel. */
static void push(struct stack *stack, struct kernel_branch by, struct place to)
{
	struct frame frame = {};

	if (stack->frames.len >= STACK_MAX_FRAMES)
		stack->frames.len = stack->floor = 0;
	if (!has_frames(stack))
		by = stack->floor ? stack->gate : (struct kernel_branch){};
	if (by.how == TRANSFER_CALL)
		frame = (struct frame){ .site = by.block, .site_ip = by.ip, .call_site = by.ip };
	else if (has_frames(stack))
		frame = (struct frame){ .call_site = by.ip };
	*vector_push(&stack->frames) = frame;
	name_top(stack, to);
}

static void tail_call(struct stack *stack, struct kernel_branch by, struct place to)
{
	frame_jump(stack_top(stack), by.block, by.ip);
	name_top(stack, to);
}

static bool pop_call(struct stack *stack, struct place to)
{
	for (size_t depth = stack->frames.len; depth-- > stack->floor + 1;) {
		const struct frame *frame = &stack->frames.at[depth];

		if (returns_to(frame, to) && frame[-1].function == to.function) {
			stack->frames.len = depth;
			return true;
		}
	}
	return false;
}

static bool pop_to_function(struct stack *stack, const struct function *function)
{
	for (size_t depth = stack->frames.len; depth > stack->floor; depth--) {
		if (stack->frames.at[depth - 1].function == function) {
			stack->frames.len = depth;
			return true;
		}
	}
	return false;
}

/* A thread stops in one callee of the scheduler, and comes back in another. */
static void pop_to_scheduler(struct stack *stack)
{
	struct functions *functions = stack->space->image->functions;

	pop_to_function(stack, function_in_kernel(functions, "__schedule", strlen("__schedule")));
}

/* Where user mode is not traced, nothing else shows that the last call is over. */
static bool begins_system_call(const struct function *function)
{
	return !fnmatch("*syscall*_enter*", function->symbol, 0) ||
	       !fnmatch("__traceiter_sys_enter *", function->symbol, 0);
}

/* The jump that seemed to end the function only led to a kprobe's slot, or to its cold part. */
static bool restore_frame(struct stack *stack, struct place to)
{
	if (stack->strayed.function != to.function || stack->strayed_depth != stack->frames.len)
		return false;
	*vector_push(&stack->frames) = stack->strayed;
	stack->strayed.function = NULL;
	return true;
}

/* Control is in the middle of a function, which no call or jump that was seen has led to. */
static void enter_midway(struct stack *stack, struct kernel_branch by, struct place to)
{
	if (by.how == TRANSFER_RETURN && pop_call(stack, to))
		return;
	if (pop_to_function(stack, to.function) ||
	    (by.how == TRANSFER_RESUME && restore_frame(stack, to)))
		return;
	/* Its caller is among the frames, or else a later return leads there. */
	if (begins_system_call(to.function))
		stack->frames.len = stack->floor;
	else if (by.how == TRANSFER_RESUME)
		pop_to_scheduler(stack);
	else
		stack->frames.len--;
	push(stack, (struct kernel_branch){}, to);
}

/* What the branch into a thunk comes to, now that control has come out of it at @to. */
static enum transfer through_thunk(const struct kernel_branch *into, struct place to)
{
	if (into->how == TRANSFER_CALL)
		return to.entry ? TRANSFER_CALL : TRANSFER_RESUME;
	if (into->how == TRANSFER_RESUME && to.entry)
		return TRANSFER_RESUME;
	return to.entry ? TRANSFER_DIRECT : TRANSFER_RETURN;
}

/* As stack_transfer(), where @to is in the kernel. */
void kernel_stack_transfer(struct stack *stack, enum transfer how, u64 from, struct place to)
{
	struct kernel_branch by = { how, stack->branch, from };
	const struct function *current;

	if (to.function->role == ROLE_THUNK && !stack->thunk.how) {
		stack->thunk = by;
		/* Where the trace begins in one, it has a frame, which then gives way. */
		if (!has_frames(stack))
			stack->thunk.how = TRANSFER_DIRECT;
	}
	if (to.function->role != ROLE_THUNK && stack->thunk.how) {
		by = stack->thunk;
		by.how = through_thunk(&by, to);
		stack->thunk.how = TRANSFER_NONE;
	}
	if (!has_frames(stack)) {
		if (to.entry || !restore_frame(stack, to))
			push(stack, by, to);
		return;
	}
	if (!by.how || to.function->role == ROLE_THUNK)
		return;

	current = stack_top(stack)->function;
	if (by.how == TRANSFER_CALL) {
		/* Calls within a function only steer the CPU's prediction of returns. */
		if (to.entry || to.function != current)
			push(stack, by, to);
	} else if (by.how == TRANSFER_RESUME && to.entry) {
		push(stack, by, to);
	} else if (to.entry || by.how == TRANSFER_DIRECT) {
		if (to.function != current)
			tail_call(stack, by, to);
	} else {
		enter_midway(stack, by, to);
	}
}

/* As stack_leave_filter(), for a branch to kernel code that is not traced. */
void kernel_stack_leave(struct stack *stack, enum transfer how)
{
	how = stack->thunk.how ?: how;
	stack->thunk.how = TRANSFER_NONE;
	if (how == TRANSFER_CALL || how == TRANSFER_RESUME || !has_frames(stack))
		return;
	stack->strayed = *stack_top(stack);
	stack->strayed_depth = --stack->frames.len;
}

/* The branch at @from in stack->branch has entered the kernel. */
void kernel_stack_begin(struct stack *stack, u64 from)
{
	stack->floor = stack->frames.len;
	stack->gate = (struct kernel_branch){ TRANSFER_CALL, stack->branch, from };
	stack->thunk.how = TRANSFER_NONE;
	stack->strayed.function = NULL;
}

/* execve() goes on in a thread that has none of @old's frames of user mode. */
void kernel_stack_inherit(struct stack *stack, const struct stack *old)
{
	for (size_t depth = old->floor; depth < old->frames.len; depth++) {
		struct frame frame = old->frames.at[depth];

		frame.node = tree_child(stack->tree, stack_node(stack), frame.function);
		frame.id = ++*stack->last_id;
		if (!stack->frames.len)
			frame = (struct frame){ .function = frame.function, .node = frame.node,
						.id = frame.id };
		*vector_push(&stack->frames) = frame;
	}
	stack->thunk = old->thunk;
}
