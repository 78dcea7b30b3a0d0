// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "observe.h"
#include "runs.h"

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

/* The thread is back from an interrupt, at @to. */
static void return_from_interrupt(struct thread *thread, struct place to)
{
	u64 at = thread->last_ip;

	/* A signal has come before the branch to generated code was followed. */
	if (to.address != at && thread->unfinished) {
		struct place place = space_place(thread->stack.space, at);
		u8 bits = thread->interrupted_bits;

		if (place.function)
			flow_arrive(thread, place);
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

/* The stack may be another now. */
void flow_observe_transfer(struct thread *thread, enum transfer how)
{
	struct stack *stack = &thread->stack;

	observe_stack(thread, how);
	if (stack_top(stack)->id == stack->fresh_id && !thread->muted)
		frame_count_call(stack_top(stack), stack->counted);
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

/* The thread's last branch, or its interrupt, has led to @to. */
void flow_arrive(struct thread *thread, struct place to)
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
		flow_observe_transfer(thread, thread->transfer ?: TRANSFER_RESUME);
	thread->transfer = TRANSFER_NONE;
}

static void share_time(struct thread *thread, const struct run_list *runs, u64 span)
{
	u64 end = thread->ns + span;

	if (runs->first != runs->end)
		runs_follow(thread, runs, span);
	charge_time(thread, end);
}

static void take_time(struct thread *thread, const struct run_list *runs, u64 ns, u64 overhead_ns)
{
	u64 span;

	if (!thread->started)
		thread->ns = max_u64(ns, thread->ns);
	thread->started = true;
	span = ns - min_u64(ns, thread->ns);
	overhead_ns = min_u64(overhead_ns, span);
	share_time(thread, runs, span - overhead_ns);
	if (overhead_ns) {
		charge_time(thread, ns);
		notify(thread->recording, overhead, thread, overhead_ns);
	}
	if (thread->recording->observers.selector)
		observe_stack(thread, TRANSFER_NONE);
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

static void interrupt(struct thread *thread, struct place place, u8 bits)
{
	u64 at = place.address;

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
		flow_arrive(thread, place);
	} else if (!thread->interrupted_bits) {
		thread->unfinished = thread->transfer;
		thread->unfinished_ip = thread->last_ip;
	}
	thread->last_ip = at;
	thread->interrupted_bits = bits;
	pause_thread(thread, PAUSE_INTERRUPT);
}

static void leave(struct thread *thread)
{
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

static void resume(struct thread *thread)
{
	if (thread->paused && !thread->muted)
		notify(thread->recording, resume, thread, thread->paused_ns);
	thread->paused = false;
}

void flow_step(const struct flow_step *step)
{
	struct thread *thread = step->thread;

	if (step->kind == FLOW_TIME)
		take_time(thread, &step->runs, step->ns, step->overhead_ns);
	else
		share_time(thread, &step->runs, thread->started ? 0 : step->runs.instructions);
	if (step->kind == FLOW_INTERRUPT)
		interrupt(thread, step->place, step->bits);
	else if (step->kind == FLOW_LEAVE)
		leave(thread);
	else if (step->kind == FLOW_RESUME)
		resume(thread);
	if (step->last && thread->last)
		*step->last = thread->last->function;
}

/* Nothing is known of what the thread did next.  No step or run may be waiting. */
void flow_end(struct thread *thread, enum ending why)
{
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
