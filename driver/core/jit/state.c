// SPDX-License-Identifier: GPL-2.0
/* Moves a thread into the cache, and back to native state from any instruction in it. */
#include "asm.h"

static bool can_resume(const struct spt_cache *cache, u64 ip)
{
	return ip && cache->run.resume.ip == ip;
}

/**
 * spt_cache_knows() - can spt_cache_translate() be skipped?
 * @cache: the cache
 * @ip: where a thread is about to run
 *
 * Context: Any; takes bounded time.
 * Return: false if spt_cache_enter() needs spt_cache_translate() for @ip, or may gain by
 * it.
 */
bool spt_cache_knows(const struct spt_cache *cache, u64 ip)
{
	const struct spt_block *block;

	if (cache->run.changed || spt_profile_ripe(cache))
		return false;
	block = spt_block_find(cache, ip);
	return block ? !spt_block_may_be_stale(block) : can_resume(cache, ip);
}

/* Where the code for instruction @index begins, if it has any: a jump on the path has none. */
static const struct spt_mark *insn_mark(const struct spt_cache *cache,
					const struct spt_block *block, unsigned int index)
{
	const struct spt_mark *mark = spt_marks(cache, block), *end = mark + block->nr_marks;

	for (; mark < end; mark++)
		if (mark->progress == SPT_AT_INSN && mark->index == index && !mark->borrowed)
			return mark;
	return NULL;
}

/**
 * spt_cache_enter() - turn native registers into ones that run in the cache
 * @cache: one that no thread is in
 * @regs: only the IP and R11 are read and changed
 * @window: from spt_cache_window(), and not 0. Less is used if a drain could take too
 *	long.
 *
 * Context: Any; takes bounded time.
 * Return: SPT_ENTERED, which spt_cache_leave() must follow. With any other result, @regs
 * are unchanged.
 */
enum spt_enter_result spt_cache_enter(struct spt_cache *cache, struct spt_regs *regs, u32 window)
{
	struct spt_block *block = spt_block_find(cache, regs->ip);
	bool native_log_reg = false;
	u32 offset;

	if (cache->run.changed || WARN_ON_ONCE(window % SPT_LOG_ENTRY_MIN))
		return SPT_ENTER_UNKNOWN;
	if (regs->ip && regs->ip == cache->run.in_place) {
		cache->run.in_place = 0;
		return SPT_ENTER_IN_PLACE;
	}

	if (block) {
		if (block->in_place)
			return SPT_ENTER_IN_PLACE;
		if (regs->ip && cache->run.miss.ip == regs->ip)
			spt_link_miss(cache, block);
		offset = block->code + SPT_CHECK_SIZE;
		cache->run.skip = 0;
	} else if (can_resume(cache, regs->ip)) {
		const struct spt_mark *mark;

		block = spt_block(cache, cache->run.resume.block);
		mark = insn_mark(cache, block, cache->run.resume.index);
		if (WARN_ON_ONCE(!mark))
			return SPT_ENTER_UNKNOWN;
		offset = block->code + mark->offset;
		native_log_reg = mark->native_log_reg;
		cache->run.skip = cache->run.resume.index;
	} else {
		return SPT_ENTER_UNKNOWN;
	}

