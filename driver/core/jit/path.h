/* SPDX-License-Identifier: GPL-2.0 */
/* A path: the instructions that were chosen for a block, until its code is written. */
#ifndef SOFTPT_JIT_PATH_H
#define SOFTPT_JIT_PATH_H

#include "block.h"

#define SPT_PAGE_SHIFT		12
#define SPT_MAX_CALLS		4
#define SPT_MAX_FRAMES		4
#define SPT_MAX_CHECKED_INSNS	64
#define SPT_MAX_CHECKED_BYTES	256

/* An instruction is copied with a few bytes too many, which is quicker. */
#define SPT_INSN_BUFFER		16

/* The program's code from @ip on. One read serves many instructions, even of several blocks. */
struct spt_text {
	u64 ip;
	size_t size;
	struct spt_origin origin;
	u8 bytes[SPT_MAX_READ + SPT_INSN_BUFFER];
};

/**
 * struct spt_path_insn - an instruction, as it was when we read it
 * @ip: its address
 * @insn: decoded. If skim_insns() added it, just the length, the class, and of a Jcc the opcode
 *	and the displacement
 * @bytes: its code
 * @verbatim: it is no branch, and needs no change to run in the cache
 * @taken: the path follows it to its target
 * @certain: a return whose address nothing on the path can have changed
 * @in_leaf: it lies between such a return and its call, or is that return
 */
struct spt_path_insn {
	u64 ip;
	struct spt_insn insn;
	u8 bytes[SPT_INSN_BUFFER];
	bool verbatim;
	bool taken;
	bool certain;
	bool in_leaf;
};

/**
 * struct spt_frame - a call that has not returned on the path
 * @ip: its return address
 * @depth: that of the stack, just after the call
 * @first: index of the callee's first instruction; 0 if the call was on an earlier path
 * @intact: nothing since has written the return address, or lost track of the stack
 */
struct spt_frame {
	u64 ip;
	s64 depth;
	u8 first;
	bool intact;
};

/* The open calls. @depth is how far the stack has grown since any fixed moment. */
struct spt_frames {
	unsigned int nr;
	s64 depth;
	struct spt_frame frame[SPT_MAX_FRAMES];
};

enum spt_heat {
	SPT_MAKE_COLD,
	SPT_MAKE_HOT,
	SPT_ASK_PROFILE,	/* hot if the profile has often seen its first branch */
};

/**
 * struct spt_path - the instructions chosen for a block
 * @ip: where it starts
 * @entry: SPT_ENTRY_*; only a hot block keeps them
 * @continuation: the last path ended with SPT_EDGE_PREDICTED at @ip, and its @frames are valid
 * @end_ip: where it goes on, unless it ends with SPT_EDGE_INDIRECT
 * @likely_target: if it does, a guess or 0
 * @end: the kind of its last edge
 * @nr: how many of @insns
 * @nr_sides: at least as many as it has edges off the path
 * @tier: an enum spt_tier_id
 * @segment: that all of it was read from, if it is cold
 * @checked: as in &struct spt_block
 * @traced: likewise
 * @profiled: it follows the profile
 * @frames: at its end
 * @insns: in the order in which they run
 * @records: what the block will keep of them
 *
 * The caller of spt_path_choose() sets the first three.
 */
struct spt_path {
	u64 ip;
	u8 entry;
	bool continuation;

	u64 end_ip;
	u64 likely_target;
	enum spt_edge_kind end;
	unsigned int nr;
	unsigned int nr_sides;
	u8 tier;
	u8 segment;
	bool checked;
	bool traced;
	bool profiled;
	struct spt_frames frames;
	struct spt_path_insn insns[SPT_MAX_INSNS];
	struct spt_block_insn records[SPT_MAX_INSNS];
};

static inline u64 spt_address_after(const struct spt_path_insn *orig)
{
	return orig->ip + orig->insn.len;
}

static inline bool spt_is_call(const struct spt_insn *insn)
{
	return insn->class == SPT_CALL || insn->class == SPT_CALL_INDIRECT;
}

/* Not even the first instruction can be translated. */
static inline bool spt_path_in_place(const struct spt_path *path)
{
	return !path->nr && path->end == SPT_EDGE_DIRECT;
}

/* path.c */
int spt_path_choose(struct spt_cache *cache, struct spt_path *path, enum spt_heat heat);

/* frames.c */
void spt_frames_step(struct spt_path *path);
u64 spt_frames_return(struct spt_path *path);
void spt_frames_hand_on(struct spt_path *path);

#endif /* SOFTPT_JIT_PATH_H */
