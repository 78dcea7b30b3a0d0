// SPDX-License-Identifier: GPL-2.0
#include "spans.h"

void spans_add(struct spans *spans, u64 start, u64 end, void *owner)
{
	struct span span = { start, end, owner, spans->len, NULL };

	/* The linker leaves the code that it has discarded at 0 or 1. */
	if (start > 1 && start < end)
		*vector_push(spans) = span;
}

/* Of two that start together, the outer comes first. */
static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return compare_u64(a->start, b->start) ?: compare_u64(a->order, b->order);
}

/* After the last spans_add(). */
void spans_index(struct spans *spans)
{
	const struct span *open = NULL;

	vector_sort(spans, compare_spans);
	vector_each(span, spans) {
		while (open && open->end <= span->start)
			open = open->around;
		span->around = open;
		open = span;
	}
}

/* The owner of the innermost span at @address.  Lowers @end to where that may change. */
void *spans_owner(const struct spans *spans, u64 address, u64 *end)
{
	size_t low = 0, high = spans->len;
	const struct span *span;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (spans->at[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < spans->len)
		*end = min_u64(*end, spans->at[low].start);
	for (span = low ? &spans->at[low - 1] : NULL; span; span = span->around) {
		if (address < span->end) {
			*end = min_u64(*end, span->end);
			return span->owner;
		}
	}
	return NULL;
}
