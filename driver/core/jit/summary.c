// SPDX-License-Identifier: GPL-2.0
/* Works out once, at translation, what the path to an exit means to the sinks. */
#include "format.h"

static void add_counts(struct spt_summary *exit, struct spt_block_insn insn)
{
	unsigned int bits;

	for (bits = spt_insn_counts(insn); bits; bits &= bits - 1)
		exit->counts[__builtin_ctz(bits)]++;
}

static void add_tnt(struct spt_summary *exit, bool taken)
{
	exit->tnt = exit->tnt << 1 | taken;
	exit->nr_tnt++;
}

static void add_call(const struct spt_cache *cache, struct spt_summary *exit, u64 return_ip)
{
	if (!cache->config.retcomp || WARN_ON_ONCE(exit->nr_calls == SPT_MAX_OPEN_CALLS))
		return;
	exit->ops |= SPT_EXIT_CALLS;
	exit->calls[exit->nr_calls++] = return_ip;
	if (exit->nr_calls > exit->deepest)
		exit->deepest = exit->nr_calls;
}

/* The same decisions as spt_enc_retire(), ahead of time, for instruction @i. */
static void add_branch(const struct spt_cache *cache, struct spt_summary *exit,
		       const struct spt_slice *slice, unsigned int i)
{
	struct spt_block_insn insn = spt_slice_insn(slice, i);
	u64 after = spt_slice_ip(slice, i) + insn.len;
	bool last = i == slice->nr - 1;

	switch (insn.transfer) {
	case SPT_FLOW_NOT_TAKEN:
	case SPT_FLOW_TAKEN:
		add_tnt(exit, insn.transfer == SPT_FLOW_TAKEN);
		break;
	case SPT_FLOW_CALL:
		/* To a decoder, a call to the next instruction is a mere jump. */
		if (spt_slice_next(slice, i) != after)
			add_call(cache, exit, after);
		else if (last)
			exit->last = SPT_FLOW_JUMP;
		break;
	case SPT_FLOW_CALL_INDIRECT:
		add_call(cache, exit, after);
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
static void find_open_calls(struct spt_summary *exit, const struct spt_slice *slice)
{
	unsigned int i, nr = 0;

	for (i = 0; i < slice->nr; i++) {
		struct spt_block_insn insn = slice->insns[i];
		s64 to = spt_slice_next(slice, i) - slice->ip;
		bool last = i == slice->nr - 1;
		bool calls = insn.transfer == SPT_FLOW_CALL_INDIRECT ||
			     (insn.transfer == SPT_FLOW_CALL && to != insn.offset + insn.len);

		if (calls && !WARN_ON_ONCE(nr == SPT_MAX_OPEN_CALLS)) {
			exit->open[nr] = (struct spt_open_call){ insn.offset, to };
			exit->open_len[nr++] = insn.len | (last ? SPT_OPEN_CALL_IS_LAST : 0);
		} else if (insn.transfer == SPT_FLOW_RETURN && !last && !WARN_ON_ONCE(!nr)) {
			exit->open_len[--nr] = 0;
		}
	}
}

static void lay_out_entry(const struct spt_cache_config *config, struct spt_summary *exit)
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

/* Add a summary for @edge to the tier of its @block. */
struct spt_summary *spt_summarize(struct spt_cache *cache, const struct spt_block *block,
				  const struct spt_edge *edge, bool timed)
{
	struct spt_array *summaries = &cache->tiers[block->tier].summaries;
	struct spt_summary *exit = (struct spt_summary *)summaries->items + summaries->nr++;
	const struct spt_slice slice = spt_edge_slice(cache, block, edge);
	const struct spt_cache_config *config = &cache->config;
	unsigned int i;

	*exit = (struct spt_summary){
		.ip = block->ip,
		.nr_insns = slice.nr,
		.traced = block->traced,
		.insns = block->insns,
		.target = slice.next,
		.side = slice.side,
		/* A ring takes a target from SPT_TARGET_REG, which a guard does not set. */
		.indirect = edge->kind == SPT_EDGE_INDIRECT ||
			    (edge->kind == SPT_EDGE_PREDICTED && !config->ring),
		.syscall = edge->kind == SPT_EDGE_SYSCALL,
		.tier = block->tier,
		.block = edge->block,
		.timed = timed,
	};
	for (i = 0; i < slice.nr; i++) {
		struct spt_block_insn insn = spt_slice_insn(&slice, i);

		if (cache->format.sees_all)
			add_counts(exit, insn);
		exit->transfers |= BIT(insn.transfer);
		exit->last = insn.transfer;
		if (block->traced && insn.transfer != SPT_FLOW_NONE)
			add_branch(cache, exit, &slice, i);
	}
	if (config->call_stacks && !cache->format.packets)
		find_open_calls(exit, &slice);
	lay_out_entry(config, exit);
	return exit;
}
