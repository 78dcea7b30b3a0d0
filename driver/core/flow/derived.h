/* SPDX-License-Identifier: GPL-2.0 */
/* Counts that no engine keeps, because they follow exactly from those that it does. */
#ifndef SOFTPT_FLOW_DERIVED_H
#define SOFTPT_FLOW_DERIVED_H

#include "counts.h"

/* These go on from enum spt_count. They cannot be sampled. */
enum spt_derived_count {
	SPT_COUNT_NOT_TAKEN = SPT_NR_COUNTS,
	SPT_COUNT_CONDITIONAL_TAKEN,
	SPT_DERIVED_END
};

/* What &spt_counts.wanted needs for @count, which is of either enum. */
static inline u16 spt_counts_needed(unsigned int count)
{
	const u16 not_taken = BIT(SPT_COUNT_BRANCHES) | BIT(SPT_COUNT_TAKEN);

	if (count < SPT_NR_COUNTS)
		return BIT(count);
	return count == SPT_COUNT_NOT_TAKEN ? not_taken : not_taken | BIT(SPT_COUNT_CONDITIONAL);
}

/* The value of @count, which is of either enum. Not even a forged log makes it negative. */
static inline u64 spt_counts_value(const struct spt_counts *counts, unsigned int count)
{
	const u64 *value = counts->value;
	u64 not_taken;

	if (count < SPT_NR_COUNTS)
		return value[count];

	/* Only a conditional branch can fail to be taken. */
	not_taken = value[SPT_COUNT_BRANCHES] -
		    min(value[SPT_COUNT_BRANCHES], value[SPT_COUNT_TAKEN]);
	if (count == SPT_COUNT_NOT_TAKEN)
		return not_taken;
	return value[SPT_COUNT_CONDITIONAL] - min(value[SPT_COUNT_CONDITIONAL], not_taken);
}

#endif /* SOFTPT_FLOW_DERIVED_H */
