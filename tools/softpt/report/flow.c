// SPDX-License-Identifier: GPL-2.0
/*
 * Follows a thread's blocks with its stack, and charges them to the call tree.  They wait until
 * the trace next gives the time, so that the time between two readings can be shared out.
 */
#include "flow.h"
#include "observe.h"

/* Several times what lies between two readings. */
#define MAX_RUNS (1 << 17)

/* What has run since the last reading. */
static struct run queue[MAX_RUNS];
static struct runs runs = { .next = queue, .end = queue + MAX_RUNS };

/* Where the decoder puts what the thread runs. */
struct runs *flow_runs(void)
{
	/* Only here is it known what is selected. */
	if (audience.blocks || (audience.counts && audience.selected))
		runs.detail = RUNS_SINGLE;
	else
		runs.detail = audience.counts ? RUNS_COUNTED : RUNS_LONG;
	return &runs;
}

static __always_inline void charge(struct thread *thread, u64 instructions, u64 until_ns)
{
	struct node *node = stack_node(&thread->stack);

	/* With no frame, the thread is outside the address filters. */
	if (thread->stack.frames.len && !thread->muted) {
		node->self[INSTRUCTIONS] += instructions;
		node->self[TIME] += until_ns - thread->ns;
	}
	thread->instructions += instructions;
	thread->ns = until_ns;
}

/* A uprobe runs its instruction out of sight.  If that was a branch to @to, returns its kind. */
static enum transfer hidden_branch(struct thread *thread, struct place to)
{
	struct graph *graph = &thread->process->space.graph;
	struct vertex *at = graph_vertex(graph, thread->last_ip, thread->interrupted_bits);

	if (!graph_fill(graph, at) || at->instructions != 1)
		return TRANSFER_RESUME;
	if (at->end == BLOCK_RETURN && stack_returns_to(&thread->stack, to))
		return TRANSFER_RETURN;
	if (at->end > BLOCK_CALL || at->next[1]->address != to.address)
		return TRANSFER_RESUME;
	thread->last = at->block;
	return at->end == BLOCK_CALL ? TRANSFER_CALL : TRANSFER_DIRECT;
}

/* The thread is back from an interrupt, at @to. */
static void return_from_interrupt(struct thread *thread, struct place to)
{
	if (to.address != thread->last_ip) {
		thread->transfer = hidden_branch(thread, to);
	} else if (thread->unfinished) {
		thread->transfer = thread->unfinished;
		thread->last_ip = thread->unfinished_ip;
	}
	thread->unfinished = TRANSFER_NONE;
	thread->interrupted_bits = 0;
}

/* The stack is another now. */
static __always_inline void count_call(struct thread *thread, enum transfer how, bool watched)
{
	struct stack *stack = &thread->stack;
	struct frame *top = &stack->frames.at[stack->frames.len - 1];

	if (watched)
		observe_stack(thread, how);
	if (top->id == stack->fresh_id && (!watched || !thread->muted))
		top->node->calls += top->counted;
	stack->fresh_id = 0;
}

static void arrive(struct thread *thread, struct place to)
{
	struct stack *stack = &thread->stack;
	u64 id = stack->frames.len ? stack_top(stack)->id : 0;

	if (!stack->frames.len)
		stack->root = tree_child(&tree_root, thread->command);
	if (thread->interrupted_bits)
		return_from_interrupt(thread, to);
	stack->branch = thread->last;
	stack_transfer(stack, thread->transfer, thread->last_ip, to);
	if (stack_top(stack)->id != id)
		count_call(thread, thread->transfer ?: TRANSFER_RESUME, true);
	thread->transfer = TRANSFER_NONE;
}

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
	return (struct place){ vertex->address, vertex->function, vertex->entry };
}

static __always_inline void set_last(struct thread *thread, const struct vertex *last)
{
	thread->transfer = transfer_of(last);
	thread->last = last->block;
	thread->last_ip = last->address + last->last;
}

