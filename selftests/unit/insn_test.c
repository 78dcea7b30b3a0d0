// SPDX-License-Identifier: GPL-2.0
/* The classifier, judged by Zydis and by this machine's CPU. */
#include <stdlib.h>

#include "random_insn.h"
#include "unit.h"
#include "zydis_view.h"

struct sample {
	u8 bytes[SPT_INSN_MAX];
	struct spt_insn insn;
	struct zydis_view zydis;
};

static bool agree(const struct sample *sample, const char *what, u64 ours, u64 theirs)
{
	return expect(ours == theirs, "%d-bit %s(%s): %s is %#llx, not %#llx",
		      16 << sample->zydis.mode, hex(sample->bytes, sample->zydis.insn.length),
		      ZydisMnemonicGetString(sample->zydis.insn.mnemonic), what, ours, theirs);
}

static void for_valid_instructions(void (*check)(const struct sample *sample))
{
	for (unsigned long left = unit_rounds(400000); left;) {
		enum spt_mode mode = one_in(2) ? SPT_MODE_64 : random_below(2);
		struct sample sample;
		int error;

		random_insn(sample.bytes, mode);
		if (!zydis_decode(&sample.zydis, sample.bytes, SPT_INSN_MAX, mode))
			continue;
		error = spt_insn_decode(&sample.insn, sample.bytes, SPT_INSN_MAX, mode);
		if (agree(&sample, "the error", -error, 0))
			check(&sample);
		left--;
	}
}

static void check_fields(const struct sample *sample)
{
	const ZydisDecodedInstruction *theirs = &sample->zydis.insn;
	const struct spt_insn *ours = &sample->insn;
	u16 named = zydis_named_regs(&sample->zydis);
	bool rep = theirs->attributes &
		   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);

	agree(sample, "the length", ours->len, theirs->length);
	agree(sample, "the class", ours->class, zydis_class(&sample->zydis));
	agree(sample, "ModRM's offset", ours->modrm_off, theirs->raw.modrm.offset);
	agree(sample, "the set of registers", ours->regs & named, named);
	agree(sample, "RIPREL", !!(ours->flags & SPT_INSN_RIPREL), zydis_riprel(&sample->zydis));
	if (theirs->meta.isa_ext != ZYDIS_ISA_EXT_PADLOCK)
		agree(sample, "REP", !!(ours->flags & SPT_INSN_REP), rep);
	if (theirs->raw.imm[0].is_relative || ours->class == SPT_RET)
		agree(sample, "the immediate", ours->imm, theirs->raw.imm[0].value.u);
}

static void length_class_and_fields_match_zydis(void)
{
	for_valid_instructions(check_fields);
}

/* False where Zydis's memory operands are not what the classifier means by an access. */
static bool comparable(const struct zydis_view *zydis, bool store)
{
	/* These only fault in user mode, and VIA's are not classified. */
	if ((zydis->insn.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) ||
	    zydis->insn.meta.isa_ext == ZYDIS_ISA_EXT_PADLOCK)
		return false;
	/* Zydis lacks ENQCMD's store and ENTER's loads. */
	if (store)
		return zydis->insn.meta.category != ZYDIS_CATEGORY_ENQCMD;
	return zydis->insn.mnemonic != ZYDIS_MNEMONIC_ENTER;
}

static bool only_hints(const struct zydis_view *zydis)
{
	const char *name = ZydisMnemonicGetString(zydis->insn.mnemonic);

	return zydis->insn.mnemonic == ZYDIS_MNEMONIC_NOP || !strncmp(name, "prefetch", 8) ||
	       !strncmp(name, "ud", 2) || !strncmp(name, "clflush", 7) || !strcmp(name, "clwb") ||
	       !strcmp(name, "cldemote") || strstr(name, "pf0") || strstr(name, "pf1");
}

