/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A thread's call stack, rebuilt from its branches.  A trace has no stack pointer, so where
 * control does not go back the way it came (longjmp, exceptions, coroutines), the place it
 * arrives at has to tell which frames are live.  If none fits, a new stack starts there: a
 * caller that was not seen is left out, never guessed.
 */
#ifndef SOFTPT_STACK_H
#define SOFTPT_STACK_H

#include "space.h"
#include "tree.h"

#define STACK_MAX_FRAMES	(1 << 20)
#define MAX_CALL_SIZE		8

enum transfer {
	TRANSFER_NONE,		/* the destination of the last branch is known already */
	TRANSFER_DIRECT,	/* a direct or conditional jump, or none */
	TRANSFER_INDIRECT,
	TRANSFER_CALL,
	TRANSFER_RETURN,
	TRANSFER_RESUME,	/* from the kernel, or from outside the address filters */
};

struct frame {
	struct function *function;
	struct node *node;
	u64 id;			/* no other frame has the same, nor this one after a tail call */
	struct block *site;	/* with @site_ip and @tail, as in struct call */
	u64 site_ip;
	u64 call_site;		/* the address of the call, or 0 if none was seen */
	u64 resume_at;		/* where an interjected frame interrupted the one below */
	bool tail;
	bool entered;		/* at its function's first instruction */
	bool hidden;		/* it counts as part of its caller */
	bool counted;		/* as a call of @node */
	bool internal;		/* made by a call within a function, as in a retpoline */
	bool interjected;	/* a signal handler, or a callback from outside the filters */
	bool returned;		/* such a handler, on its way to sigreturn */
	bool linked;		/* entered from the PLT, so it may be the dynamic linker */
	bool set_jump;		/* it has called setjmp */
};

struct frames {
	struct frame *at;
	size_t len, room;
};

/* Stacks that a process has switched away from, oldest first. */
struct parked {
	struct frames *at;
	size_t len, room;
};

struct stack {
	struct frames frames;
	struct node *root;
	struct parked *parked;
	struct space *space;
	struct block *branch;	/* the source of the transfer in hand */
	u64 branch_ip;
	u64 fresh_id;		/* of the frame that it made, if any */
};

static inline struct frame *stack_top(const struct stack *stack)
{
	return stack->frames.len ? &stack->frames.at[stack->frames.len - 1] : NULL;
}

static inline struct node *stack_node(const struct stack *stack)
{
	return stack->frames.len ? stack_top(stack)->node : stack->root;
}

extern u64 stack_frame_ids;

void stack_transfer(struct stack *stack, enum transfer how, u64 from, struct place to);
bool stack_returns_to(const struct stack *stack, struct place to);
void stack_leave_filter(struct stack *stack, enum transfer how);
void parked_release(struct parked *parked);

static inline bool returns_to(const struct frame *frame, struct place to)
{
	return frame->call_site && to.address - frame->call_site - 1 < MAX_CALL_SIZE && !to.entry;
}

/* Gives the top frame its function. */
static __always_inline void stack_enter(struct stack *stack, struct place to)
{
	struct frame *top = stack_top(stack), *below = stack->frames.len > 1 ? top - 1 : NULL;
	struct node *parent = below ? below->node : stack->root;
	enum function_role role = to.function->role;

	if (top->function && !top->hidden) {
		top->tail = true;
		top->site = stack->branch;
		top->site_ip = stack->branch_ip;
	}
	top->id = ++stack_frame_ids;
	stack->fresh_id = top->id;
	top->hidden = top->internal || role == ROLE_STUB;
	top->entered = to.entry;
	top->linked = top->function && top->function->role == ROLE_STUB;
	top->function = to.function;
	top->node = top->hidden ? parent : tree_child(parent, to.function);
	top->set_jump = false;
	/* Compiled Java, for one, is called at an address inside its function. */
	top->counted = (to.entry || (top->call_site && !top->tail && !top->linked)) &&
		       top->node != parent;
	if (below && role == ROLE_SETJMP)
		below->set_jump = true;
}

/* As stack_transfer() with a frame on the stack, if it is one of the cases that are most of all. */
static __always_inline bool stack_transfer_quickly(struct stack *stack, enum transfer how, u64 from,
						   struct place to)
{
	struct frames *frames = &stack->frames;
	struct frame *top = &frames->at[frames->len - 1];

	if (how == TRANSFER_CALL) {
		if (unlikely((!to.entry && top->function == to.function) || to.address == from + 5 ||
			     frames->len == frames->room))
			return false;
		frames->len++;
		top[1] = (struct frame){ .site = stack->branch, .site_ip = from, .call_site = from };
		stack_enter(stack, to);
		return true;
	}
	if (unlikely(top->function->role == ROLE_SWITCH))
		return false;
	if (how == TRANSFER_RETURN) {
		if (unlikely(frames->len < 2 || top[-1].function != to.function || !returns_to(top, to)))
			return false;
		frames->len--;
		return true;
	}
	if (unlikely(how == TRANSFER_RESUME || top->returned || top->internal))
		return false;
	if (top->function == to.function)
		return true;
	if (unlikely(!to.entry))
		return false;
	stack->branch_ip = from;
	stack_enter(stack, to);
	return true;
}

#endif
