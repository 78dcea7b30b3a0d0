// SPDX-License-Identifier: GPL-2.0
/*
 * Write-protects an anonymous page as fork() does. Nothing that would is exported, nor is a TLB
 * flush. But migrate_vma_setup() splits a huge page, flushes the TLBs, tells the other MMUs, and
 * refuses a page that is pinned or under I/O. So we start a migration, do to its entry what
 * copy_nonpresent_pte() does, and call it off.
 */
#include <linux/migrate.h>
#include <linux/swap.h>

#include "anon_page.h"
#include "version.h"

#ifdef CONFIG_DEVICE_MIGRATION
static int make_entry_shared(pte_t *ptep, unsigned long address, void *unused)
{
	pte_t old = ptep_get(ptep), new;
	swp_entry_t entry = __pte_to_swp_entry(old);

	if (pte_present(old) || (__swp_type(entry) != SWP_MIGRATION_WRITE &&
				 __swp_type(entry) != SWP_MIGRATION_READ_EXCLUSIVE))
		return 0;
	entry = __swp_entry(SWP_MIGRATION_READ, __swp_offset(entry));
	new = __swp_entry_to_pte(entry);
	set_pte(ptep, pte_swp_soft_dirty(old) ? pte_swp_mksoft_dirty(new) : new);
	return 0;
}
#endif

/**
 * spt_compat_share_anon_page() - try to make spt_compat_anon_page_is_shared() true of a page
 * @vma: private, and not registered with a userfaultfd
 * @address: of a page to which the caller has no reference
 * @owner: what MMU notifiers get with the MMU_NOTIFY_MIGRATE that this causes
 *
 * It does nothing without CONFIG_DEVICE_MIGRATION.
 *
 * Context: Process context, with mmap_lock held for writing. May sleep.
 */
void spt_compat_share_anon_page(struct vm_area_struct *vma, unsigned long address, void *owner)
{
#ifdef CONFIG_DEVICE_MIGRATION
	unsigned long src = 0, dst = 0;
	struct migrate_vma migration = {
		.vma		= vma,
		.start		= address,
		.end		= address + PAGE_SIZE,
		.src		= &src,
		.dst		= &dst,
		.pgmap_owner	= owner,
		.flags		= MIGRATE_VMA_SELECT_SYSTEM,
	};

	/* For its vma_start_write(). With the page's lock, nothing else can change the entry. */
	spt_vma_change_flags(vma, 0, 0);
	if (migrate_vma_setup(&migration))
		return;
	if (src & MIGRATE_PFN_MIGRATE && migrate_pfn_to_page(src))
		apply_to_page_range(vma->vm_mm, address, PAGE_SIZE, make_entry_shared, NULL);
	migrate_vma_finalize(&migration);
#endif
}
