// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>

#include "alloc.h"
#include "mappings.h"

/* Mappings that overlap compare equal, so tfind() finds one by any range that touches it. */
static int compare_mappings(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;

	return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

/* Any mapping that overlaps the range, or NULL. */
struct mapping *mappings_find(const struct mappings *mappings, u64 start, u64 end)
{
	struct mapping key = { .start = start, .size = end - start }, **found;

	found = start < end ? tfind(&key, &mappings->root, compare_mappings) : NULL;
	return found ? *found : NULL;
}

/* Adds the part of @mapping from @start up to @end.  Nothing may be mapped there. */
void mappings_insert(struct mappings *mappings, const struct mapping *mapping, u64 start, u64 end)
{
	struct mapping *part;

	if (start >= end)
		return;
	part = zalloc(sizeof(*part));
	*part = *mapping;
	part->start = start;
	part->size = end - start;
	part->offset += start - mapping->start;
	must(tsearch(part, &mappings->root, compare_mappings));
}

/* As munmap() does, this splits a mapping that reaches beyond the range. */
void mappings_erase(struct mappings *mappings, u64 start, u64 end)
{
	for (struct mapping *old; (old = mappings_find(mappings, start, end)); free(old)) {
		tdelete(old, &mappings->root, compare_mappings);
		mappings_insert(mappings, old, old->start, start);
		mappings_insert(mappings, old, end, old->start + old->size);
	}
}

static void copy_mapping(const void *node, VISIT visit, void *to)
{
	const struct mapping *mapping = *(struct mapping *const *)node;

	if (visit == postorder || visit == leaf)
		mappings_insert(to, mapping, mapping->start, mapping->start + mapping->size);
}

/* @to must be empty. */
void mappings_copy(struct mappings *to, const struct mappings *from)
{
	twalk_r(from->root, copy_mapping, to);
}

void mappings_free(struct mappings *mappings)
{
	tdestroy(mappings->root, free);
	mappings->root = NULL;
}
