// SPDX-License-Identifier: GPL-2.0
/* libipt must find in the encoder's packets just the random walk that went in. */
#include <intel-pt.h>

#include "random_flow.h"
#include "pt/internal.h"
#include "unit.h"

#define STEPS		3000
#define CTC_RATIO	64
#define CBR		24

/* What a walk has besides branches. */
enum {
	INTERRUPTS	= BIT(0),
	GAPS		= BIT(1),
	FILTERS		= BIT(2),
	STOPS		= BIT(3),
	TIME		= BIT(4),
};

static struct {
	unsigned int features;
	struct walk walk;
	struct spt_ranges ranges;
	struct spt_encoder enc;
	u8 trace[STEPS * 128];
	u64 now;
	bool stopped;

	struct { u64 ip; enum spt_mode mode; } path[STEPS];
	u64 writes[STEPS];		/* PTWRITE's payloads */
	u64 interrupts[STEPS + 1];	/* their times */
	size_t nr_path, nr_writes, nr_interrupts;
} run;

static void add_range(enum spt_zone zone, unsigned int longest)
{
	const struct flow_region *region = &random_of(run.walk.regions);
	u64 first = region->starts[random_below(FLOW_INSNS)];

	run.ranges.range[run.ranges.nr].first = first;
	run.ranges.range[run.ranges.nr].last = first + random_below(longest);
	run.ranges.range[run.ranges.nr++].zone = zone;
	run.ranges.selective |= zone == SPT_ZONE_TRACED;
}

static void start(unsigned int features)
{
	bool timed = features & TIME;
	struct spt_enc_config config = {
		.psb_bytes = one_in(2) ? 2048 : 64 << random_below(10),
		.ctc_num = CTC_RATIO, .ctc_den = 1, .cbr = CBR,
		.mtc_period = 3 * random_below(4), .cyc_thresh = random_below(8),
		.branches = true, .retcomp = !one_in(4), .fup_on_ptw = one_in(2),
		.tsc = timed, .mtc = timed && one_in(2), .cyc = timed && one_in(2),
	};

	memset(&run, 0, sizeof(run));
	run.features = features;
	run.now = 1 + random_below(1ULL << 50);
	walk_start(&run.walk);
	for (int i = features & FILTERS ? 1 + random_below(SPT_MAX_RANGES - 1) : 0; i; i--)
		add_range(SPT_ZONE_TRACED, 200);
	if (features & STOPS)
		add_range(SPT_ZONE_STOP, 4);
	spt_enc_init(&run.enc, &config, &run.ranges);
	spt_enc_set_output(&run.enc, run.trace, sizeof(run.trace) - SPT_ENC_SLACK);
	spt_enc_time(&run.enc, run.now, true);
}

static bool in_range(enum spt_zone zone, u64 ip)
{
	for (u32 i = 0; i < run.ranges.nr; i++)
		if (run.ranges.range[i].zone == zone && run.ranges.range[i].first <= ip &&
		    ip <= run.ranges.range[i].last)
			return true;
	return false;
}

static void interrupt(void)
{
	if (run.enc.on)
		run.interrupts[run.nr_interrupts++] = run.now;
	(one_in(4) ? spt_enc_switch : spt_enc_interrupt)(&run.enc);
}

/* Between two instructions, the kernel does what it does. */
static void disturb(void)
{
	if ((run.features & TIME) && one_in(4)) {
		run.now += random_below(1 << random_below(24));
		spt_enc_time(&run.enc, run.now, one_in(8));
	}
	if ((run.features & GAPS) && one_in(300)) {
		spt_enc_gap(&run.enc);
		run.walk.ip = walk_any_ip(&run.walk);
	}
	if ((run.features & INTERRUPTS) && one_in(40)) {
		interrupt();
		if (one_in(4))
			run.walk.ip = walk_any_ip(&run.walk);
	}
	if (run.stopped && one_in(20)) {
		spt_enc_interrupt(&run.enc);
		spt_enc_take_stop(&run.enc);
		run.stopped = false;
	}
}

