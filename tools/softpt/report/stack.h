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

void stack_transfer(struct stack *stack, enum transfer how, u64 from, struct place to);
void stack_leave_filter(struct stack *stack, enum transfer how);
void parked_release(struct parked *parked);

#endif
