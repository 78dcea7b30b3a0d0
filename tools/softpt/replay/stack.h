/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A thread's call stack, rebuilt from its branches.  A trace has no stack pointer, so where
 * control does not go back the way it came (longjmp, exceptions, coroutines), the place it
 * arrives at has to tell which frames are live.  If none fits, a new stack starts there: a
 * caller that was not seen is left out, never guessed.
 */
#ifndef SOFTPT_STACK_H
#define SOFTPT_STACK_H

#include "analysis/tree.h"
#include "elf/kallsyms.h"
#include "image/space.h"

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
	struct block *site;	/* with @site_ip and @tail, as in struct call */
	u64 site_ip;
	u64 call_site;		/* the address of the call, or 0 if none was seen */
	u64 resume_at;		/* where an interjected frame interrupted the one below */
	bool tail;
	bool entered;		/* at its function's first instruction */
	bool hidden;		/* it counts as part of its caller */
	bool internal;		/* made by a call within a function, as in a retpoline */
	bool interjected;	/* a signal handler, or a callback from outside the filters */
	bool returned;		/* such a handler, on its way to sigreturn */
	bool linked;		/* entered from the PLT, so it may be the dynamic linker */
	bool set_jump;		/* it has called setjmp */
	u64 id;			/* unique in the process; a tail call gives it a new one */
};

struct frames {
	struct frame *at;
	size_t len, room;
};

/* Stacks that a process has switched away from, oldest first. */
struct stacks {
	struct frames *at;
	size_t len, room;
};

struct kernel_branch {
	enum transfer how;
	struct block *block;
	u64 ip;
};

struct stack {
	struct frames frames;
	struct tree *tree;
	struct node *root;	/* the node of the thread's command */
	u64 *last_id;		/* of any frame in the process */
	struct stacks *waiting;
	struct stacks *taken;	/* copies of those that the process was guessed to switch to */
	struct space *space;
	struct frames guess;	/* as it waited, since a switch may have been to another like it */
	bool copied;		/* @waiting has a copy already */
	struct block *branch;	/* the source of the transfer in hand */
	u64 branch_ip;
	u64 fresh_id;		/* of the frame that it made, if any */
	bool counted;		/* that frame is a call of its node */

	/* While the thread is in the kernel. */
	size_t floor;			/* how many frames are those of user mode */
	struct kernel_branch gate;	/* that entered the kernel */
	struct kernel_branch thunk;	/* that led to the thunk that is running, unless @how is 0 */
	struct frame strayed;		/* the last that ended with a jump to untraced code */
	size_t strayed_depth;
};

static inline struct frame *stack_top(const struct stack *stack)
{
	return stack->frames.len ? &stack->frames.at[stack->frames.len - 1] : NULL;
}

static inline struct node *stack_node(const struct stack *stack)
{
	return stack->frames.len ? stack_top(stack)->node : stack->root;
}

static inline void stack_set_command(struct stack *stack, struct function *command)
{
	stack->root = tree_child(stack->tree, stack->tree->root, command);
}

void stack_transfer(struct stack *stack, enum transfer how, u64 from, struct place to);
bool stack_returns_to(const struct stack *stack, struct place to);
void stack_leave_filter(struct stack *stack, enum transfer how);
void stack_follow_root(struct stack *stack);
void stack_release(struct stack *stack);
void stacks_release(struct stacks *list);

/* kernel_stack.c */
void kernel_stack_begin(struct stack *stack, u64 from);
void kernel_stack_transfer(struct stack *stack, enum transfer how, u64 from, struct place to);
void kernel_stack_leave(struct stack *stack, enum transfer how);
void kernel_stack_inherit(struct stack *stack, const struct stack *old);

static inline bool returns_to(const struct frame *frame, struct place to)
{
	return frame->call_site && to.address - frame->call_site - 1 < MAX_CALL_SIZE && !to.entry;
}

/* Gives the @top frame its function.  Returns whether that is a call of its node. */
static __always_inline bool frame_enter(struct stack *stack, struct frame *top,
					struct node *parent, struct place to)
{
	top->id = ++*stack->last_id;
	top->hidden = top->internal || to.function->role == ROLE_STUB;
	top->entered = to.entry;
	top->linked = top->function && top->function->role == ROLE_STUB;
	top->function = to.function;
	top->node = top->hidden ? parent : tree_child(stack->tree, parent, to.function);
	top->set_jump = false;
	/* Compiled Java, for one, is called at an address inside its function. */
	return top->node != parent && (to.entry || (top->call_site && !top->tail && !top->linked));
}

/* The @top frame is new.  If the tree is full, it is a call of its function but not @of_node. */
static __always_inline bool frame_is_call(const struct frame *top, bool of_node)
{
	return of_node || (top->entered && !top->hidden);
}

static __always_inline void frame_count_call(const struct frame *top, bool of_node)
{
	top->node->calls += of_node;
	top->function->calls += frame_is_call(top, of_node);
}

/* @top gives way to another function, through the jump at @from in @branch. */
static __always_inline void frame_jump(struct frame *top, struct block *branch, u64 from)
{
	if (!top->function || top->hidden)
		return;
	top->tail = true;
	top->site = branch;
	top->site_ip = from;
}

/* The parent of the node that @top is about to get.  @caller is the node of the frame below. */
static __always_inline struct node *frame_parent(struct stack *stack, const struct frame *top,
						 struct node *caller)
{
	return top->function && top->node != caller ? tree_jump(stack->tree, top->node) : caller;
}

/*
 * As stack_transfer(), for the few cases that make up nearly all.  It leaves the stack's length to
 * the caller, and returns the new top frame; or NULL, if it has done nothing.
 */
static __always_inline struct frame *stack_transfer_quickly(struct stack *stack, struct frame *top,
							    const struct vertex *from,
							    struct place to, bool *counted)
{
	const struct frames *frames = &stack->frames;
	u64 ip = from->address + from->last;

	if (unlikely(is_kernel_address(ip | to.address)))
		return NULL;
	if (from->end == BLOCK_RETURN) {
		if (unlikely(!returns_to(top, to) || top == frames->at ||
			     top[-1].function != to.function || top->function->role == ROLE_SWITCH))
			return NULL;
		return top - 1;
	}
	if (unlikely(to.function->role > ROLE_STUB))
		return NULL;
	if (from->end == BLOCK_CALL || from->end == BLOCK_INDIRECT_CALL) {
		if (unlikely((top->function == to.function && !to.entry) || to.address == ip + 5 ||
			     top + 1 == frames->at + frames->room))
			return NULL;
		top[1] = (struct frame){ .site = from->block, .site_ip = ip, .call_site = ip };
		*counted = frame_enter(stack, top + 1, top->node, to);
		return top + 1;
	}
	if (unlikely(from->end == BLOCK_FAR_CALL))
		return NULL;
	if (top->function == to.function)
		return top;
	if (unlikely(top->returned || top->internal || top == frames->at ||
		     top->function->role == ROLE_SWITCH ||
		     (from->end > BLOCK_CALL && !to.entry && to.function->role != ROLE_STUB)))
		return NULL;
	frame_jump(top, from->block, ip);
	*counted = frame_enter(stack, top, frame_parent(stack, top, top[-1].node), to);
	return top;
}

#endif
