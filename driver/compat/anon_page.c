// SPDX-License-Identifier: GPL-2.0
/*
 * Write-protects an anonymous page as fork() does. No function for that is exported, nor is a TLB
 * flush. But migrate_vma_setup() splits a huge page, flushes the TLBs, tells the other MMUs, and
 * refuses a page that is pinned or under I/O. So we start a migration, do to its entry what
 * copy_nonpresent_pte() does, and abort it.
 */
#include <linux/highmem.h>
#include <linux/memory_hotplug.h>
#include <linux/migrate.h>
#include <linux/mman.h>
#include <linux/swap.h>
#include <linux/uaccess.h>
#ifdef SPT_HAVE_FOLIO_BATCH_H
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif

#include "anon_page.h"
#include "version.h"

/* Compaction or reclaim may have isolated the page at the moment of a try. */
#define TEST_TRIES	8

static bool can_read_pageblocks __ro_after_init;

/*
 * get_pfnblock_flags_mask() is not exported. A pageblock's lowest three bits are its migrate type,
 * and the types above MIGRATE_HIGHATOMIC are MIGRATE_CMA and MIGRATE_ISOLATE.
 */
static bool is_cma_or_isolated(unsigned long pfn)
{
	unsigned long bit = (pfn % PAGES_PER_SECTION >> pageblock_order) * NR_PAGEBLOCK_BITS;
	unsigned long word = READ_ONCE(section_to_usemap(__pfn_to_section(pfn))[BIT_WORD(bit)]);

	return (word >> bit % BITS_PER_LONG & 7) > MIGRATE_HIGHATOMIC;
}

static unsigned long count_cma_pages(struct zone *zone)
{
	unsigned long pfn = ALIGN(zone->zone_start_pfn, pageblock_nr_pages), nr = 0;

	for (; pfn < zone_end_pfn(zone); pfn += pageblock_nr_pages) {
		struct page *page = pfn_to_online_page(pfn);

		/* Zones have holes, and can overlap. */
		if (page && page_zone(page) == zone && is_cma_or_isolated(pfn))
			nr += pageblock_nr_pages;
		cond_resched();
	}
	return nr;
}

/*
 * At module init, check that the pageblocks which we read as CMA add up to what each zone says it
 * has. If not, this returns false, and all pages of a zone with CMA are taken to be in it.
 */
bool spt_compat_check_pageblocks(void)
{
	int node, i;

	for_each_online_node(node) {
		for (i = 0; i < MAX_NR_ZONES; i++) {
			struct zone *zone = &NODE_DATA(node)->node_zones[i];

			if (zone_cma_pages(zone) && count_cma_pages(zone) != zone_cma_pages(zone))
				return false;
		}
	}
	can_read_pageblocks = true;
	return true;
}

/*
 * Would a long-term reference to @page block migration that somebody relies on? It would for a
 * device's page, and in ZONE_MOVABLE or CMA. folio_is_longterm_pinnable() asks the opposite, but a
 * module cannot call it.
 */
bool spt_compat_page_must_stay_movable(struct page *page)
{
	if (is_zone_device_page(page) || is_zone_movable_page(page))
		return true;
	return zone_cma_pages(page_zone(page)) &&
	       (!can_read_pageblocks || is_cma_or_isolated(page_to_pfn(page)));
}

#ifdef CONFIG_DEVICE_MIGRATION
/*
 * Turns a writable or exclusive migration entry into a read-only one, so that
 * remove_migration_pte() maps the page write-protected and without PageAnonExclusive. Any other
 * entry is left alone. The offset has flags above the PFN, so only its low 32 bits are compared.
 */
static int make_entry_shared(pte_t *ptep, unsigned long address, void *page)
{
	pte_t old = ptep_get(ptep), new;
	swp_entry_t entry = __pte_to_swp_entry(old);

	if (pte_present(old) || (u32)__swp_offset(entry) != (u32)page_to_pfn((struct page *)page) ||
	    (__swp_type(entry) != SWP_MIGRATION_WRITE &&
	     __swp_type(entry) != SWP_MIGRATION_READ_EXCLUSIVE))
		return 0;
	entry = __swp_entry(SWP_MIGRATION_READ, __swp_offset(entry));
	new = __swp_entry_to_pte(entry);
	set_pte(ptep, pte_swp_soft_dirty(old) ? pte_swp_mksoft_dirty(new) : new);
	return 0;
}

