// SPDX-License-Identifier: GPL-2.0
/*
 * Turns the log into packets and counts. The program can write the log, even
 * while we read it: a forged entry must yield no more than a wrong trace.
 */
#include "../pt/encoder.h"
#include "block.h"

/* The most bytes of trace that one byte of log can turn into. */
#define GROWTH_PLAIN	4
#define GROWTH_WORST	16

/* So many entries cannot overflow a 16-bit sum of counts. */
#define COUNT_BATCH	(0xffff / SPT_MAX_STEPS)
#define EVEN_BYTES	0x00ff00ff00ff00ffULL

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

static bool replay_entry(struct spt_cache *cache, struct spt_log_reader *r, u64 last_target,
			 struct spt_encoder *enc)
{
	const struct spt_exit *exit = spt_log_peek(r);
	u64 time = 0, next = exit->target;

	if (r->pos + SPT_ENTRY_MIN + exit->extra > r->end || !spt_enc_room(enc))
		return false;

	r->pos += SPT_ENTRY_MIN;
	if (exit->timed)
		time = spt_log_word(r->pos);
	r->pos += exit->extra;
	if (exit->has_target)
		next = spt_log_word(r->pos - sizeof(u64));
	else if (exit->indirect)
		next = r->pos < r->end ? spt_log_peek(r)->ip : last_target;

	replay(cache, spt_block(cache, exit->block), exit->nr_steps, exit->side, next, time, enc);
	return true;
}

static bool encode(struct spt_cache *cache, struct spt_log_reader r, u64 last_target,
		   struct spt_encoder *enc)
{
	/* The first entry is always replayed: the thread may have resumed in mid-block. */
	while (r.pos < r.end) {
		if (!replay_entry(cache, &r, last_target, enc))
			return false;
		if (enc->on)
			spt_log_encode_summaries(&r, enc);
	}
	return true;
}

/* Sums the first eight counts of some entries in the 16-bit lanes of two words. */
static void count_batch(struct spt_log_reader *reader, struct spt_flow *flow)
{
	struct spt_log_reader r = *reader;
	u64 even = 0, odd = 0, ninth = 0;
	unsigned int i;

	for (i = 0; i < COUNT_BATCH && r.pos < r.end; i++) {
		const struct spt_exit *exit = spt_log_peek(&r);
		u64 counts = spt_log_word(exit->counts);

		even += counts & EVEN_BYTES;
		odd += counts >> 8 & EVEN_BYTES;
		ninth += exit->counts[8];
		r.pos += SPT_ENTRY_MIN;
		/* A branch, so that the next load does not wait for this one. */
		if (flow->enc)
			r.pos += exit->extra;
	}
	for (i = 0; i < 8; i++)
		flow->counts[i] += (u16)((i % 2 ? odd : even) >> (i / 2 * 16));
	flow->counts[8] += ninth;
	reader->pos = r.pos;
}

static void count(struct spt_log_reader r, struct spt_flow *flow)
{
	_Static_assert(SPT_NR_COUNTS == 9, "two words and a ninth sum hold them all");

	while (r.pos < r.end)
		count_batch(&r, flow);
}

/*
 * Report the entries before @pointer. If the last one is an indirect exit, it led
 * to @last_target. Returns false if the log makes no sense.
 */
bool spt_log_drain(struct spt_cache *cache, u64 pointer, u64 last_target, struct spt_flow *flow)
{
	u64 start = cache->log_start - (cache->base + SPT_LOG_OFFSET);
	u64 size = pointer - cache->log_start;
	struct spt_log_reader r;

	if (cache->config.tally != SPT_NO_TALLY) {
		flow->counts[cache->config.tally] += size;
		spt_profile_tally(cache, size);
		return true;
	}
	if (size > SPT_LOG_SIZE - start || size % SPT_ENTRY_MIN)
		return false;

	r.pos = cache->log + start;
	r.end = r.pos + array_index_nospec(size, SPT_LOG_SIZE - start + 1);
	r.exits = cache->exits.items;
	r.mask = (cache->exits.capacity - 1) * sizeof(struct spt_exit);
	spt_profile_log(cache, r);
	if (cache->config.count)
		count(r, flow);
	return !flow->enc || encode(cache, r, last_target, flow->enc);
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
		[SPT_COUNT_CONDITIONAL]		= SPT_MAX_SIDES,
		[SPT_COUNT_CALLS]		= SPT_MAX_CALLS,
		[SPT_COUNT_RETURNS]		= SPT_MAX_CALLS + 1,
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
