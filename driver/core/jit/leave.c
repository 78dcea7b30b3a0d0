// SPDX-License-Identifier: GPL-2.0
/* Gets native state back from any instruction in the cache, and reports what has retired. */
#include "format.h"
#include "profile.h"
#include "run.h"

/* A log that is drained from summaries takes about so many times as long. */
#define SUMMARY_COST	8
/* About so many instructions take as long as a byte of log. */
#define TALLY_PER_WORK	4

/* One call of spt_cache_leave(). */
struct leave_state {
	struct spt_cache *cache;
	struct spt_context *context;
	struct spt_regs *regs;
	struct spt_position *position;
	bool trapped;
	struct spt_log log;
};

static void open_log(struct leave_state *d)
{
	const struct spt_cache *cache = d->cache;
	const struct spt_run *run = &d->context->run;
	struct spt_log *log = &d->log;
	unsigned int i;

	log->cache = cache;
	log->packets = cache->format.packets;
	for (i = 0; i < SPT_NR_TIERS; i++) {
		const struct spt_tier *tier = &cache->tiers[i];
		struct spt_exit_table *table = &log->tables[i];

		table->words = cache->format.has_words ? tier->words.items : NULL;
		table->summaries = tier->summaries.items;
		table->insns = tier->insns.items;
		/* In this order, as spt_tier_publish() has the opposite. */
		table->nr = spt_array_published(&tier->exits);
		table->mask = (roundup_pow_of_two(table->nr) - 1) << SPT_NAME_SHIFT;
		table->nr_summaries = spt_array_published(&tier->summaries);
	}
	if (run->resumed_at) {
		const struct spt_block *block = spt_block_at(cache, run->resumed_block);

		/* If that block logs nothing, the next one that does must be reported in full. */
		if (block->traced || cache->format.sees_all)
			log->resumed = spt_block_slice(cache, block, run->resumed_at);
	}
}

static void set_position(struct leave_state *d, enum spt_stop_reason reason, u64 ip,
			 const struct spt_block *block, unsigned int index)
{
	*d->position = (struct spt_position){
		.ip = ip,
		.block = block ? spt_block_ref(d->cache, block) : 0,
		.index = index,
		.reason = reason,
	};
}

/* Returns the log pointer. */
static u64 restore_regs(struct leave_state *d, struct spt_mark mark)
{
	const struct spt_slots *slots = spt_slots(d->context);
	unsigned int borrowed = spt_mark_borrowed(mark);
	u64 pointer = d->regs->gpr[SPT_LOG_REG];

	if (mark.log_reg != SPT_LOG_REG_OURS)
		pointer = READ_ONCE(slots->log);
	if (mark.log_reg != SPT_LOG_REG_NATIVE)
		borrowed |= BIT(SPT_LOG_REG);
	for (; borrowed; borrowed &= borrowed - 1) {
		unsigned int reg = __builtin_ctz(borrowed);

		d->regs->gpr[reg] = READ_ONCE(slots->reg[reg]);
	}
	return pointer;
}

static u64 insn_ip(const struct spt_cache *cache, const struct spt_block *block, unsigned int index)
{
	if (index >= block->nr_insns)
		return spt_block_end(cache, block);
	return block->ip + spt_block_insns(cache, block)[index].offset;
}

static void stop_at_insn(struct leave_state *d, struct spt_place place)
{
	unsigned int index = place.mark.index;

	d->log.last_target = place.block->ip;
	d->log.tail = spt_block_slice(d->cache, place.block, index);
	d->regs->ip = insn_ip(d->cache, place.block, index);
	if (d->trapped && place.mark.progress == SPT_AT_CHANGE_TRAP) {
		set_position(d, SPT_STOP_CHANGED, d->regs->ip, NULL, 0);
		return;
	}
	/* The host steps the instruction that a sample may be due at. */
	if (d->trapped && place.mark.progress == SPT_AT_SAMPLE_TRAP &&
	    index < place.block->nr_insns)
		index++;
	/* Go on there, or each interrupt and each sample would make a block that starts there. */
	set_position(d, SPT_STOP_RESUMABLE, insn_ip(d->cache, place.block, index), place.block,
		     index);
}

