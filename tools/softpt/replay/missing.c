// SPDX-License-Identifier: GPL-2.0
/* Puts into words what a recording lacks. */
#include <stdlib.h>

#include "advice.h"
#include "image/kernel.h"
#include "model.h"
#include "recording.h"
#include "util/text.h"

#define BUFFER_FULL \
	"trace was lost when a buffer was full: the recorder was stalled, or not lossless"
#define MAX_OMISSIONS	10

static DECLARE_VECTOR(const char *, lines);

/* Takes @line over. */
static void add(char *line)
{
	*vector_push(&lines) = printable(line);
	free(line);
}

static char *partial_text(const struct recording *recording)
{
	return format("%s", recording->has_kernel && kernel_is_known() ? LEFT_OUT : LOST_SIGHT);
}

static char *cause_text(const struct recording *recording, const struct gap_tally *tally)
{
	switch (tally->cause) {
	case GAP_BINARY:
		return format("%s %s", tally->binary->name, tally->binary->problem);
	case GAP_UNMAPPED:
		return format("the trace reaches %#llx, where the recording shows no code",
			      tally->address);
	case GAP_KERNEL:
		if (kernel_is_known())
			return format("the recording lacks the kernel's code at %#llx; %s", tally->address,
				      "load its module first, and keep it loaded");
		return format("the recording has no copy of the kernel's code that can be read; %s",
			      "record with 'softpt record --kernel' or 'perf record --kcore'");
	case GAP_CORRUPT:
		return format("the trace is corrupt, or does not fit the code at %#llx",
			      tally->address);
	default:
		if (recording->gaps && !recording->losses)
			return partial_text(recording);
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

static void describe_gaps(const struct recording *recording, const struct gap_tally *tally)
{
	char *cause = cause_text(recording, tally), *size = size_text(&recording->decoding, tally);
	char *place = place_text(&recording->decoding, tally);

	if (tally->count == 1)
		add(format("%s (%s, %s)", cause, size, place));
	else
		add(format("%s (%s in %s gaps, the first %s)", cause, size, count_text(tally->count).s,
			   place));
	free(cause);
	free(size);
	free(place);
}

static void describe_file(const struct recording *recording)
{
	const struct reader *reader = &recording->reader;
	u64 unsaved = recording->announced - min_u64(recording->announced, recording->decoding.size);
	u64 lost = max_u64(recording->sideband_losses, recording->final_losses);

	if (reader->damage)
		add(format("%s %s; the recording is partial", reader->path, reader->damage));
	else if ((!reader->header.features[0] && !recording->decoding.snapshots) ||
		 reader->header.unused.offset == FILE_UNFINISHED)
		add(format("%s is partial: its recorder has not finished it; it has %s of trace",
			   reader->path, bytes_text(recording->decoding.size).s));
	/* A recorder that got to write the ending left out only what a trigger or a stop cut. */
	if (unsaved && recording->end.fate == FATE_UNRECORDED)
		add(format("%s is partial: at least %s of trace at its end was not saved",
			   reader->path, bytes_text(unsaved).s));
	vector_each(cpu, &recording->missed_cpus)
		add(format("%s is partial: CPU %d was not recorded", reader->path, *cpu));
	if (lost)
		add(format("%s records of mappings and context switches were lost; threads may be mixed up",
			   count_text(lost).s));
}

static void describe_omissions(const struct recording *recording)
{
	size_t count = recording->omissions.len, shown = min_u64(count, MAX_OMISSIONS);
	const char *path = recording->reader.path;

	for (size_t i = 0; i < shown; i++)
		add(format("%s is partial: %s", path, recording->omissions.at[i]));
	if (shown < count)
		add(format("%s is partial in %s more ways", path, count_text(count - shown).s));
}

void missing_describe(const struct recording *recording)
{
	bool lost = false;

	describe_file(recording);
	describe_omissions(recording);
	vector_each(tally, &recording->decoding.gaps) {
		describe_gaps(recording, tally);
		lost |= tally->cause == GAP_LOST;
	}
	/* No trace follows these, or decoding stopped before them. */
	if (recording->losses && !lost)
		add(format(BUFFER_FULL " (an unknown amount missing at the end)"));
	if (recording->gaps && (!lost || recording->losses))
		add(partial_text(recording));
	*vector_push(&lines) = NULL;
}

const char *const *model_missing(void)
{
	return lines.at;
}
