// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <intel-pt.h>
#include <softpt/softpt.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "program.h"
#include "trial.h"

/* Small, so that two threads fit a low limit on locked memory. */
#define DATA_SIZE	(4 * KIB)
#define AUX_SIZE	(32 * KIB)
#define TRACE_CONFIG	(SOFTPT_PT | SOFTPT_BRANCH | SOFTPT_TSC)
#define PERIOD		97
#define MIN_TIMED_NS	10000000
#define TIMED_RUNS	3

#define fail(trial, ...) ((trial)->fault = (trial)->fault ?: format(__VA_ARGS__))

static const struct {
	enum softpt_event event;
	const char *name;
} counters[] = {
	{ SOFTPT_INSTRUCTIONS, "instructions" },
	{ SOFTPT_BRANCHES, "branches" },
	{ SOFTPT_BRANCHES_TAKEN, "branches-taken" },
	{ SOFTPT_CONDITIONAL_BRANCHES, "conditional-branches" },
	{ SOFTPT_CALLS, "calls" },
	{ SOFTPT_RETURNS, "returns" },
	{ SOFTPT_INDIRECT_BRANCHES, "indirect-branches" },
	{ SOFTPT_LOADS, "loads" },
	{ SOFTPT_STORES, "stores" },
	{ SOFTPT_GAPS, "gaps" },
	{ SOFTPT_FALLBACKS, "fallbacks" },	/* last, as it has no known answer */
};

/* The events of one run, and what it should retire. */
struct watch {
	struct trial *trial;
	int fds[ARRAY_SIZE(counters)];	/* a group */
	size_t nr;
	struct softpt_ring *ring;
	struct path path;
	struct softpt_code code;	/* what the decoder has of the generated code */
};

static struct perf_event_attr attr_for(const struct trial *trial, u32 pmu, u64 config)
{
	struct perf_event_attr attr;

	softpt_event_init(&attr, sizeof(attr), pmu, config | trial->engine);
	return attr;
}

static bool add_event(struct watch *watch, struct perf_event_attr attr)
{
	int fd;

	attr.disabled = !watch->nr;
	attr.pinned = !watch->nr;
	fd = softpt_event_open(&attr, 0, -1, watch->nr ? watch->fds[0] : -1);
	if (fd < 0)
		fail(watch->trial, "cannot open the event: %s", softpt_strerror(fd));
	else
		watch->fds[watch->nr++] = fd;
	return fd >= 0;
}

static bool add_ring(struct watch *watch, size_t aux_size, u64 flags)
{
	struct softpt_ring_opts opts = { sizeof(opts), DATA_SIZE, aux_size, flags };
	int err = softpt_ring_open(watch->fds[0], &opts, &watch->ring);

	if (err)
		fail(watch->trial, "cannot map the buffers: %s", softpt_strerror(err));
	return !err;
}

static void end_watch(struct watch *watch)
{
	softpt_ring_close(watch->ring);
	while (watch->nr)
		close(watch->fds[--watch->nr]);
	free(watch->path.steps.at);
}

static void run(struct watch *watch, u64 turns)
{
	if (!program_run(watch->nr ? watch->fds[0] : -1, turns, watch->trial->page))
		fail(watch->trial, "the program has computed a wrong result");
}

static struct watch begin_watch(struct trial *trial, u64 turns)
{
	return (struct watch){ .trial = trial, .path = program_path(turns, trial->page) };
}

static bool is_in(u64 address, const u8 *start, size_t size)
{
	return address - (u64)start < size;
}

/* In a form that means the same in every run. */
static char *name_of(const struct trial *trial, u64 address)
{
	if (is_in(address, trial->page, PROGRAM_PAGE_SIZE))
		return format("generated+%#llx", address - (u64)trial->page);
	if (is_in(address, program_text, program_text_end - program_text))
		return format("program+%#llx", address - (u64)program_text);
	return format("%#llx", address);
}

static void expect_address(struct watch *watch, size_t index, u64 address)
{
	struct trial *trial = watch->trial;

	if (index >= watch->path.steps.len)
		fail(trial, "goes on past the end, to %s", name_of(trial, address));
	else if (address != watch->path.steps.at[index].address)
		fail(trial, "instruction %zu is at %s, not %s", index + 1, name_of(trial, address),
		     name_of(trial, watch->path.steps.at[index].address));
}

