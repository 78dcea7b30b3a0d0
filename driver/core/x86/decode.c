// SPDX-License-Identifier: GPL-2.0
/*
 * Splits an instruction into prefixes, opcode, ModRM, displacement and immediate.
 *
 * The translator decodes every instruction that a program runs. So the helpers that most need are
 * inlined twice: into decode_any(), and into spt_insn_decode() for common 64-bit code, where the
 * compiler knows the mode, the encoding and the sizes, and drops the tests for them.
 */
#include "internal.h"

/* An opcode's form says what follows it: one of these, and the flags below. */
enum {
	NO,		/* no immediate */
	IB,		/* a byte */
	IW,		/* an unsigned word */
	ID,		/* a doubleword */
	IZ,		/* a word or a doubleword, by operand size */
	IV,		/* as wide as the operand */
	JZ,		/* IZ, but always a doubleword in 64-bit mode */
	AD,		/* an address (moffs) */
	FP,		/* a far pointer */
	EN,		/* ENTER's word and byte */
	TB,		/* IB for TEST, which is /0 and /1 of its group */
	TZ,		/* IZ likewise */
	BB,		/* two bytes for EXTRQ and INSERTQ, which have a prefix */
	PF,		/* not an opcode, but a prefix */
	ES,		/* not an opcode, but maybe an escape to another map */
	XX,		/* undefined, so of no known length */
	KIND = 0x0f,
};

#define M	0x10	/* has ModRM */
#define R	0x20	/* names a register in its low bits; with M, ModRM is never memory */
#define S	0x40	/* moves the stack pointer, so is 64 bits wide by default */
#define L	0x80	/* undefined in 64-bit mode */

#define MB	(M | IB)
#define MZ	(M | IZ)
#define MR	(M | R)
#define RS	(R | S)
#define RB	(R | IB)
#define RV	(R | IV)
#define SB	(S | IB)
#define SZ	(S | IZ)
#define SE	(S | EN)
#define LB	(L | IB)
#define LP	(L | FP)
#define LM	(L | M | IB)
#define GB	(M | TB)
#define GZ	(M | TZ)
#define M2	(M | BB)

#define REX2	0xd5	/* AAD, outside 64-bit mode */

static const u8 map0_forms[256] = {
/*	0   1   2   3   4   5   6   7   8   9   a   b   c   d   e   f */
	M,  M,  M,  M,  IB, IZ, L,  L,  M,  M,  M,  M,  IB, IZ, L,  ES,	/* 0 */
	M,  M,  M,  M,  IB, IZ, L,  L,  M,  M,  M,  M,  IB, IZ, L,  L,	/* 1 */
	M,  M,  M,  M,  IB, IZ, PF, L,  M,  M,  M,  M,  IB, IZ, PF, L,	/* 2 */
	M,  M,  M,  M,  IB, IZ, PF, L,  M,  M,  M,  M,  IB, IZ, PF, L,	/* 3 */
	R,  R,  R,  R,  R,  R,  R,  R,  R,  R,  R,  R,  R,  R,  R,  R,	/* 4 */
	RS, RS, RS, RS, RS, RS, RS, RS, RS, RS, RS, RS, RS, RS, RS, RS,	/* 5 */
	L,  L,  ES, M,  PF, PF, PF, PF, SZ, MZ, SB, MB, NO, NO, NO, NO,	/* 6 */
	IB, IB, IB, IB, IB, IB, IB, IB, IB, IB, IB, IB, IB, IB, IB, IB,	/* 7 */
	MB, MZ, LM, MB, M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  ES,	/* 8 */
	R,  R,  R,  R,  R,  R,  R,  R,  NO, NO, LP, NO, S,  S,  NO, NO,	/* 9 */
	AD, AD, AD, AD, NO, NO, NO, NO, IB, IZ, NO, NO, NO, NO, NO, NO,	/* a */
	RB, RB, RB, RB, RB, RB, RB, RB, RV, RV, RV, RV, RV, RV, RV, RV,	/* b */
	MB, MB, IW, NO, ES, ES, MB, MZ, SE, S,  IW, NO, NO, IB, L,  NO,	/* c */
	M,  M,  M,  M,  LB, LB, L,  NO, M,  M,  M,  M,  M,  M,  M,  M,	/* d */
	IB, IB, IB, IB, IB, IB, IB, IB, JZ, JZ, LP, IB, NO, NO, NO, NO,	/* e */
	PF, NO, PF, PF, NO, NO, GB, GZ, NO, NO, NO, NO, NO, NO, M,  M,	/* f */
};

