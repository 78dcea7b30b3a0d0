/* SPDX-License-Identifier: GPL-2.0 */
/* The traced threads that are alive at the point that decoding has reached. */
#ifndef SOFTPT_THREAD_H
#define SOFTPT_THREAD_H

#include "stack.h"

struct process {
	int threads;
	struct space space;
	struct parked parked;
};

struct thread {
	int pid, tid;
	struct process *process;
	struct function *command;
	struct stack stack;

	/* The last branch, whose destination the next block or event will tell. */
	enum transfer transfer;
	struct pt_block last;

	bool started;		/* @ns is valid */
	u64 ns;			/* time up to here has been charged */
	void *sink_data;
};

/* An output that is written while the trace is decoded, rather than from the finished tree. */
struct thread_sink {
	/* From thread->ns on, the thread is in @node, where it runs @instructions. */
	void (*move)(struct thread *thread, struct node *node, u64 instructions);
	/* The last call for the thread. */
	void (*exit)(struct thread *thread);
};

void threads_set_sink(const struct thread_sink *sink);
void thread_move(struct thread *thread, struct node *node, u64 instructions);

struct thread *thread_get(int pid, int tid);
struct thread *thread_find(int tid);
void thread_fork(const struct task_record *fork);
void thread_rename(const struct comm_record *comm, bool exec);
void thread_exit(struct thread *thread);
void threads_exit(void);

/* flow.c: what a thread did.  Call flow_time() or flow_settle() before turning to another. */
void flow_block(struct thread *thread, const struct pt_block *block);
void flow_interrupt(struct thread *thread, u64 at);
void flow_leave(struct thread *thread);
void flow_time(struct thread *thread, u64 ns);
void flow_settle(struct thread *thread);
void flow_gap(struct thread *thread);

#endif
