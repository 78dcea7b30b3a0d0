/* SPDX-License-Identifier: GPL-2.0 */
/* A small seeded generator (splitmix64), so that a run can be repeated. */
#ifndef SELFTESTS_RNG_H
#define SELFTESTS_RNG_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static inline uint64_t rng_next(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

static inline unsigned int rng_below(uint64_t *state, unsigned int limit)
{
	return rng_next(state) % limit;
}

static inline bool rng_one_in(uint64_t *state, unsigned int n)
{
	return !rng_below(state, n);
}

#define rng_pick(state, array) ((array)[rng_below(state, sizeof(array) / sizeof((array)[0]))])

/* SEED from the environment, or a fresh one. */
static inline uint64_t rng_seed(void)
{
	const char *seed = getenv("SEED");

	return seed && *seed ? strtoull(seed, NULL, 0) : (uint64_t)time(NULL) * 1000 + getpid();
}

#endif