static void step(void)
{
	enum spt_mode mode = run.walk.mode;
	u64 ip = run.walk.ip, payload = (u32)random_u64();
	struct spt_retired retired;
	struct spt_insn insn;

	spt_enc_resume(&run.enc, ip, mode);
	retired = walk_step(&run.walk, &insn);
	if (insn.class == SPT_PTWRITE)
		spt_enc_ptwrite(&run.enc, ip, payload, one_in(2) ? 4 : 8);
	spt_enc_retire(&run.enc, retired.transfer, ip + insn.len, run.walk.ip, run.walk.mode);

	run.stopped |= in_range(SPT_ZONE_STOP, ip);
	if (!run.stopped && (!run.ranges.selective || in_range(SPT_ZONE_TRACED, ip))) {
		run.path[run.nr_path].ip = ip;
		run.path[run.nr_path++].mode = mode;
		if (insn.class == SPT_PTWRITE)
			run.writes[run.nr_writes++] = payload;
	}
	if (retired.transfer != SPT_FLOW_KERNEL)
		run.stopped |= in_range(SPT_ZONE_STOP, run.walk.ip);
}

static int read_code(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t ip, void *p)
{
	return walk_read(&run.walk, ip, bytes, size) ?: -pte_nomap;
}

static struct pt_insn_decoder *new_decoder(void)
{
	struct pt_insn_decoder *decoder;
	struct pt_config config;

	pt_config_init(&config);
	config.begin = run.trace;
	config.end = spt_enc_position(&run.enc);
	config.cpuid_0x15_eax = 1;
	config.cpuid_0x15_ebx = CTC_RATIO;
	config.mtc_freq = run.enc.config.mtc_period;
	config.nom_freq = CBR;
	decoder = pt_insn_alloc_decoder(&config);
	pt_image_set_callback(pt_insn_get_image(decoder), read_code, NULL);
	return decoder;
}

/*
 * TSC packets may be 2048 ticks apart. Given both CYC and MTC, libipt rescales
 * the first by the second, wrongly where 256 periods pass with no time point.
 */
static void check_time(const struct pt_event *event, u64 time)
{
	const struct spt_enc_config *config = &run.enc.config;
	u64 slack = !config->cyc ? 2048 : config->mtc ? ~0ULL : BIT(config->cyc_thresh);

	expect(event->has_tsc && time - event->tsc <= slack,
	       "an interrupt is %lld ticks early (mtc %d, cyc %d)", time - event->tsc,
	       run.enc.config.mtc, run.enc.config.cyc);
}

static void decode_and_compare(void)
{
	struct pt_insn_decoder *decoder = new_decoder();
	int status = pt_insn_sync_forward(decoder);
	size_t insns = 0, writes = 0, interrupts = 0;

	while (status >= 0 && !unit_failed()) {
		struct pt_event event;
		struct pt_insn insn = {};

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			if (status >= 0 && event.type == ptev_ptwrite)
				expect(event.variant.ptwrite.payload == run.writes[writes++],
				       "the PTW after instruction %zu differs", insns);
			/* With filters or gaps, these are not all interrupts. */
			if (status >= 0 && event.type == ptev_async_disabled &&
			    run.features == (TIME | INTERRUPTS))
				check_time(&event, run.interrupts[interrupts++]);
			continue;
		}
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		if (insn.iclass == ptic_error)
			continue;
		expect(insns < run.nr_path && insn.ip == run.path[insns].ip &&
		       (insn.mode == ptem_64bit) == (run.path[insns].mode == SPT_MODE_64),
		       "instruction %zu is %#lx, not %#llx", insns, insn.ip, run.path[insns].ip);
		insns++;
	}
	expect(status == -pte_eos && insns == run.nr_path && writes == run.nr_writes,
	       "'%s' after %zu of %zu instructions and %zu of %zu PTWs",
	       pt_errstr(pt_errcode(status)), insns, run.nr_path, writes, run.nr_writes);
	pt_insn_free_decoder(decoder);
}

