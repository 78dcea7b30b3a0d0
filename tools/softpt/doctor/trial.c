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

#define fail(trial, ...) ((trial)->mismatch = (trial)->mismatch ?: format(__VA_ARGS__))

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
struct run {
	struct trial *trial;
	int fds[ARRAY_SIZE(counters)];	/* a group */
	size_t nr;
	struct softpt_ring *ring;
	struct expected_path path;
	struct softpt_code code;	/* what the decoder has of the generated code */
};

static struct perf_event_attr attr_for(const struct trial *trial, u32 pmu, u64 config)
{
	struct perf_event_attr attr;

	softpt_event_init(&attr, sizeof(attr), pmu, config | trial->engine);
	return attr;
}

static bool add_event(struct run *run, struct perf_event_attr attr)
{
	int fd;

	attr.disabled = !run->nr;
	attr.pinned = !run->nr;
	fd = softpt_event_open(&attr, 0, -1, run->nr ? run->fds[0] : -1);
	if (fd < 0)
		fail(run->trial, "cannot open the event: %s", softpt_strerror(fd));
	else
		run->fds[run->nr++] = fd;
	return fd >= 0;
}

static bool add_ring(struct run *run, size_t aux_size, u64 flags)
{
	struct softpt_ring_opts opts = { sizeof(opts), DATA_SIZE, aux_size, flags };
	int err = softpt_ring_open(run->fds[0], &opts, &run->ring);

	if (err)
		fail(run->trial, "cannot map the buffers: %s", softpt_strerror(err));
	return !err;
}

static void end_run(struct run *run)
{
	softpt_ring_close(run->ring);
	while (run->nr)
		close(run->fds[--run->nr]);
	free(run->path.steps.at);
}

static void execute(struct run *run, u64 iterations)
{
	if (!program_run(run->nr ? run->fds[0] : -1, iterations, run->trial->page))
		fail(run->trial, "the program has computed a wrong result");
}

