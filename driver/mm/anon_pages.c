// SPDX-License-Identifier: GPL-2.0
/*
 * Lets a JIT's code run unchecked. We share each of its pages as a forked child would, so any
 * write, be it the program's, the kernel's or a debugger's, has to copy the page first, and
 * that calls the MMU notifier. Code in a page that is written often is checked instead.
 * The same goes for the private copy of a file's page, which a breakpoint or a patch leaves.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mm.h>
#include <linux/userfaultfd_k.h>

#include "../compat/anon_page.h"
#include "../params.h"
#include "../stats.h"
#include "internal.h"

/* Each try to protect a page doubles the wait before the next, so many times. */
#define FIRST_WAIT	DIV_ROUND_UP(HZ, 100)
#define MAX_DOUBLINGS	12

/**
 * struct anon_page - an anonymous page that code was read from
 * @held: the page, with a reference, or NULL
 * @next_try: no try to protect it is made before this jiffy
 * @read_in: the translation that read it last
 * @nr_tries: how many there have lately been
 * @checked: there are blocks from it that check their original
 */
struct anon_page {
	struct page *held;
	unsigned long next_try;
	u32 read_in;
	u8 nr_tries;
	bool checked;
};

static bool can_share __ro_after_init;

/**
 * spt_anon_init() - see whether pages can be protected in this kernel; if not, code is checked
 *
 * Context: Module init.
 * Return: 0 or -ENOMEM.
 */
int spt_anon_init(void)
{
	int err;

	if (!IS_ENABLED(CONFIG_DEVICE_MIGRATION))
		return 0;
	err = spt_compat_test_sharing(spt_param_protect);
	can_share = !err;
	if (err != -EOPNOTSUPP)
		return err;
	pr_notice("cannot write-protect pages, so generated code is checked, which is slower\n");
	return 0;
}

/*
 * migrate_vma_setup() refuses VM_SPECIAL, and hugetlb_wp() reuses a page whoever else has a
 * reference. mlock() promises writes that do not fault.
 */
static bool may_protect(struct vm_area_struct *vma)
{
	return can_share && !(vma->vm_flags & (VM_MAYSHARE | VM_SPECIAL | VM_HUGETLB)) &&
	       !userfaultfd_armed(vma) &&
	       !(vma->vm_flags & VM_WRITE && vma->vm_flags & VM_LOCKED);
}

/* Returns NULL if the page cannot be protected. Our reference keeps it from being moved. */
static struct anon_page *find_or_add(struct spt_mapping *mapping, struct vm_area_struct *vma,
				     u64 address, struct page *page)
{
	struct anon_page *anon;

	if (!may_protect(vma) || spt_compat_page_must_stay_movable(page))
		return NULL;
	anon = xa_load(&mapping->anon_pages, address >> PAGE_SHIFT);
	if (!anon) {
		anon = spt_record_add(mapping, &mapping->anon_pages, address, sizeof(*anon));
		if (!anon)
			return NULL;
		anon->next_try = jiffies;
	}
	anon->read_in = mapping->nr_translations;
	return anon;
}

static bool is_due(const struct anon_page *anon)
{
	return time_is_before_eq_jiffies(anon->next_try);
}

static void note_try(struct anon_page *anon)
{
	/* The last one has lasted. */
	if (time_is_before_jiffies(anon->next_try + (8UL * FIRST_WAIT << anon->nr_tries)))
		anon->nr_tries /= 2;
	anon->next_try = jiffies + 1 + (FIRST_WAIT << anon->nr_tries);
	anon->nr_tries += anon->nr_tries < MAX_DOUBLINGS;
}

static void let_go(struct spt_mapping *mapping, struct anon_page *anon)
{
	if (!anon->held)
		return;
	put_page(anon->held);
	anon->held = NULL;
	spt_mapping_uncharge(mapping, PAGE_SIZE);
}

static bool hold(struct spt_mapping *mapping, struct anon_page *anon, struct page *page)
{
	if (anon->held == page)
		return true;
	/* Blocks from another page that was here are stale already. */
	let_go(mapping, anon);
	if (!spt_mapping_charge(mapping, PAGE_SIZE))
		return false;
	get_page(page);
	anon->held = page;
	spt_stat_add(SPT_STAT_PROTECTIONS, 1);
	return true;
}

static void plan_retry(struct spt_mapping *mapping, const struct anon_page *anon)
{
	if (!mapping->has_retry || time_before(anon->next_try, mapping->next_retry))
		mapping->next_retry = anon->next_try;
	mapping->has_retry = true;
}

/**
 * spt_anon_wants_sharing() - should spt_anon_share() come before spt_anon_protect()?
 * @mapping: borrowed by the caller
 * @vma: executable
 * @address: of a page in it
 * @page: the anonymous page that is there, with a reference
 *
 * Context: Process context, with mmap_lock held. May sleep.
 * Return: true if so.
 */
bool spt_anon_wants_sharing(struct spt_mapping *mapping, struct vm_area_struct *vma, u64 address,
			    struct page *page)
{
	struct anon_page *anon = find_or_add(mapping, vma, address, page);

