// SPDX-License-Identifier: GPL-2.0
/*
 * Operations for random programs that need a real CPU, or that a comparison of two runs has
 * to allow for. The Makefile has randprog.c call this instead of emit_random_op().
 */
#include <sys/syscall.h>

#include "../lib/randprog_emit.h"
#include "more_ops.h"

#define VEX3	0xc4
#define EVEX	0x62
#define GS	0x65

enum op_set more_ops;

/* The second byte of either prefix, for map 1. B is stored inverted. */
static uint8_t first_payload(uint8_t escape, bool b)
{
	return (escape == EVEX ? 0xf1 : 0xe1) & (b ? ~0x20 : ~0);
}

/* B means nothing beside a RIP-relative operand, until that is given a base register. */
static void vector_in_memory(struct emitter *e, uint8_t escape, uint8_t payload, uint8_t opcode,
			     int vector)
{
	EMIT(e, escape, first_payload(escape, rng_one_in(&e->rng, 2)), payload);
	if (escape == EVEX)
		EMIT(e, 0x48);		/* 512 bits, no mask */
	EMIT(e, opcode);
	emit_rip_operand(e, vector, &e->variables[rng_below(&e->rng, RANDPROG_VARIABLES - 7)], 0);
}

/* VMOVDQU, VPADDQ, VMOVDQU and VMOVQ, on 256 bits with VEX or 512 with EVEX. */
static void wide_vector(struct emitter *e, uint8_t escape)
{
	int vector = rng_below(&e->rng, 8), reg = any_reg(e);

	vector_in_memory(e, escape, 0xfe, 0x6f, vector);
	vector_in_memory(e, escape, 0x85 | (~vector & 15) << 3, 0xd4, vector);
	vector_in_memory(e, escape, 0xfe, 0x7f, vector);
	EMIT(e, escape, first_payload(escape, reg > 7));
	if (escape == EVEX)
		EMIT(e, 0xfd, 0x08);
	else
		EMIT(e, 0xf9);
	EMIT(e, 0x7e, 0xc0 | vector << 3 | (reg & 7));
}

static void read_clock(struct emitter *e)
{
	EMIT(e, 0x0f, 0x31);
	emit_constant(e, RAX, rng_next(&e->rng));
	emit_constant(e, RDX, rng_next(&e->rng));
}

/* Of a variable, from the GS base. There is room for 32 bytes. */
static int any_offset(struct emitter *e)
{
	return 8 * rng_below(&e->rng, RANDPROG_VARIABLES - 4);
}

static int any_reg_but(struct emitter *e, int other)
{
	int reg = any_reg(e);

	return reg == other ? any_reg_but(e, other) : reg;
}

static void emit_address(struct emitter *e, int reg, uint64_t value)
{
	emit_opcode(e, 0xb8 | (reg & 7), 0, reg);
	emit_bytes(e, &value, sizeof(value));
}

/* ModRM, SIB and displacement of %gs:offset, with no register. */
static void gs_absolute(struct emitter *e, int reg)
{
	EMIT(e, (reg & 7) << 3 | 4, 0x25);
	emit32(e, any_offset(e));
}

static int any_memory_op(struct emitter *e)
{
	static const int ops[] = {
		OP_ADD, OP_LOAD, OP_STORE, 0x31 /* XOR */, 0x0fb1 /* CMPXCHG */,
	};

	return rng_pick(&e->rng, ops);
}

static void gs_with_no_register(struct emitter *e)
{
	int reg = any_reg(e);

	EMIT(e, GS);
	emit_opcode(e, any_memory_op(e), reg, 0);
	gs_absolute(e, reg);
}

/* With an address size of 32 bits, the sum wraps before the GS base is added. */
static void gs_with_base_and_index(struct emitter *e)
{
	int reg = any_reg(e), base = any_reg(e), index = any_reg_but(e, base);
	int scale = rng_below(&e->rng, 4), op = any_memory_op(e);
	bool indexed = rng_one_in(&e->rng, 2), narrow = rng_one_in(&e->rng, 3);

	emit_address(e, base, narrow ? (rng_next(&e->rng) << 32) - 16 : -16ULL);
	if (indexed)
		emit_constant(e, index, 8 >> scale);
	else
		index = RSP;
	EMIT(e, GS);
	if (narrow)
		EMIT(e, 0x67);
	EMIT(e, 0x48 | (reg >> 3) << 2 | (index >> 3) << 1 | base >> 3);
	if (op > 0xff)
		EMIT(e, op >> 8);
	EMIT(e, op & 0xff, 0x84 | (reg & 7) << 3, scale << 6 | (index & 7) << 3 | (base & 7));
	emit32(e, any_offset(e) + 16);
}

/* MOV between the accumulator and a 64-bit address, which has no ModRM. */
static void gs_with_moffs(struct emitter *e)
{
	uint64_t offset = any_offset(e);

	EMIT(e, GS, 0x48, 0xa0 + rng_below(&e->rng, 4));
	emit_bytes(e, &offset, sizeof(offset));
}

static void gs_with_high_byte(struct emitter *e)
{
	EMIT(e, GS, rng_one_in(&e->rng, 2) ? 0x00 : 0x02);	/* ADD */
	gs_absolute(e, 4 + rng_below(&e->rng, 4));
}

static void gs_with_immediate(struct emitter *e)
{
	EMIT(e, 0xf0, GS, 0x48, 0x81);				/* LOCK ADD */
	gs_absolute(e, 0);
	emit32(e, rng_next(&e->rng));
}

