// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "flow.h"
#include "observe.h"
#include "util/alloc.h"

#define COMMAND_MAX 16

static int compare_threads(const void *a, const void *b)
{
	return compare_u64(((const struct thread *)a)->tid, ((const struct thread *)b)->tid);
}

struct thread *thread_find(struct recording *recording, int tid)
{
	struct thread key, **found;

	key.tid = tid;
	found = tfind(&key, &recording->threads, compare_threads);
	return found ? *found : NULL;
}

/* A thread of @sibling's process, or of a new one. */
static struct thread *thread_new(struct recording *recording, int pid, int tid,
				 struct thread *sibling)
{
	struct profile *profile = &recording->profile;
	struct process *process = sibling ? sibling->process : zalloc(sizeof(*process));
	struct thread *thread = zalloc(sizeof(*thread)), *old = thread_find(recording, tid);

	if (!sibling)
		space_init(&process->space, &recording->image, pid);
	process->threads++;
	*thread = (struct thread){
		.recording = recording,
		.pid = pid,
		.tid = tid,
		.process = process,
		.command = sibling ? sibling->command :
			   function_named(&profile->functions, "[unknown]", SIZE_MAX),
		.stack = {
			.waiting = &process->waiting,
			.taken = &process->taken,
			.space = &process->space,
			.tree = &profile->tree,
			.last_id = &process->last_frame_id,
		},
	};
	if (old)
		thread_exit(old, END_EXEC);
	must(tsearch(thread, &recording->threads, compare_threads));
	return thread;
}

struct thread *thread_get(struct recording *recording, int pid, int tid)
{
	return thread_find(recording, tid) ?:
	       thread_new(recording, pid, tid, pid == tid ? NULL : thread_get(recording, pid, pid));
}

void thread_fork(struct recording *recording, const struct task_record *fork)
{
	struct thread *parent = fork->ptid == fork->tid ? NULL : thread_find(recording, fork->ptid);
	struct thread *child;

	if (fork->pid != fork->tid) {
		if (!parent || fork->ppid != fork->pid)
			parent = thread_get(recording, fork->pid, fork->pid);
		thread_new(recording, fork->pid, fork->tid, parent);
		return;
	}

	child = thread_new(recording, fork->pid, fork->tid, NULL);
	if (!parent)
		return;
	space_copy(&child->process->space, &parent->process->space);
	child->process->last_frame_id = parent->process->last_frame_id;
	child->command = parent->command;
	child->stack.root = parent->stack.root;
	vector_each(frame, &parent->stack.frames)
		*vector_push(&child->stack.frames) = *frame;
	child->transfer = parent->transfer;
	child->last = parent->last;
	child->last_ip = parent->last_ip;
	if (parent->in_kernel) {
		child->stack.frames.len = parent->stack.floor;
		child->transfer = parent->user.transfer;
		child->last = parent->user.last;
		child->last_ip = parent->user.last_ip;
	}
}

/* The new program's thread is still in the execve() that @old, a copy, has made. */
static void go_on_in_kernel(struct thread *thread, const struct thread *old)
{
	thread->in_kernel = true;
	stack_set_command(&thread->stack, thread->command);
	kernel_stack_inherit(&thread->stack, &old->stack);
	thread->ns = old->ns;
	thread->started = old->started;
	thread->transfer = old->transfer;
	thread->last = old->last;
	thread->last_ip = old->last_ip;
	thread->interrupted_bits = old->interrupted_bits;
}

void thread_rename(struct recording *recording, const struct comm_record *comm, bool exec)
{
	struct thread *thread = exec ? thread_find(recording, comm->tid) : NULL, old = {};

	if (thread && thread->in_kernel) {
		old = *thread;
		old.stack.frames = (struct frames){};
		vector_each(frame, &thread->stack.frames)
			*vector_push(&old.stack.frames) = *frame;
	}
	thread = exec ? thread_new(recording, comm->pid, comm->tid, NULL) :
			thread_get(recording, comm->pid, comm->tid);
	thread->command = function_named(&recording->profile.functions, comm->name, COMMAND_MAX);
	if (thread->stack.root) {
		stack_set_command(&thread->stack, thread->command);
		stack_follow_root(&thread->stack);
	}
	if (old.in_kernel)
		go_on_in_kernel(thread, &old);
	free(old.stack.frames.at);
}

void thread_exit(struct thread *thread, enum ending why)
{
	struct recording *recording = thread->recording;
	struct process *process = thread->process;

	flow_end(thread, why);
	notify(recording, release, thread);
	tdelete(thread, &recording->threads, compare_threads);
	if (!--process->threads) {
		space_release(&process->space);
		stacks_release(&process->waiting);
		stacks_release(&process->taken);
		free(process);
	}
	stack_release(&thread->stack);
	free(thread->calls.at);
	free(thread);
}

void threads_exit(struct recording *recording)
{
	while (recording->threads)
		thread_exit(*(struct thread **)recording->threads, END_OF_TRACE);
}

static void forget_code(const void *node, VISIT visit, void *range)
{
	struct thread *thread = *(struct thread *const *)node;

	if (visit == postorder || visit == leaf)
		graph_forget(&thread->process->space.graph, ((u64 *)range)[0], ((u64 *)range)[1]);
}

/* The kernel's code from @start up to @end has changed, in every process. */
void threads_forget_code(struct recording *recording, u64 start, u64 end)
{
	twalk_r(recording->threads, forget_code, (u64[]){ start, end });
}
