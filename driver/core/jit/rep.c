// SPDX-License-Identifier: GPL-2.0
/*
 * A copy of every form of REP string, for the step engine to run out of line. They are all there
 * from the start, so that a thread needs no writer to get one.
 */
#include "asm.h"
#include "rep.h"

#define NR_FORMS	(ARRAY_SIZE(opcodes) * 3 * 3 * 2 * 2)

static const u8 opcodes[] = { 0xa4, 0xa5, 0xa6, 0xa7, 0xaa, 0xab, 0xac, 0xad, 0xae, 0xaf };

_Static_assert(SPT_REP_STRINGS + NR_FORMS * sizeof(u64) <= SPT_HASH_MIXERS, "they fit the header");

/* All have this length. A prefix that means nothing stands in for one that is not needed. */
#define FORM_LEN	5

static u64 form_bytes(unsigned int form)
{
	static const u8 segments[] = { X86_CS, X86_FS, X86_GS };
	static const u8 sizes[] = { 0x66, X86_REX, X86_REX_W };
	const u8 bytes[sizeof(u64)] = {
		form & 1 ? X86_ADDR32 : X86_CS,
		segments[form / 4 % 3],
		form & 2 ? 0xf2 : 0xf3,
		sizes[form / 12 % 3],
		opcodes[form / 36],
		X86_INT3, X86_INT3, X86_INT3,
	};

	return spt_log_load(bytes);
}

void spt_rep_strings_write(struct spt_cache *cache)
{
	u64 *forms = spt_area(cache, SPT_REP_STRINGS);
	unsigned int i;

	for (i = 0; i < NR_FORMS; i++)
		forms[i] = form_bytes(i);
}

/**
 * spt_cache_rep_string() - find a copy of a REP string
 * @cache: the cache
 * @insn: any instruction
 * @len: gets the length of the copy, behind which there is an INT3
 *
 * Context: A reader. The copy runs with all registers and GS native.
 * Return: its address, or 0 if there is none.
 */
u64 spt_cache_rep_string(const struct spt_cache *cache, const struct spt_insn *insn,
			 unsigned int *len)
{
	const u8 *opcode = memchr(opcodes, insn->opcode, sizeof(opcodes));
	unsigned int form;

	if (!opcode || !(insn->flags & SPT_INSN_REP) || insn->mode != SPT_MODE_64 ||
	    insn->flags & (SPT_INSN_LOCK | SPT_INSN_APX))
		return 0;
	form = (opcode - opcodes) * 3 + insn->op_bytes / 4;
	form = form * 3 + (insn->seg == SPT_FS ? 1 : insn->seg == SPT_GS ? 2 : 0);
	form = form * 4 + (insn->flags & SPT_INSN_REPNE ? 2 : 0) + (insn->addr_bytes == 4);
	*len = FORM_LEN;
	return cache->base + SPT_REP_STRINGS + form * sizeof(u64);
}
