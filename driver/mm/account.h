/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel memory for one process's caches, within its bound. spt_mm.lock serializes all calls. */
#ifndef SOFTPT_MM_ACCOUNT_H
#define SOFTPT_MM_ACCOUNT_H

#include <linux/compiler.h>
#include <linux/types.h>

struct spt_account {
	size_t limit;
	size_t bytes;
};

bool spt_account_charge(struct spt_account *account, size_t size);
void spt_account_uncharge(struct spt_account *account, size_t size);
void *spt_account_kzalloc(struct spt_account *account, size_t size);
void spt_account_kfree(struct spt_account *account, void *memory, size_t size);
void *spt_account_resize(struct spt_account *account, void *memory, size_t old_size,
			 size_t new_size);

/* This one needs no lock. */
static inline size_t spt_account_bytes(const struct spt_account *account)
{
	return READ_ONCE(account->bytes);
}

#endif /* SOFTPT_MM_ACCOUNT_H */
