/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Decides when a cache whose misses are costly is worth trying, and which keys get entries.  A
 * zeroed one is ready.
 */
#ifndef SOFTPT_ADMISSION_H
#define SOFTPT_ADMISSION_H

#include "types.h"

#define ADMISSION_BITS		16
/* A key has to miss this often to get a free slot, or another key's. */
#define MISSES_TO_FILL		3
#define MISSES_TO_EVICT		10
/* A miss wastes about what this many hits save. */
#define MISS_COST		4
/* While misses have cost more than this, only one in TRY_EVERY is looked up. */
#define MAX_DEBT		256
#define TRY_EVERY		8

struct admission {
	u32 debt, skipped;
	struct {
		u8 tag, misses;
	} keys[1 << ADMISSION_BITS];
};

static inline bool admission_tries(struct admission *admission)
{
	return admission->debt < MAX_DEBT || ++admission->skipped % TRY_EVERY == 0;
}

static inline void admission_hits(struct admission *admission, u64 count)
{
	admission->debt -= min_u64(admission->debt, count);
}

/* Counts a miss of the key with @hash.  Returns whether it is to get an entry now. */
static inline bool admission_miss(struct admission *admission, u64 hash, bool evicts)
{
	__auto_type key = &admission->keys[hash >> (64 - ADMISSION_BITS)];
	u8 tag = hash >> (56 - ADMISSION_BITS);

	admission->debt = min_u64(admission->debt + MISS_COST, 2 * MAX_DEBT);
	key->misses = key->tag == tag ? key->misses + 1 : 1;
	key->tag = tag;
	if (key->misses < (evicts ? MISSES_TO_EVICT : MISSES_TO_FILL))
		return false;
	key->misses = 0;
	return true;
}

#endif
