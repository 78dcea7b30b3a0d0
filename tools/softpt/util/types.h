/* SPDX-License-Identifier: GPL-2.0 */
/* Short names for types, and arithmetic on them. */
#ifndef SOFTPT_TYPES_H
#define SOFTPT_TYPES_H

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/cdefs.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s64 s64;

#define __printf(fmt, args)	__attribute__((__format__(printf, fmt, args)))
#define __noreturn		__attribute__((__noreturn__))
#define __aligned(n)		__attribute__((__aligned__(n)))
#define likely(x)		__builtin_expect(!!(x), 1)
#define unlikely(x)		__builtin_expect(!!(x), 0)

#define container_of(p, type, member) ((type *)((char *)(p) - offsetof(type, member)))
#define ARRAY_SIZE(a)		(sizeof(a) / sizeof(*(a)))
#define ROUND_UP(x, to)		(((x) + (to) - 1) / (to) * (to))
#define KIB			1024ULL
#define MIB			(1024 * KIB)

static inline u64 min_u64(u64 a, u64 b)
{
	return a < b ? a : b;
}

static inline u64 max_u64(u64 a, u64 b)
{
	return a > b ? a : b;
}

static inline int compare_u64(u64 a, u64 b)
{
	return (a > b) - (a < b);
}

#endif
