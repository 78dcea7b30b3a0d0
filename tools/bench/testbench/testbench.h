/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The user-space test bench: a preloaded library that runs a single-threaded
 * program in the driver's own code cache, with signals for the kernel's traps.
 */
#ifndef SOFTPT_BENCH_TESTBENCH_H
#define SOFTPT_BENCH_TESTBENCH_H

#include "host/signals.h"

struct call;

/* runtime.c */
void bench_die(const char *why) __attribute__((__noreturn__));
void bench_report(void);

/* memory.c */
extern const struct host_ops bench_ops;
void bench_forget_pages(void);
void bench_record_calls(const char *path);
void bench_record(const struct call *call, const void *data);

/* syscall.c: do what the SYSCALL that was about to run with @regs would have. */
void bench_syscall(struct spt_cache *cache, struct spt_regs *regs);

#endif /* SOFTPT_BENCH_TESTBENCH_H */
