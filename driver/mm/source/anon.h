/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lets a JIT's code run unchecked. We share each of its pages as a forked child would, so any
 * write, be it the program's, the kernel's or a debugger's, has to copy the page first, and
 * that calls the MMU notifier. Code in a page that is written often is checked instead.
 * The same goes for the private copy of a file's page, which a breakpoint or a patch leaves.
 */
#ifndef SOFTPT_MM_ANON_H
#define SOFTPT_MM_ANON_H

#include <linux/mm_types.h>

#include "../account.h"

/**
 * struct spt_anon_page - the protection of one address; starts as all zeroes
 * @held: the page there, with a reference, or NULL
 * @next_try: if there have been tries to write-protect it, no other is made before this jiffy
 * @nr_tries: how many there have lately been
 */
struct spt_anon_page {
	struct page *held;
	unsigned long next_try;
	u8 nr_tries;
};

enum spt_anon_verdict {
	SPT_ANON_PROTECTED,	/* the MMU notifier will report the next write */
	SPT_ANON_WRITABLE,	/* try spt_anon_write_protect() first */
	SPT_ANON_CHECK_FOR_NOW,	/* check the code until the next try is due */
	SPT_ANON_CHECK,		/* check the code: such a page cannot be protected */
};

int spt_anon_init(void);
enum spt_anon_verdict spt_anon_protect(struct spt_anon_page *anon, struct vm_area_struct *vma,
				       struct page *page, struct spt_account *account);
bool spt_anon_is_protected(const struct spt_anon_page *anon, struct vm_area_struct *vma,
			   struct page *page);
void spt_anon_release(struct spt_anon_page *anon, struct spt_account *account);
bool spt_anon_try_is_due(const struct spt_anon_page *anon);
void spt_anon_note_try(struct spt_anon_page *anon);
bool spt_anon_write_protect(u64 address, void *owner);

#endif /* SOFTPT_MM_ANON_H */
