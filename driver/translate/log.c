// SPDX-License-Identifier: GPL-2.0
/*
 * Turns the log into packets and counts. The program can write the log, even
 * while we read it: a forged entry must yield no more than a wrong trace.
 */
#include "../trace/encoder.h"
#include "block.h"

/* The most bytes of trace that one byte of log can turn into. */
#define GROWTH_PLAIN	2
#define GROWTH_WORST	16

struct reader {
	const u8 *pos;
	const u8 *end;
	const u8 *exits;
	u32 mask;
};

static __always_inline const struct spt_exit *peek_exit(const struct reader *r)
{
	return (const void *)(r->exits + (READ_ONCE(*(const u32 *)r->pos) & r->mask));
}

static __always_inline bool entry_fits(const struct reader *r, const struct spt_exit *exit)
{
	return r->pos + SPT_ENTRY_MIN + exit->extra <= r->end;
}

static __always_inline u64 peek_u64(const u8 *pos)
{
	u64 value;

	__builtin_memcpy(&value, pos, sizeof(value));
	return value;
}

/* The log does not say where the decoder is, until an entry is replayed. */
static void seek(struct spt_encoder *enc, u64 ip)
{
	enc->ip = ip;
	spt_enc_resume(enc, ip, SPT_MODE_64);
}

/*
 * Give the encoder the steps one by one. A time belongs to the last of them: all
 * before it happened earlier, perhaps before a clock reading of the program's.
 */
static void replay(struct spt_cache *cache, const struct spt_block *block, unsigned int nr_steps,
		   bool side, u64 next, u64 time, struct spt_encoder *enc)
{
	const struct spt_step *steps = spt_steps(cache, block);
	unsigned int i = cache->skip;

	cache->skip = 0;
	if (!block->traced || i >= nr_steps) {
		if (time)
			spt_enc_time(enc, time, true);
		return;
	}

	seek(enc, block->ip + steps[i].offset);
	for (; i < nr_steps - 1; i++)
		spt_enc_retire(enc, steps[i].insn, block->ip + steps[i + 1].offset, SPT_MODE_64);
	if (time)
		spt_enc_time(enc, time, steps[i].insn.transfer == SPT_FLOW_NONE);
	spt_enc_retire(enc, side ? spt_other_way(steps[i].insn) : steps[i].insn, next, SPT_MODE_64);
}

static bool replay_entry(struct spt_cache *cache, struct reader *r, struct spt_encoder *enc)
{
	const struct spt_exit *exit = peek_exit(r);
	u64 time = 0, next = exit->target;

	if (!entry_fits(r, exit) || !spt_enc_room(enc))
		return false;

	r->pos += SPT_ENTRY_MIN;
	if (exit->ops & SPT_EXIT_TIME)
		time = peek_u64(r->pos);
	r->pos += exit->extra;
	if (exit->ops & SPT_EXIT_TARGET)
		next = peek_u64(r->pos - sizeof(u64));

	replay(cache, spt_block(cache, exit->block), exit->nr_steps, exit->side, next, time, enc);
	return true;
}

/* The hot loop: encode entries from their summaries, up to one that needs a replay. */
static __always_inline void encode_summaries(struct reader *reader, struct spt_encoder *enc,
					     bool filtered)
{
	const u8 *limit = enc->psb_at < enc->end ? enc->psb_at : enc->end;
	struct spt_stream s = enc->stream;
	struct reader r = *reader;

	/* Stopping short of the end saves a check that each entry fits. */
	r.end -= SPT_ENTRY_MAX;
	while (r.pos <= r.end && s.pos < limit) {
		const struct spt_exit *exit = peek_exit(&r);
		unsigned int ops = exit->ops;
		u64 target;

		if (likely(!ops)) {
			spt_put_tnt(&s, exit->tnt, exit->nr_tnt);
			r.pos += SPT_ENTRY_MIN;
			continue;
		}

		target = peek_u64(r.pos + SPT_ENTRY_MIN);
		if (unlikely(ops & SPT_EXIT_REPLAY))
			break;
		if (filtered && ops & SPT_EXIT_TARGET &&
		    spt_ranges_zone(enc->ranges, target) != SPT_ZONE_TRACED)
			break;

		spt_put_tnt(&s, exit->tnt, exit->nr_tnt);
		if (ops & SPT_EXIT_CALL) {
			spt_push_return(&s, enc->returns, exit->calls[0]);
			if (ops & SPT_EXIT_SECOND_CALL)
				spt_push_return(&s, enc->returns, exit->calls[1]);
		}
		if (ops & SPT_EXIT_RETURN)
			spt_put_return(&s, enc->returns, target);
		else if (ops & SPT_EXIT_JUMP)
			spt_put_ip(&s, SPT_PKT_TIP, target);
		r.pos += SPT_ENTRY_MIN + exit->extra;
	}
	enc->stream = s;
	reader->pos = r.pos;
}

