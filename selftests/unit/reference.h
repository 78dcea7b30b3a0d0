/* SPDX-License-Identifier: GPL-2.0 */
/* What a program does when ptrace steps it in place, with Zydis to say what counts. */
#ifndef SOFTPT_REFERENCE_H
#define SOFTPT_REFERENCE_H

#include "flow/flow.h"
#include "tracee.h"

/* A function, mapped in this process, and the memory in which it leaves its result. */
struct program {
	const u8 *code;
	size_t size;
	u64 entry;
	const void *result;
	size_t result_size;
	u64 gs_base;	/* that it starts with */
};

/**
 * struct reference_state - the registers between two single steps
 * @regs: all of them
 * @retired: instructions so far. A REP string has several states with the same number.
 * @unknown: a bit for each register that holds a clock reading
 */
struct reference_state {
	struct spt_regs regs;
	u32 retired;
	u16 unknown;
};

/* @counts has a bit for each enum spt_count. @kind is as in struct spt_branch, if it is taken. */
struct reference_insn {
	u64 ip;
	u64 next;
	u16 counts;
	u8 len;
	u8 kind;
};

struct reference {
	struct reference_state *states;
	struct reference_insn *insns;
	size_t nr_states, nr_insns;
	u64 result[64];
};

/* Steps @program until it returns or faults. */
void reference_record(struct reference *reference, const struct program *program);
void reference_free(struct reference *reference);

/* The first state that has @regs and is not far after @from, or NULL. */
const struct reference_state *reference_find(const struct reference *reference,
					     const struct reference_state *from,
					     const struct spt_regs *regs);

/* If it found none: prints how @regs differ from the next state at their IP. */
void reference_explain(const struct reference *reference, const struct reference_state *from,
		       const struct spt_regs *regs);

/* Copies up to @size bytes of the code at @ip. Returns how many there are. */
size_t program_read(const struct program *program, u64 ip, u8 *bytes, size_t size);

#endif /* SOFTPT_REFERENCE_H */