static void gs_push_and_pop(struct emitter *e)
{
	EMIT(e, GS, 0xff);
	gs_absolute(e, 6);
	EMIT(e, GS, 0x8f);
	gs_absolute(e, 0);
}

static void gs_vector(struct emitter *e)
{
	EMIT(e, GS, 0xf3, 0x0f, 0x6f);				/* MOVDQU */
	gs_absolute(e, 1);
	if (__builtin_cpu_supports("avx2"))
		EMIT(e, GS, 0xc5, 0xfa, 0x7f);			/* VMOVDQU */
	else
		EMIT(e, GS, 0xf3, 0x0f, 0x7f);
	gs_absolute(e, 1);
}

/* LEA ignores the segment. */
static void gs_unused(struct emitter *e)
{
	int reg = any_reg(e);

	EMIT(e, GS);
	emit_opcode(e, OP_LEA, reg, 0);
	gs_absolute(e, reg);
}

/* A call of a RET, through a variable. */
static void gs_call(struct emitter *e)
{
	int offset = any_offset(e);

	EMIT(e, 0xeb, 1, 0xc3, 0x48, 0x8d, 0x05, 0xf8, 0xff, 0xff, 0xff);	/* lea 1b, %rax */
	EMIT(e, GS, 0x48, 0x89, 0x04, 0x25);			/* mov %rax, %gs:offset */
	emit32(e, offset);
	EMIT(e, GS, 0xff, 0x14, 0x25);				/* call *%gs:offset */
	emit32(e, offset);
}

/* LODS, XLAT, or REP MOVS with a source in GS. */
static void gs_implicit_operand(struct emitter *e)
{
	emit_constant(e, RSI, any_offset(e));
	switch (rng_below(&e->rng, 3)) {
	case 0:
		EMIT(e, GS, 0x48, 0xad);
		break;
	case 1:
		emit_constant(e, RBX, 0);
		EMIT(e, GS, 0xd7);
		break;
	default:
		emit_reg_rip(e, OP_LEA, RDI, e->variables);
		emit_constant(e, RCX, rng_below(&e->rng, 6));
		EMIT(e, GS, 0xf3, 0xa4);
	}
}

static void read_gs_base(struct emitter *e)
{
	EMIT(e, 0xf3);
	emit_reg_reg(e, 0x0fae, 1, any_reg(e));
}

static void write_gs_base(struct emitter *e, int reg)
{
	EMIT(e, 0xf3);
	emit_reg_reg(e, 0x0fae, 3, reg);
}

static void move_gs_base(struct emitter *e)
{
	int reg = any_reg(e);

	/* Loading the selector may clear the base. */
	if (rng_one_in(&e->rng, 4))
		EMIT(e, 0x0f, 0xa8, 0x0f, 0xa9);		/* push %gs; pop %gs */
	emit_reg_rip(e, OP_LEA, reg, &e->variables[0]);
	write_gs_base(e, reg);
}

/* With a base of 8, an operand that is relative to RIP or RSP finds its neighbour. */
static void gs_with_rip_or_rsp(struct emitter *e)
{
	int reg = any_reg(e);

	emit_constant(e, reg, 8);
	write_gs_base(e, reg);
	EMIT(e, GS);
	if (rng_one_in(&e->rng, 2))
		emit_reg_rip(e, any_memory_op(e), any_reg(e), e->variables);
	else
		emit_reg_stack(e, OP_STORE, any_reg(e), -16);
	emit_reg_rip(e, OP_LEA, reg, &e->variables[0]);
	write_gs_base(e, reg);
}

/* R11 would show the trap flag. */
static void system_call(struct emitter *e)
{
	emit_constant(e, RAX, SYS_sched_get_priority_min);
	emit_constant(e, RDI, 0);
	EMIT(e, 0x0f, 0x05);
	emit_constant(e, R11, rng_next(&e->rng));
}

/* These touch only general registers, the stack and memory behind GS, and keep the base. */
static void (*const private_ops[])(struct emitter *) = {
	gs_with_no_register, gs_with_base_and_index, gs_with_base_and_index, gs_with_moffs,
	gs_with_high_byte, gs_with_immediate, gs_push_and_pop, gs_unused, gs_call,
};

static void any_gs_op(struct emitter *e)
{
	static void (*const others[])(struct emitter *) = {
		gs_implicit_operand, read_gs_base, move_gs_base, gs_with_rip_or_rsp, system_call,
		gs_vector,
	};

	if (rng_one_in(&e->rng, 4))
		rng_pick(&e->rng, others)(e);
	else
		rng_pick(&e->rng, private_ops)(e);
}

static void reentrant_op(struct emitter *e)
{
	/* ADD, ADC, SBB, SUB, XOR and CMP */
	static const int ops[] = { 0x01, 0x11, 0x19, 0x29, 0x31, 0x39 };
	unsigned int choice = rng_below(&e->rng, 200);

	if (choice == 0)
		system_call(e);
	else if (choice < 50)
		rng_pick(&e->rng, private_ops)(e);
	else
		emit_reg_reg(e, rng_pick(&e->rng, ops), any_reg(e), any_reg(e));
}

void emit_more_ops(struct emitter *e)
{
	unsigned int choice = rng_below(&e->rng, 40);

	if (more_ops == REENTRANT_OPS)
		reentrant_op(e);
	else if (more_ops == GS_OPS && choice % 2)
		any_gs_op(e);
	else if (choice == 0)
		read_clock(e);
	else if (choice <= 2 && __builtin_cpu_supports("avx2"))
		wide_vector(e, VEX3);
	else if (choice >= 38 && __builtin_cpu_supports("avx512f"))
		wide_vector(e, EVEX);
	else
		emit_random_op(e);
}
