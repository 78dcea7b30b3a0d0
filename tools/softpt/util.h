/* SPDX-License-Identifier: GPL-2.0 */
/* Messages, allocation, option parsing and text. */
#ifndef SOFTPT_UTIL_H
#define SOFTPT_UTIL_H

#include <getopt.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s64 s64;

#define __printf(fmt, args)	__attribute__((__format__(printf, fmt, args)))
#define __noreturn		__attribute__((__noreturn__))

#define ARRAY_SIZE(a)		(sizeof(a) / sizeof(*(a)))
#define ROUND_UP(x, to)		(((x) + (to) - 1) / (to) * (to))
#define KIB			1024ULL
#define MIB			(1024 * KIB)

#define EXIT_USAGE		2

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

/* The running subcommand, and the status with which die() ends it. */
extern const char *subcommand;
extern int failure_status;

__printf(1, 2) void say(const char *fmt, ...);
__printf(1, 2) __noreturn void die(const char *fmt, ...);
__printf(1, 2) __noreturn void die_usage(const char *fmt, ...);

void *must(void *allocated);
void *zalloc(size_t size);
__printf(1, 2) char *format(const char *fmt, ...);

/* A growing array.  A zeroed one is empty. */
#define DECLARE_VECTOR(type, name)	struct { typeof(type) (*at); size_t len, room; } name
#define vector_push(v)		({							\
	typeof(v) __v = (v);								\
	__v->at = vector_grow(__v->at, __v->len, &__v->room, sizeof(*__v->at));		\
	&__v->at[__v->len++];								\
})
#define vector_each(item, v)								\
	for (__auto_type item = (v)->at; item && item < (v)->at + (v)->len; item++)
#define vector_sort(v, compare)	sort((v)->at, (v)->len, sizeof(*(v)->at), compare)

void *vector_grow(void *items, size_t len, size_t *room, size_t size);
void sort(void *items, size_t len, size_t size, int (*compare)(const void *, const void *));

int next_option(int argc, char **argv, const char *letters, const struct option *options,
		const char *help);
u64 parse_number(const char *option, const char *text, u64 low, u64 high);
int parse_choice(const char *option, const char *text, const char *const *choices);

char *read_line(const char *path);
long read_long(const char *path, long otherwise);

/* Returned by value, so that several can be arguments of one printf(). */
struct text {
	char s[32];
};

struct text bytes_text(u64 bytes);
struct text count_text(u64 count);
struct text duration_text(u64 ns);
char *printable(const char *raw);

#endif