/* The classifier owns up to not knowing these addresses. */
static bool address_is_open(const struct sample *sample, const ZydisDecodedOperand *operand)
{
	const ZydisDecodedInstruction *insn = &sample->zydis.insn;

	return operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB ||
	       (insn->meta.category == ZYDIS_CATEGORY_AMX_TILE && insn->operand_count > 1) ||
	       (strstr(ZydisISASetGetString(insn->meta.isa_set), "FP16") &&
		insn->raw.disp.size == 8 && insn->raw.disp.value);
}

static unsigned long nr_replaced, nr_narrow;

static void check_register_use(const struct sample *sample)
{
	const ZydisDecodedOperand *operands = sample->zydis.operands;
	u16 needed, used = zydis_used_regs(&sample->zydis, &needed);
	const struct spt_insn *ours = &sample->insn;

	if (ours->mode != SPT_MODE_64)
		return;
	agree(sample, "the set of used registers", spt_insn_regs_used(ours) & used, used);
	nr_narrow += spt_insn_regs_used(ours) != 0xffff;

	if (sample->zydis.insn.mnemonic == ZYDIS_MNEMONIC_XOR && operands[0].size >= 32 &&
	    !(ours->flags & SPT_INSN_MEM) && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    operands[0].reg.value == operands[1].reg.value)
		needed = 0;
	for (enum spt_reg reg = 0; reg < SPT_NR_REGS; reg++) {
		if (reg == SPT_RSP || !spt_insn_replaces(ours, reg))
			continue;
		agree(sample, "a replaced register", BIT(reg), used & ~needed & BIT(reg));
		nr_replaced++;
	}
}

static void what_is_promised_of_registers_matches_zydis(void)
{
	for_valid_instructions(check_register_use);
	expect(nr_replaced && nr_narrow, "nothing was promised of any instruction");
}

static void check_access(const struct sample *sample, bool store)
{
	const ZydisDecodedOperand *operand = zydis_access(&sample->zydis, store);
	bool accesses = sample->insn.flags & (store ? SPT_INSN_STORE : SPT_INSN_LOAD);
	struct spt_regs state;
	u64 address = 0;

	if (only_hints(&sample->zydis))
		operand = NULL;
	else if (!comparable(&sample->zydis, store))
		return;
	random_fill(&state, sizeof(state));
	if (operand && !address_is_open(sample, operand))
		address = zydis_address(&sample->zydis, operand, &state);
	if (agree(sample, store ? "STORE" : "LOAD", accesses, !!operand))
		agree(sample, store ? "the store's address" : "the load's address",
		      spt_insn_address(&sample->insn, &state, store), address);
}

static void check_accesses(const struct sample *sample)
{
	check_access(sample, false);
	check_access(sample, true);
}

static void loads_stores_and_addresses_match_zydis(void)
{
	for_valid_instructions(check_accesses);
}

/* From a buffer of just @size bytes, so that ASan sees a read beyond them. */
static int decode_exactly(struct spt_insn *insn, const u8 *bytes, size_t size, enum spt_mode mode)
{
	u8 *copy = memcpy(malloc(size), bytes, size);
	int error = spt_insn_decode(insn, copy, size, mode);

	free(copy);
	return error;
}

/* A short buffer keeps the decoder off its fast path, so this compares the two. */
static bool same_insn(const struct spt_insn *a, const struct spt_insn *b)
{
	return !memcmp(a, b, offsetof(struct spt_insn, store_to) + sizeof(a->store_to));
}

static void any_bytes_cut_short_ask_for_more(void)
{
	for (unsigned long left = unit_rounds(400000); left; left--) {
		enum spt_mode mode = random_below(3);
		size_t size = random_below(SPT_INSN_MAX);
		struct spt_insn whole, cut;
		u8 bytes[SPT_INSN_MAX];
		int error, cut_error;

		random_insn(bytes, mode);
		error = decode_exactly(&whole, bytes, SPT_INSN_MAX, mode);
		cut_error = decode_exactly(&cut, bytes, size, mode);
		if (error)
			expect(error == -EINVAL && cut_error, "%s: %d, but %d for %zu bytes",
			       hex(bytes, SPT_INSN_MAX), error, cut_error, size);
		else
			expect(size < whole.len ? cut_error == -ENODATA :
						  !cut_error && same_insn(&cut, &whole),
			       "%s: %d for %zu bytes", hex(bytes, whole.len), cut_error, size);
	}
}

