// SPDX-License-Identifier: GPL-2.0
/*
 * Charges a thread's instructions and time to the call tree.  The trace gives the time only now
 * and then, so the time between two readings is shared out by instructions.
 */
#include "thread.h"

/* Several times what lies between two readings. */
#define MAX_VISITS (1 << 18)

/* What has run since the last reading. */
static struct visit {
	struct node *node;
	u64 instructions;
} visits[MAX_VISITS];
static size_t visit_count;
static u64 visit_instructions;

static void charge_time(struct node *node, u64 ns)
{
	/* With no frame, the thread is outside the address filters. */
	if (node->depth > 1)
		node->self[TIME] += ns;
}

static void share_time(struct thread *thread, u64 span)
{
	double each = visit_instructions ? (double)span / visit_instructions : 0;
	u64 start = thread->ns, done = 0;

	for (struct visit *visit = visits; visit < visits + visit_count; visit++) {
		u64 end;

		done += visit->instructions;
		end = start + min_u64(done * each, span);
		thread_move(thread, visit->node, visit->instructions);
		charge_time(visit->node, end - thread->ns);
		thread->ns = end;
	}
	if (thread->stack.root)
		charge_time(stack_node(&thread->stack), start + span - thread->ns);
	thread->ns = start + span;
	visit_count = 0;
	visit_instructions = 0;
}

void flow_time(struct thread *thread, u64 ns)
{
	if (!thread->started)
		thread->ns = max_u64(ns, thread->ns);
	thread->started = true;
	share_time(thread, ns - min_u64(ns, thread->ns));
}

/* Settles the visits without a reading.  In a trace with none, an instruction takes 1 ns. */
void flow_settle(struct thread *thread)
{
	share_time(thread, thread->started ? 0 : visit_instructions);
}

static void visit(struct thread *thread, u64 instructions)
{
	struct node *node = stack_node(&thread->stack);

	if (!visit_count || visits[visit_count - 1].node != node) {
		if (visit_count == MAX_VISITS)
			flow_settle(thread);
		visits[visit_count++] = (struct visit){ node, 0 };
	}
	visits[visit_count - 1].instructions += instructions;
	visit_instructions += instructions;
	node->self[INSTRUCTIONS] += instructions;
}

static void arrive(struct thread *thread, u64 address)
{
	struct stack *stack = &thread->stack;
	struct place to = space_place(stack->space, address);
	enum transfer how = thread->transfer;
	struct frame *top = stack_top(stack);

	if (!top)
		stack->root = tree_child(&tree_root, thread->command);
	else if (how == TRANSFER_INDIRECT && top->function != to.function && !to.entry &&
		 space_jump_is_direct(stack->space, &thread->last))
		how = TRANSFER_DIRECT;
	stack_transfer(stack, how, thread->last.end_ip, to);
	thread->transfer = TRANSFER_NONE;
}

static enum transfer transfer_of(const struct pt_block *block)
{
	switch (block->iclass) {
	case ptic_call:
		return TRANSFER_CALL;
	case ptic_return:
		return TRANSFER_RETURN;
	case ptic_far_call:
		return TRANSFER_RESUME;
	case ptic_cond_jump:
	case ptic_other:
	case ptic_ptwrite:
		return TRANSFER_DIRECT;
	default:
		return TRANSFER_INDIRECT;
	}
}

void flow_block(struct thread *thread, const struct pt_block *block)
{
	arrive(thread, block->ip);
	visit(thread, block->ninsn);
	thread->transfer = transfer_of(block);
	thread->last = *block;
}

/* The thread has entered the kernel before the instruction at @at. */
void flow_interrupt(struct thread *thread, u64 at)
{
	arrive(thread, at);
	visit(thread, 0);
	thread->transfer = TRANSFER_RESUME;
	thread->last.end_ip = at;
}

/* The last instruction was a system call, or a branch out of the address filters. */
void flow_leave(struct thread *thread)
{
	if (thread->transfer == TRANSFER_RESUME || !thread->stack.root)
		return;
	stack_leave_filter(&thread->stack, thread->transfer);
	visit(thread, 0);
	thread->transfer = TRANSFER_RESUME;
}

/* Nothing is known of what the thread did next. */
void flow_gap(struct thread *thread)
{
	flow_settle(thread);
	thread_move(thread, &tree_root, 0);
	thread->stack.frames.len = 0;
	thread->started = false;
}
