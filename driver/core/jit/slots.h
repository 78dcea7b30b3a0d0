/* SPDX-License-Identifier: GPL-2.0 */
/* The registers and variables of generated code. */
#ifndef SOFTPT_JIT_SLOTS_H
#define SOFTPT_JIT_SLOTS_H

#include "cache.h"

/* Holds the log pointer. Compilers pick it last, and only SYSCALL implies it. */
#define SPT_LOG_REG		SPT_R11
/* Holds the target of an indirect branch. Unlike RAX, it seldom has a result in it. */
#define SPT_TARGET_REG		SPT_RDX
/* What a lookup borrows. Hot code gives each back only once the program needs it. */
#define SPT_LOOKUP_REGS		(BIT(SPT_TARGET_REG) | BIT(SPT_RCX))

/* A tally that is sampled lies so far up in SPT_LOG_REG. The bits below count a ring's entries. */
#define SPT_TALLY_SHIFT		24

/**
 * struct spt_slots - the first page of a context, which is at offset 0 from GS; untrusted
 * @reg: the program's value of a register that is borrowed
 * @log: the log pointer or the tally, while SPT_LOG_REG has something else
 * @gs_base: the program's own
 * @self: the address of these slots, for use once GS is the program's again
 * @countdown: see countdown.c
 * @target: of the branch that the lookup routine is working on
 * @found: the code for @target
 * @hash: of @target
 * @indirect: the name of the last indirect exit, in formats whose log does not tell
 * @sp: the stack pointer at @syscall
 * @syscall: the name of the exit that went to a system call, or 0
 * @ring: see &struct spt_ring
 */
struct spt_slots {
	u64 reg[SPT_NR_REGS];
	u64 log;
	u64 gs_base;
	u64 self;
	s64 countdown;
	u64 target;
	u64 found;
	u32 hash;
	u32 indirect;
	u64 sp;
	u32 syscall;
	struct spt_ring ring;
};

_Static_assert(sizeof(struct spt_slots) <= SPT_LOG_OFFSET, "the slots fit before the log");

#define SPT_SLOT(field)		((u32)offsetof(struct spt_slots, field))
#define SPT_REG_SLOT(index)	(SPT_SLOT(reg) + (index) * (u32)sizeof(u64))

static inline struct spt_slots *spt_slots(const struct spt_context *context)
{
	return context->data;
}

/* The program's address of the guard page, at which the log ends. */
static inline u64 spt_log_limit(const struct spt_context *context)
{
	return context->base + SPT_CONTEXT_DATA_SIZE;
}

#endif /* SOFTPT_JIT_SLOTS_H */
