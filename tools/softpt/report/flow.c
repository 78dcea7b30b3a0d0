// SPDX-License-Identifier: GPL-2.0
/*
 * Follows a thread's blocks with its stack, and charges them to the call tree.  They wait until
 * the trace next gives the time, so that the time between two readings can be shared out.
 */
#include "flow.h"
#include "observe.h"

/* Several times what lies between two readings. */
#define MAX_RUNS (1 << 18)

/* What has run since the last reading. */
static struct run {
	struct block *block;
	u64 address;
	bool taken;
} runs[MAX_RUNS];
static size_t run_count;
static u64 run_instructions;

static void charge(struct thread *thread, u64 instructions, u64 until_ns)
{
	struct node *node = stack_node(&thread->stack);

	if (audience.sink && node)
		audience.sink->move(thread, thread->muted ? &tree_root : node,
				    thread->muted ? 0 : instructions);
	/* With no frame, the thread is outside the address filters. */
	if (thread->stack.frames.len && !thread->muted) {
		node->self[INSTRUCTIONS] += instructions;
		node->self[TIME] += until_ns - thread->ns;
	}
	thread->instructions += instructions;
	thread->ns = until_ns;
}

static void arrive(struct thread *thread, u64 address)
{
	struct stack *stack = &thread->stack;
	enum transfer how = thread->transfer;
	u64 id = stack->frames.len ? stack_top(stack)->id : 0;

	if (!stack->frames.len)
		stack->root = tree_child(&tree_root, thread->command);
	stack->fresh_id = 0;
	stack->branch = thread->last;
	stack_transfer(stack, how, thread->last_ip, space_place(stack->space, address));
	thread->transfer = TRANSFER_NONE;
	if (stack_top(stack)->id == id)
		return;
	observe_stack(thread, how ?: TRANSFER_RESUME);
	if (stack_top(stack)->id == stack->fresh_id && stack_top(stack)->counted && !thread->muted)
		stack_node(stack)->calls++;
}

static enum transfer transfer_of(const struct block *block)
{
	switch (block->end) {
	case BLOCK_CALL:
	case BLOCK_INDIRECT_CALL:
		return TRANSFER_CALL;
	case BLOCK_RETURN:
		return TRANSFER_RETURN;
	case BLOCK_FAR_CALL:
		return TRANSFER_RESUME;
	case BLOCK_INDIRECT_JUMP:
	case BLOCK_FAR_JUMP:
		return TRANSFER_INDIRECT;
	default:
		return TRANSFER_DIRECT;
	}
}

static void share_time(struct thread *thread, u64 span)
{
	double each = run_instructions ? (double)span / run_instructions : 0;
	u64 start = thread->ns, done = 0;

	for (struct run *run = runs; run < runs + run_count; run++) {
		struct block *block = run->block;

		arrive(thread, run->address);
		if (!thread->muted) {
			block->runs++;
			block->taken += run->taken;
			notify(block, thread, block, run->address, run->taken);
		}
		done += block->instructions;
		charge(thread, block->instructions, start + min_u64(done * each, span));
		thread->transfer = transfer_of(block);
		thread->last = block;
		thread->last_ip = run->address + block_last(block);
	}
	charge(thread, 0, start + span);
	run_count = 0;
	run_instructions = 0;
}

void flow_time(struct thread *thread, u64 ns)
{
	if (!thread->started)
		thread->ns = max_u64(ns, thread->ns);
	thread->started = true;
	share_time(thread, ns - min_u64(ns, thread->ns));
	if (audience.selected)
		observe_stack(thread, TRANSFER_NONE);
}

/* Settles the runs without a reading. */
void flow_settle(struct thread *thread)
{
	share_time(thread, thread->started ? 0 : run_instructions);
}

void flow_block(struct thread *thread, struct block *block, u64 address, bool taken)
{
	if (run_count == MAX_RUNS)
		flow_settle(thread);
	runs[run_count++] = (struct run){ block, address, taken };
	run_instructions += block->instructions;
}

static void pause_thread(struct thread *thread, enum pause why)
{
	charge(thread, 0, thread->ns);
	thread->transfer = TRANSFER_RESUME;
	thread->paused = true;
	thread->paused_ns = thread->ns;
	if (!thread->muted)
		notify(pause, thread, why);
}

/* The thread has entered the kernel before the instruction at @at. */
void flow_interrupt(struct thread *thread, u64 at)
{
	flow_settle(thread);
	arrive(thread, at);
	thread->last_ip = at;
	pause_thread(thread, PAUSE_INTERRUPT);
}

/* The last instruction was a system call, or a branch out of the address filters. */
void flow_leave(struct thread *thread)
{
	flow_settle(thread);
	if (thread->transfer == TRANSFER_RESUME) {
		pause_thread(thread, PAUSE_SYSCALL);
	} else if (thread->stack.root) {
		stack_leave_filter(&thread->stack, thread->transfer);
		observe_stack(thread, thread->transfer);
		pause_thread(thread, PAUSE_FILTER);
	}
}

void flow_resume(struct thread *thread)
{
	if (thread->paused && !thread->muted)
		notify(resume, thread, thread->paused_ns);
	thread->paused = false;
}

/* Nothing is known of what the thread did next. */
void flow_end(struct thread *thread, enum ending why)
{
	flow_settle(thread);
	notify(end, thread, why);
	if (audience.sink)
		audience.sink->move(thread, &tree_root, 0);
	thread->stack.frames.len = 0;
	observe_stack(thread, TRANSFER_NONE);
	thread->started = false;
	thread->paused = false;
	thread->last = NULL;
}
