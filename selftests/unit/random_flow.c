// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "random_flow.h"
#include "unit.h"

/* Far enough apart to need each size of IP payload. 32-bit code gets the first two. */
static const u64 bases[FLOW_REGIONS] = {
	0x40ffc0, 0xf7000000, 0x7fff12340000, 0x555500000000,
};

struct shape {
	u8 len;
	u8 bytes[6];
	enum { FIXED, ANYWHERE, FORWARD } target;
};

/*
 * How each region starts. libipt switches modes when it first meets the target's
 * address, so far transfers have a landing for each mode that nothing else uses.
 */
enum { LANDING_32, LANDING_64, RECURSION, FIRST_RANDOM = RECURSION + 2 };
static const struct shape opening[FIRST_RANDOM] = {
	{ 2, "\xff\xe0" }, { 2, "\xff\xe0" }, { 2, "\xff\xd0" }, { 1, "\xc3" },
};

static const struct shape jcc = { 6, "\x0f\x85", ANYWHERE }, ret = { 1, "\xc3" };
static const struct shape shapes[] = {
	{ 1, "\x90" }, { 2, "\x89\xc8" }, { 2, "\x89\xc8" }, { 1, "\xc3" }, { 1, "\xc3" },
	{ 6, "\x0f\x84", ANYWHERE }, { 6, "\x0f\x82", ANYWHERE }, { 6, "\x0f\x8f", ANYWHERE },
	/* A cycle with no packet in it cannot be decoded, so these never go back. */
	{ 5, "\xe9", FORWARD }, { 5, "\xe8", FORWARD }, { 5, "\xe8", FORWARD },
	{ 5, "\xe8" },			/* a call to the next instruction */
	{ 2, "\xff\xe0" }, { 2, "\xff\xd0" },
}, rare_shapes[] = {
	{ 2, "\xff\x28" }, { 2, "\xff\x18" }, { 1, "\xcb" }, { 1, "\xcf" },	/* far */
	{ 2, "\x0f\x05" }, { 2, "\xcd\x80" },
	{ 4, "\xf3\x0f\xae\xe0" },	/* PTWRITE */
};

static const struct shape *choose_shape(unsigned int i, bool only_jcc)
{
	if (i < FIRST_RANDOM)
		return &opening[i];
	if (i == FLOW_INSNS - 1)
		return &ret;
	if (only_jcc)
		return &jcc;
	return one_in(12) ? &random_of(rare_shapes) : &random_of(shapes);
}

static void make_region(struct flow_region *region, u64 base)
{
	const struct shape *chosen[FLOW_INSNS];
	bool only_jcc = one_in(4);		/* for long TNT packets */

	*region = (struct flow_region){ .base = base };
	for (unsigned int i = 0; i < FLOW_INSNS; i++) {
		chosen[i] = choose_shape(i, only_jcc);
		region->starts[i] = base + region->size;
		memcpy(region->bytes + region->size, chosen[i]->bytes, chosen[i]->len);
		region->size += chosen[i]->len;
	}
	for (unsigned int i = 0; i < FLOW_INSNS - 1; i++) {
		unsigned int first = chosen[i]->target == FORWARD ? i + 1 : RECURSION;
		u64 end = region->starts[i + 1];
		s32 distance = region->starts[first + random_below(FLOW_INSNS - first)] - end;

		if (chosen[i]->target != FIXED)
			memcpy(region->bytes + (end - base) - 4, &distance, 4);
	}
}

static const struct flow_region *any_region(const struct walk *walk)
{
	return &walk->regions[random_below(walk->mode == SPT_MODE_64 ? FLOW_REGIONS : 2)];
}

u64 walk_any_ip(const struct walk *walk)
{
	return any_region(walk)->starts[RECURSION + random_below(FLOW_INSNS - RECURSION)];
}

void walk_start(struct walk *walk)
{
	*walk = (struct walk){ .mode = SPT_MODE_64 };
	for (unsigned int i = 0; i < FLOW_REGIONS; i++)
		make_region(&walk->regions[i], bases[i]);
	walk->ip = walk_any_ip(walk);
}

size_t walk_read(const struct walk *walk, u64 ip, u8 *bytes, size_t size)
{
	for (unsigned int i = 0; i < FLOW_REGIONS; i++) {
		const struct flow_region *region = &walk->regions[i];
		u64 offset = ip - region->base;

		if (offset >= region->size)
			continue;
		if (size > region->size - offset)
			size = region->size - offset;
		memcpy(bytes, region->bytes + offset, size);
		return size;
	}
	return 0;
}

static void push(struct walk *walk, u64 ip)
{
	walk->depth %= FLOW_STACK;
	walk->stack[walk->depth++] = ip;
}

static u64 call_target(struct walk *walk)
{
	if (!walk->dive && one_in(30))
		walk->dive = random_below(150);
	if (!walk->dive)
		return walk_any_ip(walk);
	walk->dive--;
	return any_region(walk)->starts[RECURSION];
}

/* Now and then a return skips frames, like longjmp(), or goes astray. */
static u64 return_target(struct walk *walk)
{
	u64 ip;

	if (!walk->depth || one_in(200))
		return walk_any_ip(walk);
	if (one_in(200))
		walk->depth = 1 + random_below(walk->depth);
	ip = walk->stack[--walk->depth];
	return walk->mode == SPT_MODE_64 || ip == (u32)ip ? ip : walk_any_ip(walk);
}

struct spt_retired walk_step(struct walk *walk, struct spt_insn *insn)
{
	struct spt_retired retired;
	u8 bytes[SPT_INSN_MAX];
	size_t size = walk_read(walk, walk->ip, bytes, sizeof(bytes));

	if (spt_insn_decode(insn, bytes, size, walk->mode))
		abort();
	retired = spt_flow_classify(insn, one_in(2));
	walk->ip += insn->len;
	switch (retired.transfer) {
	case SPT_FLOW_CALL:
		if (insn->imm)
			push(walk, walk->ip);
		fallthrough;
	case SPT_FLOW_TAKEN:
	case SPT_FLOW_JUMP:
		walk->ip += insn->imm;
		break;
	case SPT_FLOW_CALL_INDIRECT:
		push(walk, walk->ip);
		walk->ip = call_target(walk);
		break;
	case SPT_FLOW_RETURN:
		walk->ip = return_target(walk);
		break;
	case SPT_FLOW_FAR:
		walk->mode = one_in(3) ? SPT_MODE_32 : SPT_MODE_64;
		walk->ip = any_region(walk)->starts[walk->mode == SPT_MODE_32 ? LANDING_32 :
									    LANDING_64];
		break;
	case SPT_FLOW_JUMP_INDIRECT:
		walk->ip = walk_any_ip(walk);
		break;
	}
	return retired;
}