static void stop_at_edge(struct leave_state *d, struct spt_place place)
{
	const struct spt_edge *edge = spt_block_edges(d->cache, place.block) + place.mark.index;

	d->regs->ip = edge->kind == SPT_EDGE_INDIRECT ? d->regs->gpr[SPT_TARGET_REG] :
							spt_edge_target(place.block, edge);
	d->log.last_target = d->regs->ip;
	if (place.mark.progress == SPT_AT_EXIT) {
		d->log.last_target = place.block->ip;
		d->log.tail = spt_edge_slice(d->cache, place.block, edge);
	}
	if (d->trapped)
		set_position(d, SPT_STOP_EDGE, d->regs->ip, place.block, place.mark.index);
}

/* The indirect edge that the thread is in, or by its own account has just left; or NULL. */
static const struct spt_edge *indirect_edge(struct leave_state *d, struct spt_place place)
{
	const struct spt_edge *edge = NULL;
	struct spt_block *block;
	u32 name;

	if (place.mark.progress == SPT_AT_EXIT) {
		edge = spt_block_edges(d->cache, place.block) + place.mark.index;
	} else if (place.mark.progress == SPT_IN_LOOKUP) {
		name = d->cache->format.ops->last_indirect(d->context, d->regs->gpr[SPT_LOG_REG]);
		edge = spt_exit_edge(d->cache, name, &block);
	}
	return edge && edge->kind == SPT_EDGE_INDIRECT ? edge : NULL;
}

static bool is_canonical(u64 address)
{
	return (u64)((s64)(address << 16) >> 16) == address;
}

/*
 * A branch to any other address faults at its own, as after a smashed stack. Go back before
 * it. Returns the log pointer as it was then.
 */
static u64 take_back(struct leave_state *d, const struct spt_edge *edge, struct spt_mark mark)
{
	const struct spt_block *block = spt_edge_block(d->cache, edge);
	u64 pointer = restore_regs(d, mark);

	if (mark.progress == SPT_IN_LOOKUP)
		pointer -= d->cache->format.ops->advance(d->cache, edge);
	d->log.last_target = block->ip;
	d->log.tail = spt_block_slice(d->cache, block, edge->nr_insns - 1);
	d->regs->gpr[SPT_RSP] -= (s64)edge->distance;
	d->regs->ip = insn_ip(d->cache, block, d->log.tail.nr);
	set_position(d, SPT_STOP_BAD_BRANCH, d->regs->ip, NULL, 0);
	return pointer;
}

/* Make the registers native, and put in the log how the run ended. Returns the log pointer. */
static u64 leave_inside(struct leave_state *d, struct spt_place place)
{
	const struct spt_edge *edge = indirect_edge(d, place);
	struct spt_regs *regs = d->regs;

	if (edge && !is_canonical(regs->gpr[SPT_TARGET_REG]))
		return take_back(d, edge, place.mark);

	switch (place.mark.progress) {
	case SPT_AT_EXIT:
	case SPT_PAST_EXIT:
		stop_at_edge(d, place);
		break;
	case SPT_IN_LOOKUP:
		regs->ip = regs->gpr[SPT_TARGET_REG];
		d->log.last_target = regs->ip;
		if (d->trapped)
			set_position(d, SPT_STOP_LOOKUP, regs->ip,
				     edge ? spt_edge_block(d->cache, edge) : NULL, 0);
		break;
	case SPT_PAST_LOOKUP:
		regs->ip = READ_ONCE(spt_slots(d->context)->target);
		d->log.last_target = regs->ip;
		break;
	default:
		stop_at_insn(d, place);
	}
	return restore_regs(d, place.mark);
}

static __always_inline bool find_entries(struct leave_state *d, u64 first, u64 pointer)
{
	struct spt_log *log = &d->log;

	if (!d->cache->format.ops->find_entries(d->context, first, pointer, log))
		return false;
	d->context->run.work += (u32)log->tally / TALLY_PER_WORK +
		(log->end - log->start) * (spt_log_has_words(log) ? 1 : SUMMARY_COST);
	return true;
}