static struct run begin_run(struct trial *trial, u64 iterations)
{
	return (struct run){ .trial = trial, .path = program_path(iterations, trial->page) };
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

static void expect_address(struct run *run, size_t index, u64 address)
{
	struct trial *trial = run->trial;

	if (index >= run->path.steps.len)
		fail(trial, "goes on past the end, to %s", name_of(trial, address));
	else if (address != run->path.steps.at[index].address)
		fail(trial, "instruction %zu is at %s, not %s", index + 1, name_of(trial, address),
		     name_of(trial, run->path.steps.at[index].address));
}

static void expect_number(struct trial *trial, const char *what, u64 expected, u64 seen)
{
	if (seen != expected)
		fail(trial, "%llu %s, not %llu", seen, what, expected);
}

/* Generated code comes only from what the driver has sent. */
static int read_code(u8 *to, size_t size, const struct pt_asid *asid, uint64_t ip, void *context)
{
	const struct softpt_code *code = &((struct run *)context)->code;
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
static void take_code(struct run *run, int pipe, struct softpt_code *next, u64 tsc)
{
	while (next->address || read(pipe, next, sizeof(*next)) == sizeof(*next)) {
		if ((s64)((next->tsc - tsc) << 8) > 0)
			return;
		if (next->address == (u64)run->trial->page)
			run->code = *next;
		next->address = 0;
	}
}

/* With libipt, so that no mistake of ours can cancel one of the driver's. */
static void check_trace(struct run *run, int pipe)
{
	struct softpt_code next = {};
	struct pt_insn_decoder *decoder;
	struct pt_config config;
	struct iovec parts[2];
	size_t size = softpt_ring_peek(run->ring, parts, NULL), count = 0;
	int status;

	pt_config_init(&config);
	config.begin = parts[0].iov_base;
	config.end = config.begin + size;
	decoder = must(pt_insn_alloc_decoder(&config));
	pt_image_set_callback(pt_insn_get_image(decoder), read_code, run);
	for (status = pt_insn_sync_forward(decoder); status >= 0 && !run->trial->mismatch;) {
		struct pt_event event = {};
		struct pt_insn insn = {};

		if (!(status & pts_event_pending)) {
			status = pt_insn_next(decoder, &insn, sizeof(insn));
			if (insn.iclass != ptic_error)
				expect_address(run, count++, insn.ip);
			continue;
		}
		status = pt_insn_event(decoder, &event, sizeof(event));
		if (status >= 0 && event.type == ptev_enabled)
			take_code(run, pipe, &next, event.tsc);
		if (event.type == ptev_overflow)
			fail(run->trial, "a gap after %zu instructions", count);
	}
	if (status < 0 && status != -pte_eos)
		fail(run->trial, "after %zu instructions: %s", count, pt_errstr(-status));
	expect_number(run->trial, "instructions", run->path.steps.len, count);
	pt_insn_free_decoder(decoder);
}

void trial_trace(struct trial *trial, u64 iterations)
{
	struct perf_event_attr attr = attr_for(trial, trial->trace_pmu, TRACE_CONFIG | SOFTPT_CODE);
	struct run run;
	int ends[2];

	if (pipe2(ends, O_NONBLOCK)) {
		fail(trial, "cannot make a pipe: %m");
		return;
	}
	attr.config1 = ends[1];
	run = begin_run(trial, iterations);
	if (add_event(&run, attr) && add_ring(&run, AUX_SIZE, 0)) {
		execute(&run, iterations);
		check_trace(&run, ends[0]);
	}
	end_run(&run);
	close(ends[0]);
	close(ends[1]);
}

static u64 read_count(struct run *run, size_t index)
{
	u64 count = 0;

	if (read(run->fds[index], &count, sizeof(count)) != sizeof(count))
		fail(run->trial, "the CPU had no place for the counters; stop some others");
	return count;
}

static void check_counts(struct run *run)
{
	size_t fallbacks = ARRAY_SIZE(counters) - 1;

	/* From the end, since a gap would explain the rest. */
	for (size_t i = fallbacks; i--;) {
		u64 expected = 0;

		if (counters[i].event < SOFTPT_GAPS)
			vector_each(step, &run->path.steps)
				expected += step->events >> counters[i].event & 1;
		expect_number(run->trial, counters[i].name, expected, read_count(run, i));
	}
	run->trial->stepped = read_count(run, fallbacks) > run->path.steps.len / 2;
}

void trial_count(struct trial *trial, u64 iterations)
{
	struct run run = begin_run(trial, iterations);

	while (run.nr < ARRAY_SIZE(counters) &&
	       add_event(&run, attr_for(trial, trial->count_pmu, counters[run.nr].event)))
		;
	if (run.nr == ARRAY_SIZE(counters)) {
		execute(&run, iterations);
		check_counts(&run);
	}
	end_run(&run);
}

static void check_samples(struct run *run)
{
	u64 words[DATA_SIZE / sizeof(u64)];
	ssize_t size = softpt_ring_read(run->ring, words, sizeof(words));
	const struct perf_event_header *header;
	size_t count = 0;

	for (ssize_t at = 0; at < size / 8; at += header->size / 8) {
		header = (const void *)&words[at];
		if (header->type == PERF_RECORD_SAMPLE)
			expect_address(run, ++count * PERIOD - 1, words[at + 1]);
	}
	expect_number(run->trial, "samples", run->path.steps.len / PERIOD, count);
}

void trial_sample(struct trial *trial, u64 iterations)
{
	struct perf_event_attr attr = attr_for(trial, trial->count_pmu, SOFTPT_INSTRUCTIONS);
	struct run run = begin_run(trial, iterations);

	attr.sample_period = PERIOD;
	attr.sample_type = PERF_SAMPLE_IP;
	if (add_event(&run, attr) && add_ring(&run, 0, 0)) {
		execute(&run, iterations);
		check_samples(&run);
	}
	end_run(&run);
}

static u64 cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Adds the run's length to @instructions. */
static u64 time_run(struct run *run, u64 iterations, u64 *instructions)
{
	u64 start;

	*instructions += program_length(iterations);
	start = cpu_time();
	execute(run, iterations);
	return cpu_time() - start;
}

/*
 * The runs grow until their fixed cost, of translating and of the signal, is a small part. Only
 * the fastest of a size counts, since a hypervisor's other work can pass for this thread's time.
 */
static double time_iteration(struct run *run, u64 *instructions)
{
	u64 fixed = UINT64_MAX;

	for (u64 iterations = 1; !run->trial->mismatch; iterations *= 4) {
		u64 best = UINT64_MAX;
		bool enough = true;

		for (int i = 0; enough && i < TIMED_RUNS; i++) {
			best = min_u64(best, time_run(run, iterations, instructions));
			fixed = min_u64(fixed, best);
			enough = best >= MIN_TIMED_NS + 3 * fixed;
		}
		if (enough)
			return (double)(best - fixed) / iterations;
	}
	return 0;
}

double trial_time_untraced(struct trial *trial)
{
	return time_iteration(&(struct run){ .trial = trial }, &(u64){ 0 });
}

double trial_time_traced(struct trial *trial)
{
	struct run run = { .trial = trial };
	double ns = 0;

	if (add_event(&run, attr_for(trial, trial->trace_pmu, TRACE_CONFIG)) &&
	    add_ring(&run, 2 * AUX_SIZE, SOFTPT_RING_SNAPSHOT))
		ns = time_iteration(&run, &(u64){ 0 });
	end_run(&run);
	return ns;
}

double trial_time_counted(struct trial *trial)
{
	struct run run = { .trial = trial };
	u64 instructions = 0;
	double ns = 0;

	if (add_event(&run, attr_for(trial, trial->count_pmu, SOFTPT_INSTRUCTIONS))) {
		ns = time_iteration(&run, &instructions);
		expect_number(trial, "instructions", instructions, read_count(&run, 0));
	}
	end_run(&run);
	return ns;
}