/* Goes from the end of one run to the start of the next. */
static __always_inline void cross(struct thread *thread, const struct vertex *from,
				  const struct vertex *to, bool watched)
{
	struct stack *stack = &thread->stack;
	enum transfer how = transfer_of(from);
	size_t depth = stack->frames.len;

	stack->branch = from->block;
	if (unlikely(!stack_transfer_quickly(stack, how, from->address + from->last, place_of(to)))) {
		set_last(thread, from);
		arrive(thread, place_of(to));
	} else if (stack->fresh_id || (watched && stack->frames.len != depth)) {
		count_call(thread, how, watched);
	}
}

static void show_block(struct thread *thread, const struct run *run)
{
	struct block *block = run->last->block;

	block->runs++;
	block->taken += run->taken;
	notify(block, thread, block, run->last->address, run->taken);
}

/* Unless it is @watched, only the tree is kept up to date on the way. */
static __always_inline void follow_runs(struct thread *thread, u64 span, bool watched)
{
	double each = (double)span / runs.instructions;
	const struct run *run = queue, *end = runs.next;
	const struct frames *frames = &thread->stack.frames;
	s64 done = 0, spent = 0;
	u64 start = thread->ns;

	arrive(thread, place_of(run->first));
	for (;; run++) {
		s64 before = spent;

		done += run->instructions;
		spent = min_u64((s64)(done * each), span);
		if (watched) {
			if (runs.detail == RUNS_SINGLE && !thread->muted)
				show_block(thread, run);
			charge(thread, run->instructions, start + spent);
			set_last(thread, run->last);
		} else {
			struct node *node = frames->at[frames->len - 1].node;

			node->self[INSTRUCTIONS] += run->instructions;
			node->self[TIME] += spent - before;
		}
		if (run + 1 == end)
			break;
		cross(thread, run->last, run[1].first, watched);
	}
	set_last(thread, run->last);
	thread->ns = start + spent;
	thread->instructions += watched ? 0 : done;
}

static void share_time(struct thread *thread, u64 span)
{
	u64 end = thread->ns + span;

	if (runs.next != queue) {
		if (audience.calls || audience.blocks || audience.selected)
			follow_runs(thread, span, true);
		else
			follow_runs(thread, span, false);
	}
	charge(thread, 0, end);
	runs.next = queue;
	runs.instructions = 0;
}

/* It is @ns now, and the last @stalled_ns of that went to the driver. */
void flow_time(struct thread *thread, u64 ns, u64 stalled_ns)
{
	u64 span;

	if (!thread->started)
		thread->ns = max_u64(ns, thread->ns);
	thread->started = true;
	span = ns - min_u64(ns, thread->ns);
	stalled_ns = min_u64(stalled_ns, span);
	share_time(thread, span - stalled_ns);
	if (stalled_ns) {
		charge(thread, 0, ns);
		notify(stall, thread, stalled_ns);
	}
	if (audience.selected)
		observe_stack(thread, TRANSFER_NONE);
}

/* Settles the runs without a reading. */
void flow_settle(struct thread *thread)
{
	share_time(thread, thread->started ? 0 : runs.instructions);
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
void flow_interrupt(struct thread *thread, u64 at, u8 bits)
{
	struct place place = space_place(thread->stack.space, at);

	flow_settle(thread);
	/* After a wild jump, the stack that led to it is what matters. */
	if (place.function) {
		arrive(thread, place);
	} else if (!thread->interrupted_bits) {
		thread->unfinished = thread->transfer;
		thread->unfinished_ip = thread->last_ip;
	}
	thread->last_ip = at;
	thread->interrupted_bits = bits;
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
	thread->stack.frames.len = 0;
	observe_stack(thread, TRANSFER_NONE);
	thread->started = false;
	thread->paused = false;
	thread->last = NULL;
	thread->unfinished = TRANSFER_NONE;
	thread->interrupted_bits = 0;
}