static void encodings_of_unknown_length_are_refused(void)
{
	static const u8 cases[][SPT_INSN_MAX + 1] = {
		"\xd5\x00\x74\x00",			/* REX2 in a reserved row */
		"\xd5\x00\x0f\x05",			/* REX2 before an escape */
		"\x48\xd5\x10\x01\xc0",			/* REX2 after REX */
		"\xc4\xe4\x7b\xf8\xc0",			/* VEX map 4 */
		"\x0f\x04",
		"\x9a",					/* a direct far call */
		"\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x90",
	};
	struct spt_insn insn;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect(spt_insn_decode(&insn, cases[i], sizeof(cases[i]), SPT_MODE_64) == -EINVAL,
		       "%s is not refused", hex(cases[i], sizeof(cases[i])));
}

#define LOAD	SPT_INSN_LOAD
#define STORE	SPT_INSN_STORE
#define CASE(bytes, class, access, address) { bytes, sizeof(bytes) - 1, class, access, address }

/*
 * Zydis 4.0 is older than these, so they are encoded from Intel's specifications.
 * RAX is 0x1000 and RSP is 0x2000. The address is the store's, if there is one.
 */
static const struct {
	u8 bytes[SPT_INSN_MAX];
	u8 len;
	enum spt_class class;
	u16 access;
	u64 address;
} newer_cases[] = {
	/* REX2 */
	CASE("\xd5\x10\x01\xc0", SPT_IN_PLACE, 0, 0),			/* add %eax, %r16d */
	CASE("\xd5\x18\x8b\x40\x08", SPT_IN_PLACE, LOAD, 0),		/* mov 8(%r16), %rax */
	CASE("\xd5\x08\x89\x40\x08", SPT_IN_PLACE, STORE, 0x1008),	/* mov %rax, 8(%rax) */
	CASE("\xd5\x18\xb8STUVWXYZ", SPT_IN_PLACE, 0, 0),		/* movabs $x, %r16 */
	CASE("\x66\xd5\x10\x81\xc0XY", SPT_IN_PLACE, 0, 0),		/* add $x, %r16w */
	CASE("\xd5\xc0\xaf\xc0", SPT_IN_PLACE, 0, 0),			/* imul %eax, %r16d */
	CASE("\xd5\x08\x50", SPT_IN_PLACE, STORE, 0x1ff8),		/* pushp %rax */
	CASE("\xd5\x18\x58", SPT_IN_PLACE, LOAD, 0x2000),		/* popp %r16 */
	CASE("\xd5\x10\x8f\x00", SPT_IN_PLACE, LOAD | STORE, 0),	/* pop (%r16) */
	CASE("\xd5\x10\xff\xe0", SPT_JMP_INDIRECT, 0, 0),		/* jmp *%r16 */
	CASE("\xd5\x10\xff\x10", SPT_CALL_INDIRECT, LOAD | STORE, 0x1ff8), /* call *(%r16) */
	CASE("\xd5\x00\xc3", SPT_RET, LOAD, 0x2000),
	CASE("\xd5\x00\xa1XXXXXXXX", SPT_JMP_INDIRECT, 0, 0),		/* jmpabs */
	/* EVEX map 4 */
	CASE("\x62\xf4\x7c\x08\x01\xc0", SPT_IN_PLACE, 0, 0),		/* add %eax, %eax */
	CASE("\x62\xf4\x7c\x0c\x01\x40\x04", SPT_IN_PLACE, LOAD | STORE, 0x1004), /* {nf} add */
	CASE("\x62\xf4\x74\x18\x01\x00", SPT_IN_PLACE, LOAD, 0x1000),	/* add, into %ecx */
	CASE("\x62\xf4\x7c\x18\x81\xc0WXYZ", SPT_IN_PLACE, 0, 0),	/* add $x, %eax, %eax */
	CASE("\x62\xf4\x7d\x18\x81\xc0XY", SPT_IN_PLACE, 0, 0),		/* add $x, %ax, %ax */
	CASE("\x62\xf4\x04\x04\x83\x38X", SPT_IN_PLACE, LOAD, 0x1000),	/* ccmpz $x, (%rax) */
	CASE("\x62\xf4\x04\x04\xf7\xc0WXYZ", SPT_IN_PLACE, 0, 0),	/* ctestz $x, %eax */
	CASE("\x62\xf4\x7c\x18\x24\xc8X", SPT_IN_PLACE, 0, 0),		/* shld $x */
	CASE("\x62\xf4\x7c\x0c\x44\x00", SPT_IN_PLACE, STORE, 0x1000),	/* cfcmovz to memory */
	CASE("\x62\xf4\x7c\x18\xff\xf3", SPT_IN_PLACE, STORE, 0x1ff8),	/* push2 %rbx, %rax */
	CASE("\x62\xf4\x7c\x18\x8f\xc3", SPT_IN_PLACE, LOAD, 0x2000),	/* pop2 %rbx, %rax */
	/* Other EVEX maps, with R16 to R31 */
	CASE("\x62\xf9\x7c\x08\x10\x00", SPT_IN_PLACE, LOAD, 0),	/* vmovups (%r16) */
	CASE("\x62\xf1\x78\x08\x11\x04\x00", SPT_IN_PLACE, STORE, 0),	/* to (%rax,%r16) */
	/* These can be copied as they are. */
	CASE("\xc4\xe5\x78\xfd\xd1", SPT_PLAIN, 0, 0),			/* tdpbf8ps */
	CASE("\xc4\xe7\x7b\xf8\xc0WXYZ", SPT_PLAIN, 0, 0),		/* urdmsr $x, %rax */
	CASE("\x0f\x38\x8b\x08", SPT_PLAIN, LOAD, 0x1000),		/* movrs (%rax), %ecx */
	CASE("\x0f\x38\x8a\x08", SPT_PLAIN, LOAD, 0x1000),		/* movrs (%rax), %cl */
};

