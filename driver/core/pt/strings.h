/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Packet strings: what each exit adds to a trace, prepared at translation in one word.
 *
 * Copying them takes no branch that depends on the log, and an eighth of the memory that
 * the summaries take. The price is a larger trace: TNT bits are not packed across exits,
 * a TIP has at least five bytes, and a return is compressed only if its call is in the
 * same block.
 */
#ifndef SOFTPT_PT_STRINGS_H
#define SOFTPT_PT_STRINGS_H

#include "../flow/log.h"

/* A region is an aligned 4 GiB. Within one, a TIP needs only the low half of an address. */
#define SPT_MAX_REGIONS		16

/*
 * The bits of a word. A TIP belongs to the exit after an indirect one, as only that says
 * where the branch went. Its address is in the bytes that it has in the packet.
 */
#define SPT_STRING_REGION	0x0fULL		/* of the block */
#define SPT_STRING_INDIRECT	0x10ULL		/* the next exit has to write its TIP */
#define SPT_STRING_SIZE_SHIFT	5		/* two bits: bytes of TNT packets */
#define SPT_STRING_SLOW		0x80ULL		/* there is no string, so use the summary */
#define SPT_STRING_IP		0xffffffff00ULL	/* the low half of the block's address */
#define SPT_STRING_TNT_SHIFT	40		/* up to three short TNT packets */

#define SPT_NR_TIP_ROWS		(2 * SPT_MAX_REGIONS)

/* The most trace that one word yields. */
#define SPT_STRING_MAX_BYTES	10

/**
 * struct spt_regions - the regions that a cache's blocks lie in
 * @nr: how many
 * @base: where each starts
 * @tips: by a word's SPT_STRING_INDIRECT and SPT_STRING_REGION, then by the region of the
 *	next: the TIP between the two without its SPT_STRING_IP, and its size in the top byte
 * @tips_after: by the low byte of a word, its row of @tips
 * @tnt_size: by the same, its bytes of TNT packets. A load is cheaper than shifts and masks.
 */
struct spt_regions {
	unsigned int nr;
	u64 base[SPT_MAX_REGIONS];
	u64 tips[SPT_NR_TIP_ROWS][SPT_MAX_REGIONS];
	const u64 *tips_after[SPT_STRING_SLOW];
	size_t tnt_size[SPT_STRING_SLOW];
};

void spt_regions_init(struct spt_regions *regions);
u64 spt_string_make(struct spt_regions *regions, const struct spt_exit *exit);

#endif /* SOFTPT_PT_STRINGS_H */
