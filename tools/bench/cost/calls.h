/* SPDX-License-Identifier: GPL-2.0 */
/* What the test bench asked of the translator, in a file for replay.c of the same build. */
#ifndef SOFTPT_BENCH_CALLS_H
#define SOFTPT_BENCH_CALLS_H

#include "portable.h"

enum call_type {
	CALL_START,	/* the data is a struct spt_cache_config */
	CALL_MEMORY,	/* the bytes at @address, in one page, which the next call reads */
	CALL_TRANSLATE,	/* of @address; the data is the struct spt_position before the call */
};

/* @size bytes of data follow. */
struct call {
	u32 type;
	u32 size;
	u64 address;
};

#endif /* SOFTPT_BENCH_CALLS_H */