static void apx_and_other_new_encodings_have_a_length_and_a_class(void)
{
	const struct spt_regs regs = { .gpr[SPT_RAX] = 0x1000, .gpr[SPT_RSP] = 0x2000 };

	for (typeof(&newer_cases[0]) c = newer_cases; c < (&newer_cases)[1]; c++) {
		const char *name = hex(c->bytes, c->len);
		struct spt_insn insn;
		u64 address;

		if (!expect(!decode_exactly(&insn, c->bytes, c->len, SPT_MODE_64), "%s", name))
			continue;
		address = spt_insn_address(&insn, &regs, c->access & STORE);
		expect(insn.len == c->len && insn.class == c->class &&
		       (insn.flags & (LOAD | STORE)) == c->access && address == c->address,
		       "%s: length %u, class %u, flags %#x, address %#llx", name, insn.len,
		       insn.class, insn.flags, address);
	}
}

/* Zydis shows only ENTER's push. */
static void enter_loads_only_when_it_copies_frame_pointers(void)
{
	struct spt_regs state = { .gpr[SPT_RBP] = 0x2000, .gpr[SPT_RSP] = 0x1000 };
	struct spt_insn insn;

	for (u8 level = 0; level < 3; level++) {
		spt_insn_decode(&insn, (u8[]){ 0xc8, 0x10, 0, level }, 4, SPT_MODE_64);
		expect(spt_insn_address(&insn, &state, false) == (level > 1 ? 0x1ff8 : 0) &&
		       spt_insn_address(&insn, &state, true) == 0xff8, "level %u", level);
	}
}

