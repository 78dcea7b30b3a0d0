/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The user-space test bench: a preloaded library that runs a single-threaded
 * program in the driver's own code cache, with signals for the kernel's traps.
 */
#ifndef SOFTPT_BENCH_TESTBENCH_H
#define SOFTPT_BENCH_TESTBENCH_H

#include <ucontext.h>

#include "jit/cache.h"

/* Sets no errno, which belongs to the program. */
static inline long raw_syscall(long nr, long a, long b, long c, long d, long e, long f)
{
	register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = f;

	asm volatile("syscall" : "+a"(nr) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
		     : "rcx", "r11", "memory");
	return nr;
}

/* runtime.c */
void bench_die(const char *why) __attribute__((__noreturn__));
void bench_report(void);

/* host.c */
void *bench_alloc(size_t size);
void bench_map_cache(struct spt_cache *cache);
void bench_forget_pages(void);
size_t bench_cache_bytes(void);

/* syscall.c: do what the SYSCALL that was about to run with @regs would have. */
void bench_syscall(struct spt_cache *cache, struct spt_regs *regs, ucontext_t *context);

#endif /* SOFTPT_BENCH_TESTBENCH_H */
