// SPDX-License-Identifier: GPL-2.0
/*
 * The MMU notifier: tells of changes to a cache's own VMAs, and to the code that it copied.
 * It is an interval notifier, over all addresses, because any other kind makes each exit and
 * exec wait for an SRCU grace period.
 */
#include "internal.h"

static bool note_change_to_vmas(struct spt_mapping *mapping, struct spt_span changed)
{
	size_t extent = READ_ONCE(mapping->extent);
	u64 base = READ_ONCE(mapping->cache.base);

	if (!extent || !spt_spans_overlap(changed, (struct spt_span){ base, base + extent }))
		return false;
	mapping->broken = true;
	return true;
}

static void note_exit(struct spt_mm *smm)
{
	/* The last reference may be another task's, which cannot say what the process became. */
	bool shares = current->tgid == smm->tgid && current->fs && spt_mm_still_shares(smm);

	spt_vma_disown_all(smm);
	spin_lock(&spt_mms_lock);
	if (!shares || !spt_spare_leave(smm))
		spt_mm_shut_down(smm);
	spin_unlock(&spt_mms_lock);
}

/*
 * Nothing runs in an address space that has no users, and a spare is compared with the next one.
 * spt_anon_share() leaves the same bytes, in a page that no cache had protected.
 */
static bool is_harmless(const struct spt_mm *smm, const struct mmu_notifier_range *range)
{
	return !atomic_read(&smm->mm->mm_users) ||
	       (range->event == MMU_NOTIFY_MIGRATE && range->owner == smm);
}

/* Before the change, and a thread has to be out of its cache by then. */
static bool spt_invalidate(struct mmu_interval_notifier *notifier,
			   const struct mmu_notifier_range *range, unsigned long seq)
{
	struct spt_mm *smm = container_of(notifier, struct spt_mm, notifier);
	struct spt_span changed = { range->start, range->end };
	bool harmless = is_harmless(smm, range), running = false;
	struct spt_mapping *mapping;

	raw_spin_lock_irq(&smm->lock);
	mmu_interval_set_seq(notifier, seq);
	/* mprotect() holds mmap_lock for writing, so it has ended before any code is read. */
	if (!harmless && range->event != MMU_NOTIFY_PROTECTION_VMA)
		spt_mm_note_changing(smm, changed, seq);
	list_for_each_entry(mapping, &smm->mappings, link) {
		if (harmless)
			break;
		if (note_change_to_vmas(mapping, changed))
			running |= mapping->running;
		if (spt_sources_note_change(mapping, changed))
			running |= mapping->running;
	}
	raw_spin_unlock_irq(&smm->lock);

	if (running)
		spt_mm_evict(smm);
	if (range->event == MMU_NOTIFY_RELEASE)
		note_exit(smm);
	return true;
}

const struct mmu_interval_notifier_ops spt_mmu_notifier_ops = { .invalidate = spt_invalidate };
