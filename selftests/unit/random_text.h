/* SPDX-License-Identifier: GPL-2.0 */
/* A program of random instructions that never runs, and a cache for it. */
#ifndef SOFTPT_RANDOM_TEXT_H
#define SOFTPT_RANDOM_TEXT_H

#include "../host/host.h"

#define TEXT		0x400000ULL
#define TEXT_SIZE	0x4000
/* The program can write its text from here on. */
#define UNSTABLE_TEXT	(TEXT + 0x3000)

struct random_text {
	struct host host;
	struct host_thread thread;
	u8 bytes[TEXT_SIZE];
	bool repeats;	/* the text is all over the address space */
};

/* Fills the text, and makes a cache of at most @bound bytes with one thread. */
void random_text_start(struct random_text *text, const struct spt_cache_config *config,
		       size_t bound);
void random_text_stop(struct random_text *text);

/* Makes most of the text hot, with random biases. */
void random_text_profile(struct random_text *text);

#endif /* SOFTPT_RANDOM_TEXT_H */