static void round_trip(unsigned int features)
{
	for (unsigned long left = unit_rounds(150); left && !unit_failed(); left--) {
		start(features);
		for (int i = 0; i < STEPS; i++) {
			disturb();
			step();
		}
		interrupt();
		if (run.nr_path)
			decode_and_compare();
	}
}

#define ROUND_TRIP(name, features) \
	static void name(void) \
	{ \
		round_trip(features); \
	}

ROUND_TRIP(branches_and_mode_switches_decode, 0)
ROUND_TRIP(interrupts_and_signals_decode, INTERRUPTS)
ROUND_TRIP(decoding_goes_on_after_a_gap, GAPS)
ROUND_TRIP(filters_keep_just_their_ranges, FILTERS)
ROUND_TRIP(a_stop_range_ends_the_trace, STOPS)
ROUND_TRIP(time_packets_give_the_time, TIME | INTERRUPTS)
ROUND_TRIP(all_of_it_decodes_together, INTERRUPTS | GAPS | FILTERS | STOPS | TIME)

/* The size of the trace of one PTWRITE, with or without an engine that reports all else. */
static size_t ptwrite_without_branches(bool with_engine)
{
	const struct spt_enc_config config = { .psb_bytes = 2048, .tsc = true };
	const struct spt_retired jump = { .len = 2, .transfer = SPT_FLOW_JUMP_INDIRECT };
	struct spt_flow flow = {};

	memset(&run, 0, sizeof(run));
	spt_enc_open(&run.enc, &config, &run.ranges);
	spt_enc_set_output(&run.enc, run.trace, sizeof(run.trace) - SPT_ENC_SLACK);
	spt_flow_add(&flow, &run.enc.sink);
	spt_flow_resume(&flow, 0x1000, SPT_MODE_64, 10000);
	if (with_engine) {
		spt_flow_time(&flow, 20000, true);
		spt_flow_retire(&flow, jump, 0x1000, 0x2000, SPT_MODE_64);
	}
	spt_flow_ptwrite(&flow, 0x2000, 0x12345678, 4, 30000);
	if (with_engine)
		spt_flow_interrupt(&flow, 40000);
	expect(!memcmp(spt_enc_position(&run.enc) - 4, "\x78\x56\x34\x12", 4), "no PTW at the end");
	return spt_enc_position(&run.enc) - run.trace;
}

static void an_engine_adds_nothing_to_a_trace_without_branches(void)
{
	expect(ptwrite_without_branches(true) == ptwrite_without_branches(false), "it grew");
}

static void opening_a_stream_that_was_cut_off_says_so(void)
{
	struct spt_enc_config config;

	start(0);
	config = run.enc.config;
	spt_enc_resume(&run.enc, run.walk.ip, SPT_MODE_64);
	spt_enc_switch(&run.enc);
	expect(!spt_enc_open(&run.enc, &config, &run.ranges), "a stream that was ended is cut off");

	spt_enc_resume(&run.enc, run.walk.ip, SPT_MODE_64);
	expect(spt_enc_open(&run.enc, &config, &run.ranges), "a stream in mid-flow is whole");
	spt_enc_set_output(&run.enc, run.trace, sizeof(run.trace) - SPT_ENC_SLACK);
	spt_enc_resume(&run.enc, run.walk.ip, SPT_MODE_64);
	expect(memmem(run.trace, spt_enc_position(&run.enc) - run.trace, "\x02\xf3", 2), "no OVF");
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(branches_and_mode_switches_decode),
		UNIT_TEST(interrupts_and_signals_decode),
		UNIT_TEST(decoding_goes_on_after_a_gap),
		UNIT_TEST(filters_keep_just_their_ranges),
		UNIT_TEST(a_stop_range_ends_the_trace),
		UNIT_TEST(time_packets_give_the_time),
		UNIT_TEST(all_of_it_decodes_together),
		UNIT_TEST(an_engine_adds_nothing_to_a_trace_without_branches),
		UNIT_TEST(opening_a_stream_that_was_cut_off_says_so),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
