/* SPDX-License-Identifier: GPL-2.0 */
/* A host for a code cache that never runs. Each part is apart on the heap, for ASan. */
#ifndef SOFTPT_FAKE_HOST_H
#define SOFTPT_FAKE_HOST_H

#include "jit/cache.h"

#define FAKE_TEXT	0x400000ULL
#define FAKE_TEXT_SIZE	0x4000
/* The program can write its text from here on. */
#define FAKE_UNSTABLE	(FAKE_TEXT + 0x3000)

struct fake_host {
	struct spt_cache cache;
	u8 text[FAKE_TEXT_SIZE];
	bool repeats;	/* the text is all over the address space */
	size_t in_use, bound;
};

/* Fills the text with random instructions, and makes a cache of at most @bound bytes. */
void fake_host_start(struct fake_host *host, const struct spt_cache_config *config, size_t bound);
void fake_host_stop(struct fake_host *host);

/* Makes most of the text hot, with random biases. */
void fake_host_profile(struct fake_host *host);

#endif /* SOFTPT_FAKE_HOST_H */
