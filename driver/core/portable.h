/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the core may use, so that the same files build in the kernel and in user
 * space. Its folders are x86, flow, pt and jit; each uses only those before it.
 */
#ifndef SOFTPT_PORTABLE_H
#define SOFTPT_PORTABLE_H

#ifdef __KERNEL__

#include <asm/barrier.h>
#include <linux/bitops.h>
#include <linux/bug.h>
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/nospec.h>
#include <linux/sched.h>
#include <linux/string.h>
#include <linux/types.h>

#else

#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/cdefs.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s8 s8;
typedef __s16 s16;
typedef __s32 s32;
typedef __s64 s64;

#define BIT(n)			(1UL << (n))
#define BIT_ULL(n)		(1ULL << (n))
#define likely(x)		__builtin_expect(!!(x), 1)
#define unlikely(x)		__builtin_expect(!!(x), 0)
#define fallthrough		__attribute__((__fallthrough__))
#define noinline		__attribute__((__noinline__))
#define READ_ONCE(x)		(*(const volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value)	(*(volatile typeof(x) *)&(x) = (value))
#define smp_load_acquire(p)	__atomic_load_n(p, __ATOMIC_ACQUIRE)	/* as in C11 */
#define smp_store_release(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)	/* likewise */
#define OPTIMIZER_HIDE_VAR(x)	__asm__("" : "+r"(x))
#define cond_resched()		((void)0)
#define round_up(x, to)		((((x) - 1) | ((typeof(x))(to) - 1)) + 1)
#define roundup_pow_of_two(n)	((n) > 1 ? 2UL << (63 - __builtin_clzl((n) - 1)) : 1UL)
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define max_t(type, a, b)	max((type)(a), (type)(b))
#define array_index_nospec(i, n) ((void)(n), (i))
#define min(a, b)		((a) < (b) ? (a) : (b))
#define max(a, b)		((a) > (b) ? (a) : (b))
#define container_of(p, type, member) ((type *)((char *)(p) - offsetof(type, member)))

/* The kernel goes on after a warning. A test must not. */
static inline bool spt_abort_if(bool broken, const char *file, int line)
{
	if (unlikely(broken)) {
		fprintf(stderr, "%s:%d: an invariant is broken\n", file, line);
		abort();
	}
	return false;
}

#define WARN_ON_ONCE(x)		spt_abort_if(x, __FILE__, __LINE__)

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(a)		(sizeof(a) / sizeof((a)[0]))
#endif

#endif /* __KERNEL__ */

#endif /* SOFTPT_PORTABLE_H */
