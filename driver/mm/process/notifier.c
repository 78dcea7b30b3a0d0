// SPDX-License-Identifier: GPL-2.0
/* The MMU notifier: tells of changes to a cache's own VMAs, and to the code that it has copied. */
#include "process.h"

/*
 * Nothing runs in an address space that has no users, and the next process verifies the code.
 * fork() and clear_refs only write-protect. spt_anon_write_protect() leaves the same bytes, in a
 * page that had no unchecked code.
 */
static bool is_harmless(const struct spt_mm *smm, const struct mmu_notifier_range *range)
{
	return !atomic_read(&range->mm->mm_users) || range->event == MMU_NOTIFY_PROTECTION_PAGE ||
	       range->event == MMU_NOTIFY_SOFT_DIRTY ||
	       (range->event == MMU_NOTIFY_MIGRATE && range->owner == &smm->sources);
}

/* This comes before the change, and each thread has to be out of the cache by then. */
static bool spt_invalidate(struct mmu_interval_notifier *notifier,
			   const struct mmu_notifier_range *range, unsigned long seq)
{
	struct spt_mm *smm = container_of(notifier, struct spt_mm, changes.notifier);
	struct spt_span changed = {}, replaced = {};
	struct spt_mapping *mapping;
	bool broken = false;
	unsigned int i;

	if (!is_harmless(smm, range))
		changed = (struct spt_span){ range->start, range->end };
	/* mprotect() holds mmap_lock for writing, so it has ended before any code is read. */
	if (range->event != MMU_NOTIFY_PROTECTION_VMA)
		replaced = changed;
	/* First, so that a page which is being opened is either watched by now, or sees this. */
	spt_changes_note_invalidation(&smm->changes, replaced, seq);

	spt_for_each_mapping(smm, i, mapping)
		broken |= spt_area_note_change(&mapping->area, changed);
	if (spt_sources_overlap(&smm->sources, changed))
		spt_changes_add(&smm->changes, SPT_MAY_DIFFER, changed);
	else if (broken)
		spt_gate_evict(&smm->gate);

	if (range->event == MMU_NOTIFY_RELEASE) {
		spt_mm_disown(smm);
		spt_reuse_offer(smm);
	}
	return true;
}

const struct mmu_interval_notifier_ops spt_mmu_notifier_ops = { .invalidate = spt_invalidate };

/* For a feed: no thread of the current process runs a copy of @span after this. */
void spt_mm_drop_copies(struct spt_span span)
{
	struct spt_mm *smm;

	rcu_read_lock();
	smm = spt_table_find();
	if (smm)
		spt_changes_add(&smm->changes, SPT_DIFFERS, span);
	rcu_read_unlock();
}
