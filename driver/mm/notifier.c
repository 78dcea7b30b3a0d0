// SPDX-License-Identifier: GPL-2.0
/* The MMU notifier: tells of changes to a cache's own VMAs, and to the code that it copied. */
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

static __always_inline void note_change(struct mmu_notifier *notifier,
					const struct mmu_notifier_range *range,
					bool (*note)(struct spt_mapping *, struct spt_span))
{
	struct spt_mm *smm = container_of(notifier, struct spt_mm, notifier);
	struct spt_mapping *mapping;
	bool running = false;

	raw_spin_lock_irq(&smm->lock);
	list_for_each_entry(mapping, &smm->mappings, link)
		if (note(mapping, (struct spt_span){ range->start, range->end }))
			running |= mapping->running;
	raw_spin_unlock_irq(&smm->lock);
	if (running)
		spt_mm_evict(smm);
}

/* A thread has to be out of a cache before its pages go. */
static int spt_invalidate_range_start(struct mmu_notifier *notifier,
				      const struct mmu_notifier_range *range)
{
	note_change(notifier, range, note_change_to_vmas);
	return 0;
}

/* Not at the start: the old code could be copied again until the change is made. */
static void spt_invalidate_range_end(struct mmu_notifier *notifier,
				     const struct mmu_notifier_range *range)
{
	note_change(notifier, range, spt_sources_note_change);
}

/* From exit_mmap(), or from mmu_notifier_unregister() for an address space that may live on. */
static void spt_mmu_release(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	if (!atomic_read(&mm->mm_users))
		spt_vma_disown_all(mm);
	spin_lock(&spt_mms_lock);
	spt_mm_shut_down(container_of(notifier, struct spt_mm, notifier));
	spin_unlock(&spt_mms_lock);
}

const struct mmu_notifier_ops spt_mmu_notifier_ops = {
	.release		= spt_mmu_release,
	.invalidate_range_start	= spt_invalidate_range_start,
	.invalidate_range_end	= spt_invalidate_range_end,
};