static const u8 map1_forms[256] = {
/*	0   1   2   3   4   5   6   7   8   9   a   b   c   d   e   f */
	M,  M,  M,  M,  XX, NO, NO, NO, NO, NO, XX, NO, XX, M,  NO, MB,	/* 0 */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* 1 */
	MR, MR, MR, MR, XX, XX, XX, XX, M,  M,  M,  M,  M,  M,  M,  M,	/* 2 */
	NO, NO, NO, NO, NO, NO, XX, NO, ES, XX, ES, XX, XX, XX, XX, XX,	/* 3 */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* 4 */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* 5 */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* 6 */
	MB, MB, MB, MB, M,  M,  M,  NO, M2, M,  XX, XX, M,  M,  M,  M,	/* 7 */
	JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ, JZ,	/* 8 */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* 9 */
	S,  S,  NO, M,  MB, M,  M,  M,  S,  S,  NO, M,  MB, M,  M,  M,	/* a */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  MB, M,  M,  M,  M,  M,	/* b */
	M,  M,  MB, M,  MB, MB, MB, M,  R,  R,  R,  R,  R,  R,  R,  R,	/* c */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* d */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* e */
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,	/* f */
};

/* Reads past the end give zeros, so the length needs checking only once, at the end. */
struct reader {
	const u8 *bytes;
	unsigned int size;
	unsigned int pos;
	enum spt_selector selector;
	bool common;	/* see spt_insn_decode(); the instruction cannot pass the end */
};

static __always_inline u8 peek(const struct reader *in)
{
	return in->common || in->pos < in->size ? in->bytes[in->pos] : 0;
}

static __always_inline u8 next(struct reader *in)
{
	u8 byte = peek(in);

	in->pos++;
	return byte;
}

static __always_inline s64 next_signed(struct reader *in, unsigned int count)
{
	unsigned int pos = in->pos;
	const u8 *at;
	s16 word;
	s32 dword;
	s64 qword;

	in->pos += count;
	if (!in->common && in->pos > in->size)
		return 0;
	at = in->bytes + pos;
	switch (count) {
	case 1:
		return (s8)*at;
	case 2:
		__builtin_memcpy(&word, at, sizeof(word));
		return word;
	case 4:
		__builtin_memcpy(&dword, at, sizeof(dword));
		return dword;
	default:
		__builtin_memcpy(&qword, at, sizeof(qword));
		return qword;
	}
}

static void apply_prefix(struct spt_insn *insn, struct reader *in, u8 byte)
{
	switch (byte) {
	case 0x64:
	case 0x65:
		insn->seg = SPT_FS + (byte & 1);
		break;
	case 0x66:
		insn->flags |= SPT_INSN_OPSIZE;
		insn->op_bytes = insn->mode == SPT_MODE_16 ? 4 : 2;
		if (in->selector == SPT_SEL_NONE)
			in->selector = SPT_SEL_66;
		break;
	case 0x67:
		insn->addr_bytes = insn->mode == SPT_MODE_32 ? 2 : 4;
		break;
	case 0xf0:
		insn->flags |= SPT_INSN_LOCK;
		break;
	case 0xf2:
		in->selector = SPT_SEL_F2;
		break;
	case 0xf3:
		in->selector = SPT_SEL_F3;
		break;
	default:
		if (insn->mode != SPT_MODE_64)
			insn->seg = byte >> 3 & 3;
	}
}

static bool is_rex(u8 byte)
{
	return (byte & 0xf0) == 0x40;
}

