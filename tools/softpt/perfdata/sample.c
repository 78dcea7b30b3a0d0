// SPDX-License-Identifier: GPL-2.0
/* The fields are in the order of the kernel's perf_output_sample(). */
#include <string.h>

#include "sample.h"

#define FORMAT_LOST		(1 << 4)
#define BRANCH_COUNTERS		(1 << 19)

struct cursor {
	const union record *record;
	u64 at;			/* beyond the record's size once it has run out */
};

static void skip(struct cursor *cursor, u64 count, u64 size)
{
	cursor->at += min_u64(count, sizeof(*cursor->record)) * size;
}

static void skip_words(struct cursor *cursor, u64 fields)
{
	skip(cursor, __builtin_popcountll(fields), sizeof(u64));
}

static u64 take(struct cursor *cursor, size_t size)
{
	u64 value = 0;

	if (cursor->at + size <= cursor->record->header.size)
		memcpy(&value, cursor->record->bytes + cursor->at, size);
	cursor->at += size;
	return value;
}

static void skip_counts(struct cursor *cursor, u64 format)
{
	u64 count = format & PERF_FORMAT_GROUP ? take(cursor, sizeof(u64)) : 1;

	skip_words(cursor, format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	skip(cursor, count,
	     sizeof(u64) * (1 + __builtin_popcountll(format & (PERF_FORMAT_ID | FORMAT_LOST))));
}

static void skip_branches(struct cursor *cursor, u64 type)
{
	u64 count = take(cursor, sizeof(u64));

	skip_words(cursor, type & PERF_SAMPLE_BRANCH_HW_INDEX);
	skip(cursor, count, sizeof(u64) * (type & BRANCH_COUNTERS ? 4 : 3));
}

static void skip_registers(struct cursor *cursor, u64 mask)
{
	if (take(cursor, sizeof(u64)))
		skip_words(cursor, mask);
}

static void skip_stack(struct cursor *cursor)
{
	u64 size = take(cursor, sizeof(u64));

	skip(cursor, size, 1);
	skip_words(cursor, !!size);
}

/* Where in the record it lies.  The size is 0 if there is none. */
struct section sample_trace(const union record *record, const struct perf_event_attr *attr)
{
	struct cursor cursor = { record, sizeof(record->header) };
	u64 type = attr->sample_type, size;

	if (!(type & PERF_SAMPLE_AUX))
		return (struct section){};
	skip_words(&cursor, type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
				    PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
				    PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD));
	if (type & PERF_SAMPLE_READ)
		skip_counts(&cursor, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		skip(&cursor, take(&cursor, sizeof(u64)), sizeof(u64));
	if (type & PERF_SAMPLE_RAW)
		skip(&cursor, take(&cursor, sizeof(u32)), 1);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(&cursor, attr->branch_sample_type);
	if (type & PERF_SAMPLE_REGS_USER)
		skip_registers(&cursor, attr->sample_regs_user);
	if (type & PERF_SAMPLE_STACK_USER)
		skip_stack(&cursor);
	skip_words(&cursor, type & (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC |
				    PERF_SAMPLE_TRANSACTION));
	if (type & PERF_SAMPLE_REGS_INTR)
		skip_registers(&cursor, attr->sample_regs_intr);
	skip_words(&cursor, type & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |
				    PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE));
	size = take(&cursor, sizeof(u64));
	if (cursor.at > record->header.size || size > record->header.size - cursor.at)
		return (struct section){};
	return (struct section){ cursor.at, size };
}