	return anon && !spt_compat_anon_page_is_shared(page) && is_due(anon);
}

/**
 * spt_anon_share() - try to write-protect a page of the current address space
 * @mapping: borrowed by the caller, who has no reference to the page or to its neighbours
 * @address: of a page for which spt_anon_wants_sharing() has just been true
 *
 * Context: Process context. May sleep, and takes mmap_lock for writing.
 * Return: as for spt_mapping_end_wait().
 */
bool spt_anon_share(struct spt_mapping *mapping, u64 address)
{
	struct anon_page *anon = xa_load(&mapping->anon_pages, address >> PAGE_SHIFT);
	struct vm_area_struct *vma;

	if (anon)
		note_try(anon);
	spt_mapping_begin_wait(mapping);
	if (!mmap_write_lock_killable(current->mm)) {
		vma = vma_lookup(current->mm, address);
		if (vma && vma->vm_flags & VM_EXEC && may_protect(vma))
			spt_compat_share_anon_page(vma, address, mapping->smm);
		mmap_write_unlock(current->mm);
	}
	return spt_mapping_end_wait(mapping);
}

/**
 * spt_anon_protect() - see that the MMU notifier reports the next write to a page
 * @mapping: borrowed by the caller, with the page among its sources
 * @vma: executable
 * @address: of a page in it
 * @page: the anonymous page that is there, with a reference
 *
 * Context: Process context, with mmap_lock held. May sleep.
 * Return: false if the code that is read from the page has to be checked.
 */
bool spt_anon_protect(struct spt_mapping *mapping, struct vm_area_struct *vma, u64 address,
		    struct page *page)
{
	struct anon_page *anon = find_or_add(mapping, vma, address, page);

	if (!anon)
		return false;
	if (spt_compat_anon_page_is_shared(page) && hold(mapping, anon, page)) {
		/*
		 * A JIT's mprotect() before a write drops the code anyway, so waiting saves nothing.
		 * A debugger needs none, and writes to a file's page at each stop.
		 */
		if (vma_is_anonymous(vma) && !(vma->vm_flags & VM_WRITE)) {
			anon->nr_tries = 0;
			anon->next_try = jiffies;
		}
		return true;
	}
	if (is_due(anon))
		note_try(anon);
	anon->checked = true;
	plan_retry(mapping, anon);
	return false;
}

/**
 * spt_anon_retry() - drop the checked code of pages that have waited long enough
 * @mapping: borrowed by the caller
 *
 * If it runs again, it is read again, and that tries to protect the page.
 *
 * Context: Process context. May sleep.
 */
void spt_anon_retry(struct spt_mapping *mapping)
{
	struct anon_page *anon;
	unsigned long index;

	if (!spt_anon_retry_is_due(mapping))
		return;
	mapping->has_retry = false;
	xa_for_each(&mapping->anon_pages, index, anon) {
		u64 address = (u64)index << PAGE_SHIFT;

		if (anon->checked && is_due(anon)) {
			/* An instruction just before the page is checked too. */
			spt_cache_invalidate(&mapping->cache, address - min_t(u64, address, SPT_INSN_MAX),
					     address + PAGE_SIZE - 1);
			anon->checked = false;
		} else if (anon->checked) {
			plan_retry(mapping, anon);
		}
		cond_resched();
	}
}

/**
 * spt_anon_let_go() - stop protecting some pages
 * @mapping: borrowed by the caller
 * @span: from which its cache no longer has code
 *
 * Context: Process context. May sleep.
 */
void spt_anon_let_go(struct spt_mapping *mapping, struct spt_span span)
{
	struct anon_page *anon;
	unsigned long index;

	spt_for_each_record(&mapping->anon_pages, span, index, anon) {
		let_go(mapping, anon);
		anon->checked = false;
		cond_resched();
	}
}

/**
 * spt_anon_drop_unread() - stop protecting all pages but those of the latest translation
 * @mapping: borrowed by the caller. Its cache was emptied before that.
 * @since: pages that no translation after this one has read are forgotten altogether
 *
 * Context: Process context, reclaim included. May sleep.
 */
void spt_anon_drop_unread(struct spt_mapping *mapping, u32 since)
{
	struct anon_page *anon;
	unsigned long index;

	xa_for_each(&mapping->anon_pages, index, anon) {
		if (anon->read_in == mapping->nr_translations)
			continue;
		let_go(mapping, anon);
		anon->checked = false;
		if ((s32)(anon->read_in - since) <= 0)
			spt_record_remove(mapping, &mapping->anon_pages, index, sizeof(*anon));
		cond_resched();
	}
}

/**
 * spt_anon_drop_all() - forget all pages
 * @mapping: borrowed by the caller, with a cache that is empty or will never run again
 *
 * Context: Process context, reclaim included. May sleep.
 */
void spt_anon_drop_all(struct spt_mapping *mapping)
{
	struct anon_page *anon;
	unsigned long index;

	xa_for_each(&mapping->anon_pages, index, anon) {
		let_go(mapping, anon);
		spt_record_remove(mapping, &mapping->anon_pages, index, sizeof(*anon));
		cond_resched();
	}
	xa_destroy(&mapping->anon_pages);
}