/* Returns the first byte that is not a prefix. */
static u8 read_prefixes(struct spt_insn *insn, struct reader *in)
{
	for (;;) {
		u8 byte = next(in);

		if (insn->mode == SPT_MODE_64 && is_rex(byte)) {
			insn->rex = byte & 0x0f;
			insn->rex_off = in->pos - 1;
		} else if (map0_forms[byte] == PF) {
			/* REX counts only as the last prefix. */
			insn->rex = 0;
			insn->rex_off = SPT_INSN_MAX;
			apply_prefix(insn, in, byte);
		} else {
			return byte;
		}
	}
}

/* APX's EVEX forms of legacy instructions. Those with an immediate keep their old opcodes. */
static u8 map4_form(const struct spt_insn *insn)
{
	switch (insn->opcode) {
	case 0x24:	/* SHLD */
	case 0x2c:	/* SHRD */
	case 0x6b:
	case 0x80:
	case 0x83:
	case 0xc0 ... 0xc1:
		return MB;
	case 0x69:
	case 0x81:
		return MZ;
	case 0xf6:
		return GB;
	case 0xf7:
		return GZ;
	default:
		return M;
	}
}

static u8 vector_form(const struct spt_insn *insn)
{
	bool evex = insn->encoding == SPT_EVEX;

	if (insn->encoding == SPT_XOP)
		return insn->map == 8 ? MB : insn->map == 9 ? M : insn->map == 10 ? M | ID : XX;
	switch (insn->map) {
	case 1:
		if (insn->opcode == 0x77 && !evex)
			return NO;
		return map1_forms[insn->opcode] == MB ? MB : M;
	case 2:
		return M;
	case 3:
		return MB;
	case 4:
		return evex && insn->mode == SPT_MODE_64 ? map4_form(insn) : XX;
	case 5:
		return evex || insn->mode == SPT_MODE_64 ? M : XX;
	case 6:
		return evex ? M : XX;
	case 7:
		return insn->mode == SPT_MODE_64 ? M | ID : XX;
	default:
		return XX;
	}
}

/* Reads the rest of a VEX, EVEX or XOP prefix, then the opcode. Returns its form. */
static u8 read_vector_opcode(struct spt_insn *insn, struct reader *in, enum spt_encoding encoding)
{
	u8 first, second, third = 0;

	insn->encoding = encoding;
	insn->rex_off = in->pos - 1;
	first = next(in);
	if (encoding == SPT_VEX2) {
		/* Spell it as the three-byte prefix. */
		second = first & 0x7f;
		first = (first & 0x80) | 0x61;
	} else {
		second = next(in);
	}
	if (encoding == SPT_EVEX) {
		/* APX gives a meaning to these two bits, which are otherwise fixed. */
		if ((first & 0x08) || !(second & 0x04)) {
			if (insn->mode != SPT_MODE_64)
				return XX;
			insn->flags |= SPT_INSN_APX | SPT_INSN_HIGH_REG;
		}
		first &= ~0x18;
		third = next(in);
	}
	insn->map = first & 0x1f;
	if (encoding == SPT_EVEX && insn->map == 4) {
		insn->flags |= SPT_INSN_APX | (third & 0x10 ? SPT_INSN_NEW_DEST : 0) |
			       (third & 0x04 ? SPT_INSN_NO_FLAGS : 0);
		insn->op_bytes = (second & 3) == SPT_SEL_66 && !(second & 0x80) ? 2 : 4;
	}
	insn->rex = second & 0x80 ? SPT_REX_W : 0;
	if (insn->mode == SPT_MODE_64) {
		insn->rex |= (first >> 5) ^ 7;
		insn->regs = BIT(~second >> 3 & 15);
	} else {
		insn->regs = BIT(~second >> 3 & 7);
	}
	in->selector = second & 3;
	insn->opcode = next(in);
	return vector_form(insn);
}

