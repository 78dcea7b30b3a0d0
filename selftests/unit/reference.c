// SPDX-License-Identifier: GPL-2.0
#include <err.h>

#include "flow/branches.h"
#include "reference.h"
#include "zydis_view.h"

#define MAX_STATES	100000
/* Jumps have no code in a cache, so one instruction there can retire a block of them. */
#define MAX_STRIDE	130
#define COUNT(name)	BIT(SPT_COUNT_##name)

size_t program_read(const struct program *program, u64 ip, u8 *bytes, size_t size)
{
	u64 offset = ip - (u64)program->code;

	if (ip == (u64)tracee_end) {
		bytes[0] = tracee_end[0];
		return 1;
	}
	if (offset >= program->size)
		return 0;
	size = min(size, program->size - offset);
	memcpy(bytes, program->code + offset, size);
	return size;
}

/* Both ways may lead to one place. insn_test.c checks this function against the CPU. */
static bool is_taken(const u8 *bytes, const struct spt_regs *regs)
{
	struct spt_insn insn;

	spt_insn_decode(&insn, bytes, SPT_INSN_MAX, SPT_MODE_64);
	return spt_insn_taken(&insn, regs->flags, regs->gpr[SPT_RCX]);
}

static u16 branch_counts(enum spt_class class, const u8 *bytes, const struct spt_regs *regs)
{
	const u16 taken = COUNT(BRANCHES) | COUNT(TAKEN);

	switch (class) {
	case SPT_JCC:
	case SPT_LOOP:
		return COUNT(CONDITIONAL) | (is_taken(bytes, regs) ? taken : COUNT(BRANCHES));
	case SPT_JMP:
	case SPT_IRET:
		return taken;
	case SPT_JMP_INDIRECT:
		return taken | COUNT(INDIRECT);
	case SPT_CALL:
		return taken | COUNT(CALLS);
	case SPT_CALL_INDIRECT:
		return taken | COUNT(CALLS) | COUNT(INDIRECT);
	case SPT_RET:
	case SPT_FAR_RET:
		return taken | COUNT(RETURNS);
	default:
		return 0;
	}
}

static u8 branch_kind(enum spt_class class, const u8 *bytes, const struct spt_regs *regs)
{
	static const u8 kinds[SPT_IN_PLACE + 1] = {
		[SPT_JCC] = SPT_FLOW_TAKEN,
		[SPT_LOOP] = SPT_FLOW_TAKEN,
		[SPT_JMP] = SPT_FLOW_JUMP,
		[SPT_JMP_INDIRECT] = SPT_FLOW_JUMP_INDIRECT,
		[SPT_CALL] = SPT_FLOW_CALL,
		[SPT_CALL_INDIRECT] = SPT_FLOW_CALL_INDIRECT,
		[SPT_RET] = SPT_FLOW_RETURN,
		[SPT_FAR_RET] = SPT_BRANCH_FAR_RETURN,
		[SPT_IRET] = SPT_FLOW_FAR,
	};

	return branch_counts(class, bytes, regs) & COUNT(TAKEN) ? kinds[class] : SPT_FLOW_NONE;
}

/* Adds the instruction that led from @before to @after. */
static void add_insn(struct reference *reference, const struct program *program,
		     const struct reference_state *before, struct reference_state *after)
{
	u8 bytes[SPT_INSN_MAX] = {};
	size_t size = program_read(program, before->regs.ip, bytes, sizeof(bytes));
	struct zydis_view view;

	if (!zydis_decode(&view, bytes, size, SPT_MODE_64))
		errx(1, "Zydis cannot decode the instruction at %#llx", before->regs.ip);
	reference->insns[reference->nr_insns++] = (struct reference_insn){
		.ip = before->regs.ip,
		.next = after->regs.ip,
		.counts = COUNT(INSTRUCTIONS) |
			  branch_counts(zydis_class(&view), bytes, &before->regs) |
			  (zydis_access(&view, false) ? COUNT(LOADS) : 0) |
			  (zydis_access(&view, true) ? COUNT(STORES) : 0),
		.len = view.insn.length,
		.kind = branch_kind(zydis_class(&view), bytes, &before->regs),
	};

	/* A program overwrites RAX and then RDX right after it reads the clock. */
	if (zydis_class(&view) == SPT_RDTSC)
		after->unknown = BIT(SPT_RAX) | BIT(SPT_RDX);
	else
		after->unknown = before->unknown & (before->unknown - 1);
}

void reference_record(struct reference *reference, const struct program *program)
{
	struct reference_state *state = malloc(MAX_STATES * sizeof(*state));
	struct tracee tracee;

	*reference = (struct reference){
		.states = state,
		.insns = malloc(MAX_STATES * sizeof(*reference->insns)),
	};
	tracee_call(&tracee, program->entry, program->gs_base);
	*state = (struct reference_state){ tracee.regs };
	while (tracee.regs.ip != (u64)tracee_end && tracee_step(&tracee)) {
		if (++state == reference->states + MAX_STATES)
			errx(1, "the program does not end");
		*state = (struct reference_state){ tracee.regs };
		if (state->regs.ip != state[-1].regs.ip)
			add_insn(reference, program, state - 1, state);
		state->retired = reference->nr_insns;
	}
	reference->nr_states = state + 1 - reference->states;
	tracee_read(&tracee, program->result, reference->result, program->result_size);
	tracee_kill(&tracee);
}

void reference_free(struct reference *reference)
{
	free(reference->states);
	free(reference->insns);
}

static bool has_regs(const struct reference_state *state, const struct spt_regs *regs)
{
	for (unsigned int i = 0; i < SPT_NR_REGS; i++)
		if (state->regs.gpr[i] != regs->gpr[i] && !(state->unknown & BIT(i)))
			return false;
	return state->regs.ip == regs->ip && state->regs.flags == regs->flags &&
	       state->regs.gs_base == regs->gs_base;
}

const struct reference_state *reference_find(const struct reference *reference,
					     const struct reference_state *from,
					     const struct spt_regs *regs)
{
	const struct reference_state *end = reference->states + reference->nr_states;

	for (const struct reference_state *state = from; state < end; state++)
		if (state - from <= MAX_STRIDE && has_regs(state, regs))
			return state;
	return NULL;
}

void reference_explain(const struct reference *reference, const struct reference_state *from,
		       const struct spt_regs *regs)
{
	const struct reference_state *state = from;

	while (state->regs.ip != regs->ip)
		if (++state == reference->states + reference->nr_states)
			return;
	printf("# after instruction %u, the flags and GS are %#llx, %#llx; got %#llx, %#llx\n",
	       state->retired, state->regs.flags, state->regs.gs_base, regs->flags, regs->gs_base);
	for (unsigned int i = 0; i < SPT_NR_REGS; i++)
		if (state->regs.gpr[i] != regs->gpr[i])
			printf("# register %u is %#llx; got %#llx\n", i, state->regs.gpr[i],
			       regs->gpr[i]);
}