static bool encode(struct spt_cache *cache, struct reader r, struct spt_encoder *enc)
{
	bool filtered = spt_ranges_filter(enc->ranges);

	/* The first entry is always replayed: the thread may have resumed in mid-block. */
	while (r.pos < r.end) {
		if (!replay_entry(cache, &r, enc))
			return false;
		if (enc->on && filtered)
			encode_summaries(&r, enc, true);
		else if (enc->on)
			encode_summaries(&r, enc, false);
	}
	return true;
}

static void count(struct reader r, struct spt_flow *flow)
{
	u64 sums[SPT_NR_COUNTS / SPT_LANES] = {};
	unsigned int i;

	while (r.pos < r.end) {
		const struct spt_exit *exit = peek_exit(&r);

		sums[0] += exit->counts[0];
		sums[1] += exit->counts[1];
		sums[2] += exit->counts[2];
		r.pos += SPT_ENTRY_MIN;
		/* A branch, so that the next load does not wait for this one. */
		if (flow->enc)
			r.pos += exit->extra;
	}
	for (i = 0; i < SPT_NR_COUNTS; i++)
		flow->counts[i] += sums[i / SPT_LANES] >> (i % SPT_LANES * SPT_LANE_BITS) &
				   (BIT_ULL(SPT_LANE_BITS) - 1);
}

/* Report the entries before @pointer. Returns false if the log makes no sense. */
bool spt_log_drain(struct spt_cache *cache, u64 pointer, struct spt_flow *flow)
{
	u64 start = cache->log_start - (cache->base + SPT_LOG_OFFSET);
	u64 size = pointer - cache->log_start;
	struct reader r;

	if (cache->config.tally != SPT_NO_TALLY) {
		flow->counts[cache->config.tally] += size;
		return true;
	}
	if (size > SPT_LOG_SIZE - start || size % SPT_ENTRY_MIN)
		return false;

	r.pos = cache->log + start;
	r.end = r.pos + array_index_nospec(size, SPT_LOG_SIZE - start + 1);
	r.exits = cache->exits.items;
	r.mask = (cache->exits.capacity - 1) * sizeof(struct spt_exit);
	if (cache->config.count)
		count(r, flow);
	return !flow->enc || encode(cache, r, flow->enc);
}

/* Report steps of @block that have retired but are not in the log. */
void spt_log_unfinished(struct spt_cache *cache, const struct spt_block *block,
			unsigned int nr_steps, bool side, u64 next, struct spt_flow *flow)
{
	const struct spt_step *steps = spt_steps(cache, block);
	unsigned int i;

	for (i = 0; i < nr_steps && flow->wanted; i++)
		spt_flow_count(flow, side && i == nr_steps - 1 ? spt_other_way(steps[i].insn) :
								 steps[i].insn);
	if (flow->enc)
		replay(cache, block, nr_steps, side, next, 0, flow->enc);
}

bool spt_cache_log_full(const struct spt_cache *cache, u64 address, u64 r11)
{
	return address - (cache->base + SPT_GUARD_OFFSET) < SPT_ENTRY_MAX &&
	       address - r11 < SPT_ENTRY_MAX;
}

u32 spt_cache_window(const struct spt_cache_config *config, size_t room, const u64 *budget)
{
	static const u8 most_in_a_block[SPT_NR_COUNTS] = {
		/* One more for the SYSCALL that it may lead to. */
		[SPT_COUNT_INSTRUCTIONS]	= SPT_MAX_STEPS + 1,
		[SPT_COUNT_BRANCHES]		= SPT_MAX_STEPS,
		[SPT_COUNT_TAKEN]		= SPT_MAX_STEPS,
		[SPT_COUNT_CONDITIONAL]		= SPT_MAX_CONDITIONALS,
		[SPT_COUNT_CALLS]		= SPT_MAX_CALLS,
		[SPT_COUNT_RETURNS]		= 1,
		[SPT_COUNT_INDIRECT]		= 1,
		[SPT_COUNT_LOADS]		= SPT_MAX_STEPS,
		[SPT_COUNT_STORES]		= SPT_MAX_STEPS,
	};
	bool plain = !config->fine_time && !spt_ranges_filter(&config->ranges);
	u64 entries = SPT_LOG_SIZE / SPT_ENTRY_MIN;
	unsigned int i;

	if (config->trace) {
		room /= plain ? GROWTH_PLAIN : GROWTH_WORST;
		if (room / SPT_ENTRY_MIN < entries)
			entries = room / SPT_ENTRY_MIN;
	}
	for (i = 0; i < SPT_NR_COUNTS && config->count; i++) {
		u64 blocks;

		if (budget[i] > (entries + 1) * most_in_a_block[i])
			continue;
		/* The block that finds the log full has run too. */
		blocks = budget[i] ? (budget[i] - 1) / most_in_a_block[i] : 0;
		entries = blocks ? blocks - 1 : 0;
	}
	if (config->trace && entries * SPT_ENTRY_MIN < SPT_ENTRY_MAX)
		return 0;
	return entries * SPT_ENTRY_MIN;
}