static void expect_number(struct trial *trial, const char *what, u64 expected, u64 seen)
{
	if (seen != expected)
		fail(trial, "%llu %s, not %llu", seen, what, expected);
}

/* Generated code comes only from what the driver has sent. */
static int read_code(u8 *to, size_t size, const struct pt_asid *asid, uint64_t ip, void *context)
{
	const struct softpt_code *code = &((struct watch *)context)->code;
	const u8 *from = (const u8 *)ip, *end = program_text_end;

	if (code->address && ip - code->address < sizeof(code->bytes)) {
		from = code->bytes + (ip - code->address);
		end = code->bytes + sizeof(code->bytes);
	} else if (!is_in(ip, program_text, program_text_end - program_text)) {
		return -pte_nomap;
	}
	size = min_u64(size, end - from);
	memcpy(to, from, size);
	return size;
}

/* Applies the records up to @tsc, of which a packet has 56 bits. @next is the one read ahead. */
static void take_code(struct watch *watch, int pipe, struct softpt_code *next, u64 tsc)
{
	while (next->address || read(pipe, next, sizeof(*next)) == sizeof(*next)) {
		if ((s64)((next->tsc - tsc) << 8) > 0)
			return;
		if (next->address == (u64)watch->trial->page)
			watch->code = *next;
		next->address = 0;
	}
}

/* With libipt, so that no mistake of ours can cancel one of the driver's. */
static void judge_trace(struct watch *watch, int pipe)
{
	struct softpt_code next = {};
	struct pt_insn_decoder *decoder;
	struct pt_config config;
	struct iovec parts[2];
	size_t size = softpt_ring_peek(watch->ring, parts, NULL), count = 0;
	int status;

	pt_config_init(&config);
	config.begin = parts[0].iov_base;
	config.end = config.begin + size;
	decoder = must(pt_insn_alloc_decoder(&config));
	pt_image_set_callback(pt_insn_get_image(decoder), read_code, watch);
	for (status = pt_insn_sync_forward(decoder); status >= 0 && !watch->trial->fault;) {
		struct pt_event event = {};
		struct pt_insn insn = {};

		if (!(status & pts_event_pending)) {
			status = pt_insn_next(decoder, &insn, sizeof(insn));
			if (insn.iclass != ptic_error)
				expect_address(watch, count++, insn.ip);
			continue;
		}
		status = pt_insn_event(decoder, &event, sizeof(event));
		if (status >= 0 && event.type == ptev_enabled)
			take_code(watch, pipe, &next, event.tsc);
		if (event.type == ptev_overflow)
			fail(watch->trial, "a gap after %zu instructions", count);
	}
	if (status < 0 && status != -pte_eos)
		fail(watch->trial, "after %zu instructions: %s", count, pt_errstr(-status));
	expect_number(watch->trial, "instructions", watch->path.steps.len, count);
	pt_insn_free_decoder(decoder);
}

void trial_trace(struct trial *trial, u64 turns)
{
	struct perf_event_attr attr = attr_for(trial, trial->trace_pmu, TRACE_CONFIG | SOFTPT_CODE);
	struct watch watch;
	int ends[2];

	if (pipe2(ends, O_NONBLOCK)) {
		fail(trial, "cannot make a pipe: %m");
		return;
	}
	attr.config1 = ends[1];
	watch = begin_watch(trial, turns);
	if (add_event(&watch, attr) && add_ring(&watch, AUX_SIZE, 0)) {
		run(&watch, turns);
		judge_trace(&watch, ends[0]);
	}
	end_watch(&watch);
	close(ends[0]);
	close(ends[1]);
}

static u64 read_count(struct watch *watch, size_t index)
{
	u64 count = 0;

	if (read(watch->fds[index], &count, sizeof(count)) != sizeof(count))
		fail(watch->trial, "the CPU had no place for the counters; stop some others");
	return count;
}

