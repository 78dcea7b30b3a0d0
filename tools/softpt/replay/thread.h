/* SPDX-License-Identifier: GPL-2.0 */
/* The traced threads that are alive at the point that decoding has reached. */
#ifndef SOFTPT_THREAD_H
#define SOFTPT_THREAD_H

#include "perfdata/reader.h"
#include "stack.h"

#define MAX_OBSERVERS 6

enum ending {
	END_GAP,		/* trace is missing */
	END_EXIT,
	END_EXEC,		/* the new program gets a new struct thread */
	END_OF_TRACE,
};

/* A frame as observers see it.  PLT stubs and calls within a function have none. */
struct call {
	struct function *function;
	struct block *site;	/* ends with the call, or with the jump if @tail; NULL if not seen */
	u64 site_ip;		/* the address of that instruction */
	u64 start_ns, start_instructions;
	bool entered;		/* just now, at the function's first instruction */
	bool tail;		/* it replaced the call that was left just before */
	bool interjected;	/* a signal handler, or a callback from outside the filters */

	size_t depth;		/* of its struct frame */
	u64 id;
};

struct process {
	int threads;
	struct space space;
	struct stacks waiting, taken;
	u64 last_frame_id;
};

/* The fields of a thread that say where it left user mode, kept while it runs in the kernel. */
struct user_place {
	struct block *last;
	u64 last_ip, unfinished_ip;
	enum transfer transfer, unfinished;
	u8 interrupted_bits;
};

struct thread {
	struct recording *recording;
	int pid, tid;
	struct process *process;
	struct function *command;
	struct stack stack;
	DECLARE_VECTOR(struct call, calls);	/* kept if an observer has enter() or leave() */

	u64 ns;			/* in a trace with no times, an instruction takes 1 ns */
	u64 instructions;	/* so far, selected or not */
	struct block *last;	/* the last block that it ran, or NULL */
	u64 last_ip;		/* of that block's last instruction, or of an interrupted one */
	void *data[MAX_OBSERVERS];

	enum transfer transfer;	/* of the last branch, whose destination is still to come */
	enum transfer unfinished;	/* of @last, if an interrupt came before its target was known */
	u64 unfinished_ip;
	u8 interrupted_bits;	/* the mode at @last_ip, if that instruction has yet to run */
	bool started;		/* @ns is valid */
	bool muted;		/* not selected */
	bool paused;
	u64 paused_ns;
	bool in_kernel;
	struct user_place user;

	/* As the decoder knows it, which can be ahead of all the above: see pipeline.h. */
	bool interrupted;
	u64 interrupted_at;
};

struct thread *thread_get(struct recording *recording, int pid, int tid);
struct thread *thread_find(struct recording *recording, int tid);
void thread_fork(struct recording *recording, const struct task_record *fork);
void thread_rename(struct recording *recording, const struct comm_record *comm, bool exec);
void thread_exit(struct thread *thread, enum ending why);
void threads_exit(struct recording *recording);
void threads_forget_code(struct recording *recording, u64 start, u64 end);

#endif
