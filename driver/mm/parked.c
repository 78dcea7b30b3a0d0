// SPDX-License-Identifier: GPL-2.0
/* Remembers the files whose code waits in a cache until the process maps them, elsewhere. */
#include "internal.h"

static u8 lot_of(const struct spt_mapping *mapping, const struct spt_parked *parked)
{
	return parked - mapping->parked + 1;
}

/**
 * spt_parked_add() - park the code of a file, if that can be done
 * @mapping: borrowed by the caller, who calls spt_cache_settle() if this returns true
 * @span: has records of that file alone, which then leave @mapping->originals
 *
 * Context: Process context. May sleep.
 * Return: true if the cache has no other code from @span now.
 */
bool spt_parked_add(struct spt_mapping *mapping, struct spt_span span)
{
	struct spt_parked *parked = mapping->parked;
	struct spt_original *original;
	unsigned long index;

	while (parked->originals)
		if (++parked == mapping->parked + SPT_MAX_PARKED)
			return false;
	if (!spt_cache_park(&mapping->cache, span.start, span.end - 1, lot_of(mapping, parked)))
		return false;

	parked->span = span;
	spt_for_each_record(&mapping->originals, span, index, original) {
		xa_erase(&mapping->originals, index);
		original->next = parked->originals;
		parked->originals = original;
	}
	mapping->nr_parked++;
	return true;
}

/**
 * spt_parked_find() - look for the parked code of a file
 * @mapping: borrowed by the caller
 * @place: where the process has that file now
 *
 * Context: Any.
 * Return: it, or NULL. It may be from another file that once had the same inode.
 */
struct spt_parked *spt_parked_find(struct spt_mapping *mapping, struct spt_place place)
{
	struct spt_parked *parked;

	for (parked = mapping->parked; parked < mapping->parked + SPT_MAX_PARKED; parked++)
		if (parked->originals && parked->originals->place.inode == place.inode)
			return parked;
	return NULL;
}

/**
 * spt_parked_move() - bring a file's code back
 * @mapping: borrowed by the caller, with no code from where it goes
 * @parked: each of whose records holds there
 * @distance: how far it goes
 *
 * Context: Process context. May sleep.
 */
void spt_parked_move(struct spt_mapping *mapping, struct spt_parked *parked, u64 distance)
{
	struct spt_original *original;

	spt_cache_unpark(&mapping->cache, lot_of(mapping, parked), distance);
	while ((original = parked->originals)) {
		parked->originals = original->next;
		original->address += distance;
		original->place.start += distance;
		spt_original_put_back(mapping, original);
	}
	mapping->nr_parked--;
}

static void forget(struct spt_mapping *mapping, struct spt_parked *parked)
{
	struct spt_original *original;

	mapping->nr_parked -= !!parked->originals;
	while ((original = parked->originals)) {
		parked->originals = original->next;
		spt_original_free(mapping, original);
	}
}

/**
 * spt_parked_give_up() - drop a file's code
 * @mapping: borrowed by the caller
 * @parked: one of its own
 *
 * Context: Process context. May sleep.
 */
void spt_parked_give_up(struct spt_mapping *mapping, struct spt_parked *parked)
{
	spt_cache_give_up(&mapping->cache, lot_of(mapping, parked));
	forget(mapping, parked);
}

/**
 * spt_parked_leave_out() - drop the parked code from a copy of a cache
 * @copy: borrowed by the caller
 * @from: what it was made from, likewise
 *
 * Context: Process context.
 */
void spt_parked_leave_out(struct spt_mapping *copy, const struct spt_mapping *from)
{
	const struct spt_parked *parked;

	for (parked = from->parked; parked < from->parked + SPT_MAX_PARKED; parked++)
		if (parked->originals)
			spt_cache_give_up(&copy->cache, lot_of(from, parked));
}

/**
 * spt_parked_forget_all() - forget all files
 * @mapping: borrowed by the caller. Its cache was emptied, or will never run again.
 *
 * Context: Process context, reclaim included. May sleep.
 */
void spt_parked_forget_all(struct spt_mapping *mapping)
{
	struct spt_parked *parked;

	for (parked = mapping->parked; parked < mapping->parked + SPT_MAX_PARKED; parked++)
		forget(mapping, parked);
}
