/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a PMU sees of the engines.
 *
 * As in hardware, state belongs to the CPU, not to a thread. Each time a CPU with clients
 * returns to user mode, they make a plan, and an engine runs the thread. It stops, and they
 * get their report, before anything else in the kernel can look at that thread.
 */
#ifndef SOFTPT_ENGINE_CLIENT_H
#define SOFTPT_ENGINE_CLIENT_H

#include <linux/list.h>
#include <linux/percpu.h>
#include <linux/preempt.h>
#include <linux/ptrace.h>

#include "../core/flow/flow.h"
#include "../feed/feed.h"
#include "../uapi/softpt.h"

struct spt_owner;

/**
 * struct spt_plan - what this CPU's events want from the current thread
 * @demand: what their sinks need
 * @owner: of one of the events; new code caches go when it does
 * @code: what the trace's reader knows of the code that is in no file
 * @prepare: with @wait: the task work is to call this, which may sleep, and then plan again
 * @wake_var: with @wait: wake_up_var() will tell when to plan again; only a key
 * @step: an event asks for the step engine
 * @ptwrite: emulate PTWRITE
 * @wait: the thread must not run yet, as when there is no room for its trace
 * @provisional: a trace cannot be written now, which can change with no callback
 */
struct spt_plan {
	struct spt_demand demand;
	struct spt_owner *owner;
	struct spt_feed_state code;
	void (*prepare)(void);
	void *wake_var;
	bool step;
	bool ptwrite;
	bool wait;
	bool provisional;
};

/**
 * struct spt_site - an instruction that was stepped or emulated
 * @ip: where it is
 * @load: the address that it loads from, if loads or stores are sampled
 * @store: the address that it stores to, likewise
 * @counts: a bit for each enum spt_count that it adds one to
 */
struct spt_site {
	u64 ip;
	u64 load;
	u64 store;
	u16 counts;
};

/* Instructions that may delay a single-step trap, and one more. */
#define SPT_MAX_SITES	8

/**
 * struct spt_sites - where a sample can have come due since the plan
 * @nr: how many of @site have retired; 0 unless the plan samples
 * @site: in order. A budget ends at one of these, never in a cache.
 * @regs: the thread's, before the first of them
 * @mm: its address space then; only for comparing
 */
struct spt_sites {
	unsigned int nr;
	struct spt_site site[SPT_MAX_SITES];
	struct pt_regs regs;
	const struct mm_struct *mm;
};

struct spt_client;

/**
 * struct spt_client_ops - how the engines call a PMU; only @reserve and @report are needed
 * @query: add to the plan what the events ask for, with no side effect
 * @reserve: likewise, but make room for it, which may publish data or report a loss. Unless
 *	the flow is NULL, add sinks to it: the thread is about to run.
 * @report: the thread has run, and the sinks have heard of it
 * @gap: instructions ran unseen, and what the sinks were told since @reserve may be wrong
 * @note: an engine has done what this enum softpt_event counts
 * @sched_out: the thread is leaving the CPU
 * @crash: a signal that dumps core is about to kill the thread; the address of the fault is
 *	NULL if there is none. The signal lock is held.
 * @follow_call: is the kernel's side of this system call wanted? If so, and unless the flow is
 *	NULL, add sinks to it that have room for one step.
 * @call_cut: part of a call that was wanted runs unseen
 *
 * All run with interrupts off, and perhaps under the run queue's lock or a perf context's. The
 * last two also run in a debug trap, which is like an NMI but never interrupts any of these.
 * The events do not change between @reserve and @report.
 */
struct spt_client_ops {
	void (*query)(struct spt_client *client, struct spt_plan *plan);
	void (*reserve)(struct spt_client *client, struct spt_plan *plan, struct spt_flow *flow);
	void (*report)(struct spt_client *client, const struct spt_sites *sites);
	void (*gap)(struct spt_client *client);
	void (*note)(struct spt_client *client, enum softpt_event event);
	void (*sched_out)(struct spt_client *client);
	void (*crash)(struct spt_client *client, int signal, const u64 *address);
	bool (*follow_call)(struct spt_client *client, int nr, struct spt_flow *flow);
	void (*call_cut)(struct spt_client *client);
};

/**
 * struct spt_client - one PMU on one CPU
 * @ops: its callbacks
 * @first: it gets its report before the others, whose samples may copy its data
 * @link: in that CPU's list
 */
struct spt_client {
	const struct spt_client_ops *ops;
	bool first;
	struct list_head link;
};

/* boundary.c */
void spt_engine_add_client(struct spt_client *client);
void spt_engine_remove_client(struct spt_client *client);
void spt_engine_sync(void);
bool spt_engine_sync_for_read(void);

/*
 * Root can put a probe into the driver, or into what it calls, and have that read or stop our
 * events. Such a call comes in the middle of our work, as an NMI does, and is treated as one.
 */
DECLARE_PER_CPU(bool, spt_busy);

/* With interrupts off. Returns the value to put back. */
static inline bool spt_set_busy(bool busy)
{
	bool before = __this_cpu_read(spt_busy);

	barrier();
	__this_cpu_write(spt_busy, busy);
	barrier();
	return before;
}

static inline bool spt_is_reentered(void)
{
	return in_nmi() || __this_cpu_read(spt_busy);
}

#endif /* SOFTPT_ENGINE_CLIENT_H */
