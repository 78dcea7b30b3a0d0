/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Packet strings: what each exit adds to a trace, prepared at translation in one word.
 *
 * Copying them takes no branch that depends on the log, and an eighth of the memory that
 * the summaries take. The price is a larger trace: TNT bits are not packed across exits,
 * a TIP has at least five bytes, and a return is compressed only if its call is in the
 * same block.
 *
 * A TIP belongs to the entry after an indirect branch, as only that says where it went.
 */
#ifndef SOFTPT_PT_STRINGS_H
#define SOFTPT_PT_STRINGS_H

#include "../flow/log.h"

/* A word has up to seven bytes of whole packets, and their number in its top byte. */
#define SPT_STRING_MAX_BYTES	7
/* There is no string. The low half of the word is the index of a summary. */
#define SPT_STRING_SLOW		BIT_ULL(63)

/* An entry of SPT_LOG_ENTRY_COLD bytes that names no exit. It ends with a branch target. */
#define SPT_NAME_TARGET		4U

/* As many TNT bits as fit in a word beside SPT_TIP_NEAR. */
#define SPT_MAX_TNT_AFTER_TIP	12

/* The size of the TIP that a string starts with. */
enum spt_tip {
	SPT_TIP_NONE = 0,
	SPT_TIP_NEAR = 5,	/* from a block in the same region */
	SPT_TIP_FAR = 7,
};

/* A region is an aligned 4 GiB. Within one, a TIP needs only the low half of an address. */
static inline u32 spt_region(u64 ip)
{
	return ip >> 32;
}

/* SPT_TIP_FAR holds only the addresses below this bit. */
#define SPT_FAR_TIP_BITS	47

u64 spt_string_make(enum spt_tip tip, u64 ip, u64 tnt);

#endif /* SOFTPT_PT_STRINGS_H */
