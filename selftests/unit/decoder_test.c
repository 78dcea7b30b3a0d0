// SPDX-License-Identifier: GPL-2.0
/* The report's decoder must find what libipt finds, and survive any input. */
#include "decode/decoder.h"
#include "hardware_trace.h"
#include "libipt_flow.h"
#include "pt/internal.h"
#include "unit.h"

#define STEPS		2000
#define MAX_PATH	(1 << 22)
#define CTC_RATIO	64
#define CBR		24

enum { INTERRUPTS = 1, GAPS = 2, FILTERS = 4, TIME = 8 };

/* What a decoder has found: instructions with their modes, and interrupts with their times. */
struct path {
	struct { u64 ip, tsc; u8 bits; } steps[MAX_PATH];
	size_t len;
	u64 instructions, errors;
};

static struct walk walk;
static struct trace_rates rates = { CTC_RATIO, 1, 0, CBR };
static bool rescaled;		/* libipt corrects CYC by MTC, and forgets its rate at an OVF */
static u8 trace[STEPS * 128];
static size_t trace_size;
static struct path ours, theirs;
static struct path truth;	/* the times of interrupts, where there are no others */
static u64 slack;		/* by which the trace may be off */

static void add_step(struct path *path, u64 ip, u8 bits, u64 tsc)
{
	if (path->len < MAX_PATH)
		path->steps[path->len++] = (typeof(*path->steps)){ ip, tsc, bits };
}

static void choose_filters(struct spt_ranges *ranges)
{
	ranges->selective = true;
	for (ranges->nr = 0; ranges->nr < SPT_MAX_RANGES; ranges->nr++) {
		u64 first = random_of(walk.regions).starts[random_below(FLOW_INSNS)];

		ranges->range[ranges->nr].first = first;
		ranges->range[ranges->nr].last = first + random_below(200);
		ranges->range[ranges->nr].zone = SPT_ZONE_TRACED;
	}
}

static void disturb(struct spt_encoder *enc, unsigned int features)
{
	if ((features & TIME) && one_in(4))
		spt_enc_time(enc, enc->clock.now + random_below(1 << random_below(24)), one_in(8));
	if ((features & GAPS) && one_in(300)) {
		spt_enc_gap(enc);
		walk.ip = walk_any_ip(&walk);
	}
	if ((features & INTERRUPTS) && one_in(40)) {
		if (enc->on && features == (INTERRUPTS | TIME))
			add_step(&truth, walk.ip, 0, enc->clock.now);
		(one_in(4) ? spt_enc_switch : spt_enc_interrupt)(enc);
		walk.ip = one_in(4) ? walk_any_ip(&walk) : walk.ip;
	}
}

static void write_as_driver(unsigned int features)
{
	static struct spt_encoder enc;
	bool timed = features & TIME;
	struct spt_enc_config config = {
		.psb_bytes = 64 << random_below(8), .ctc_num = CTC_RATIO, .ctc_den = 1, .cbr = CBR,
		.mtc_period = 3 * random_below(4), .cyc_thresh = random_below(8),
		.branches = true, .retcomp = !one_in(4), .fup_on_ptw = one_in(2),
		.tsc = timed, .mtc = timed && one_in(2), .cyc = timed && one_in(2),
	};
	struct spt_ranges ranges = {};

	walk_start(&walk);
	if (features & FILTERS)
		choose_filters(&ranges);
	rates.mtc_period = config.mtc_period;
	rescaled = config.cyc && (config.mtc || (features & GAPS));
	slack = config.cyc ? BIT(config.cyc_thresh) : 2048;
	truth.len = 0;
	spt_enc_init(&enc, &config, &ranges);
	spt_enc_set_output(&enc, trace, sizeof(trace) - SPT_ENC_SLACK);
	spt_enc_time(&enc, 1 + random_below(1ULL << 50), true);
	for (int i = 0; i < STEPS; i++) {
		struct spt_retired retired;
		struct spt_insn insn;
		u64 ip;

		disturb(&enc, features);
		ip = walk.ip;
		spt_enc_resume(&enc, ip, walk.mode);
		retired = walk_step(&walk, &insn);
		if (insn.class == SPT_PTWRITE)
			spt_enc_ptwrite(&enc, ip, random_u64(), one_in(2) ? 4 : 8);
		spt_enc_retire(&enc, retired.transfer, ip + insn.len, walk.ip, walk.mode);
	}
	spt_enc_interrupt(&enc);
	trace_size = spt_enc_position(&enc) - trace;
}

