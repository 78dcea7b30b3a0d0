/* SPDX-License-Identifier: GPL-2.0 */
/* The events of a timeline, of which the shortest are dropped for the rest to fit in a size. */
#ifndef SOFTPT_THINNING_H
#define SOFTPT_THINNING_H

#include "util/alloc.h"

/* The duration of a call that has yet to end. */
#define UNFINISHED (~0ULL)

struct timed_text {
	u64 ns;
	char text[];
};

/* A zeroed one with a @max_size is empty. */
struct thinning {
	DECLARE_VECTOR(struct timed_text *, events);	/* in the order that they came */
	u64 size, max_size;	/* of their texts */
	u64 min_ns;		/* 0, or 1, 2 or 5 times a power of ten; it only rises */
};

struct timed_text *thinning_add(struct thinning *thinning, const char *text, u64 ns);
void thinning_finish(struct thinning *thinning);
void thinning_release(struct thinning *thinning);

#endif
