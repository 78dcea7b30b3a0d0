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
	const struct spt_way way = spt_missed_way(cache, ip);
	const struct spt_block *block;

	if (cache->run.changed || spt_profile_ripe(cache))
		return false;
	block = spt_way_target(cache, &way);
	if (!block)
		return way.edge == SPT_BY_HOST && can_resume(cache, ip);
	return !spt_block_may_be_stale(block) && spt_way_is_open(cache, &way, block);
}

/*
 * Where a thread can go on with instruction @index, if anywhere. A jump on the path has no
 * code. In a leaf, a debugger or a signal handler may have changed the return address.
 */
static const struct spt_mark *insn_mark(const struct spt_cache *cache,
					const struct spt_piece *piece, unsigned int index)
{
	const struct spt_mark *mark = spt_marks(cache, piece), *end = mark + piece->nr_marks;

	for (; mark < end; mark++)
		if (mark->progress == SPT_AT_INSN && mark->index == index && !mark->in_leaf &&
		    !(mark->borrowed & ~SPT_LOOKUP_REGS))
			return mark;
	return NULL;
}

/* The code that a thread enters may count on any of these. */
static void fill_slots(struct spt_cache *cache, const struct spt_regs *regs)
{
	cache->slots->reg[SPT_RCX] = regs->gpr[SPT_RCX];
	cache->slots->reg[SPT_TARGET_REG] = regs->gpr[SPT_TARGET_REG];
	cache->slots->reg[SPT_LOG_REG] = regs->gpr[SPT_LOG_REG];
	cache->slots->syscall = 0;
}

