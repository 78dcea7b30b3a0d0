// SPDX-License-Identifier: GPL-2.0
/* Moves a thread into the cache. All of this is for readers, and takes bounded time. */
#include "countdown.h"
#include "format.h"
#include "profile.h"
#include "run.h"

/* The block in whose middle @position lets a thread go on at @ip, or NULL. */
static const struct spt_block *resumable_block(const struct spt_cache *cache, u64 ip,
					       const struct spt_position *position)
{
	const struct spt_block *block;
	unsigned int index = position->index;
	bool native_log_reg;

	if (position->reason != SPT_STOP_RESUMABLE || position->ip != ip)
		return NULL;
	block = spt_block_checked(cache, position->block);
	if (!block || block->checked || !index || index >= block->nr_insns ||
	    (cache->profile.counting && block->tier == SPT_COLD))
		return NULL;
	index = array_index_nospec(index, (u32)block->nr_insns);
	if (block->ip + spt_block_insns(cache, block)[index].offset != ip ||
	    !spt_resume_point(cache, block, index, false, &native_log_reg))
		return NULL;
	return block;
}

/**
 * spt_cache_knows() - can spt_cache_translate() be skipped?
 * @cache: the cache
 * @ip: where a thread is about to run
 * @position: of that thread
 *
 * Return: false if spt_cache_enter() needs spt_cache_translate() for @ip, or may gain by it.
 */
bool spt_cache_knows(const struct spt_cache *cache, u64 ip, const struct spt_position *position)
{
	const struct spt_block *block;

	if (position->reason == SPT_STOP_CHANGED || READ_ONCE(cache->profile.due))
		return false;
	block = spt_block_find_published(cache, ip);
	if (block && block->in_place)
		return !spt_block_may_be_stale(block);
	if (position->ip == ip && spt_position_missed(position))
		return false;
	return block ? spt_block_is_current(cache, block) : !!resumable_block(cache, ip, position);
}

/* The code that a thread enters may count on any of these. */
static void fill_slots(struct spt_context *context, const struct spt_regs *regs)
{
	struct spt_slots *slots = spt_slots(context);

	slots->reg[SPT_RCX] = regs->gpr[SPT_RCX];
	slots->reg[SPT_TARGET_REG] = regs->gpr[SPT_TARGET_REG];
	slots->reg[SPT_LOG_REG] = regs->gpr[SPT_LOG_REG];
	slots->gs_base = regs->gs_base;
	slots->self = context->base;
	slots->syscall = 0;
}

/**
 * spt_cache_enter() - turn native registers into ones that run in the cache
 * @cache: the cache
 * @context: one that no thread is using
 * @regs: the IP and R11 are read and changed; RCX, RDX and the GS base are read
 * @position: of the thread
 * @demand: has the budget until the next sample
 * @window: from spt_cache_window(), and not 0. Less is used if a drain could take too long.
 *
 * Return: SPT_ENTERED, which spt_cache_leave() must follow. With any other result, @regs
 * are unchanged.
 */
enum spt_enter_result spt_cache_enter(struct spt_cache *cache, struct spt_context *context,
				      struct spt_regs *regs, struct spt_position *position,
				      const struct spt_demand *demand, u32 window)
{
	const struct spt_block *block = spt_block_find_published(cache, regs->ip);
	bool native_log_reg = false, in_copy = false;
	struct spt_run *run = &context->run;
	unsigned int index = 0;
	u32 offset;

	if (WARN_ON_ONCE(window % SPT_LOG_ENTRY_MIN) ||
	    (position->reason == SPT_STOP_CHANGED && position->ip == regs->ip))
		return SPT_ENTER_UNKNOWN;
	if (position->reason == SPT_STOP_BAD_BRANCH && position->ip == regs->ip) {
		position->reason = SPT_STOP_NONE;
		return SPT_ENTER_IN_PLACE;
	}
	if (!block) {
		block = resumable_block(cache, regs->ip, position);
		index = position->index;
	}
	if (!block)
		return SPT_ENTER_UNKNOWN;
	if (block->in_place)
		return SPT_ENTER_IN_PLACE;

	run->log_start = spt_log_limit(context) - min(window, READ_ONCE(cache->window.size));
	if (cache->config.countdown)
		in_copy = spt_countdown_start(cache, context, block, index, demand);
	offset = index ? spt_resume_point(cache, block, index, in_copy, &native_log_reg) :
			 block->code;
	if (WARN_ON_ONCE(!offset))
		return SPT_ENTER_UNKNOWN;

	if (cache->profile.counting)
		spt_profile_enter(cache, context);
	position->reason = SPT_STOP_NONE;
	run->resumed_block = spt_block_ref(cache, block);
	run->resumed_at = index;
	run->nr_syscalls = 0;
	spt_slots(context)->log = run->log_start;
	fill_slots(context, regs);
	if (!native_log_reg)
		regs->gpr[SPT_LOG_REG] = run->log_start;
	regs->ip = cache->base + offset;
	return SPT_ENTERED;
}

/**
 * spt_cache_continue() - go back into the cache after a system call, with no report yet
 * @cache: the one that the thread entered
 * @context: likewise
 * @regs: as the call returns them. They are used as by spt_cache_enter().
 * @time: now
 *
 * The run goes on, and spt_cache_leave() reports the call in its place. The log pointer skips
 * some bytes, so that the window pays for that.
 *
 * Return: false, with @regs unchanged, if the thread needs spt_cache_leave() first.
 */
bool spt_cache_continue(struct spt_cache *cache, struct spt_context *context,
			struct spt_regs *regs, u64 time)
{
	u64 pointer = READ_ONCE(spt_slots(context)->log), next = pointer;
	struct spt_run *run = &context->run;
	const struct spt_block *block;
	u64 ip;

	/* A branch stack takes as long for a short log as for a long one. */
	if (cache->config.branch_stacks || run->nr_syscalls == SPT_MAX_SYSCALLS ||
	    !spt_find_syscall(cache, context, &ip) || regs->ip != ip + SPT_SYSCALL_INSN.len)
		return false;
	block = spt_block_find_published(cache, regs->ip);
	if (!block || block->in_place || !spt_block_is_current(cache, block) ||
	    !cache->format.ops->skip_syscall(cache, context, &next))
		return false;

	run->syscalls[run->nr_syscalls++] = (struct spt_deferred_syscall){
		.ip = ip, .log_start = run->log_start, .log_end = pointer, .time = time,
	};
	run->log_start = next;
	fill_slots(context, regs);
	regs->gpr[SPT_LOG_REG] = next;
	regs->ip = cache->base + block->code;
	return true;
}
