// SPDX-License-Identifier: GPL-2.0
/* Moves a thread into the cache, and back to native state from any instruction in it. */
#include "../pt/encoder.h"
#include "asm.h"

static bool can_resume(const struct spt_cache *cache, u64 ip)
{
	return ip && cache->resume.ip == ip;
}

bool spt_cache_knows(const struct spt_cache *cache, u64 ip)
{
	return !cache->changed && !spt_profile_ripe(cache) &&
	       (can_resume(cache, ip) || spt_block_find(cache, ip));
}

/* Where the code for @step begins, if it has any: a jump on the path has none. */
static const struct spt_mark *step_mark(const struct spt_cache *cache,
					const struct spt_block *block, unsigned int step)
{
	const struct spt_mark *mark = spt_marks(cache, block), *end = mark + block->nr_marks;

	for (; mark < end; mark++)
		if (mark->progress == SPT_AT_STEP && mark->index == step && !mark->borrowed)
			return mark;
	return NULL;
}

bool spt_cache_enter(struct spt_cache *cache, struct spt_cpu_state *regs, u32 window)
{
	struct spt_block *block = spt_block_find(cache, regs->ip);
	bool native_log_reg = false;
	u32 offset;

	if (cache->changed)
		return false;
	if (regs->ip && regs->ip == cache->in_place) {
		cache->in_place = 0;
		return false;
	}

	if (block) {
		if (block->in_place)
			return false;
		if (regs->ip && cache->miss.ip == regs->ip)
			spt_link_miss(cache, block);
		offset = block->code + SPT_CHECK_SIZE;
		cache->skip = 0;
	} else if (can_resume(cache, regs->ip)) {
		const struct spt_mark *mark;

		block = spt_block(cache, cache->resume.block);
		mark = step_mark(cache, block, cache->resume.step);
		offset = block->code + mark->offset;
		native_log_reg = mark->native_log_reg;
		cache->skip = cache->resume.step;
	} else {
		return false;
	}

	cache->miss.ip = 0;
	cache->log_start = cache->base + SPT_GUARD_OFFSET - window;
	cache->slots->syscall = 0;
	cache->slots->log = cache->log_start;
	cache->slots->reg[SPT_LOG_REG] = regs->gpr[SPT_LOG_REG];
	if (!native_log_reg)
		regs->gpr[SPT_LOG_REG] = cache->log_start;
	regs->ip = spt_code_address(cache, offset);
	return true;
}

/* The last block whose code starts at or before @offset. */
static struct spt_block *block_at(const struct spt_cache *cache, u32 offset)
{
	u32 low = 0, high = cache->blocks.nr;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (spt_block(cache, middle)->code <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? spt_block(cache, low - 1) : NULL;
}

static struct spt_mark mark_at(const struct spt_cache *cache, const struct spt_block *block,
			       u32 offset)
{
	const struct spt_mark *marks;
	unsigned int i = 0;

	if (!block)
		return (struct spt_mark){
			.progress = SPT_IN_LOOKUP,
			.borrowed = BIT(SPT_RAX) | BIT(SPT_RCX),
		};

	marks = spt_marks(cache, block);
	while (i + 1 < block->nr_marks && marks[i + 1].offset <= offset - block->code)
		i++;
	return marks[i];
}

/* Returns the log pointer. */
static u64 restore_regs(const struct spt_cache *cache, struct spt_cpu_state *regs,
			struct spt_mark mark)
{
	unsigned int borrowed = mark.borrowed;
	u64 pointer = regs->gpr[SPT_LOG_REG];

	if (mark.native_log_reg)
		pointer = READ_ONCE(cache->slots->log);
	else
		borrowed |= BIT(SPT_LOG_REG);