/* Reads the payload of APX's REX2 prefix, then the opcode. Returns its form. */
static u8 read_rex2_opcode(struct spt_insn *insn, struct reader *in)
{
	bool after_rex = insn->rex_off != SPT_INSN_MAX;
	u8 payload, form, row;

	insn->rex_off = in->pos - 1;
	payload = next(in);
	insn->rex = payload & 0x0f;
	insn->map = payload >> 7;
	insn->flags |= SPT_INSN_APX | (payload & 0x70 ? SPT_INSN_HIGH_REG : 0);
	insn->opcode = next(in);
	form = (insn->map ? map1_forms : map0_forms)[insn->opcode];
	row = insn->opcode >> 4;

	if (after_rex || form == PF)
		return XX;
	if (spt_insn_op(insn) == SPT_OP_JMPABS && !(payload & SPT_REX_W))
		return IV;
	if (spt_insn_op(insn) == 0x8f)
		return M | S;
	/* Rows in which no instruction names a register are reserved. */
	if (insn->map ? row == 3 || row == 8 : row == 4 || row == 7 || row == 0xa || row == 0xe)
		return XX;
	return form == ES ? XX : form;
}

/* Reads on from an escape byte to the opcode. Returns its form. */
static u8 read_escaped_opcode(struct spt_insn *insn, struct reader *in)
{
	u8 escape = insn->opcode;

	if (escape == 0x0f) {
		insn->map = 1;
		insn->opcode = next(in);
		if (map1_forms[insn->opcode] != ES)
			return map1_forms[insn->opcode];
		insn->map = insn->opcode == 0x38 ? 2 : 3;
		insn->opcode = next(in);
		return insn->map == 2 ? M : MB;
	}
	/* The other escapes reuse ModRM values that POP, BOUND, LES and LDS do not allow. */
	if (escape == 0x8f)
		return (peek(in) & 0x1f) < 8 ? M | S : read_vector_opcode(insn, in, SPT_XOP);
	if (insn->mode != SPT_MODE_64 && peek(in) < 0xc0)
		return M;
	return read_vector_opcode(insn, in,
				  escape == 0x62 ? SPT_EVEX : escape == 0xc4 ? SPT_VEX3 : SPT_VEX2);
}

static __always_inline void name_register(struct spt_insn *insn, unsigned int low, u8 rex_bit)
{
	/* Without REX, 4 to 7 may be AH to BH, which are parts of 0 to 3. */
	static const u8 without_rex[8] = { 0x01, 0x02, 0x04, 0x08, 0x11, 0x22, 0x44, 0x88 };

	if (insn->rex_off == SPT_INSN_MAX)
		insn->regs |= without_rex[low];
	else
		insn->regs |= (insn->rex & rex_bit ? BIT(8) : 1) << low;
}

/* These two return the size of the displacement. */
static unsigned int read_address16(struct spt_insn *insn)
{
	static const u8 bases[8] = {
		SPT_RBX, SPT_RBX, SPT_RBP, SPT_RBP, SPT_RSI, SPT_RDI, SPT_RBP, SPT_RBX
	};
	unsigned int mod = insn->modrm >> 6, rm = insn->modrm & 7;

	if (mod == 0 && rm == 6)
		return 2;
	insn->base = bases[rm];
	if (rm < 4)
		insn->index = rm & 1 ? SPT_RDI : SPT_RSI;
	return mod;
}

static __always_inline unsigned int read_address(struct spt_insn *insn, struct reader *in)
{
	unsigned int mod = insn->modrm >> 6, base = insn->modrm & 7;

	if (base == SPT_RSP) {
		u8 sib = next(in);
		u8 index = (sib >> 3 & 7) | (insn->rex & SPT_REX_X ? 8 : 0);

		if (index != SPT_RSP && !spt_insn_vsib(insn))
			insn->index = index;
		insn->scale = sib >> 6;
		base = sib & 7;
	} else if (mod == 0 && base == SPT_RBP && insn->mode == SPT_MODE_64) {
		insn->flags |= SPT_INSN_RIPREL;
	}
	if (mod == 0 && base == SPT_RBP)
		return 4;
	insn->base = base | (insn->rex & SPT_REX_B ? 8 : 0);
	return mod == 2 ? 4 : mod;
}