/* Report the calls that spt_cache_continue() put off, each after the code that led to it. */
static bool report_syscalls(struct leave_state *d, struct spt_flow *flow)
{
	const struct spt_run *run = &d->context->run;
	const struct spt_deferred_syscall *call;

	for (call = run->syscalls; call < run->syscalls + run->nr_syscalls; call++) {
		d->log.last_target = call->ip;
		d->log.tail.next = call->ip;
		if (!find_entries(d, call->log_start, call->log_end) ||
		    !spt_flow_drain_syscall(flow, &d->log, call->time))
			return false;
		d->log.resumed.nr = 0;
	}
	return true;
}

/* The profile reads one part of a run's log. The last may well be the same each time. */
static void choose_sample(struct leave_state *d)
{
	const struct spt_run *run = &d->context->run;
	const struct spt_deferred_syscall *call;

	if (!run->nr_syscalls)
		return;
	call = &run->syscalls[spt_hash(READ_ONCE(d->cache->profile.work)) % run->nr_syscalls];
	if (call->log_end - call->log_start > (size_t)(d->log.end - d->log.start) / 4)
		d->cache->format.ops->find_entries(d->context, call->log_start, call->log_end,
						   &d->log);
}

/**
 * spt_cache_leave() - make registers native, and report all that retired in the cache
 * @cache: the one that the thread entered
 * @context: likewise
 * @regs: as the thread came to the host; not used with SPT_CAUSE_SYSCALL
 * @cause: what brought it there
 * @flow: gets the report
 * @site: set for SPT_LEFT_FOR_SYSCALL
 * @position: set
 *
 * Trusts neither @regs, the slots nor the log. In a system call the IP proves nothing: a
 * program can jump to any byte of the cache, and an exec sets an IP of another address
 * space. The registers then hold arguments that seccomp has passed, or belong to a new
 * program, so they are left alone.
 *
 * Context: A reader. With spt_cache_enter(), it takes at most SPT_MAX_LEAVE_NS.
 * Return: how the thread left. After SPT_LEFT_CORRUPT the sinks may have got any part of the
 * log, or none.
 */
enum spt_leave_result spt_cache_leave(struct spt_cache *cache, struct spt_context *context,
				      struct spt_regs *regs, enum spt_leave_cause cause,
				      struct spt_flow *flow, struct spt_syscall_site *site,
				      struct spt_position *position)
{
	struct leave_state d = { cache, context, regs, position, cause == SPT_CAUSE_TRAP };
	enum spt_leave_result result;
	bool valid, in_cold_code = false;
	u64 pointer;

	position->reason = SPT_STOP_NONE;
	open_log(&d);
	valid = report_syscalls(&d, flow);

	if (cause != SPT_CAUSE_SYSCALL && spt_cache_contains(cache, regs->ip - d.trapped)) {
		struct spt_place place = spt_place_at(cache, regs->ip - d.trapped - cache->base);

		result = SPT_LEFT_INSIDE;
		in_cold_code = !d.trapped && (!place.block || place.block->tier == SPT_COLD);
		pointer = leave_inside(&d, place);
		d.log.tail.next = regs->ip;
	} else if (spt_find_syscall(cache, context, &site->ip)) {
		result = SPT_LEFT_FOR_SYSCALL;
		site->sp = READ_ONCE(spt_slots(context)->sp);
		pointer = READ_ONCE(spt_slots(context)->log);
		d.log.last_target = site->ip;
		d.log.tail.next = site->ip;
	} else {
		return SPT_LEFT_CORRUPT;
	}

	if (!valid || !find_entries(&d, context->run.log_start, pointer) ||
	    !spt_flow_drain(flow, &d.log))
		return SPT_LEFT_CORRUPT;
	choose_sample(&d);
	spt_profile_sample(cache, context, &d.log, d.trapped, in_cold_code);
	return result;
}
