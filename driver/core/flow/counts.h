/* SPDX-License-Identifier: GPL-2.0 */
/* The sink that counts what retires. */
#ifndef SOFTPT_FLOW_COUNTS_H
#define SOFTPT_FLOW_COUNTS_H

#include "flow.h"

/**
 * struct spt_counts - what has retired since spt_counts_init()
 * @sink: for spt_flow_add()
 * @wanted: a bit for each of @value that somebody reads; the rest may be wrong
 * @value: by enum spt_count. A program that forges its log can make it anything.
 */
struct spt_counts {
	struct spt_sink sink;
	u16 wanted;
	u64 value[SPT_NR_COUNTS];
};

void spt_counts_init(struct spt_counts *counts, u16 wanted);

#endif /* SOFTPT_FLOW_COUNTS_H */