static __always_inline void read_modrm(struct spt_insn *insn, struct reader *in, u8 form)
{
	unsigned int disp_bytes;

	insn->modrm_off = in->pos;
	insn->modrm = next(in);
	name_register(insn, spt_insn_digit(insn), SPT_REX_R);
	if (insn->modrm >= 0xc0 || (form & R)) {
		name_register(insn, insn->modrm & 7, SPT_REX_B);
		return;
	}
	insn->flags |= SPT_INSN_MEM;
	disp_bytes = insn->addr_bytes == 2 ? read_address16(insn) : read_address(insn, in);
	if (disp_bytes)
		insn->disp = next_signed(in, disp_bytes);
	if (insn->base != SPT_NO_REG)
		insn->regs |= BIT(insn->base);
	if (insn->index != SPT_NO_REG)
		insn->regs |= BIT(insn->index);
}

static __always_inline void settle_operand_size(struct spt_insn *insn, const struct reader *in,
						u8 form)
{
	bool near_branch = insn->class >= SPT_JCC && insn->class <= SPT_RET;
	/* PUSH is one of a group, which its form does not show. */
	bool stack = (form & S) || (!in->common && insn->opcode == 0xff &&
				    (!insn->map || insn->map == 4) && spt_insn_digit(insn) == 6);

	if (insn->mode != SPT_MODE_64)
		return;
	if ((insn->rex & SPT_REX_W) || near_branch || (stack && insn->op_bytes == 4))
		insn->op_bytes = 8;
}

static __always_inline void read_immediate(struct spt_insn *insn, struct reader *in, u8 kind)
{
	unsigned int z = insn->op_bytes == 2 ? 2 : 4;

	switch (kind) {
	case IB:
		insn->imm = next_signed(in, 1);
		break;
	case IW:
		insn->imm = (u16)next_signed(in, 2);
		break;
	case ID:
		insn->imm = next_signed(in, 4);
		break;
	case IZ:
		insn->imm = next_signed(in, z);
		break;
	case IV:
		insn->imm = next_signed(in, insn->op_bytes);
		break;
	case JZ:
		insn->imm = next_signed(in, insn->mode == SPT_MODE_64 ? 4 : z);
		break;
	case AD:
		insn->disp = spt_truncate(next_signed(in, insn->addr_bytes), insn->addr_bytes);
		break;
	case FP:
		insn->imm = next_signed(in, z);
		in->pos += 2;
		break;
	case EN:
		insn->imm = next_signed(in, 2);
		if ((next(in) & 31) > 1) {
			insn->load_from = SPT_AT_DISPLAY;
			insn->flags |= SPT_INSN_LOAD;
		}
		break;
	case TB:
	case TZ:
		if (spt_insn_digit(insn) < 2)
			insn->imm = next_signed(in, kind == TB ? 1 : z);
		break;
	case BB:
		if (in->selector != SPT_SEL_NONE)
			insn->imm = (s8)next_signed(in, 2);
		break;
	}
}

static void forget_operand_address(struct spt_insn *insn)
{
	if (insn->load_from && insn->load_from != SPT_AT_POP)
		insn->load_from = SPT_AT_UNKNOWN;
	if (insn->store_to && insn->store_to != SPT_AT_PUSH)
		insn->store_to = SPT_AT_UNKNOWN;
}

static void expand_evex_disp(struct spt_insn *insn, const u8 *bytes)
{
	unsigned int factor = spt_evex_disp_factor(insn, bytes + insn->rex_off);

	if (factor)
		insn->disp *= factor;
	else
		forget_operand_address(insn);
}

static __always_inline void start_insn(struct spt_insn *insn, enum spt_mode mode)
{
	*insn = (struct spt_insn) {
		.mode = mode,
		.rex_off = SPT_INSN_MAX,
		.base = SPT_NO_REG,
		.index = SPT_NO_REG,
		.seg = SPT_NO_REG,
		.op_bytes = mode == SPT_MODE_16 ? 2 : 4,
		.addr_bytes = 2 << mode,
	};
}

