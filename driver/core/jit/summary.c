// SPDX-License-Identifier: GPL-2.0
/* Works out once, at translation, what each log entry will mean. */
#include "block.h"

static void cover_bytes(struct spt_block *block, u64 ip, unsigned int len)
{
	if (ip < block->first)
		block->first = ip;
	if (ip + len - 1 > block->last)
		block->last = ip + len - 1;
}

/**
 * spt_summarize_path() - start a block, and record its instructions
 * @cache: with room reserved for the largest block
 * @block: set in full, but for its code
 * @path: from spt_path_choose()
 *
 * Context: Under spt_cache_translate().
 */
void spt_summarize_path(struct spt_cache *cache, struct spt_block *block,
			const struct spt_path *path)
{
	struct spt_block_insn *insns;
	unsigned int i;

	*block = (struct spt_block){
		.ip = path->ip,
		.first = path->ip,
		.last = path->ip,
		.insns = cache->insns.nr,
		.marks = cache->marks.nr,
		.exits = cache->exits.nr,
		.nr_insns = path->nr,
		.in_place = spt_path_in_place(path),
		.checked = path->checked,
		.traced = path->traced,
	};

	insns = spt_block_insns(cache, block);
	for (i = 0; i < path->nr; i++) {
		const struct spt_path_insn *orig = &path->insns[i];

		insns[i].offset = orig->ip - path->ip;
		insns[i].insn = spt_flow_classify(&orig->insn, orig->taken);
		cover_bytes(block, orig->ip, orig->insn.len);
	}
	/*
	 * One more says where the path ends, for a mark after the last instruction. After a
	 * far-reaching jump the offset is cut short, but the mark there names the exit instead.
	 */
	insns[i].offset = path->end_ip - path->ip;
	cache->insns.nr += path->nr + 1;

	if (path->end == SPT_END_SYSCALL)
		cover_bytes(block, path->end_ip, 2);
	if (block->in_place)
		cover_bytes(block, path->ip, SPT_INSN_MAX);
}

static void add_counts(struct spt_exit *exit, struct spt_retired insn)
{
	unsigned int bits;

	for (bits = insn.counts; bits; bits &= bits - 1)
		exit->counts[__builtin_ctz(bits)]++;
}

static void add_tnt(struct spt_exit *exit, bool taken)
{
	exit->tnt = exit->tnt << 1 | taken;
	exit->nr_tnt++;
}

static void add_call(const struct spt_cache *cache, struct spt_exit *exit, u64 return_ip)
{
	if (!cache->config.retcomp || WARN_ON_ONCE(exit->nr_calls == SPT_MAX_OPEN_CALLS))
		return;
	exit->ops |= SPT_EXIT_CALLS;
	exit->calls[exit->nr_calls++] = return_ip;
	if (exit->nr_calls > exit->deepest)
		exit->deepest = exit->nr_calls;
}

/* The same decisions as spt_enc_retire(), ahead of time. @leaves: its target is not known. */
static void add_branch(const struct spt_cache *cache, struct spt_exit *exit,
		       const struct spt_path_insn *orig, struct spt_retired insn, bool leaves)
{
	switch (insn.transfer) {
	case SPT_FLOW_NOT_TAKEN:
	case SPT_FLOW_TAKEN:
		add_tnt(exit, insn.transfer == SPT_FLOW_TAKEN);
		break;
	case SPT_FLOW_CALL:
		/* To a decoder, a call to the next instruction is a mere jump. */
		if (orig->insn.imm)
			add_call(cache, exit, orig->ip + insn.len);
		else
			exit->last = SPT_FLOW_JUMP;
		break;
	case SPT_FLOW_CALL_INDIRECT:
		add_call(cache, exit, orig->ip + insn.len);
		fallthrough;
	case SPT_FLOW_JUMP_INDIRECT:
		exit->ops |= SPT_EXIT_JUMP;
		break;
	case SPT_FLOW_RETURN:
		if (!cache->config.retcomp) {
			exit->ops |= SPT_EXIT_JUMP;
			break;
		}
		add_tnt(exit, true);
		if (leaves)
			exit->ops |= SPT_EXIT_RETURN;
		else if (!WARN_ON_ONCE(!exit->nr_calls))
			exit->nr_calls--;
		break;
	}
}

