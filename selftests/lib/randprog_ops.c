// SPDX-License-Identifier: GPL-2.0
/* The straight-line operations of a random program. None branches on an undefined flag. */
#include <sys/syscall.h>

#include "randprog_emit.h"

static uint64_t *any_variable(struct emitter *e)
{
	/* Leave room for 16-byte accesses. */
	return &e->variables[rng_below(&e->rng, RANDPROG_VARIABLES - 2)];
}

/* ADD, ADC, SBB, SUB, XOR or CMP. AND and OR would soon make the values constant. */
static int any_arithmetic(struct emitter *e)
{
	static const int kinds[] = { 0, 2, 3, 5, 6, 7 };

	return rng_pick(&e->rng, kinds);
}

static void arithmetic(struct emitter *e)
{
	emit_reg_reg(e, any_arithmetic(e) << 3 | 1, any_reg(e), any_reg(e));
}

static void arithmetic_in_memory(struct emitter *e)
{
	int to_register = rng_below(&e->rng, 2);

	emit_reg_rip(e, any_arithmetic(e) << 3 | to_register << 1 | 1, any_reg(e), any_variable(e));
}

/* The address counts from the end of the immediate, of 1, 2 or 4 bytes. */
static void immediate_in_memory(struct emitter *e)
{
	int size = 1 << rng_below(&e->rng, 3);
	uint32_t value = rng_next(&e->rng);

	EMIT(e, size == 2 ? 0x66 : 0x48, size == 1 ? 0x83 : 0x81);
	emit_rip_operand(e, any_arithmetic(e), any_variable(e), size);
	emit_bytes(e, &value, size);
}

/* AH, CH, DH and BH cannot be encoded together with a REX prefix. */
static void high_byte_in_memory(struct emitter *e)
{
	EMIT(e, any_arithmetic(e) << 3 | rng_below(&e->rng, 2) << 1);
	emit_rip_operand(e, 4 + rng_below(&e->rng, 4), any_variable(e), 0);
}

/* REX.B means nothing beside a RIP-relative operand, until that is given a base register. */
static void idle_rex_bit(struct emitter *e)
{
	int reg = any_reg(e);

	emit_opcode(e, OP_ADD, reg, 8);
	emit_rip_operand(e, reg, any_variable(e), 0);
}

/* CMPXCHG, and CMPXCHG8B with its four registers that no field names. */
static void implicit_registers(struct emitter *e)
{
	if (rng_one_in(&e->rng, 2)) {
		EMIT(e, 0xf0);
		emit_reg_rip(e, 0x0fb1, any_reg(e), any_variable(e));
	} else {
		/* QEMU 7.2 garbles the flags unless a branch, here JZ, comes first. */
		EMIT(e, 0x74, 0, 0xf0, 0x0f, 0xc7);
		emit_rip_operand(e, 1, any_variable(e), 0);
	}
}

static void move_with_memory(struct emitter *e)
{
	static const int ops[] = { OP_LOAD, OP_STORE, OP_LEA, 0x87 /* XCHG */, 0x0fc1 /* XADD */ };

	emit_reg_rip(e, rng_pick(&e->rng, ops), any_reg(e), any_variable(e));
}

static void push_and_pop_memory(struct emitter *e)
{
	EMIT(e, 0xff);
	emit_rip_operand(e, 6, any_variable(e), 0);
	EMIT(e, 0x8f);
	emit_rip_operand(e, 0, any_variable(e), 0);
}

static void conditional_move(struct emitter *e)
{
	emit_reg_reg(e, 0x0f40 | rng_below(&e->rng, 16), any_reg(e), any_reg(e));
}

/* ROL, ROR, RCL or RCR by one. */
static void rotate(struct emitter *e)
{
	emit_reg_reg(e, 0xd1, rng_below(&e->rng, 4), any_reg(e));
}

static void fresh_value(struct emitter *e)
{
	uint64_t value = rng_next(&e->rng);
	int reg = any_reg(e);

	emit_opcode(e, 0xb8 | (reg & 7), 0, reg);
	emit_bytes(e, &value, sizeof(value));
}

static void flags_to_register(struct emitter *e)
{
	EMIT(e, 0x9c);
	emit_short(e, OP_POP, any_reg(e));
}

static void vector(struct emitter *e)
{
	int xmm = rng_below(&e->rng, 8);

	EMIT(e, 0xf3, 0x0f, 0x6f);		/* MOVDQU */
	emit_rip_operand(e, xmm, any_variable(e), 0);
	EMIT(e, 0x66);				/* PINSRQ */
	emit_opcode(e, 0x0f3a, xmm, 0);
	EMIT(e, 0x22);
	emit_rip_operand(e, xmm, any_variable(e), 1);
	EMIT(e, 1, 0xf3, 0x0f, 0x7f);		/* MOVDQU */
	emit_rip_operand(e, xmm, any_variable(e), 0);
}

/* MULX names a general register in its VEX prefix, and reads RDX. */
static void vex_register(struct emitter *e)
{
	int high = any_reg(e), low = any_reg(e);

	if (high == low || !__builtin_cpu_supports("bmi2"))
		return;
	EMIT(e, 0xc4, (high > 7 ? 0x60 : 0xe0) | 2, 0x83 | (~low & 15) << 3, 0xf6);
	emit_rip_operand(e, high, any_variable(e), 0);
}

static void repeated_string(struct emitter *e)
{
	emit_reg_rip(e, OP_LEA, RSI, any_variable(e));
	emit_reg_rip(e, OP_LEA, RDI, any_variable(e));
	emit_constant(e, RCX, rng_below(&e->rng, 6));
	EMIT(e, 0xf3, 0xa4);
}

/* Leaves the return address in RCX and the flags in R11. */
static void system_call(struct emitter *e)
{
	emit_constant(e, RAX, SYS_sched_get_priority_min);
	emit_constant(e, RDI, 0);
	EMIT(e, 0x0f, 0x05);
}

void emit_random_op(struct emitter *e)
{
	static void (*const ops[])(struct emitter *) = {
		arithmetic, arithmetic, arithmetic, arithmetic_in_memory, arithmetic_in_memory,
		immediate_in_memory, high_byte_in_memory, idle_rex_bit, implicit_registers,
		move_with_memory, push_and_pop_memory, conditional_move, rotate, fresh_value,
		flags_to_register, vector, vex_register, repeated_string,
	};

	if (rng_one_in(&e->rng, 200))
		system_call(e);
	else
		rng_pick(&e->rng, ops)(e);
}
