// SPDX-License-Identifier: GPL-2.0
#include "random_insn.h"
#include "unit.h"

static u8 *put_prefixes(u8 *at, enum spt_mode mode)
{
	static const u8 prefixes[] = {
		0x66, 0x66, 0x66, 0xf2, 0xf2, 0xf3, 0xf3, 0x67, 0x67, 0xf0,
		0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
	};
	unsigned int count = one_in(50) ? random_below(11) : random_below(3);

	while (count--)
		*at++ = mode == SPT_MODE_64 && one_in(20) ? 0x4f : random_of(prefixes);
	if (mode == SPT_MODE_64 && one_in(2))
		*at++ = 0x40 | random_below(16);
	return at;
}

/* Most fields of these prefixes must hold their default for most opcodes. */
static void put_vector_prefix(u8 *at, u8 escape, u8 map, enum spt_mode mode)
{
	at[0] = escape;
	at[1] = (at[1] & 0xe0) | map | (mode == SPT_MODE_64 ? 0 : 0xc0);
	if (!one_in(4))
		at[2] |= 0x78;
	if (escape != 0x62)
		return;
	at[1] |= 0x10;
	at[2] |= 0x04;
	at[3] = (at[3] & (one_in(4) ? 0xf7 : 0x61)) | 0x08;
}

void random_insn(u8 bytes[SPT_INSN_MAX], enum spt_mode mode)
{
	static const u8 evex_maps[] = { 1, 1, 2, 2, 3, 5, 6 };
	u8 *at = bytes;

	random_fill(bytes, SPT_INSN_MAX);
	if (one_in(2))
		at = put_prefixes(at, mode);
	switch (random_below(12)) {
	case 0 ... 2:
		at[0] = 0x0f;
		break;
	case 3:
		at[0] = 0x0f;
		at[1] = one_in(3) ? 0x3a : 0x38;
		break;
	case 4:
		at[0] = 0xc5;
		break;
	case 5:
		put_vector_prefix(at, 0xc4, 1 + random_below(3), mode);
		break;
	case 6 ... 7:
		put_vector_prefix(at, 0x62, random_of(evex_maps), mode);
		break;
	case 8:
		if (one_in(4))
			put_vector_prefix(at, 0x8f, 8 + random_below(3), mode);
		break;
	}
}
