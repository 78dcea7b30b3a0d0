/* SPDX-License-Identifier: GPL-2.0 */
/* Small helpers. One that fails ends the test, so callers need not check it. */
#ifndef SELFTESTS_UTIL_H
#define SELFTESTS_UTIL_H

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define PAGE_BYTES	4096UL
#define KIB(n)		((size_t)(n) << 10)
#define MIB(n)		((size_t)(n) << 20)

/* The address of a function or label, as a trace shows it. */
#define ADDR(symbol)	((__u64)(uintptr_t)(symbol))

/* Prints a TAP comment that ends with errno's text, and fails the test. */
void die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* Returns the value of a call that reports failure as a negative number, or dies. */
#define MUST(call) must(call, #call)
long must(long result, const char *what);

/* Ends the process, and so fails the test, unless @condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : die("line %d: not %s", __LINE__, #condition))

/* Makes room for @count items in a heap array that has room for *@capacity. */
void *grow(void *items, size_t *capacity, size_t count, size_t item_size);

/* Appends to any struct with the fields @at, @count and @capacity. */
#define APPEND(list, item) ({								\
	typeof(list) l_ = (list);							\
											\
	l_->at = grow(l_->at, &l_->capacity, l_->count + 1, sizeof(*l_->at));		\
	l_->at[l_->count++] = (item);							\
})

/* Reads a small file without its last newline. Both return 0 or a negative errno. */
int read_text(const char *path, char *text, size_t size);
int write_text(const char *path, const char *text);

/* The path of @name in progs/, beside the running test. Never freed. */
char *prog_path(const char *name);

/* Zeroed memory that children forked later share. */
void *shared_memory(size_t size);

/* Returns the wait status of a child or tracee. */
int wait_for(pid_t pid);

/* Waits for a child to be stopped by a signal. */
void wait_for_stop(pid_t pid);

void pin_to_cpu(pid_t pid, int cpu);

/* CLOCK_MONOTONIC. */
__u64 now_ns(void);

#endif