static void judge_counts(struct watch *watch)
{
	size_t fallbacks = ARRAY_SIZE(counters) - 1;

	/* From the end, since a gap would explain the rest. */
	for (size_t i = fallbacks; i--;) {
		u64 expected = 0;

		if (counters[i].event < SOFTPT_GAPS)
			vector_each(step, &watch->path.steps)
				expected += step->events >> counters[i].event & 1;
		expect_number(watch->trial, counters[i].name, expected, read_count(watch, i));
	}
	watch->trial->stepped = read_count(watch, fallbacks) > watch->path.steps.len / 2;
}

void trial_count(struct trial *trial, u64 turns)
{
	struct watch watch = begin_watch(trial, turns);

	while (watch.nr < ARRAY_SIZE(counters) &&
	       add_event(&watch, attr_for(trial, trial->count_pmu, counters[watch.nr].event)))
		;
	if (watch.nr == ARRAY_SIZE(counters)) {
		run(&watch, turns);
		judge_counts(&watch);
	}
	end_watch(&watch);
}

static void judge_samples(struct watch *watch)
{
	u64 words[DATA_SIZE / sizeof(u64)];
	ssize_t size = softpt_ring_read(watch->ring, words, sizeof(words));
	const struct perf_event_header *header;
	size_t count = 0;

	for (ssize_t at = 0; at < size / 8; at += header->size / 8) {
		header = (const void *)&words[at];
		if (header->type == PERF_RECORD_SAMPLE)
			expect_address(watch, ++count * PERIOD - 1, words[at + 1]);
	}
	expect_number(watch->trial, "samples", watch->path.steps.len / PERIOD, count);
}

void trial_sample(struct trial *trial, u64 turns)
{
	struct perf_event_attr attr = attr_for(trial, trial->count_pmu, SOFTPT_INSTRUCTIONS);
	struct watch watch = begin_watch(trial, turns);

	attr.sample_period = PERIOD;
	attr.sample_type = PERF_SAMPLE_IP;
	if (add_event(&watch, attr) && add_ring(&watch, 0, 0)) {
		run(&watch, turns);
		judge_samples(&watch);
	}
	end_watch(&watch);
}

static u64 cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Adds the run's length to @instructions. */
static u64 time_run(struct watch *watch, u64 turns, u64 *instructions)
{
	u64 start;

	*instructions += program_length(turns);
	start = cpu_time();
	run(watch, turns);
	return cpu_time() - start;
}

/*
 * The runs grow until their fixed cost, of translating and of the signal, is a small part. Only
 * the fastest of a size counts, since a hypervisor's other work can pass for this thread's time.
 */
static double time_turn(struct watch *watch, u64 *instructions)
{
	u64 fixed = UINT64_MAX;

	for (u64 turns = 1; !watch->trial->fault; turns *= 4) {
		u64 best = UINT64_MAX;
		bool enough = true;

		for (int i = 0; enough && i < TIMED_RUNS; i++) {
			best = min_u64(best, time_run(watch, turns, instructions));
			fixed = min_u64(fixed, best);
			enough = best >= MIN_TIMED_NS + 3 * fixed;
		}
		if (enough)
			return (double)(best - fixed) / turns;
	}
	return 0;
}

double trial_time_unwatched(struct trial *trial)
{
	return time_turn(&(struct watch){ .trial = trial }, &(u64){ 0 });
}

double trial_time_traced(struct trial *trial)
{
	struct watch watch = { .trial = trial };
	double ns = 0;

	if (add_event(&watch, attr_for(trial, trial->trace_pmu, TRACE_CONFIG)) &&
	    add_ring(&watch, 2 * AUX_SIZE, SOFTPT_RING_SNAPSHOT))
		ns = time_turn(&watch, &(u64){ 0 });
	end_watch(&watch);
	return ns;
}

double trial_time_counted(struct trial *trial)
{
	struct watch watch = { .trial = trial };
	u64 instructions = 0;
	double ns = 0;

	if (add_event(&watch, attr_for(trial, trial->count_pmu, SOFTPT_INSTRUCTIONS))) {
		ns = time_turn(&watch, &instructions);
		expect_number(trial, "instructions", instructions, read_count(&watch, 0));
	}
	end_watch(&watch);
	return ns;
}