static void write_as_hardware(unsigned int features)
{
	walk_start(&walk);
	rescaled = true;
	truth.len = 0;
	trace_size = hardware_trace(&walk, STEPS, trace, sizeof(trace));
}

static int read_for_libipt(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t ip,
			   void *unused)
{
	return walk_read(&walk, ip, bytes, size) ?: -pte_nomap;
}

static void take_instruction(const struct pt_insn *insn, void *path)
{
	add_step(path, insn->ip, insn->mode == ptem_64bit ? 64 : 32, 0);
}

static void take_event(const struct pt_event *event, void *path)
{
	if (event->type == ptev_async_disabled)
		add_step(path, event->variant.async_disabled.at, 0, event->tsc);
	else if (event->type == ptev_async_branch)
		add_step(path, event->variant.async_branch.from, 0, event->tsc);
}

static void decode_with_libipt(void)
{
	const struct libipt_client client = { read_for_libipt, take_instruction, take_event };
	struct pt_config config;
	int status;

	pt_config_init(&config);
	config.begin = trace;
	config.end = trace + trace_size;
	config.cpuid_0x15_eax = rates.ctc_ticks;
	config.cpuid_0x15_ebx = rates.tsc_ticks;
	config.mtc_freq = rates.mtc_period;
	config.nom_freq = rates.nonturbo_ratio;
	theirs.len = 0;
	status = libipt_decode(&config, &client, &theirs);
	expect(status == -pte_eos, "libipt says '%s'", pt_errstr(pt_errcode(status)));
}

/* Each region is a binary and has two functions.  The decoder only compares such pointers. */
static struct blocks blocks;

static struct block *read_block(struct graph *graph, u64 address, u8 bits, bool *entry)
{
	u8 code[BLOCK_MAX_SIZE];
	size_t size = walk_read(&walk, address, code, sizeof(code));
	union draft draft = { .block = { .offset = address, .bits = bits } };
	struct block *block = &draft.block;

	block->function = (void *)(address >> 7 | 1);
	while (block_append(block, code + block->size, size - block->size))
		if (block->end != BLOCK_FALLS || block->instructions == BLOCK_MAX_INSTRUCTIONS)
			break;
	return block->instructions ? block_keep(graph->blocks, block) : NULL;
}

static void take_runs(struct runs *runs, struct run *first)
{
	for (const struct run *run = first; run < runs->next; run++) {
		const struct block *block = run->last->block;
		u64 ip = run->last->address;

		ours.instructions += run->instructions;
		for (int i = 0; runs->detail == RUNS_SINGLE && i < block->instructions; i++) {
			add_step(&ours, ip, block->bits, 0);
			ip += block->lengths[i];
		}
	}
	runs->next = first;
}

/* The input comes in small pieces, each in memory of its own, and the runs have little room. */
static void decode(enum run_detail detail)
{
	size_t room = 1 + random_below(1 << random_below(8)), most = 1 << random_below(12), fed = 0;
	struct run *queue = calloc(room, sizeof(*queue));
	struct runs runs = { .next = queue, .end = queue + room, .detail = detail };
	u8 *input = calloc(1, DECODER_SLACK);
	struct decoder decoder;
	struct graph graph;

	graph_init(&graph, &blocks, read_block);
	decoder_start(&decoder, &rates);
	decoder.pos = input;
	decoder.end = input;
	ours.len = 0;
	ours.instructions = 0;
	ours.errors = 0;
	for (;;) {
		enum event event = decoder_next(&decoder, decoder.on ? &graph : NULL, &runs);
		size_t kept = decoder.end - decoder.pos;

		take_runs(&runs, queue);
		ours.errors += event >= EVENT_NO_CODE;
		if (event == EVENT_INTERRUPT)
			add_step(&ours, decoder.event_ip, 0, decoder.tsc);
		if (one_in(50))
			graph_forget(&graph, walk_any_ip(&walk), one_in(2) ? ~0ULL : 1ULL << 32);
		if (event != EVENT_NEED_INPUT)
			continue;
		free(input);
		if (fed == trace_size)
			break;
		kept += min_u64(1 + random_below(most), trace_size - fed);
		fed += kept - (decoder.end - decoder.pos);
		input = malloc(kept + DECODER_SLACK);
		memcpy(input, trace + fed - kept, kept);
		random_fill(input + kept, DECODER_SLACK);
		decoder.pos = input;
		decoder.end = input + kept;
	}
	graph_release(&graph);
	free(queue);
}

