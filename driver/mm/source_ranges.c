// SPDX-License-Identifier: GPL-2.0
/* Where a cache's code was copied from, and which of that has changed since. */
#include "internal.h"

static_assert(SPT_MAX_SOURCES <= 64, "sources_read has a bit for each");

static bool covers(struct spt_span outer, struct spt_span inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

static u64 distance(struct spt_span a, struct spt_span b)
{
	return spt_spans_overlap(a, b) ? 0 : max(a.start, b.start) - min(a.end, b.end);
}

/* Add @span to a set. If that is full, the nearest member grows. Returns the member's index. */
static unsigned int add_span(struct spt_span *set, unsigned int *nr, unsigned int capacity,
			     struct spt_span span)
{
	unsigned int i, nearest = 0;

	if (*nr < capacity) {
		set[*nr] = span;
		return (*nr)++;
	}
	for (i = 1; i < capacity; i++)
		if (distance(set[i], span) < distance(set[nearest], span))
			nearest = i;
	set[nearest].start = min(set[nearest].start, span.start);
	set[nearest].end = max(set[nearest].end, span.end);
	return nearest;
}

/* Keep the sources that have a bit in @keep. */
static void filter_sources(struct spt_mapping *mapping, u64 keep)
{
	unsigned int i, nr = 0;

	lockdep_assert_held(&mapping->smm->lock);

	for (i = 0; i < mapping->nr_sources; i++)
		if (keep & BIT_ULL(i))
			mapping->sources[nr++] = mapping->sources[i];
	mapping->nr_sources = nr;
}

/**
 * spt_sources_add() - from now on, note changes to some code
 * @mapping: borrowed by the caller
 * @span: that the caller is about to read from
 *
 * Context: Process context. Takes @mapping->smm->lock.
 */
void spt_sources_add(struct spt_mapping *mapping, struct spt_span span)
{
	unsigned int i;

	for (i = 0; i < mapping->nr_sources && !covers(mapping->sources[i], span); i++)
		;
	if (i == mapping->nr_sources) {
		raw_spin_lock_irq(&mapping->smm->lock);
		i = add_span(mapping->sources, &mapping->nr_sources, SPT_MAX_SOURCES, span);
		raw_spin_unlock_irq(&mapping->smm->lock);
	}
	mapping->sources_read |= BIT_ULL(i);
}

/**
 * spt_sources_note_change() - mark code as stale if the cache may have a copy of it
 * @mapping: any
 * @changed: what the MMU notifier has reported
 *
 * Context: @mapping->smm->lock is held.
 * Return: true if it may.
 */
bool spt_sources_note_change(struct spt_mapping *mapping, struct spt_span changed)
{
	unsigned int i;

	lockdep_assert_held(&mapping->smm->lock);

	for (i = 0; i < mapping->nr_sources; i++) {
		if (spt_spans_overlap(changed, mapping->sources[i])) {
			add_span(mapping->stale, &mapping->nr_stale, SPT_MAX_STALE, changed);
			return true;
		}
	}
	return false;
}

/**
 * spt_sources_take_stale() - learn what has to be invalidated, and stop tracking it
 * @mapping: borrowed by the caller, who passes each span to spt_cache_invalidate()
 * @stale: room for SPT_MAX_STALE spans
 *
 * Context: @mapping->smm->lock is held.
 * Return: the number of spans.
 */
unsigned int spt_sources_take_stale(struct spt_mapping *mapping, struct spt_span *stale)
{
	unsigned int i, j, nr = mapping->nr_stale;
	u64 gone = 0;

	for (i = 0; i < nr; i++) {
		stale[i] = mapping->stale[i];
		for (j = 0; j < mapping->nr_sources; j++)
			if (covers(stale[i], mapping->sources[j]))
				gone |= BIT_ULL(j);
	}
	if (gone)
		filter_sources(mapping, ~gone);
	mapping->nr_stale = 0;
	return nr;
}

/**
 * spt_sources_drop_unread() - keep only the sources of the latest translation
 * @mapping: borrowed by the caller. Its cache was emptied, and has that one block at most.
 *
 * Context: Process context. Takes @mapping->smm->lock.
 */
void spt_sources_drop_unread(struct spt_mapping *mapping)
{
	raw_spin_lock_irq(&mapping->smm->lock);
	filter_sources(mapping, mapping->sources_read);
	raw_spin_unlock_irq(&mapping->smm->lock);
}

/**
 * spt_mm_note_changing() - note an invalidation, of whose end the notifier will not tell
 * @smm: its address space
 * @span: its addresses
 * @seq: its sequence number, which changes only while no invalidation is under way
 *
 * Context: @smm->lock is held.
 */
void spt_mm_note_changing(struct spt_mm *smm, struct spt_span span, unsigned long seq)
{
	unsigned int i;

	lockdep_assert_held(&smm->lock);

	if (seq != smm->changing_seq)
		smm->nr_changing = 0;
	smm->changing_seq = seq;
	for (i = 0; i < smm->nr_changing; i++)
		if (covers(smm->changing[i], span))
			return;
	add_span(smm->changing, &smm->nr_changing, SPT_MAX_CHANGING, span);
}

/**
 * spt_mm_is_changing() - may a page be replaced with no further call to the notifier?
 * @smm: its address space
 * @address: of the page
 *
 * Context: Interrupts on. Takes @smm->lock.
 * Return: true if so, and perhaps until spt_mm_settle().
 */
bool spt_mm_is_changing(struct spt_mm *smm, u64 address)
{
	struct spt_span page = { address, address + PAGE_SIZE };
	bool changing = false;
	unsigned int i;

	raw_spin_lock_irq(&smm->lock);
	for (i = 0; i < smm->nr_changing; i++)
		changing |= spt_spans_overlap(smm->changing[i], page);
	raw_spin_unlock_irq(&smm->lock);
	return changing;
}
