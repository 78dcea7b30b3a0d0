// SPDX-License-Identifier: GPL-2.0
/*
 * Follows a thread's blocks with its stack, and charges them to the call tree.  They wait until
 * the trace next gives the time, so that the time between two readings can be shared out.
 */
#include <string.h>

#include "flow.h"
#include "observe.h"

/* Several times what lies between two readings. */
#define MAX_RUNS	(1 << 17)
/* Of the nanoseconds that an instruction takes. */
#define FRACTION_BITS	32

void flow_init(struct flow *flow)
{
	flow->queue = zalloc(MAX_RUNS * sizeof(*flow->queue));
	flow->runs = (struct runs){ .next = flow->queue, .end = flow->queue + MAX_RUNS };
}

/* Where the decoder puts what the thread runs. */
struct runs *flow_runs(struct recording *recording)
{
	const struct observers *all = &recording->observers;
	struct runs *runs = &recording->flow.runs;

	/* The decoder cannot count blocks if only some are selected. */
	if (all->blocks || (all->counts && all->selector))
		runs->detail = RUNS_SINGLE;
	else
		runs->detail = all->counts ? RUNS_COUNTED : RUNS_LONG;
	return runs;
}

static void charge_time(struct thread *thread, u64 until_ns)
{
	/* With no frame, the thread is outside the address filters. */
	if (thread->stack.frames.len && !thread->muted)
		stack_node(&thread->stack)->self[TIME] += until_ns - thread->ns;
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

static void arrive(struct thread *thread, struct place to);

/* The thread is back from an interrupt, at @to. */
static void return_from_interrupt(struct thread *thread, struct place to)
{
	u64 at = thread->last_ip;

	/* A signal has come before the branch to generated code was followed. */
	if (to.address != at && thread->unfinished) {
		struct place place = space_place(thread->stack.space, at);
		u8 bits = thread->interrupted_bits;

		if (place.function)
			arrive(thread, place);
		thread->last_ip = at;
		thread->interrupted_bits = bits;
	}
	if (to.address != at) {
		thread->transfer = hidden_branch(thread, to);
	} else if (thread->unfinished) {
		thread->transfer = thread->unfinished;
		thread->last_ip = thread->unfinished_ip;
	}
	thread->unfinished = TRANSFER_NONE;
	thread->interrupted_bits = 0;
}

/* The @top frame is new.  If the tree is full, that is no call of its node. */
static __always_inline void count_call(const struct frame *top, bool of_node)
{
	top->node->calls += of_node;
	top->function->calls += of_node || (top->entered && !top->hidden);
}

/* The stack may be another now. */
static void observe_transfer(struct thread *thread, enum transfer how)
{
	struct stack *stack = &thread->stack;

	observe_stack(thread, how);
	if (stack_top(stack)->id == stack->fresh_id && !thread->muted)
		count_call(stack_top(stack), stack->counted);
	stack->fresh_id = 0;
}

static void enter_kernel(struct thread *thread)
{
	thread->user = (struct user_place){
		.last = thread->last,
		.last_ip = thread->last_ip,
		.unfinished_ip = thread->unfinished_ip,
		.transfer = thread->transfer,
		.unfinished = thread->unfinished,
		.interrupted_bits = thread->interrupted_bits,
	};
	thread->stack.branch = thread->last;
	kernel_stack_begin(&thread->stack, thread->last_ip);
	thread->in_kernel = true;
	thread->unfinished = TRANSFER_NONE;
	thread->interrupted_bits = 0;
}

/* User mode goes on as if the kernel had not been traced. */
static void leave_kernel(struct thread *thread)
{
	const struct user_place *user = &thread->user;

	thread->stack.frames.len = thread->stack.floor;
	observe_stack(thread, TRANSFER_RETURN);
	thread->in_kernel = false;
	thread->last = user->last;
	thread->last_ip = user->last_ip;
	thread->unfinished_ip = user->unfinished_ip;
	thread->transfer = user->transfer;
	thread->unfinished = user->unfinished;
	thread->interrupted_bits = user->interrupted_bits;
}

static void set_mode(struct thread *thread, u64 address)
{
	if (!thread->in_kernel && is_kernel_address(address))
		enter_kernel(thread);
	else if (thread->in_kernel && !is_kernel_address(address))
		leave_kernel(thread);
}

/* A kprobe or a patch in progress hides a branch as a uprobe does. */
static void return_to_kernel(struct thread *thread, struct place to)
{
	if (thread->unfinished) {
		/* The last branch led to code that is not followed, and that to @to. */
		kernel_stack_leave(&thread->stack, thread->unfinished);
		thread->last_ip = thread->unfinished_ip;
	} else if (to.address == thread->last_ip) {
		thread->transfer = TRANSFER_NONE;
	} else {
		thread->transfer = hidden_branch(thread, to);
	}
	thread->unfinished = TRANSFER_NONE;
	thread->interrupted_bits = 0;
}

static void arrive(struct thread *thread, struct place to)
{
	struct stack *stack = &thread->stack;
	u64 id;

	set_mode(thread, to.address);
	if (!stack->frames.len)
		stack_set_command(stack, thread->command);
	if (thread->interrupted_bits && !thread->in_kernel)
		return_from_interrupt(thread, to);
	id = stack->frames.len ? stack_top(stack)->id : 0;
	if (thread->interrupted_bits && thread->in_kernel)
		return_to_kernel(thread, to);
	stack->branch = thread->last;
	if (thread->in_kernel)
		kernel_stack_transfer(stack, thread->transfer, thread->last_ip, to);
	else
		stack_transfer(stack, thread->transfer, thread->last_ip, to);
	if (stack_top(stack)->id != id)
		observe_transfer(thread, thread->transfer ?: TRANSFER_RESUME);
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
	return (struct place){ vertex->address, vertex->function, vertex->entry, false };
}

static __always_inline void set_last(struct thread *thread, const struct vertex *last)
{
	thread->transfer = transfer_of(last);
	thread->last = last->block;
	thread->last_ip = last->address + last->last;
}

/* Goes from the end of one run to the start of the next.  Returns the @top frame there. */
static __always_inline struct frame *cross(struct thread *thread, struct frame *top,
					   const struct vertex *from, const struct vertex *to,
					   bool watched)
{
	const struct observers *all = &thread->recording->observers;
	struct stack *stack = &thread->stack;
	u64 id = top->id, newest = *stack->last_id;
	bool counted = false, shown = !top->hidden;
	struct frame *next = stack_transfer_quickly(stack, top, from, place_of(to), &counted);

	if (unlikely(!next)) {
		stack->frames.len = top + 1 - stack->frames.at;
		set_last(thread, from);
		arrive(thread, place_of(to));
		return stack_top(stack);
	}
	if (watched && next->id == id)
		return next;
	if (watched)
		stack->frames.len = next + 1 - stack->frames.at;
	if (watched && all->selector) {
		stack->fresh_id = next->id > newest ? next->id : 0;
		stack->counted = counted;
		observe_transfer(thread, transfer_of(from));
		return next;
	}
	if (watched && all->calls) {
		if (next <= top && shown)
			observe_return(thread, transfer_of(from));
		if (next >= top && !next->hidden)
			observe_call(thread, next, stack->frames.len - 1, transfer_of(from));
	}
	if (next->id > newest)
		count_call(next, counted);
	return next;
}

static void show_block(struct thread *thread, const struct run *run)
{
	struct block *block = run->last->block;

	block->runs++;
	block->taken += run->taken;
	notify(thread->recording, block, thread, block, run->last->address, run->taken);
}

/* Unless it is @watched, only the tree is kept up to date on the way. */
static __always_inline void follow_runs(struct thread *thread, u64 span, bool watched)
{
	const struct flow *flow = &thread->recording->flow;
	__uint128_t exact = ((__uint128_t)span << FRACTION_BITS) / flow->runs.instructions;
	u64 each = exact >> 64 ? ~0ULL : exact, start = thread->ns, done = 0, spent = 0;
	const struct run *run = flow->queue, *last = flow->runs.next - 1;
	struct frame *top;

	arrive(thread, place_of(run->first));
	/* After a fork, observers have yet to hear of the frames. */
	if (watched)
		observe_stack(thread, TRANSFER_NONE);
	for (top = stack_top(&thread->stack);; run++) {
		u64 before = spent;

		done += run->instructions;
		spent = (__uint128_t)done * each >> FRACTION_BITS;
		if (watched && flow->runs.detail == RUNS_SINGLE && !thread->muted)
			show_block(thread, run);
		if (!watched || !thread->muted) {
			top->node->self[INSTRUCTIONS] += run->instructions;
			top->node->self[TIME] += spent - before;
			run->first->function->self[INSTRUCTIONS] += run->instructions;
		}
		if (watched) {
			thread->instructions += run->instructions;
			thread->ns = start + spent;
			set_last(thread, run->last);
		}
		if (run == last)
			break;
		top = cross(thread, top, run->last, run[1].first, watched);
	}
	thread->stack.frames.len = top + 1 - thread->stack.frames.at;
	set_last(thread, run->last);
	thread->ns = start + spent;
	thread->instructions += watched ? 0 : done;
}

static void share_time(struct thread *thread, u64 span)
{
	const struct observers *all = &thread->recording->observers;
	struct flow *flow = &thread->recording->flow;
	u64 end = thread->ns + span;

	if (flow->runs.next != flow->queue) {
		if (all->calls || all->blocks || all->selector)
			follow_runs(thread, span, true);
		else
			follow_runs(thread, span, false);
	}
	charge_time(thread, end);
	flow->runs.next = flow->queue;
	flow->runs.instructions = 0;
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
		charge_time(thread, ns);
		notify(thread->recording, stall, thread, stalled_ns);
	}
	if (thread->recording->observers.selector)
		observe_stack(thread, TRANSFER_NONE);
}