/* The counts must add up to the instructions, and leave no trace for the next round. */
static void check_counts(u64 instructions)
{
	u64 counted = 0;

	for_each_block(block, &blocks) {
		counted += block->runs * block->instructions;
		block->runs = 0;
	}
	expect(counted == instructions && ours.instructions == instructions,
	       "%llu instructions counted and %llu in runs, not %llu", counted, ours.instructions,
	       instructions);
}

static void check_times(void)
{
	for (size_t i = 0, seen = 0; i < ours.len && seen < truth.len && !unit_failed(); i++) {
		if (ours.steps[i].bits)
			continue;
		expect(truth.steps[seen].tsc - ours.steps[i].tsc + slack <= 2 * slack,
		       "interrupt %zu is at %llu, not %llu", seen, ours.steps[i].tsc,
		       truth.steps[seen].tsc);
		seen++;
	}
}

static void compare(void)
{
	u64 instructions;

	decode_with_libipt();
	decode(RUNS_SINGLE);
	for (size_t i = 0; i < min_u64(ours.len, theirs.len) && !unit_failed(); i++)
		expect(ours.steps[i].ip == theirs.steps[i].ip &&
		       ours.steps[i].bits == theirs.steps[i].bits &&
		       (rescaled || ours.steps[i].tsc == theirs.steps[i].tsc),
		       "step %zu is %#llx/%u at %llu, and for libipt %#llx/%u at %llu", i,
		       ours.steps[i].ip, ours.steps[i].bits, ours.steps[i].tsc, theirs.steps[i].ip,
		       theirs.steps[i].bits, theirs.steps[i].tsc);
	expect(ours.len == theirs.len && !ours.errors, "%zu steps and %llu errors; libipt has %zu",
	       ours.len, ours.errors, theirs.len);
	check_times();

	instructions = ours.instructions;
	decode(RUNS_LONG);
	expect(ours.instructions == instructions, "long runs have %llu instructions, not %llu",
	       ours.instructions, instructions);
	if (one_in(8)) {
		decode(RUNS_COUNTED);
		check_counts(instructions);
	}
}

#define AGREEMENT(name, write, features) \
	static void name(void) \
	{ \
		for (unsigned long left = unit_rounds(60); left && !unit_failed(); left--) { \
			write(features); \
			if (trace_size) \
				compare(); \
		} \
	}

AGREEMENT(branches_and_modes_agree, write_as_driver, 0)
AGREEMENT(interrupts_and_their_times_agree, write_as_driver, INTERRUPTS | TIME)
AGREEMENT(gaps_and_filters_agree, write_as_driver, INTERRUPTS | TIME | GAPS | FILTERS)
AGREEMENT(packets_that_only_hardware_writes_agree, write_as_hardware, 0)

static void spoil(void)
{
	size_t at = random_below(trace_size), size = min_u64(1 + random_below(24), trace_size - at);

	if (one_in(3))
		trace[at] ^= 1 << random_below(8);
	else if (one_in(2))
		random_fill(trace + at, size);
	else
		memmove(trace + at, trace + random_below(trace_size - size + 1), size);
}

/* The sanitizers judge this one, and so does the clock. */
static void damage_does_no_harm(void)
{
	u64 errors = 0, instructions = 0;

	for (unsigned long left = unit_rounds(300); left; left--) {
		(one_in(2) ? write_as_hardware : write_as_driver)(random_below(2 * TIME));
		for (int i = 1 << random_below(6); i && trace_size; i--)
			spoil();
		decode(one_in(2) ? RUNS_SINGLE : RUNS_LONG);
		errors += ours.errors;
		instructions += ours.instructions;
	}
	expect(errors > 100 && instructions > 100 * STEPS, "only %llu errors and %llu instructions",
	       errors, instructions);
}

static void a_loop_that_needs_no_trace_ends(void)
{
	static const u8 enable_then_tnt[] = PSB "\2\43\121\300\377\100\0\6\0";

	walk_start(&walk);
	memcpy(walk.regions[0].bytes, "\353\376", 2);
	trace_size = sizeof(enable_then_tnt);
	memcpy(trace, enable_then_tnt, trace_size);
	decode(RUNS_LONG);
	expect(ours.errors == 1 && ours.instructions, "%llu errors", ours.errors);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(branches_and_modes_agree),
		UNIT_TEST(interrupts_and_their_times_agree),
		UNIT_TEST(gaps_and_filters_agree),
		UNIT_TEST(packets_that_only_hardware_writes_agree),
		UNIT_TEST(damage_does_no_harm),
		UNIT_TEST(a_loop_that_needs_no_trace_ends),
	};

	if (!getenv("LONG"))
		setenv("SEED", "1", 0);
	return unit_run(tests, ARRAY_SIZE(tests));
}
