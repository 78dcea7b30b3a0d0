/* SPDX-License-Identifier: GPL-2.0 */
/* How much of a process's address space its caches take. */
#ifndef SOFTPT_MM_SIZE_H
#define SOFTPT_MM_SIZE_H

#include <linux/types.h>

size_t spt_address_budget(size_t mapped);
size_t spt_area_size(size_t limit, size_t budget);
unsigned int spt_contexts_in(size_t size);

#endif /* SOFTPT_MM_SIZE_H */