/*
 * For a page that is on no LRU list, migrate_device_unmap() calls lru_add_drain_all(), which
 * waits for a kworker on each CPU, and so for any real-time thread there. MADV_DONTNEED can
 * have brought back a file's own page, which other processes map too.
 */
static bool is_ready_to_migrate(unsigned long address)
{
	struct page *page = spt_get_user_page(address, FOLL_NOFAULT);
	struct folio_batch batch;
	bool ready;

	if (!page)
		return false;
	/*
	 * Releasing a batch calls lru_add_drain(), which drains only this CPU and is not exported.
	 */
	folio_batch_init(&batch);
	get_page(page);
	folio_batch_add(&batch, page_folio(page));
	folio_batch_release(&batch);

	ready = PageAnon(page) && folio_test_lru(page_folio(page));
	put_page(page);
	return ready;
}
#endif

static void share_page(struct vm_area_struct *vma, unsigned long address, void *owner, bool edit)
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

	/*
	 * This changes no flag, but calls vma_start_write(), which keeps per-VMA faults out. With
	 * that and the page's lock, nothing else can change the entry.
	 */
	spt_vma_change_flags(vma, 0, 0);
	if (!is_ready_to_migrate(address) || migrate_vma_setup(&migration))
		return;
	if (edit && src & MIGRATE_PFN_MIGRATE && migrate_pfn_to_page(src))
		apply_to_page_range(vma->vm_mm, address, PAGE_SIZE, make_entry_shared,
				    migrate_pfn_to_page(src));
	/* There is no destination page, so this maps the original again. */
	migrate_vma_finalize(&migration);
#endif
}

/**
 * spt_compat_share_anon_page() - try to write-protect an anonymous page, as fork() does
 * @vma: a private VMA of the current process, not registered with a userfaultfd
 * @address: of a page to which the caller has no reference
 * @owner: what MMU notifiers see as the owner of the resulting MMU_NOTIFY_MIGRATE
 *
 * Call it only if spt_compat_test_sharing() has succeeded. It can fail silently, so check the page
 * with spt_compat_anon_page_is_shared() afterwards.
 *
 * Context: Process context, with mmap_lock held for writing. May sleep.
 */
void spt_compat_share_anon_page(struct vm_area_struct *vma, unsigned long address, void *owner)
{
	share_page(vma, address, owner, true);
}

/* Once shared, the page has to keep its byte, and a write has to go to a copy. */
static int test_page(unsigned long address, bool edit)
{
	u8 __user *byte = (u8 __user *)address;
	struct vm_area_struct *vma;
	struct page *page;
	u8 kept, seen;
	bool shared;
	int err;

	if (put_user(1, byte) || mmap_write_lock_killable(current->mm))
		return -ENOMEM;
	vma = vma_lookup(current->mm, address);
	if (vma && vma_is_anonymous(vma))
		share_page(vma, address, NULL, edit);
	page = spt_get_user_page(address, FOLL_NOFAULT);
	mmap_write_unlock(current->mm);
	if (!page)
		return -EOPNOTSUPP;

	shared = PageAnon(page) && spt_compat_anon_page_is_shared(page);
	err = put_user(2, byte) || get_user(seen, byte) ? -ENOMEM : 0;
	memcpy_from_page(&kept, page, 0, 1);
	put_page(page);
	return err ?: shared && kept == 1 && seen == 2 ? 0 : -EOPNOTSUPP;
}

/*
 * At module init, tests write protection on a page of the loading process. Tests pass a false
 * @edit to mimic a kernel whose migration entries differ. Returns 0 if it works, -EOPNOTSUPP if it
 * does not, or -ENOMEM.
 */
int spt_compat_test_sharing(bool edit)
{
	int err = -EOPNOTSUPP, tries;
	unsigned long address;

	if (!current->mm)
		return err;
	address = vm_mmap(NULL, 0, PAGE_SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, 0);
	if (IS_ERR_VALUE(address))
		return -ENOMEM;
	for (tries = 0; tries < TEST_TRIES && err == -EOPNOTSUPP; tries++)
		err = test_page(address, edit);
	vm_munmap(address, PAGE_SIZE);
	return err;
}
