// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "event.h"
#include "image.h"
#include "run.h"
#include "scenario.h"
#include "sysfs.h"

#define MAX_OBSERVATIONS	4096
#define MAX_ANNOUNCEMENTS	256

enum mode { UNTRACED, TRACED, TRACED_AND_COUNTED, NR_MODES };

/* What one run reports, in memory that it shares with the test. */
struct journal {
	size_t nr_observations, nr_announcements;
	size_t by_scenario;		/* observations, without the observer's */
	struct observation {
		__u64 value;
		const char *what;
		int line;
	} observations[MAX_OBSERVATIONS];
	struct announcement {
		__u64 address, size;
		__u8 bytes[128];
	} announcements[MAX_ANNOUNCEMENTS];
};

static struct journal *journal;
/* libipt takes code from files, so the journal is one. */
static int journal_fd;
static bool in_scenario;
static enum mode current_mode;

bool scenario_is_traced(void)
{
	return current_mode != UNTRACED;
}

__attribute__((noipa)) void observe(__u64 value, const char *what, int line)
{
	REQUIRE(journal->nr_observations < MAX_OBSERVATIONS);
	journal->observations[journal->nr_observations++] =
		(struct observation) { value, what, line };
	journal->by_scenario += in_scenario;
}

__attribute__((noipa)) void announce_code(const void *address, const void *bytes, size_t size)
{
	struct announcement *next = &journal->announcements[journal->nr_announcements++];

	REQUIRE(journal->nr_announcements <= MAX_ANNOUNCEMENTS && size <= sizeof(next->bytes));
	next->address = ADDR(address);
	next->size = size;
	memcpy(next->bytes, bytes, size);
}

void on_signal(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
	static char stack[KIB(64)];
	struct sigaction action = {
		.sa_sigaction = handler,
		.sa_flags = SA_SIGINFO | SA_ONSTACK | flags,
	};

	MUST(sigaltstack(&(stack_t) { .ss_sp = stack, .ss_size = sizeof(stack) }, NULL));
	MUST(sigaction(signal, &action, NULL));
}

static void overlay(struct pt_image *image, const struct announcement *code)
{
	char file[32];

	snprintf(file, sizeof(file), "/proc/self/fd/%d", journal_fd);
	MUST(pt_image_add_file(image, file, code->bytes - (__u8 *)journal, code->size, NULL,
			       code->address));
}

/* Whether the trace decodes without an error or a gap, and passes through every OBSERVE(). */
static bool trace_is_whole(const struct bytes *trace, pid_t pid)
{
	struct pt_config config = {
		.size = sizeof(config), .begin = trace->at, .end = trace->at + trace->count,
	};
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	const struct announcement *next_code = journal->announcements;
	size_t observations = 0;
	struct pt_event event = {};
	struct image *image;
	__u64 last_ip = 0;
	int status;

	if (!decoder)
		die("the trace is empty");
	image = image_attach(pt_insn_get_image(decoder), pid);
	status = pt_insn_sync_forward(decoder);
	while (status >= 0 && event.type != ptev_overflow) {
		struct pt_insn insn;

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			continue;
		}
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		if (status < 0)
			break;
		last_ip = insn.ip;
		observations += insn.ip == ADDR(observe);
		if (insn.ip == ADDR(announce_code))
			overlay(pt_insn_get_image(decoder), next_code++);
	}
	pt_insn_free_decoder(decoder);
	image_free(image);

	if (status == -pte_eos && observations == journal->by_scenario)
		return true;
	fprintf(stderr, "# libipt: %s, after %#llx (observe is %p) and %zu of %zu observations\n",
		status < 0 ? pt_errstr(pt_errcode(status)) : "overflow", last_ip, observe,
		observations, journal->by_scenario);
	return false;
}

static long play(void *scenario)
{
	in_scenario = true;
	((void (*)(void))scenario)();
	observe(0, "the end", 0);
	return 0;
}

static int inherited_counter(const char *engine, pid_t pid)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, engine, "instructions");

	attr.inherit = 1;
	attr.disabled = 0;
	return MUST(event_open(&attr, pid, -1, -1));
}

static bool run(enum mode mode, const char *engine, void (*scenario)(void),
		void (*observer)(struct child *))
{
	struct trace_options options = { .engine = engine, .terms = "lossless,tsc" };
	struct recorder rec = {};
	bool finished, whole = true;
	int counter = -1, status;
	struct child child;

	journal_fd = MUST(memfd_create("journal", MFD_CLOEXEC));
	MUST(ftruncate(journal_fd, sizeof(*journal)));
	journal = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE, MAP_SHARED, journal_fd, 0);
	REQUIRE(journal != MAP_FAILED);

	current_mode = mode;
	child_start(&child, play, scenario);
	if (mode == TRACED_AND_COUNTED)
		counter = inherited_counter(engine, child.pid);
	if (mode != UNTRACED) {
		recorder_open(&rec, &options, child.pid);
		event_enable(rec.fd);
	}
	if (mode == UNTRACED || observer) {
		(observer ?: child_go)(&child);
		finished = child_wait(&child);
	} else {
		finished = record_call(&rec, &child);
	}
	if (mode != UNTRACED) {
		recorder_stop(&rec);
		whole = finished && trace_is_whole(&rec.trace, child.pid);
	}
	status = child_finish(&child);
	if (status || !finished)
		fprintf(stderr, "# wait status %#x after %zu observations\n",
			status, journal->nr_observations);
	recorder_free(&rec);
	close(counter);
	close(journal_fd);
	return finished && whole && !status;
}

static bool same_observations(const struct journal *expected, const struct journal *seen)
{
	for (size_t i = 0; i < expected->nr_observations; i++) {
		const struct observation *e = &expected->observations[i];
		const struct observation *s = &seen->observations[i];

		if (e->value == s->value && e->line == s->line)
			continue;
		fprintf(stderr, "# observation %zu: untraced, line %d saw %s = %#llx\n",
			i, e->line, e->what, e->value);
		fprintf(stderr, "# observation %zu: traced, line %d saw %s = %#llx\n",
			i, s->line, s->what ?: "nothing", s->value);
		return false;
	}
	return expected->nr_observations == seen->nr_observations;
}

bool looks_as_untraced(const char *engine, void (*scenario)(void),
		       void (*observer)(struct child *))
{
	static const char *const names[] = { "untraced", "traced", "traced and counted" };
	const struct journal *expected = NULL;

	for (enum mode mode = UNTRACED; mode < NR_MODES; mode++) {
		bool ran = run(mode, engine, scenario, observer);

		expected = expected ?: journal;
		if (!same_observations(expected, journal) || !ran) {
			fprintf(stderr, "# that was when %s\n", names[mode]);
			return false;
		}
	}
	return true;
}

bool behaves_as_untraced(const char *engine, void (*scenario)(void))
{
	return looks_as_untraced(engine, scenario, NULL);
}
