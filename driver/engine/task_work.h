/* SPDX-License-Identifier: GPL-2.0 */
/* Brings a thread back to us before it next returns to user mode, where it can sleep. */
#ifndef SOFTPT_ENGINE_TASK_WORK_H
#define SOFTPT_ENGINE_TASK_WORK_H

#include "../core/jit/cache.h"

struct spt_mm;

/**
 * struct spt_prepared - how spt_mm_prepare() has ended
 * @err: its result
 * @flushed: it had to empty a full cache
 * @nr_busy: how often in a row before that the thread has found others in its way
 */
struct spt_prepared {
	int err;
	bool flushed;
	u8 nr_busy;
};

/**
 * struct spt_deferred - what the engines have left for the task work; starts as all zeroes
 * @overhead_since: the TSC at which the driver began to delay the thread, or 0
 * @cache_ip: where in the cache the thread entered the kernel, or 0
 * @native_ip: the program's address that corresponds to it
 * @position: where it left the cache, or was about to enter it
 * @missed: it has trapped there for lack of code
 * @log_fault: from spt_mm_begin_log_fault(), if its log has run full; or NULL
 * @ready: it can then go back into the cache as it is
 * @prepared: left by the work itself
 * @missed_ip: an instruction that was stepped because its cache did not know it, or 0
 * @fault_in: the operand of a PTWRITE that was not in memory
 * @fault_size: its size, or 0
 * @vdso_ticks: see vdso.c
 * @needs_cache: a REP string is stepped for lack of a cache to run it in
 * @unsent: code that a feed lacks, unless its size is 0
 * @called_kernel: the thread came in by a system call or a software interrupt
 */
struct spt_deferred {
	u64 overhead_since;
	u64 cache_ip;
	u64 native_ip;
	struct spt_position position;
	bool missed;
	struct spt_mm *log_fault;
	bool ready;
	struct spt_prepared prepared;
	u64 missed_ip;
	u64 fault_in;
	unsigned int fault_size;
	unsigned int vdso_ticks;
	bool needs_cache;
	struct {
		u64 tag;
		u64 ip;
		size_t size;
	} unsent;
	bool called_kernel;
};

typedef void (*spt_task_work_func_t)(struct spt_deferred *deferred);

bool spt_task_work_queue(spt_task_work_func_t func);
bool spt_task_work_try_queue(spt_task_work_func_t func);
struct spt_deferred *spt_task_work_deferred(void);
void spt_task_work_force(void);
void spt_task_work_postpone(void);
bool spt_task_work_others_queued(void);
void spt_task_work_arm(void);
void spt_task_work_forget(void);
void spt_task_work_exit(void);

#endif /* SOFTPT_ENGINE_TASK_WORK_H */
