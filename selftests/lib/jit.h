/* SPDX-License-Identifier: GPL-2.0 */
/* Code that a test makes at run time, at an address that is the same in every run. */
#ifndef SELFTESTS_JIT_H
#define SELFTESTS_JIT_H

#include <sys/mman.h>

#include "util.h"

/* Below 4 GiB, so that 32-bit code can run there. */
#define JIT_AREA	((__u8 *)0x20000000)
#define JIT_SIZE	(4 * PAGE_BYTES)

#define PROT_RW		(PROT_READ | PROT_WRITE)
#define PROT_RX		(PROT_READ | PROT_EXEC)
#define PROT_RWX	(PROT_RW | PROT_EXEC)

/* Maps anonymous memory at JIT_AREA, in place of whatever is there. */
void jit_map(size_t size, int prot);

/* Copies position-independent code, such as an ASM_FUNCTION, to a new read-only JIT_AREA. */
void jit_install(const void *start, const void *end);

static inline long jit_call(const void *code, long arg)
{
	return ((long (*)(long))code)(arg);
}

/* A function that returns @version, after as many branches, so that no two decode alike. */
#define JIT_VERSION_BYTES 32
const __u8 *jit_version(int version);

/* Fills JIT_AREA with a function of @blocks basic blocks, each run once, that returns @blocks. */
#define JIT_CHAIN_BLOCK_BYTES 8
void jit_chain(size_t blocks);

/*
 * Calls the 32-bit code from @start to @end, which finishes with LRET, and returns its EAX.
 * The code lies at JIT_AREA, has a stack, and may write to the page at JIT_DATA.
 */
#define JIT_DATA (JIT_AREA + 2 * PAGE_BYTES)
__u32 jit_call32(const void *start, const void *end);

#endif
