// SPDX-License-Identifier: GPL-2.0
/*
 * Follows the stack along a path. If a callee stores only by pushing, and leaves the stack
 * as it found it, its return address is still the one that the call pushed.
 */
#include "path.h"

#define WORD		((s64)sizeof(u64))
#define OP_PUSH		0x50
#define OP_POP		0x58
#define MODRM_ADD_RSP	0xc4
#define MODRM_SUB_RSP	0xec

/* How far @insn makes the stack grow. Returns false if it may store elsewhere, or is unclear. */
static bool stack_growth(const struct spt_insn *insn, s64 *growth)
{
	bool names_rsp = insn->regs & BIT(SPT_RSP);
	bool plain = insn->encoding == SPT_LEGACY && !insn->map && insn->op_bytes == WORD;

	*growth = 0;
	if (spt_is_call(insn) || (plain && (insn->opcode & ~7) == OP_PUSH)) {
		*growth = WORD;
		return true;
	}
	if (plain && (insn->opcode & ~7) == OP_POP) {
		*growth = -WORD;
		return !names_rsp;
	}
	if (plain && (insn->opcode == 0x81 || insn->opcode == 0x83) && !(insn->rex & SPT_REX_B) &&
	    (insn->modrm == MODRM_ADD_RSP || insn->modrm == MODRM_SUB_RSP)) {
		*growth = insn->modrm == MODRM_SUB_RSP ? insn->imm : -insn->imm;
		return true;
	}
	/* All else that moves the stack without naming it stores, or loads with no operand. */
	return !names_rsp && !(insn->flags & SPT_INSN_STORE) &&
	       (insn->flags & (SPT_INSN_LOAD | SPT_INSN_MEM)) != SPT_INSN_LOAD;
}

static void move_stack(struct spt_frames *frames, s64 growth, bool known)
{
	unsigned int i;

	frames->depth += growth;
	for (i = 0; i < frames->nr; i++)
		if (!known || frames->depth < frames->frame[i].depth)
			frames->frame[i].intact = false;
}

static void mark_leaf(struct spt_path *path, const struct spt_frame *frame)
{
	unsigned int i;

	for (i = frame->first; i < path->nr; i++)
		path->insns[i].in_leaf = true;
}

/* Take account of the newest instruction, which is no return. A call has room for its frame. */
void spt_frames_step(struct spt_path *path)
{
	const struct spt_path_insn *orig = &path->insns[path->nr - 1];
	struct spt_frames *frames = &path->frames;
	s64 growth;

	if (frames->nr) {
		bool known = stack_growth(&orig->insn, &growth);

		move_stack(frames, growth, known);
	}
	/* To a decoder, a call to the next instruction is none. */
	if (spt_is_call(&orig->insn) && (orig->insn.class != SPT_CALL || orig->insn.imm))
		frames->frame[frames->nr++] = (struct spt_frame){
			.ip = spt_address_after(orig),
			.depth = frames->depth,
			.first = path->nr,
			.intact = true,
		};
}

/* Pair the return that @path now ends with, and its newest open call. Returns what that pushed. */
u64 spt_frames_return(struct spt_path *path)
{
	struct spt_frames *frames = &path->frames;
	const struct spt_frame *frame = &frames->frame[--frames->nr];

	if (frame->intact && frame->depth == frames->depth) {
		path->insns[path->nr - 1].certain = true;
		mark_leaf(path, frame);
	}
	move_stack(frames, -WORD, true);
	return frame->ip;
}

/* @path is complete. Its continuation may rely on any frame that is still intact. */
void spt_frames_hand_on(struct spt_path *path)
{
	unsigned int i;

	for (i = 0; i < path->frames.nr; i++) {
		if (path->frames.frame[i].intact)
			mark_leaf(path, &path->frames.frame[i]);
		path->frames.frame[i].first = 0;
	}
}
