/* SPDX-License-Identifier: GPL-2.0 */
/* A path: the instructions that were chosen for a block, until its code is written. */
#ifndef SOFTPT_JIT_PATH_H
#define SOFTPT_JIT_PATH_H

#include "../flow/log.h"
#include "cache.h"

#define SPT_MAX_CALLS		4
#define SPT_MAX_FRAMES		4
#define SPT_MAX_CHECKED_INSNS	64
#define SPT_MAX_CHECKED_BYTES	256

/* What a block expects of the ways to it. There can be a block at one address for each mix. */
#define SPT_ENTRY_TIP		BIT(0)	/* its strings start with a near TIP */
#define SPT_ENTRY_LANDED	BIT(1)	/* the registers of a lookup are still borrowed */

enum spt_path_end {
	SPT_END_DIRECT,		/* it goes on at @end_ip */
	SPT_END_INDIRECT,	/* the last instruction picks a target */
	SPT_END_PREDICTED,	/* it does, and the path bets on @end_ip */
	SPT_END_SYSCALL,	/* there is a SYSCALL at @end_ip */
};

/**
 * struct spt_path_insn - an instruction, as it was when we read it
 * @ip: its address
 * @insn: decoded
 * @bytes: its code
 * @taken: the way that the path follows
 * @certain: a return whose address nothing on the path can have changed
 * @in_leaf: it lies between such a return and its call, or is that return
 */
struct spt_path_insn {
	u64 ip;
	struct spt_insn insn;
	u8 bytes[SPT_INSN_MAX];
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

/**
 * struct spt_path - the instructions chosen for a block
 * @ip: where it starts
 * @end_ip: see &enum spt_path_end
 * @likely_target: of the branch of SPT_END_INDIRECT, or 0
 * @end: how it ends
 * @nr: how many of @insns
 * @checked: as in &struct spt_block
 * @traced: likewise
 * @cold: likewise
 * @sequel: likewise
 * @entry: likewise
 * @frames: at its end
 * @insns: in the order in which they run
 */
struct spt_path {
	u64 ip;
	u64 end_ip;
	u64 likely_target;
	enum spt_path_end end;
	unsigned int nr;
	bool checked;
	bool traced;
	bool cold;
	bool sequel;
	u8 entry;
	struct spt_frames frames;
	struct spt_path_insn insns[SPT_MAX_INSNS];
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
	return !path->nr && path->end == SPT_END_DIRECT;
}

/* path.c */
int spt_path_choose(struct spt_cache *cache, struct spt_path *path, u64 ip, u8 entry,
		    bool sequel);

/* frames.c */
void spt_frames_step(struct spt_path *path);
u64 spt_frames_return(struct spt_path *path);
void spt_frames_hand_on(struct spt_path *path);

#endif /* SOFTPT_JIT_PATH_H */
