/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The translator's host in user space, for the unit tests and the benchmark. It gives a cache its
 * memory, and takes threads in and out. It never calls malloc(), which a program under the test
 * bench may be in the middle of.
 */
#ifndef SOFTPT_HOST_H
#define SOFTPT_HOST_H

#include "jit/cache.h"

#define HOST_PAGE	4096ULL
/* Out of 32-bit reach of any program, and above ASan's shadow memory. */
#define HOST_FAR	0x200000000000ULL

struct host;

/* What differs between users. As spt_host_read() and so on; the last two may be NULL. */
struct host_ops {
	size_t (*read)(struct host *host, u64 ip, u8 *bytes, size_t size,
		       struct spt_origin *origin);
	u64 (*peek)(struct host *host, u64 address);
	void (*stop_readers)(struct host *host);
};

struct host {
	struct spt_cache cache;
	const struct host_ops *ops;
	bool lacks_wrgsbase;	/* the user may set this before host_start() */
	size_t bound;
	size_t in_use;		/* tables and mapped code, in whole pages; not the contexts */
	size_t mapped;		/* the part of that which is in the cache's area */
	u64 nr_resets;		/* by host_translate() */
	u64 nr_stops;		/* calls of spt_host_stop_readers() */
	int area_fd;
	u8 *aliases;
	size_t aliases_size;
};

struct host_thread {
	struct host *host;
	struct spt_context context;
	struct spt_position position;
	u64 gs_base;		/* the program's, while the thread is in the cache */
};

/*
 * Make a cache of at most @bound bytes, at @address if that is free. The area and the contexts are
 * shared mappings, so a child that is forked later runs all the code that is made after the fork.
 */
void host_start(struct host *host, const struct host_ops *ops,
		const struct spt_cache_config *config, size_t bound, u64 address);
void host_stop(struct host *host);

/* Move the area to @address, if that is free, and make it @size bytes. Threads start anew. */
void host_relocate(struct host *host, u64 address, size_t size);

/* spt_cache_translate(), with a reset if the cache asks for one. Returns 0 or -EFAULT. */
int host_translate(struct host *host, u64 ip, struct spt_position *position);

void host_thread_start(struct host_thread *thread, struct host *host);
void host_thread_stop(struct host_thread *thread);

/*
 * As spt_cache_enter(), spt_cache_continue() and spt_cache_leave(), but @regs->gs_base is what the
 * CPU has or is to get: the context's base while the thread is in the cache.
 */
enum spt_enter_result host_enter(struct host_thread *thread, struct spt_regs *regs,
				 const struct spt_demand *demand, u32 window);
bool host_continue(struct host_thread *thread, struct spt_regs *regs, u64 time);
enum spt_leave_result host_leave(struct host_thread *thread, struct spt_regs *regs,
				 enum spt_leave_cause cause, struct spt_flow *flow,
				 struct spt_syscall_site *site);

/* For a cache with one thread: translate @ip if need be. Returns 0 or -EFAULT. */
int host_prepare(struct host_thread *thread, u64 ip);

/* Zeroed pages between two guard pages. */
void *host_alloc(size_t size);

#endif /* SOFTPT_HOST_H */
