// SPDX-License-Identifier: GPL-2.0
/*
 * Operations for random programs that need a real CPU, or that a comparison of two runs has
 * to allow for. The Makefile has randprog.c call this instead of emit_random_op().
 */
#include "../lib/randprog_emit.h"

#define VEX3	0xc4
#define EVEX	0x62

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

void emit_more_ops(struct emitter *e)
{
	unsigned int choice = rng_below(&e->rng, 40);

	if (choice == 0)
		read_clock(e);
	else if (choice <= 2 && __builtin_cpu_supports("avx2"))
		wide_vector(e, VEX3);
	else if (choice >= 38 && __builtin_cpu_supports("avx512f"))
		wide_vector(e, EVEX);
	else
		emit_random_op(e);
}
