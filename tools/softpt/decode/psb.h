/* SPDX-License-Identifier: GPL-2.0 */
/* The PSB packet, at which a decoder can begin. */
#ifndef SOFTPT_PSB_H
#define SOFTPT_PSB_H

#include <string.h>

#include "util/types.h"

#define PSB		"\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202"
#define PSB_SIZE	16
/* How many bytes psb_find() needs to be sure of one. */
#define PSB_WINDOW	(PSB_SIZE + 2)

/*
 * The offset of the first PSB, or else @size.  The packet before a PSB may end in the PSB's two
 * bytes, but no packet after it starts with them, so the PSB is the last 16 bytes of the pattern.
 */
static inline u64 psb_find(const u8 *bytes, u64 size)
{
	const u8 *psb = memmem(bytes, size, PSB, PSB_SIZE);

	for (; psb && psb + PSB_WINDOW <= bytes + size; psb += 2)
		if (memcmp(psb + PSB_SIZE, PSB, 2))
			return psb - bytes;
	return size;
}

#endif
