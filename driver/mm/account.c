// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../gfp.h"
#include "../stats.h"
#include "account.h"

bool spt_account_charge(struct spt_account *account, size_t size)
{
	if (size > account->limit - account->bytes)
		return false;
	WRITE_ONCE(account->bytes, account->bytes + size);
	spt_stat_add(SPT_STAT_CACHE_BYTES, size);
	return true;
}

void spt_account_uncharge(struct spt_account *account, size_t size)
{
	WRITE_ONCE(account->bytes, account->bytes - size);
	spt_stat_add(SPT_STAT_CACHE_BYTES, -size);
}

void *spt_account_kzalloc(struct spt_account *account, size_t size)
{
	void *memory;

	if (!spt_account_charge(account, size))
		return NULL;
	memory = kmalloc(size, SPT_GFP);
	if (!memory)
		spt_account_uncharge(account, size);
	return memory;
}

void spt_account_kfree(struct spt_account *account, void *memory, size_t size)
{
	kfree(memory);
	spt_account_uncharge(account, size);
}

/* Reclaim calls this, so it cannot allocate an array of the pages, and frees them first. */
static void free_mapped(void *memory, size_t nr)
{
	size_t i;

	for (i = 0; i < nr; i++)
		__free_page(vmalloc_to_page(memory + i * PAGE_SIZE));
	vunmap(memory);
}

static void *add_pages_to(void *memory, size_t have, size_t want)
{
	struct page **pages = kvmalloc_array(want, sizeof(*pages), SPT_GFP & ~__GFP_ZERO);
	void *grown = NULL;
	size_t i;

	if (!pages)
		return NULL;
	for (i = 0; i < want; i++) {
		pages[i] = i < have ? vmalloc_to_page(memory + i * PAGE_SIZE) : alloc_page(SPT_GFP);
		if (!pages[i])
			break;
	}
	if (i == want)
		grown = vmap(pages, want, VM_MAP, PAGE_KERNEL);
	if (grown)
		vunmap(memory);
	while (!grown && i > have)
		__free_page(pages[--i]);
	kvfree(pages);
	return grown;
}

/**
 * spt_account_resize() - allocate, grow or free memory in whole pages
 * @account: that pays for it
 * @memory: from an earlier call, or NULL
 * @old_size: as it was asked for then, or 0
 * @new_size: no less than that; or 0, to free it
 *
 * Unlike vrealloc(), it maps the old pages again beside the new ones, so a table can grow in
 * small steps and is never copied.
 *
 * Context: May sleep. Freeing is safe in reclaim.
 * Return: the memory, with new bytes zeroed; or NULL, and then @memory is as it was.
 */
void *spt_account_resize(struct spt_account *account, void *memory, size_t old_size,
			 size_t new_size)
{
	size_t have = PFN_UP(old_size), want = PFN_UP(new_size);

	if (!want) {
		free_mapped(memory, have);
		spt_account_uncharge(account, have * PAGE_SIZE);
		return NULL;
	}
	if (want == have || WARN_ON_ONCE(want < have))
		return memory;
	if (!spt_account_charge(account, (want - have) * PAGE_SIZE))
		return NULL;
	memory = add_pages_to(memory, have, want);
	if (!memory)
		spt_account_uncharge(account, (want - have) * PAGE_SIZE);
	return memory;
}
