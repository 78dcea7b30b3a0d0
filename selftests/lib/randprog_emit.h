/* SPDX-License-Identifier: GPL-2.0 */
/* The assembler behind randprog.c and randprog_ops.c. */
#ifndef SELFTESTS_RANDPROG_EMIT_H
#define SELFTESTS_RANDPROG_EMIT_H

#include <string.h>

#include "randprog.h"
#include "rng.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R11 = 11 };

#define OP_ADD		0x03
#define OP_STORE	0x89
#define OP_LOAD		0x8b
#define OP_LEA		0x8d
#define OP_PUSH		0x50
#define OP_POP		0x58

struct emitter {
	uint8_t *at;
	uint64_t rng;
	uint64_t *variables;
};

static inline void emit_bytes(struct emitter *e, const void *bytes, size_t size)
{
	memcpy(e->at, bytes, size);
	e->at += size;
}

#define EMIT(e, ...) \
	emit_bytes(e, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline void emit32(struct emitter *e, uint32_t value)
{
	emit_bytes(e, &value, sizeof(value));
}

/* Any register but RSP; often R11, the likeliest scratch register of an engine. */
static inline int any_reg(struct emitter *e)
{
	int reg = rng_below(&e->rng, 20);

	return reg == RSP || reg > 15 ? R11 : reg;
}

/* REX.W and a one-byte opcode, or a two-byte one given as 0x0fXX. */
static inline void emit_opcode(struct emitter *e, int op, int reg, int rm)
{
	EMIT(e, 0x48 | (reg >> 3) << 2 | rm >> 3);
	if (op > 0xff)
		EMIT(e, op >> 8);
	EMIT(e, op & 0xff);
}

static inline void emit_reg_reg(struct emitter *e, int op, int reg, int rm)
{
	emit_opcode(e, op, reg, rm);
	EMIT(e, 0xc0 | (reg & 7) << 3 | (rm & 7));
}

/* The ModRM and displacement of a RIP-relative operand that @trailing more bytes follow. */
static inline void emit_rip_operand(struct emitter *e, int reg, const void *target, int trailing)
{
	EMIT(e, (reg & 7) << 3 | 5);
	emit32(e, (const uint8_t *)target - (e->at + 4 + trailing));
}

static inline void emit_reg_rip(struct emitter *e, int op, int reg, const void *target)
{
	emit_opcode(e, op, reg, 0);
	emit_rip_operand(e, reg, target, 0);
}

static inline void emit_reg_stack(struct emitter *e, int op, int reg, int8_t offset)
{
	emit_opcode(e, op, reg, 0);
	EMIT(e, 0x44 | (reg & 7) << 3, 0x24, offset);
}

/* An opcode that holds its register, such as PUSH and POP. */
static inline void emit_short(struct emitter *e, int op, int reg)
{
	if (reg > 7)
		EMIT(e, 0x41);
	EMIT(e, op | (reg & 7));
}

static inline void emit_constant(struct emitter *e, int reg, uint32_t value)
{
	emit_short(e, 0xb8, reg);
	emit32(e, value);
}

/* One operation that does not branch: at most RANDOM_OP_BYTES of code. */
#define RANDOM_OP_BYTES 40
void emit_random_op(struct emitter *e);

#endif
