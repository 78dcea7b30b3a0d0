// SPDX-License-Identifier: GPL-2.0
/* The quick way to an instruction's length has to agree with the decoder, which Zydis judges. */
#include "unit.h"
#include "x86/skim.h"

static unsigned long nr_skimmed;

static void check(const u8 *bytes)
{
	unsigned int len = spt_insn_skim(bytes, SPT_R11);
	struct spt_insn insn;

	if (!len)
		return;
	nr_skimmed++;
	expect(!spt_insn_decode(&insn, bytes, SPT_INSN_MAX, SPT_MODE_64) && insn.len == len &&
	       insn.class == SPT_PLAIN && !(insn.flags & SPT_INSN_RIPREL) &&
	       !(insn.regs & BIT(SPT_R11)), "%s was skimmed as %u bytes", hex(bytes, len), len);
}

/* Each REX prefix or none, each opcode of two maps and each ModRM, with random bytes after them. */
static void skimming_agrees_with_decoding(void)
{
	u8 bytes[SPT_INSN_MAX];

	for (unsigned int i = 0; i < 17 * 512 * 256 && !unit_failed(); i++) {
		unsigned int rex = i / (512 * 256), op = i / 256 % 512;
		u8 *at = bytes;

		if (rex)
			*at++ = 0x40 + rex - 1;
		if (op & 0x100)
			*at++ = 0x0f;
		*at++ = op;
		*at++ = i;
		memcpy(at, &(u64){ random_u64() }, sizeof(u64));
		check(bytes);
	}
	expect(nr_skimmed > 100000, "only %lu instructions were skimmed", nr_skimmed);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(skimming_agrees_with_decoding),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
