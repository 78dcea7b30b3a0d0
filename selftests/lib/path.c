// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "path.h"

/* Instructions shown on each side of a difference. */
#define CONTEXT 5

size_t path_visits(const struct path *path, __u64 ip)
{
	size_t visits = 0;

	for (size_t i = 0; i < path->count; i++)
		visits += path->at[i] == ip;
	return visits;
}

size_t path_find(const struct path *path, size_t from, __u64 ip)
{
	while (from < path->count && path->at[from] != ip)
		from++;
	return from;
}

void path_crop(struct path *path, __u64 first, __u64 end)
{
	size_t from = path_find(path, 0, first);

	path->count = path_find(path, from, end) - from;
	memmove(path->at, path->at + from, path->count * sizeof(*path->at));
}

void path_keep_range(struct path *path, __u64 low, __u64 high)
{
	size_t kept = 0;

	for (size_t i = 0; i < path->count; i++) {
		if (path->at[i] >= low && path->at[i] < high)
			path->at[kept++] = path->at[i];
	}
	path->count = kept;
}

static __u64 ip_or_zero(const struct path *path, size_t i)
{
	return i < path->count ? path->at[i] : 0;
}

bool path_equal(const struct path *expected, const struct path *seen)
{
	size_t same = 0;

	while (same < expected->count && same < seen->count && expected->at[same] == seen->at[same])
		same++;
	if (same && same == expected->count && same == seen->count)
		return true;

	fprintf(stderr, "# expected %zu instructions and saw %zu; the first %zu agree\n",
		expected->count, seen->count, same);
	for (size_t i = same > CONTEXT ? same - CONTEXT : 0; i < same + CONTEXT; i++)
		fprintf(stderr, "# %8zu: expected %12llx, saw %12llx\n", i,
			ip_or_zero(expected, i), ip_or_zero(seen, i));
	return false;
}

void path_free(struct path *path)
{
	free(path->at);
	*path = (struct path) {};
}
