/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_COMPAT_ANON_PAGE_H
#define SOFTPT_COMPAT_ANON_PAGE_H

#include <linux/mm.h>

/*
 * Is an anonymous page as fork() leaves it? No PTE then lets it be written and it has no pins,
 * and do_wp_page() copies it for as long as the caller has a reference. The flag of a huge
 * page may be kept on its head alone.
 */
static inline bool spt_compat_anon_page_is_shared(struct page *page)
{
	return !PageCompound(page) && !PageAnonExclusive(page);
}

bool spt_compat_check_pageblocks(void);
bool spt_compat_page_must_stay_movable(struct page *page);
void spt_compat_share_anon_page(struct vm_area_struct *vma, unsigned long address, void *owner);
int spt_compat_test_sharing(bool edit);

#endif /* SOFTPT_COMPAT_ANON_PAGE_H */