/* Runs one branch, whose bytes are in the text, with RFLAGS and RCX as given. */
#define CPU_TAKES(prefix, opcode, flags, rcx) ({					\
	u64 count = rcx, taken = 1;							\
	asm volatile("lea -128(%%rsp), %%rsp; push %2; popf; lea 128(%%rsp), %%rsp\n"	\
		     ".byte %c3, %c4, 1f - 0f\n"					\
		     "0: mov $0, %0\n"							\
		     "1:"								\
		     : "+r"(taken), "+c"(count)						\
		     : "r"(flags), "i"(prefix), "i"(opcode) : "cc");			\
	taken;										\
})

static void check_branch(u8 prefix, u8 opcode, u64 flags, u64 rcx, bool taken)
{
	struct spt_insn insn;

	spt_insn_decode(&insn, (u8[]){ prefix, opcode, 0 }, 3, SPT_MODE_64);
	expect(spt_insn_taken(&insn, flags, rcx) == taken, "%02x %02x with flags %llx, rcx %llx",
	       prefix, opcode, flags, rcx);
}

#define CHECK_1(prefix, op) check_branch(prefix, op, flags, rcx, CPU_TAKES(prefix, op, flags, rcx))
#define CHECK_4(prefix, op) \
	(CHECK_1(prefix, op), CHECK_1(prefix, op + 1), CHECK_1(prefix, op + 2), \
	 CHECK_1(prefix, op + 3))

static void branches_go_the_way_that_the_cpu_takes(void)
{
	static const u64 counts[] = { 0, 1, 2, 1ULL << 32, (1ULL << 32) + 1, 0x10000, ~0ULL };
	const u64 arithmetic_flags = 0x8d5;

	for (int i = 0; i < 10000; i++) {
		u64 flags = random_u64() & arithmetic_flags, rcx = random_of(counts);

		CHECK_4(0x3e, 0x70);
		CHECK_4(0x3e, 0x74);
		CHECK_4(0x3e, 0x78);
		CHECK_4(0x3e, 0x7c);
		CHECK_4(0x3e, 0xe0);
		CHECK_4(0x67, 0xe0);
	}
}

static void check_step_in_kernel(const struct sample *sample)
{
	bool steps = spt_insn_steps_in_kernel(&sample->insn);

	switch (sample->zydis.insn.mnemonic) {
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_MWAIT:
	case ZYDIS_MNEMONIC_SWAPGS:
	case ZYDIS_MNEMONIC_LGDT:
	case ZYDIS_MNEMONIC_LIDT:
	case ZYDIS_MNEMONIC_LTR:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_XSETBV:
	case ZYDIS_MNEMONIC_CLGI:
	case ZYDIS_MNEMONIC_VMRUN:
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		agree(sample, "whether it is stepped", steps, false);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_CLI:
	case ZYDIS_MNEMONIC_STI:
	case ZYDIS_MNEMONIC_STAC:
	case ZYDIS_MNEMONIC_INVLPG:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_POPFQ:
	case ZYDIS_MNEMONIC_RDTSCP:
	case ZYDIS_MNEMONIC_WRMSR:
		agree(sample, "whether it is stepped", steps, true);
		break;
	default:
		break;
	}
}

static void the_kernel_is_not_stepped_where_a_trap_would_harm(void)
{
	for_valid_instructions(check_step_in_kernel);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(length_class_and_fields_match_zydis),
		UNIT_TEST(what_is_promised_of_registers_matches_zydis),
		UNIT_TEST(loads_stores_and_addresses_match_zydis),
		UNIT_TEST(any_bytes_cut_short_ask_for_more),
		UNIT_TEST(encodings_of_unknown_length_are_refused),
		UNIT_TEST(apx_and_other_new_encodings_have_a_length_and_a_class),
		UNIT_TEST(enter_loads_only_when_it_copies_frame_pointers),
		UNIT_TEST(branches_go_the_way_that_the_cpu_takes),
		UNIT_TEST(the_kernel_is_not_stepped_where_a_trap_would_harm),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