/* Settles the runs without a reading. */
void flow_settle(struct thread *thread)
{
	share_time(thread, thread->started ? 0 : thread->recording->flow.runs.instructions);
}

static void pause_thread(struct thread *thread, enum pause why)
{
	thread->transfer = TRANSFER_RESUME;
	thread->paused = true;
	thread->paused_ns = thread->ns;
	if (!thread->muted)
		notify(thread->recording, pause, thread, why);
}

/* The driver does not trace its own module, and a program's wild jump may lead anywhere. */
static bool can_run_kernel_code(const struct thread *thread, u64 at)
{
	const struct mapping *mapping = kernel_mapping(&thread->recording->image, at);

	return mapping && strcmp(mapping->binary->name, "[softpt]") &&
	       (thread->in_kernel || !thread->last || thread->transfer == TRANSFER_RESUME);
}

/* The thread has entered the kernel before the instruction at @at. */
void flow_interrupt(struct thread *thread, u64 at, u8 bits)
{
	struct place place = space_place(thread->stack.space, at);

	flow_settle(thread);
	if (thread->in_kernel)
		set_mode(thread, at);
	if (is_kernel_address(at) && !can_run_kernel_code(thread, at))
		place.function = NULL;
	/*
	 * After a wild jump, the stack that led to it is what matters.  And generated code is saved
	 * during an interrupt, so only afterwards is it known whose it is.
	 */
	if (place.generated && thread->stack.frames.len &&
	    (!thread->interrupted_bits || at == thread->last_ip))
		place.function = NULL;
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
	if (thread->in_kernel) {
		kernel_stack_leave(&thread->stack, thread->transfer);
		observe_stack(thread, thread->transfer);
		pause_thread(thread, PAUSE_KERNEL);
	} else if (thread->transfer == TRANSFER_RESUME) {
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
		notify(thread->recording, resume, thread, thread->paused_ns);
	thread->paused = false;
}

/* Nothing is known of what the thread did next. */
void flow_end(struct thread *thread, enum ending why)
{
	flow_settle(thread);
	notify(thread->recording, end, thread, why);
	thread->stack.frames.len = 0;
	observe_stack(thread, TRANSFER_NONE);
	thread->in_kernel = false;
	thread->started = false;
	thread->paused = false;
	thread->last = NULL;
	thread->unfinished = TRANSFER_NONE;
	thread->interrupted_bits = 0;
}