	for (; borrowed; borrowed &= borrowed - 1) {
		unsigned int reg = __builtin_ctz(borrowed);

		regs->gpr[reg] = READ_ONCE(cache->slots->reg[reg]);
	}
	return pointer;
}

/*
 * The block that the thread resumed in will be reported from its start, so take
 * back the counts of the steps before. If that block logs nothing, its steps
 * must not be skipped in the next one that does.
 */
static void discount_resumed(struct spt_cache *cache, struct spt_flow *flow)
{
	const struct spt_block *block = spt_block(cache, cache->resume.block);
	struct spt_flow before = { .wanted = flow->wanted };
	unsigned int i;

	for (i = 0; i < cache->skip; i++)
		spt_flow_count(&before, spt_steps(cache, block)[i].insn);
	for (i = 0; i < SPT_NR_COUNTS; i++)
		flow->counts[i] -= before.counts[i];
	if (!block->traced)
		cache->skip = 0;
}

static void stop_at_step(struct spt_cache *cache, struct spt_block *block, unsigned int step,
			 u64 ip, bool trapped)
{
	if (trapped) {
		/* Only the check of the original code traps here. */
		cache->changed = block - spt_block(cache, 0) + 1;
	} else if (step && !block->checked && step_mark(cache, block, step)) {
		/* Or each interrupt would add a block that starts in the middle of another. */
		cache->resume.ip = ip;
		cache->resume.block = block - spt_block(cache, 0);
		cache->resume.step = step;
	}
}

/* The indirect exit that the thread is in, if its target is not a canonical address. */
static const struct spt_exit *wild_exit(const struct spt_cache *cache,
					const struct spt_block *block, struct spt_mark mark, u64 rax)
{
	const struct spt_exit *exit;
	u32 index;

	if ((u64)((s64)(rax << 16) >> 16) == rax)
		return NULL;
	if (mark.progress == SPT_AT_EXIT)
		index = block->exits + mark.index;
	else if (mark.progress == SPT_IN_LOOKUP)
		index = READ_ONCE(cache->slots->indirect);
	else
		return NULL;
	if (index >= cache->exits.nr)
		return NULL;
	exit = spt_exit(cache, array_index_nospec(index, cache->exits.nr));
	return exit->indirect ? exit : NULL;
}

/* Such a branch faults at its own address, as after a smashed stack. Go back before it. */
static bool take_back(struct spt_cache *cache, const struct spt_exit *exit, struct spt_mark mark,
		      struct spt_cpu_state *regs, struct spt_flow *flow)
{
	const struct spt_block *block = spt_block(cache, exit->block);
	u64 pointer = restore_regs(cache, regs, mark);
	unsigned int step = exit->nr_steps - 1;
	bool sound;

	if (mark.progress == SPT_IN_LOOKUP)
		pointer -= spt_exit_advance(cache, exit);
	sound = spt_log_drain(cache, pointer, block->ip, flow);
	regs->gpr[SPT_RSP] -= exit->popped;
	regs->ip = block->ip + spt_steps(cache, block)[step].offset;
	spt_log_unfinished(cache, block, step, false, regs->ip, flow);
	cache->in_place = regs->ip;
	return sound;
}

static bool leave_inside(struct spt_cache *cache, struct spt_cpu_state *regs, bool trapped,
			 struct spt_flow *flow)
{
	u32 offset = regs->ip - trapped - spt_code_address(cache, 0);
	struct spt_block *block = block_at(cache, offset);
	struct spt_mark mark = mark_at(cache, block, offset);
	const struct spt_exit *exit = wild_exit(cache, block, mark, regs->gpr[SPT_RAX]);
	bool sound;

	if (exit)
		return take_back(cache, exit, mark, regs, flow);

	regs->ip = regs->gpr[SPT_RAX];
	sound = spt_log_drain(cache, restore_regs(cache, regs, mark),
			      mark.progress == SPT_IN_LOOKUP ? regs->ip : block->ip, flow);

	switch (mark.progress) {
	case SPT_AT_STEP:
		regs->ip = block->ip + spt_steps(cache, block)[mark.index].offset;
		spt_log_unfinished(cache, block, mark.index, false, regs->ip, flow);
		stop_at_step(cache, block, mark.index, regs->ip, trapped);
		break;
	case SPT_AT_EXIT:
		exit = spt_exit(cache, block->exits + mark.index);
		if (!exit->indirect)
			regs->ip = exit->target;
		spt_log_unfinished(cache, block, exit->nr_steps, exit->side, regs->ip, flow);
		break;
	case SPT_PAST_EXIT:
		cache->miss.exit = block->exits + mark.index;
		regs->ip = spt_exit(cache, cache->miss.exit)->target;
		cache->miss.ip = trapped ? regs->ip : 0;
		break;
	case SPT_IN_LOOKUP:
		cache->miss.exit = SPT_MISS_INDIRECT;
		cache->miss.ip = trapped ? regs->ip : 0;
		break;
	}
	return sound;
}

static bool leave_for_syscall(struct spt_cache *cache, struct spt_flow *flow,
			      struct spt_syscall_site *site)
{
	u32 index = READ_ONCE(cache->slots->syscall) - 1;

	if (index >= cache->exits.nr)
		return false;
	site->ip = spt_exit(cache, array_index_nospec(index, cache->exits.nr))->target;
	site->sp = READ_ONCE(cache->slots->sp);
	return spt_log_drain(cache, READ_ONCE(cache->slots->log), site->ip, flow);
}

enum spt_departure spt_cache_leave(struct spt_cache *cache, struct spt_cpu_state *regs,
				   bool trapped, struct spt_flow *flow,
				   struct spt_syscall_site *site)
{
	bool inside = spt_cache_contains(cache, regs->ip - trapped);

	if (cache->skip)
		discount_resumed(cache, flow);
	if (inside ? !leave_inside(cache, regs, trapped, flow) :
		     !leave_for_syscall(cache, flow, site)) {
		memset(flow->counts, 0, sizeof(flow->counts));
		return SPT_LEFT_ASTRAY;
	}

	if (flow->enc)
		flow->enc->ip = inside ? regs->ip : site->ip;
	return inside ? SPT_LEFT_INSIDE : SPT_LEFT_FOR_SYSCALL;
}
