// SPDX-License-Identifier: GPL-2.0
/* Works out once, at translation, what each log entry will mean. */
#include "block.h"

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
		.insns = cache->insns.nr,
		.nr_insns = path->nr,
		.in_place = spt_path_in_place(path),
		.checked = path->checked,
		.traced = path->traced,
		.cold = path->cold,
		.sequel = path->sequel,
		.entry = path->entry,
		.lane = spt_lane_for(cache, path->ip),
	};

	insns = spt_block_insns(cache, block);
	for (i = 0; i < path->nr; i++) {
		const struct spt_path_insn *orig = &path->insns[i];

		insns[i].offset = orig->ip - path->ip;
		insns[i].insn = spt_flow_classify(&orig->insn, orig->taken);
	}
	/*
	 * One more says where the path ends, for a mark after the last instruction. After a
	 * far-reaching jump the offset is cut short, but the mark there names the edge instead.
	 */
	insns[i].offset = path->end_ip - path->ip;
	cache->insns.nr += path->nr + 1;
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

/* The same decisions as spt_enc_retire(), ahead of time. @last: it leads to the exit. */
static void add_branch(const struct spt_cache *cache, struct spt_exit *exit,
		       const struct spt_block_insn *at, struct spt_retired insn, bool last)
{
	s32 after = at->offset + insn.len;

	switch (insn.transfer) {
	case SPT_FLOW_NOT_TAKEN:
	case SPT_FLOW_TAKEN:
		add_tnt(exit, insn.transfer == SPT_FLOW_TAKEN);
		break;
	case SPT_FLOW_CALL:
		/* To a decoder, a call to the next instruction is a mere jump. */
		if (at[1].offset != after)
			add_call(cache, exit, exit->ip + after);
		else if (last)
			exit->last = SPT_FLOW_JUMP;
		break;
	case SPT_FLOW_CALL_INDIRECT:
		add_call(cache, exit, exit->ip + after);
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
		if (last && exit->indirect)
			exit->ops |= SPT_EXIT_RETURN;
		else if (!WARN_ON_ONCE(!exit->nr_calls))
			exit->nr_calls--;
		break;
	}
}

/* A return that is not the last instruction goes back to a call on the path. */
static void find_open_calls(struct spt_exit *exit, const struct spt_block_insn *insns)
{
	unsigned int i, nr = 0;

	for (i = 0; i < exit->nr_insns; i++) {
		struct spt_open_call call = { insns[i].offset, insns[i + 1].offset };
		struct spt_retired insn = insns[i].insn;
		bool last = i == exit->nr_insns - 1;
		bool calls = insn.transfer == SPT_FLOW_CALL_INDIRECT ||
			     (insn.transfer == SPT_FLOW_CALL && call.to != call.from + insn.len);

		if (calls && !WARN_ON_ONCE(nr == SPT_MAX_OPEN_CALLS)) {
			exit->open[nr] = call;
			exit->open_len[nr++] = insn.len | (last ? SPT_OPEN_CALL_IS_LAST : 0);
		} else if (insn.transfer == SPT_FLOW_RETURN && !last && !WARN_ON_ONCE(!nr)) {
			exit->open_len[--nr] = 0;
		}
	}
}

static bool needs_time(const struct spt_cache_config *config, const struct spt_edge *edge,
		       bool traced)
{
	if (!config->time)
		return false;
	if (traced && (config->time == SPT_TIME_FINE || edge->kind == SPT_EDGE_SYSCALL))
		return true;
	/* The trace must agree with each clock reading that the program takes. */
	return edge->after_clock;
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

static u64 make_word(struct spt_cache *cache, struct spt_exit *exit, enum spt_tip tip)
{
	u64 word;

	if (cache->config.mode != SPT_LOG_STRINGS)
		return spt_counts_pack(exit) | spt_branches_pack(exit->transfers);

	word = spt_string_make(exit, tip);
	/* One for a system call is the last in its log. Any other stands for many strings. */
	if (word & SPT_STRING_SLOW && !exit->syscall) {
		exit->extra = SPT_LOG_ENTRY_MAX - SPT_LOG_ENTRY_MIN;
		cache->nr_slow++;
	}
	return word;
}

static void add_word(struct spt_cache *cache, u64 word)
{
	((u64 *)cache->words.items)[cache->words.nr++] = word;
}

/**
 * spt_summarize_landing() - make an exit that has no instructions, and a string of just a TIP
 * @cache: with room reserved
 * @block: that the landing leads to
 * @tip: the kind of TIP
 *
 * Context: Under spt_cache_translate().
 * Return: the exit.
 */
struct spt_exit *spt_summarize_landing(struct spt_cache *cache, const struct spt_block *block,
				       enum spt_tip tip)
{
	struct spt_exit *exit = spt_exit(cache, cache->exits.nr++);

	*exit = (struct spt_exit){
		.ip = block->ip,
		.traced = true,
		.target = block->ip,
		.cold = block->cold,
	};
	add_word(cache, make_word(cache, exit, tip));
	return exit;
}

/**
 * spt_summarize_exit() - give an edge its exit
 * @cache: with room reserved
 * @edge: one that has none
 *
 * Context: Under spt_cache_translate().
 * Return: the exit.
 */
struct spt_exit *spt_summarize_exit(struct spt_cache *cache, struct spt_edge *edge)
{
	const struct spt_cache_config *config = &cache->config;
	const struct spt_block *block = spt_block(cache, edge->block);
	const struct spt_block_insn *insns = spt_block_insns(cache, block);
	struct spt_exit *exit = spt_exit(cache, cache->exits.nr++);
	u32 index = edge - spt_edge(cache, 0);
	bool counted = spt_config_sees_all(config);
	unsigned int i;

	edge->exit = cache->exits.nr;
	*exit = (struct spt_exit){
		.ip = block->ip,
		.nr_insns = edge->nr_insns,
		.traced = block->traced,
		.insns = block->insns,
		.target = edge->target,
		.side = edge->kind == SPT_EDGE_SIDE,
		.indirect = edge->kind == SPT_EDGE_INDIRECT ||
			    (edge->kind == SPT_EDGE_PREDICTED && !config->ring),
		.syscall = edge->kind == SPT_EDGE_SYSCALL,
		.cold = block->cold,
		.timed = needs_time(config, edge, block->traced),
	};
	if (exit->indirect)
		exit->edge = index;
	/* The code cannot count the use that has trapped. */
	if (cache->profile.counts_exits && spt_missed_way(cache, edge->target).edge == index)
		exit->hits = 1;

	for (i = 0; i < edge->nr_insns; i++) {
		struct spt_retired insn = insns[i].insn;
		bool last = i == edge->nr_insns - 1;

		if (last && exit->side)
			insn = spt_other_way(insn);
		if (counted)
			add_counts(exit, insn);
		exit->transfers |= BIT(insn.transfer);
		if (last)
			exit->last = insn.transfer;
		if (block->traced && insn.transfer != SPT_FLOW_NONE)
			add_branch(cache, exit, &insns[i], insn, last);
	}

	if (config->call_stacks && !spt_config_has_packets(config))
		find_open_calls(exit, insns);
	lay_out_entry(config, exit);
	add_word(cache,
		 make_word(cache, exit, block->entry & SPT_ENTRY_TIP ? SPT_TIP_NEAR : SPT_TIP_NONE));
	return exit;
}
