/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A cache's place in the program's address space. It is two VMAs, whose sizes do not change as
 * the cache fills, so that /proc/self/maps reads the same at any time:
 *
 *	-w-s	the contexts, each with a hole for its guard page
 *	--xp	the lookup table and the code
 *
 * Both are mostly holes. x86 can read any page that is mapped, so they do without VM_READ, and a
 * program that scans all its readable mappings passes them over.
 */
#ifndef SOFTPT_MM_AREA_H
#define SOFTPT_MM_AREA_H

#include <linux/mm_types.h>

#include "../../span.h"

/**
 * struct spt_area - the two VMAs; starts as all zeroes, and changes under spt_mm.vma_lock
 * @file: names them, and tells them from all others
 * @start: of the first; the MMU notifier reads this and @end with no lock
 * @code: of the second
 * @end: of the second; 0 if there are none
 * @broken: the notifier has reported a change to them
 */
struct spt_area {
	struct file *file;
	u64 start;
	u64 code;
	u64 end;
	bool broken;
};

int spt_area_map(struct spt_area *area, size_t data_size, size_t code_size);
int spt_area_insert(struct spt_area *area, u64 address, void *alias, size_t size);
void spt_area_zap(struct spt_area *area);
bool spt_area_unmap(struct spt_area *area);
void spt_area_forget(struct spt_area *area);
void spt_area_destroy(struct spt_area *area);
bool spt_area_note_change(struct spt_area *area, struct spt_span changed);
void spt_areas_disown(struct mm_struct *mm);

#endif /* SOFTPT_MM_AREA_H */