static bool needs_time(const struct spt_cache_config *config, const struct spt_path *path,
		       bool side)
{
	if (!config->time)
		return false;
	if (path->traced &&
	    (config->time == SPT_TIME_FINE || (!side && path->end == SPT_END_SYSCALL)))
		return true;
	/* The trace must agree with each clock reading that the program takes. */
	return !side && path->nr && path->insns[path->nr - 1].insn.class == SPT_RDTSC;
}

static void lay_out_entry(const struct spt_cache_config *config, struct spt_exit *exit)
{
	bool leaves_filters = exit->traced && !exit->indirect &&
			      spt_ranges_zone(&config->ranges, exit->target) != SPT_ZONE_TRACED;

	exit->has_target = exit->indirect && exit->traced && spt_ranges_filter(&config->ranges);
	exit->extra = (exit->timed + exit->has_target) * sizeof(u64);
	if (exit->timed || leaves_filters || !exit->traced)
		exit->ops |= SPT_EXIT_SLOW;
	/* The window is sized for the usual entry, so these rare and slow ones pay in space. */
	if (leaves_filters || (exit->timed && config->time == SPT_TIME_COARSE))
		exit->extra = SPT_LOG_ENTRY_FULL - SPT_LOG_ENTRY_MIN;
}

static u64 make_word(struct spt_cache *cache, struct spt_exit *exit)
{
	u64 word;

	if (cache->config.mode != SPT_LOG_STRINGS)
		return spt_counts_pack(exit);

	word = spt_string_make(&cache->scratch->regions, exit);
	/* One for a system call is the last in its log. Any other stands for many strings. */
	if (word & SPT_STRING_SLOW && !exit->syscall) {
		exit->extra = SPT_LOG_ENTRY_MAX - SPT_LOG_ENTRY_MIN;
		cache->nr_slow++;
	}
	return word;
}

static u64 side_target(const struct spt_path_insn *branch)
{
	return branch->ip + branch->insn.len + (branch->taken ? 0 : branch->insn.imm);
}

static s64 popped_by(const struct spt_insn *branch)
{
	if (branch->class == SPT_RET)
		return sizeof(u64) + branch->imm;
	return branch->class == SPT_CALL_INDIRECT ? -(s64)sizeof(u64) : 0;
}

/**
 * spt_summarize_exit() - add an exit to the newest block
 * @cache: with room reserved for SPT_MAX_EXITS exits of this block
 * @block: the block
 * @path: its instructions
 * @nr_insns: how many of them retire on the way to the exit
 * @side: the last of those leaves the path; else this is the end of the path
 *
 * Context: Under spt_cache_translate().
 * Return: the exit, whose jump the emitter sets.
 */
struct spt_exit *spt_summarize_exit(struct spt_cache *cache, const struct spt_block *block,
				    const struct spt_path *path, unsigned int nr_insns, bool side)
{
	const struct spt_cache_config *config = &cache->config;
	struct spt_exit *exit = spt_exit(cache, cache->exits.nr++);
	const struct spt_block_insn *insns = spt_block_insns(cache, block);
	unsigned int i;

	exit->ip = path->ip;
	exit->traced = path->traced;
	exit->insns = block->insns;
	exit->syscall = !side && path->end == SPT_END_SYSCALL;
	exit->nr_insns = nr_insns;
	exit->indirect = side ? path->insns[nr_insns - 1].insn.class == SPT_RET :
				path->end == SPT_END_INDIRECT;
	exit->side = side && !exit->indirect;
	if (exit->indirect)
		exit->popped = popped_by(&path->insns[nr_insns - 1].insn);
	else
		exit->target = side ? side_target(&path->insns[nr_insns - 1]) : path->end_ip;

	for (i = 0; i < nr_insns; i++) {
		struct spt_retired insn = insns[i].insn;
		bool last = i == nr_insns - 1;

		if (last && exit->side)
			insn = spt_other_way(insn);
		if (spt_config_sees_all(config))
			add_counts(exit, insn);
		exit->last = insn.transfer;
		if (path->traced && insn.transfer != SPT_FLOW_NONE)
			add_branch(cache, exit, &path->insns[i], insn, last && exit->indirect);
	}

	exit->timed = needs_time(config, path, side);
	lay_out_entry(config, exit);
	((u64 *)cache->words.items)[cache->words.nr++] = make_word(cache, exit);
	return exit;
}