/**
 * spt_cache_enter() - turn native registers into ones that run in the cache
 * @cache: one that no thread is in
 * @regs: the IP and R11 are read and changed, and RCX and RDX are read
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

	cache->run.log_start = cache->base + SPT_GUARD_OFFSET - min(window, cache->max_window);
	if (block) {
		if (block->in_place)
			return SPT_ENTER_IN_PLACE;
		if (cache->config.countdown)
			spt_countdown_start(cache, block, 0);
		offset = block->code;
		cache->run.skip = 0;
	} else if (can_resume(cache, regs->ip)) {
		const struct spt_piece *piece;
		const struct spt_mark *mark;

		block = spt_block(cache, cache->run.resume.block);
		piece = spt_piece(cache, block->piece);
		if (cache->config.countdown)
			piece += spt_countdown_start(cache, block, cache->run.resume.index);
		mark = insn_mark(cache, piece, cache->run.resume.index);
		if (WARN_ON_ONCE(!mark))
			return SPT_ENTER_UNKNOWN;
		offset = piece->code + mark->offset;
		native_log_reg = mark->native_log_reg;
		cache->run.skip = cache->run.resume.index;
	} else {
		return SPT_ENTER_UNKNOWN;
	}

	cache->run.miss.ip = 0;
	cache->run.nr_syscalls = 0;
	cache->slots->log = cache->run.log_start;
	fill_slots(cache, regs);
	if (!native_log_reg)
		regs->gpr[SPT_LOG_REG] = cache->run.log_start;
	regs->ip = spt_code_address(cache, offset);
	return SPT_ENTERED;
}

/* The last piece that starts at or before @offset. */
static const struct spt_piece *piece_at(const struct spt_cache *cache, u32 offset)
{
	u32 low = 0, high = cache->pieces.nr;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (spt_piece(cache, middle)->code <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? spt_piece(cache, low - 1) : NULL;
}

/* Where a thread is. There is a @block unless the @mark is SPT_IN_LOOKUP. */
struct place {
	struct spt_block *block;
	struct spt_mark mark;
};

static struct place place_at(const struct spt_cache *cache, u32 offset)
{
	const struct spt_piece *piece = piece_at(cache, offset);
	u32 i;

	if (piece && piece->block != SPT_ISLAND) {
		const struct spt_mark *marks = spt_marks(cache, piece);

		for (i = 1; i < piece->nr_marks && marks[i].offset <= offset - piece->code; i++)
			;
		return (struct place){ spt_block(cache, piece->block), marks[i - 1] };
	}
	i = piece ? piece->first_edge + (offset - piece->code) : cache->edges.nr;
	if (i < cache->edges.nr) {
		i = array_index_nospec(i, cache->edges.nr);
		if (spt_edge_leaves_path(spt_edge(cache, i)))
			return (struct place){ spt_block(cache, spt_edge(cache, i)->block),
					       spt_edge_mark(cache, i) };
	}
	return (struct place){
		.mark = { .progress = SPT_IN_LOOKUP, .borrowed = SPT_LOOKUP_REGS },
	};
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

	log->entries.exits = cache->exits.items;
	log->entries.mask = SPT_LOG_NAME(spt_exits_in_reach(cache) - 1);
	log->insns = cache->insns.items;
	if (cache->config.mode == SPT_LOG_TALLY) {
		log->tallied = cache->config.tally;
		log->tally = size >> spt_config_tally_shift(&cache->config);
		log->ring = cache->config.ring ? cache->log + SPT_LOG_SIZE - SPT_RING_SIZE : NULL;
		log->nr_ring = size % BIT(SPT_TALLY_SHIFT);
		return true;
	}
	if (size > SPT_LOG_SIZE - start || size % SPT_LOG_ENTRY_MIN)
		return false;

	log->entries.pos = cache->log + start;
	log->entries.end = log->entries.pos + array_index_nospec(size, SPT_LOG_SIZE - start + 1);
	log->words = spt_config_has_words(&cache->config) ? cache->words.items : NULL;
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

/* Go on here next time, or each interrupt and each sample would make a block that starts here. */
static void offer_resume(struct spt_cache *cache, const struct spt_block *block, unsigned int index)
{
	if (!index || block->checked || !insn_mark(cache, spt_piece(cache, block->piece), index))
		return;
	cache->run.resume.ip = block->ip + spt_block_insns(cache, block)[index].offset;
	cache->run.resume.block = block - spt_block(cache, 0);
	cache->run.resume.index = index;
}

static void stop_at_insn(struct spt_cache *cache, struct place place, u64 ip, bool trapped)
{
	if (!trapped) {
		offer_resume(cache, place.block, place.mark.index);
	} else if (!(place.mark.borrowed & BIT(SPT_RAX))) {
		/* The countdown has run out, and the host steps this instruction. */
		offer_resume(cache, place.block, place.mark.index + 1);
	} else {
		/* The check of the original code, which borrows RAX too. */
		cache->run.changed = true;
		cache->run.changed_ip = ip;
	}
}

/* The edge that a lookup came from, by the account of a thread whose log ends at @pointer. */
static u32 last_lookup(const struct spt_cache *cache, u64 pointer)
{
	struct spt_log log = {};

	if (cache->config.mode != SPT_LOG_STRINGS)
		return READ_ONCE(cache->slots->indirect);
	if (pointer == cache->run.log_start || !find_entries(cache, cache->run.log_start, pointer, &log))
		return cache->edges.nr;
	log.entries.pos = log.entries.end - SPT_LOG_ENTRY_MIN;
	return spt_log_peek(&log.entries)->edge;
}

/* The indirect edge that the thread is in, or by its own account has just left; or NULL. */
static const struct spt_edge *indirect_edge(const struct spt_cache *cache, struct place place,
					    const struct spt_regs *regs)
{
	const struct spt_edge *edge;
	u32 index;

	if (place.mark.progress == SPT_AT_EXIT)
		index = place.block->edges + place.mark.index;
	else if (place.mark.progress == SPT_IN_LOOKUP)
		index = last_lookup(cache, regs->gpr[SPT_LOG_REG]);
	else
		return NULL;
	if (index >= cache->edges.nr)
		return NULL;
	edge = spt_edge(cache, array_index_nospec(index, cache->edges.nr));
	return edge->kind == SPT_EDGE_INDIRECT ? edge : NULL;
}

static bool is_canonical(u64 address)
{
	return (u64)((s64)(address << 16) >> 16) == address;
}

/*
 * A branch to any other address faults at its own, as after a smashed stack. Go back before
 * it. Returns the log pointer as it was then.
 */
static u64 take_back(struct spt_cache *cache, const struct spt_edge *edge, struct spt_mark mark,
		     struct spt_regs *regs, struct spt_log *log)
{
	const struct spt_block *block = spt_block(cache, edge->block);
	u64 pointer = restore_regs(cache, regs, mark);

	if (mark.progress == SPT_IN_LOOKUP)
		pointer -= spt_exit_advance(cache, spt_exit(cache, edge->exit - 1));
	log->last_target = block->ip;
	log->tail = block_stretch(cache, block, edge->nr_insns - 1);
	regs->gpr[SPT_RSP] -= edge->popped;
	regs->ip = spt_stretch_ip(&log->tail, log->tail.nr);
	cache->run.in_place = regs->ip;
	return pointer;
}

/* Make @regs native, and put in @log how the stay ended. Returns the log pointer. */
static u64 leave_inside(struct spt_cache *cache, struct spt_regs *regs, struct place place,
			bool trapped, struct spt_log *log)
{
	const struct spt_edge *edge = indirect_edge(cache, place, regs);
	struct spt_block *block = place.block;
	struct spt_mark mark = place.mark;
	u32 missed = SPT_BY_HOST;

	if (edge && !is_canonical(regs->gpr[SPT_TARGET_REG]))
		return take_back(cache, edge, mark, regs, log);

	regs->ip = regs->gpr[SPT_TARGET_REG];
	switch (mark.progress) {
	case SPT_AT_INSN:
		log->last_target = block->ip;
		log->tail = block_stretch(cache, block, mark.index);
		regs->ip = spt_stretch_ip(&log->tail, mark.index);
		stop_at_insn(cache, place, regs->ip, trapped);
		break;
	case SPT_AT_EXIT:
	case SPT_PAST_EXIT:
		edge = spt_edge(cache, block->edges + mark.index);
		if (edge->kind != SPT_EDGE_INDIRECT)
			regs->ip = edge->target;
		if (edge->jump)
			missed = block->edges + mark.index;
		log->last_target = mark.progress == SPT_AT_EXIT ? block->ip : regs->ip;
		if (mark.progress == SPT_PAST_EXIT)
			break;
		log->tail = block_stretch(cache, block, edge->nr_insns);
		log->tail.side = edge->kind == SPT_EDGE_SIDE;
		break;
	case SPT_IN_LOOKUP:
		log->last_target = regs->ip;
		missed = SPT_BY_LOOKUP;
		cache->run.miss.lane = edge ? spt_block(cache, edge->block)->lane : 0;
		break;
	}
	cache->run.miss.ip = trapped ? regs->ip : 0;
	cache->run.miss.edge = missed;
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
 * @regs: as the call returns them. They are used as by spt_cache_enter().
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

	/* A branch stack takes as long for a short log as for a long one. */
	if (cache->config.branch_stacks)
		return false;
	if (!block || block->in_place || run->nr_syscalls == SPT_MAX_SYSCALLS ||
	    !find_syscall(cache, &site) || regs->ip != site.ip + SPT_SYSCALL_INSN.len)
		return false;
	if (cache->config.mode != SPT_LOG_TALLY) {
		u64 window = cache->base + SPT_GUARD_OFFSET - run->log_start;
		u64 used = pointer - run->log_start;

		/* Twice, to leave some log: coming back now is cheaper than a fault. */
		if (used > window || window - used < 2 * SPT_SYSCALL_LOG ||
		    used % SPT_LOG_ENTRY_MIN)
			return false;
		next = run->log_start + array_index_nospec(used, window + 1) + SPT_SYSCALL_LOG;
	} else if (cache->config.countdown && spt_may_count(SPT_SYSCALL_INSN, cache->config.tally)) {
		/* The call brings the next sample nearer. */
		next += BIT(SPT_TALLY_SHIFT);
	}

	run->syscalls[run->nr_syscalls++] = (struct spt_syscall_made){
		.ip = site.ip, .log_start = run->log_start, .log_end = pointer, .time = time,
	};
	run->log_start = next;
	fill_slots(cache, regs);
	regs->gpr[SPT_LOG_REG] = next;
	regs->ip = spt_code_address(cache, block->code);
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
		spt_flow_retire(flow, SPT_SYSCALL_INSN, made->ip, 0, SPT_MODE_64);
		spt_flow_resume(flow, made->ip + SPT_SYSCALL_INSN.len, SPT_MODE_64, made->time);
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
		struct place place = place_at(cache, regs->ip - trapped - spt_code_address(cache, 0));

		departure = SPT_LEFT_INSIDE;
		cache->profile.in_cold_code = !trapped && place.block && place.block->cold;
		pointer = leave_inside(cache, regs, place, trapped, &log);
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
