// SPDX-License-Identifier: GPL-2.0
/* Puts into words what a recording lacks. */
#include <stdarg.h>
#include <stdlib.h>

#include "advice.h"
#include "recording.h"
#include "util/text.h"

#define BUFFER_FULL \
	"trace was lost when a buffer was full: the recorder was stalled, or not lossless"
#define MAX_OMISSIONS	10

static __printf(2, 3) void add(struct recording *recording, const char *fmt, ...)
{
	va_list args;
	char *line;

	va_start(args, fmt);
	if (vasprintf(&line, fmt, args) < 0)
		line = NULL;
	va_end(args);
	*vector_push(&recording->profile.missing) = printable(must(line));
	free(line);
}

static const char *partial_text(struct recording *recording)
{
	return recording->has_kernel && kernel_is_known(&recording->image) ? LEFT_OUT : LOST_SIGHT;
}

static char *cause_text(struct recording *recording, const struct gap_tally *tally)
{
	switch (tally->cause) {
	case GAP_BINARY:
		return format("%s %s", tally->binary->name, tally->binary->problem);
	case GAP_UNMAPPED:
		return format("the trace reaches %#llx, where the recording shows no code",
		       tally->address);
	case GAP_KERNEL:
		if (kernel_is_known(&recording->image))
			return format("the recording lacks the kernel's code at %#llx; %s", tally->address,
				      "load its module first, and keep it loaded");
		return format("the recording has no copy of the kernel's code that can be read; %s",
		       "record with 'softpt record --kernel' or 'perf record --kcore'");
	case GAP_CORRUPT:
		return format("the trace is corrupt, or does not fit the code at %#llx",
		       tally->address);
	default:
		if (recording->gaps && !recording->losses)
			return format("%s", partial_text(recording));
		return format(BUFFER_FULL);
	}
}

static char *size_text(const struct decoding *decoding, const struct gap_tally *tally)
{
	double share = 100.0 * tally->bytes / (decoding->size ?: 1);

	if (tally->cause == GAP_LOST)
		return tally->ns ? format("%s missing", duration_text(tally->ns).s) :
				   format("an unknown amount missing");
	return format("%s or %s%.1f%% of the trace skipped", bytes_text(tally->bytes).s,
		      share < 0.1 ? "under " : "", share < 0.1 ? 0.1 : share);
}

static char *place_text(const struct decoding *decoding, const struct gap_tally *tally)
{
	u64 ns = tally->start_ns - min_u64(tally->start_ns, decoding->first_ns);

	if (!tally->tid)
		return format("at the start");
	return format("in thread %d%s%s%s%s", tally->tid, decoding->timed ? " at " : "",
		      decoding->timed ? duration_text(ns).s : "", tally->after ? ", after " : "",
		      tally->after ? function_label(tally->after) : "");
}

static void describe_gaps(struct recording *recording, const struct gap_tally *tally)
{
	char *cause = cause_text(recording, tally), *size = size_text(&recording->decoding, tally);
	char *place = place_text(&recording->decoding, tally);

	if (tally->count == 1)
		add(recording, "%s (%s, %s)", cause, size, place);
	else
		add(recording, "%s (%s in %s gaps, the first %s)", cause, size,
		    count_text(tally->count).s, place);
	free(cause);
	free(size);
	free(place);
}

static void describe_file(struct recording *recording)
{
	const struct reader *reader = &recording->reader;
	u64 unsaved = recording->announced - min_u64(recording->announced, recording->decoding.size);
	u64 lost = max_u64(recording->sideband_losses, recording->final_losses);

	if (reader->damage)
		add(recording, "%s %s; the recording is partial", recording->name, reader->damage);
	else if ((reader->file && !reader->header.features[0] && !recording->decoding.snapshots) ||
		 reader->header.unused.offset == FILE_UNFINISHED)
		add(recording,
		    "%s is partial: its recorder has not finished it; it has %s of trace",
		    recording->name, bytes_text(recording->decoding.size).s);
	/* A recorder that got to write the ending left out only what a trigger or a stop cut. */
	if (unsaved && recording->end.state == PROCESS_UNRECORDED)
		add(recording, "%s is partial: at least %s of trace at its end was not saved",
		    recording->name, bytes_text(unsaved).s);
	vector_each(cpu, &recording->missed_cpus)
		add(recording, "%s is partial: CPU %d was not recorded", recording->name, *cpu);
	if (lost)
		add(recording, "%s records of mappings and context switches were lost; %s",
		    count_text(lost).s, "threads may be mixed up");
}

static void describe_omissions(struct recording *recording)
{
	size_t count = recording->omissions.len, shown = min_u64(count, MAX_OMISSIONS);
	const char *path = recording->name;

	for (size_t i = 0; i < shown; i++)
		add(recording, "%s is partial: %s", path, recording->omissions.at[i]);
	if (shown < count)
		add(recording, "%s is partial in %s more ways", path, count_text(count - shown).s);
}

static const char *doubt_text(const struct recording *recording)
{
	enum process_state state = recording->end.state;

	if (recording->decoding.snapshots)
		return "it is a snapshot; record without --snapshot";
	if (state == PROCESS_RUNNING)
		return "the recording ended before the program did";
	if (state != PROCESS_EXITED && state != PROCESS_KILLED)
		return "it does not say how the program ended; use 'softpt record COMMAND'";
	if (!recording->saw_exec)
		return "the recording began after the program did; use 'softpt record COMMAND'";
	return "";
}

static void describe_run(struct recording *recording)
{
	struct profile *profile = &recording->profile;

	profile->doubt = doubt_text(recording);
	if (ending_failed(&recording->end))
		profile->failure = ending_text(&recording->end);
	else if (recording->crashes.len)
		profile->failure = format("had a process that %s",
					  crash_text(recording->crashes.at));
	/* A rebuild moves the ranges of a filter, so they cannot be compared. */
	profile->scope = format("%s%s",
				*recording->filter ? "through filters" : "the whole program",
				recording->has_kernel ? ", and the kernel" : "");
}

void missing_describe(struct recording *recording)
{
	bool lost = false;

	describe_run(recording);
	describe_file(recording);
	describe_omissions(recording);
	vector_each(tally, &recording->decoding.gaps) {
		describe_gaps(recording, tally);
		lost |= tally->cause == GAP_LOST;
	}
	/* No trace follows these, or decoding stopped before them. */
	if (recording->losses && !lost)
		add(recording, BUFFER_FULL " (an unknown amount missing at the end)");
	if (recording->gaps && (!lost || recording->losses))
		add(recording, "%s", partial_text(recording));
}