/* All that follows the opcode. The class comes between, as the immediate's size depends on it. */
static __always_inline void read_operands(struct spt_insn *insn, struct reader *in, u8 form)
{
	if (form & M)
		read_modrm(insn, in, form);
	else if (form & R)
		name_register(insn, insn->opcode & 7, SPT_REX_B);
	if (!in->common)
		insn->class = spt_insn_classify(insn, in->selector);
	settle_operand_size(insn, in, form);
	if (form & KIND)
		read_immediate(insn, in, form & KIND);
}

static noinline int decode_any(struct spt_insn *insn, const u8 *bytes, size_t size,
			       enum spt_mode mode)
{
	struct reader in = { .bytes = bytes, .size = size < SPT_INSN_MAX ? size : SPT_INSN_MAX };
	bool known;
	u8 form;

	start_insn(insn, mode);
	insn->opcode = read_prefixes(insn, &in);
	form = map0_forms[insn->opcode];
	if (form == ES)
		form = read_escaped_opcode(insn, &in);
	else if (unlikely(insn->opcode == REX2) && mode == SPT_MODE_64)
		form = read_rex2_opcode(insn, &in);
	known = form != XX && !((form & L) && mode == SPT_MODE_64);
	if (likely(known))
		read_operands(insn, &in, form);
	if (unlikely(in.pos > in.size))
		return in.size < SPT_INSN_MAX ? -ENODATA : -EINVAL;
	if (unlikely(!known))
		return -EINVAL;

	insn->len = in.pos;
	spt_insn_find_access(insn, in.selector);
	if (insn->encoding == SPT_EVEX && insn->modrm >> 6 == 1 && insn->disp)
		expand_evex_disp(insn, bytes);
	if (insn->flags & SPT_INSN_HIGH_REG && insn->flags & SPT_INSN_MEM)
		forget_operand_address(insn);
	return 0;
}

/**
 * spt_insn_decode() - decode and classify one instruction
 * @insn: gets the result
 * @bytes: the code
 * @size: how many bytes there are; it is fastest with at least SPT_INSN_MAX
 * @mode: that it runs in
 *
 * An undefined opcode of known length may decode as SPT_PLAIN, as the CPU will refuse it.
 * So does a branch with a LOCK prefix.
 *
 * Context: Any.
 * Return: 0; -ENODATA if the instruction needs more than @size bytes; or -EINVAL if it is
 * too long, or of an encoding whose length is not known.
 */
int spt_insn_decode(struct spt_insn *insn, const u8 *bytes, size_t size, enum spt_mode mode)
{
	/*
	 * A common instruction has no prefix but REX, and an opcode in map 0 or 1 that settles its
	 * class. It has at most 12 bytes.
	 */
	struct reader in = { .bytes = bytes, .common = true };
	unsigned int op;
	u8 byte, form;
	char letter;

	if (unlikely(mode != SPT_MODE_64 || size < SPT_INSN_MAX))
		return decode_any(insn, bytes, size, mode);

	start_insn(insn, SPT_MODE_64);
	byte = next(&in);
	if (is_rex(byte)) {
		insn->rex = byte & 0x0f;
		insn->rex_off = 0;
		byte = next(&in);
	}
	form = map0_forms[byte];
	op = byte;
	if (byte == 0x0f) {
		insn->map = 1;
		byte = next(&in);
		op = SPT_OP(1, byte);
		form = map1_forms[byte];
	} else if (unlikely(is_rex(byte))) {
		form = PF;
	}
	/* REX2 has the form of AAD, which is undefined in 64-bit mode. */
	if (unlikely((form & (KIND | L)) >= PF || spt_opcode_classes[op] == SPT_CLASS_VARIES))
		return decode_any(insn, bytes, SPT_INSN_MAX, SPT_MODE_64);

	insn->opcode = byte;
	insn->class = spt_opcode_classes[op];
	letter = spt_opcode_access_letters[op / 16][op % 16];
	read_operands(insn, &in, form);
	insn->len = in.pos;
	if (letter == SPT_ACCESS_VARIES)
		spt_insn_find_access(insn, SPT_SEL_NONE);
	else
		spt_insn_set_access(insn, letter, SPT_SEL_NONE);
	return 0;
}