	cache->run.miss.ip = 0;
	cache->run.nr_syscalls = 0;
	cache->run.log_start = cache->base + SPT_GUARD_OFFSET - min(window, cache->max_window);
	cache->slots->syscall = 0;
	cache->slots->log = cache->run.log_start;
	cache->slots->reg[SPT_LOG_REG] = regs->gpr[SPT_LOG_REG];
	if (!native_log_reg)
		regs->gpr[SPT_LOG_REG] = cache->run.log_start;
	regs->ip = spt_code_address(cache, offset);
	return SPT_ENTERED;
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
static u64 restore_regs(const struct spt_cache *cache, struct spt_regs *regs,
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

/* The first @nr instructions of @block. */
static struct spt_stretch block_stretch(const struct spt_cache *cache,
					const struct spt_block *block, unsigned int nr)
{
	return (struct spt_stretch){
		.insns = spt_block_insns(cache, block),
		.ip = block->ip,
		.nr = nr,
		.traced = block->traced,
	};
}

/* Complete @log with the entries from @first to @pointer. Returns false if that is no window. */
static bool find_entries(const struct spt_cache *cache, u64 first, u64 pointer,
			 struct spt_log *log)
{
	u64 start = first - (cache->base + SPT_LOG_OFFSET);
	u64 size = pointer - first;

	if (cache->config.mode == SPT_LOG_TALLY) {
		log->tallied = cache->config.tally;
		log->tally = size;
		return true;
	}
	if (size > SPT_LOG_SIZE - start || size % SPT_LOG_ENTRY_MIN)
		return false;

	log->entries.pos = cache->log + start;
	log->entries.end = log->entries.pos + array_index_nospec(size, SPT_LOG_SIZE - start + 1);
	log->entries.exits = cache->exits.items;
	log->entries.mask = SPT_LOG_NAME(spt_exits_in_reach(cache) - 1);
	log->words = spt_config_has_words(&cache->config) ? cache->words.items : NULL;
	log->regions = &cache->scratch->regions;
	log->insns = cache->insns.items;
	return true;
}

/* Complete @log with the part of the first block that ran before spt_cache_enter(). */
static void find_resumed(const struct spt_cache *cache, struct spt_log *log)
{
	const struct spt_block *block = spt_block(cache, cache->run.resume.block);

	/* If that block logs nothing, the next one that does must be reported in full. */
	if (block->traced || spt_config_sees_all(&cache->config))
		log->resumed = block_stretch(cache, block, cache->run.skip);
}

static void stop_at_insn(struct spt_cache *cache, struct spt_block *block, unsigned int index,
			 u64 ip, bool trapped)
{
	if (trapped) {
		/* Only the check of the original code traps here. */
		cache->run.changed = block - spt_block(cache, 0) + 1;
	} else if (index && !block->checked && insn_mark(cache, block, index)) {
		/* Go on here next time, or each interrupt would make a block that starts here. */
		cache->run.resume.ip = ip;
		cache->run.resume.block = block - spt_block(cache, 0);
		cache->run.resume.index = index;
	}
}

/* The indirect exit that the thread is in, if its target is not a canonical address. */
static const struct spt_exit *wild_exit(const struct spt_cache *cache,
					const struct spt_block *block, struct spt_mark mark,
					u64 rax)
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

/*
 * Such a branch faults at its own address, as after a smashed stack. Go back before it.
 * Returns the log pointer as it was then.
 */
static u64 take_back(struct spt_cache *cache, const struct spt_exit *exit, struct spt_mark mark,
		     struct spt_regs *regs, struct spt_log *log)
{
	u64 pointer = restore_regs(cache, regs, mark);

	if (mark.progress == SPT_IN_LOOKUP)
		pointer -= spt_exit_advance(cache, exit);
	log->last_target = exit->ip;
	log->tail = (struct spt_stretch){
		.insns = (struct spt_block_insn *)cache->insns.items + exit->insns,
		.ip = exit->ip,
		.nr = exit->nr_insns - 1,
		.traced = exit->traced,
	};
	regs->gpr[SPT_RSP] -= exit->popped;
	regs->ip = spt_stretch_ip(&log->tail, log->tail.nr);
	cache->run.in_place = regs->ip;
	return pointer;
}

/* Make @regs native, and put in @log how the stay ended. Returns the log pointer. */
static u64 leave_inside(struct spt_cache *cache, struct spt_regs *regs, bool trapped,
			struct spt_log *log)
{
	u32 offset = regs->ip - trapped - spt_code_address(cache, 0);
	struct spt_block *block = block_at(cache, offset);
	struct spt_mark mark = mark_at(cache, block, offset);
	const struct spt_exit *exit = wild_exit(cache, block, mark, regs->gpr[SPT_RAX]);
	struct spt_run *run = &cache->run;

	if (exit)
		return take_back(cache, exit, mark, regs, log);

	regs->ip = regs->gpr[SPT_RAX];
	log->last_target = mark.progress == SPT_IN_LOOKUP ? regs->ip : block->ip;

	switch (mark.progress) {
	case SPT_AT_INSN:
		log->tail = block_stretch(cache, block, mark.index);
		regs->ip = spt_stretch_ip(&log->tail, mark.index);
		stop_at_insn(cache, block, mark.index, regs->ip, trapped);
		break;
	case SPT_AT_EXIT:
		exit = spt_exit(cache, block->exits + mark.index);
		if (!exit->indirect)
			regs->ip = exit->target;
		log->tail = block_stretch(cache, block, exit->nr_insns);
		log->tail.side = exit->side;
		break;
	case SPT_PAST_EXIT:
		run->miss.exit = block->exits + mark.index;
		regs->ip = spt_exit(cache, run->miss.exit)->target;
		run->miss.ip = trapped ? regs->ip : 0;
		break;
	case SPT_IN_LOOKUP:
		run->miss.exit = SPT_MISS_INDIRECT;
		run->miss.ip = trapped ? regs->ip : 0;
		break;
	}
	return restore_regs(cache, regs, mark);
}

/* Returns false unless the slots name an exit that goes to a system call. */
static bool find_syscall(const struct spt_cache *cache, struct spt_syscall_site *site)
{
	u32 index = READ_ONCE(cache->slots->syscall) - 1;
	const struct spt_exit *exit;

	if (index >= cache->exits.nr)
		return false;
	exit = spt_exit(cache, array_index_nospec(index, cache->exits.nr));
	if (!exit->syscall)
		return false;
	site->ip = exit->target;
	site->sp = READ_ONCE(cache->slots->sp);
	return true;
}

/**
 * spt_cache_continue() - go back into the cache after a system call, with no report yet
 * @cache: the one that the thread entered
 * @regs: as the call returns them. Only the IP and R11 are read and changed.
 * @time: now
 *
 * The stay goes on, and spt_cache_leave() reports the call in its place. The log pointer
 * skips SPT_SYSCALL_LOG bytes, so that the window pays for that.
 *
 * Context: Any; takes bounded time.
 * Return: false, with @regs unchanged, if the thread needs spt_cache_leave() first.
 */
bool spt_cache_continue(struct spt_cache *cache, struct spt_regs *regs, u64 time)
{
	const struct spt_block *block = spt_block_find(cache, regs->ip);
	u64 pointer = READ_ONCE(cache->slots->log), next = pointer;
	struct spt_run *run = &cache->run;
	struct spt_syscall_site site;

	if (!block || block->in_place || run->nr_syscalls == SPT_MAX_SYSCALLS ||
	    !find_syscall(cache, &site) || regs->ip != site.ip + spt_syscall_insn.len)
		return false;
	if (cache->config.mode != SPT_LOG_TALLY) {
		u64 window = cache->base + SPT_GUARD_OFFSET - run->log_start;
		u64 used = pointer - run->log_start;

		/* Twice, to leave some log: coming back now is cheaper than a fault. */
		if (used > window || window - used < 2 * SPT_SYSCALL_LOG ||
		    used % SPT_LOG_ENTRY_MIN)
			return false;
		next = run->log_start + array_index_nospec(used, window + 1) + SPT_SYSCALL_LOG;
	}

	run->syscalls[run->nr_syscalls++] = (struct spt_syscall_made){
		.ip = site.ip, .log_start = run->log_start, .log_end = pointer, .time = time,
	};
	run->log_start = next;
	cache->slots->syscall = 0;
	cache->slots->reg[SPT_LOG_REG] = regs->gpr[SPT_LOG_REG];
	regs->gpr[SPT_LOG_REG] = next;
	regs->ip = spt_code_address(cache, block->code + SPT_CHECK_SIZE);
	return true;
}

static bool report_log(struct spt_cache *cache, struct spt_flow *flow, struct spt_log *log,
		       u64 first, u64 pointer)
{
	if (!find_entries(cache, first, pointer, log))
		return false;
	spt_profile_learn(cache, log);
	return spt_flow_drain(flow, log);
}

/* Report the calls that spt_cache_continue() put off, each after the code that led to it. */
static bool report_syscalls(struct spt_cache *cache, struct spt_flow *flow, struct spt_log *log)
{
	const struct spt_syscall_made *made = cache->run.syscalls;

	for (; made < cache->run.syscalls + cache->run.nr_syscalls; made++) {
		log->last_target = made->ip;
		log->tail.next = made->ip;
		if (!report_log(cache, flow, log, made->log_start, made->log_end))
			return false;
		log->resumed.nr = 0;
		spt_flow_retire(flow, spt_syscall_insn, made->ip, 0, SPT_MODE_64);
		spt_flow_resume(flow, made->ip + spt_syscall_insn.len, SPT_MODE_64, made->time);
	}
	return true;
}

/**
 * spt_cache_leave() - make registers native, and report all that retired in the cache
 * @cache: the one that the thread entered
 * @regs: as the thread came to the host; not used with SPT_CAUSE_SYSCALL
 * @cause: what brought it there
 * @flow: gets the report
 * @site: set for SPT_LEFT_FOR_SYSCALL
 *
 * Trusts neither @regs, the slots nor the log. In a system call the IP proves nothing: a
 * program can jump to any byte of the cache, and an exec sets an IP of another address
 * space. The registers then hold arguments that seccomp has passed, or belong to a new
 * program, so they are left alone.
 *
 * Context: Any. With spt_cache_enter(), it takes at most SPT_MAX_LEAVE_NS.
 * Return: how the thread left. After SPT_LEFT_ASTRAY the sinks may have got any part of the
 * log, or none.
 */
enum spt_departure spt_cache_leave(struct spt_cache *cache, struct spt_regs *regs,
				   enum spt_leave_cause cause, struct spt_flow *flow,
				   struct spt_syscall_site *site)
{
	struct spt_log log = { .packets = spt_config_has_packets(&cache->config) };
	bool trapped = cause == SPT_CAUSE_TRAP;
	enum spt_departure departure;
	u64 pointer;
	bool sound;

	if (cache->run.skip)
		find_resumed(cache, &log);
	sound = report_syscalls(cache, flow, &log);

	if (cause != SPT_CAUSE_SYSCALL && spt_cache_contains(cache, regs->ip - trapped)) {
		departure = SPT_LEFT_INSIDE;
		pointer = leave_inside(cache, regs, trapped, &log);
		log.tail.next = regs->ip;
	} else if (find_syscall(cache, site)) {
		departure = SPT_LEFT_FOR_SYSCALL;
		pointer = READ_ONCE(cache->slots->log);
		log.last_target = site->ip;
		log.tail.next = site->ip;
	} else {
		return SPT_LEFT_ASTRAY;
	}

	sound = sound && report_log(cache, flow, &log, cache->run.log_start, pointer);
	return sound ? departure : SPT_LEFT_ASTRAY;
}
