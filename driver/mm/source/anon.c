// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mm.h>
#include <linux/userfaultfd_k.h>

#include "../../compat/anon_page.h"
#include "../../params.h"
#include "../../stats.h"
#include "anon.h"

/* Each try to protect a page doubles the wait before the next, so many times. */
#define FIRST_WAIT	DIV_ROUND_UP(HZ, 100)
#define MAX_DOUBLINGS	12

static bool can_protect __ro_after_init;

/* Returns 0 or -ENOMEM. If this kernel's pages cannot be protected, their code is checked. */
int spt_anon_init(void)
{
	int err;

	if (!IS_ENABLED(CONFIG_DEVICE_MIGRATION))
		return 0;
	err = spt_compat_test_sharing(spt_param_protect);
	can_protect = !err;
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
	return can_protect && !(vma->vm_flags & (VM_MAYSHARE | VM_SPECIAL | VM_HUGETLB)) &&
	       !userfaultfd_armed(vma) &&
	       !(vma->vm_flags & VM_WRITE && vma->vm_flags & VM_LOCKED);
}

bool spt_anon_try_is_due(const struct spt_anon_page *anon)
{
	return !anon->nr_tries || time_is_before_eq_jiffies(anon->next_try);
}

void spt_anon_note_try(struct spt_anon_page *anon)
{
	/* The page stayed unwritten for long, so shorten the back-off. */
	if (time_is_before_jiffies(anon->next_try + (8UL * FIRST_WAIT << anon->nr_tries)))
		anon->nr_tries /= 2;
	anon->next_try = jiffies + 1 + (FIRST_WAIT << anon->nr_tries);
	anon->nr_tries += anon->nr_tries < MAX_DOUBLINGS;
}

/**
 * spt_anon_protect() - take a reference to a page that is write-protected, so that it stays so
 * @anon: holds no page
 * @vma: executable
 * @page: the anonymous page at that address
 * @account: pays for the page, since a write leaves it to us
 *
 * Context: mmap_lock is held.
 * Return: what to do with the page's code.
 */
enum spt_anon_verdict spt_anon_protect(struct spt_anon_page *anon, struct vm_area_struct *vma,
				       struct page *page, struct spt_account *account)
{
	if (!may_protect(vma) || spt_compat_page_must_stay_movable(page))
		return SPT_ANON_CHECK;
	if (!spt_compat_anon_page_is_shared(page))
		return spt_anon_try_is_due(anon) ? SPT_ANON_WRITABLE : SPT_ANON_CHECK_FOR_NOW;
	if (!spt_account_charge(account, PAGE_SIZE))
		return SPT_ANON_CHECK;

	get_page(page);
	anon->held = page;
	spt_stat_add(SPT_STAT_PROTECTIONS, 1);
	/*
	 * A JIT's mprotect() before a write drops the code anyway, so backing off saves nothing.
	 * A debugger needs no mprotect(), and writes to a file's page at each stop.
	 */
	if (vma_is_anonymous(vma) && !(vma->vm_flags & VM_WRITE))
		anon->nr_tries = 0;
	return SPT_ANON_PROTECTED;
}

/* Is @page, which is mapped at that address now, still the one that we have protected? */
bool spt_anon_is_protected(const struct spt_anon_page *anon, struct vm_area_struct *vma,
			   struct page *page)
{
	return page == anon->held && may_protect(vma) && spt_compat_anon_page_is_shared(page);
}

void spt_anon_release(struct spt_anon_page *anon, struct spt_account *account)
{
	if (!anon->held)
		return;
	put_page(anon->held);
	anon->held = NULL;
	spt_account_uncharge(account, PAGE_SIZE);
}

/**
 * spt_anon_write_protect() - try to write-protect a page of the current address space
 * @address: of the page. The caller has no reference to it or to its neighbours.
 * @owner: what the MMU notifier gets with the MMU_NOTIFY_MIGRATE that this causes
 *
 * Context: Sleeps, and takes mmap_lock for writing.
 * Return: false if the thread has been killed.
 */
bool spt_anon_write_protect(u64 address, void *owner)
{
	struct vm_area_struct *vma;

	if (mmap_write_lock_killable(current->mm))
		return false;
	vma = vma_lookup(current->mm, address);
	if (vma && vma->vm_flags & VM_EXEC && may_protect(vma))
		spt_compat_share_anon_page(vma, address, owner);
	mmap_write_unlock(current->mm);
	return true;
}
