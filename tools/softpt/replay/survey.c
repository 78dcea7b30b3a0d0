// SPDX-License-Identifier: GPL-2.0
/* The first pass over a recording: how it was made, and where its trace lies. */
#include <stdlib.h>
#include <string.h>

#include "image/ownership.h"
#include "perfdata/omission.h"
#include "recording.h"
#include "util/alloc.h"
#include "util/message.h"

#define MAX_STREAMS 65536

struct loss {
	struct origin origin;
	u64 offset;
};

struct survey {
	struct pt_info_record info;
	DECLARE_VECTOR(struct loss, losses);
	struct itrace_start_record first_thread;
	bool many_threads;
};

/* The stream that holds what ran at @origin, or NULL. */
struct stream *recording_stream(struct recording *recording, const struct origin *origin)
{
	vector_each(stream, &recording->streams)
		if (stream->cpu < 0 ? stream->tid == origin->tid : stream->cpu == origin->cpu)
			return stream;
	return NULL;
}

/* As recording_stream(), but it adds one that is missing. */
struct stream *recording_add_stream(struct recording *recording, const struct origin *origin)
{
	struct stream *stream = recording_stream(recording, origin);

	if (stream)
		return stream;
	if (recording->streams.len == MAX_STREAMS)
		die("%s is corrupt: it has too many trace buffers", recording->name);
	stream = vector_push(&recording->streams);
	*stream = (struct stream){ .cpu = origin->cpu, .pid = origin->tid, .tid = origin->tid };
	return stream;
}

static void add_trace(struct recording *recording, struct origin origin, u64 offset)
{
	const struct section *trace = &recording->reader.trace;
	struct window *window = &recording_add_stream(recording, &origin)->window;

	window->fd = fileno(recording->reader.file);
	window_add(window, (struct piece){ offset, trace->size, trace->offset, NULL },
		   recording->decoding.snapshots);
}

/* Notes what a record says of the recording as a whole. */
void recording_note(struct recording *recording, const union record *record,
		    const struct origin *origin)
{
	switch (record->header.type) {
	case ENDING_RECORD_TYPE:
		if (omission_text(record))
			*vector_push(&recording->omissions) = must(strdup(omission_text(record)));
		ending_read(record, &recording->end);
		break;
	case PERF_RECORD_AUX:
		crashes_note(&recording->crashes, &record->aux, origin->pid, origin->tid,
			     origin->time);
		if (!(record->aux.flags & PERF_AUX_FLAG_OVERWRITE))
			recording->announced += record->aux.size;
		recording->gaps += !!(record->aux.flags & PERF_AUX_FLAG_PARTIAL);
		recording->losses += !!(record->aux.flags & PERF_AUX_FLAG_TRUNCATED);
		break;
	case PERF_RECORD_MMAP2:
		if (!(record->header.misc & PERF_RECORD_MISC_MMAP_DATA) &&
		    (int)record->mmap2.pid >= 0)
			binary_mapped(&recording->image, &record->mmap2);
		break;
	case PERF_RECORD_LOST:
		recording->sideband_losses += min_u64(record->lost.count, ~0U);
		/* The recorder writes a count of 0 for a CPU that it could not record. */
		if (!record->lost.count)
			*vector_push(&recording->missed_cpus) = origin->cpu;
		break;
	case PERF_RECORD_LOST_SAMPLES:
		if (!(record->header.misc & LOST_SAMPLES_BY_FILTER))
			recording->final_losses += min_u64(record->lost_samples.count, ~0U);
		break;
	}
}

static void add_info(struct recording *recording, struct pt_info_record *info)
{
	const union record *record = &recording->reader.record;

	memcpy(info, record, min_u64(record->header.size, sizeof(*info)));
	recording->decoding.snapshots = info->snapshot;
	if (record->header.size > sizeof(*info))
		recording->filter = must(strndup(record->pt_info.filter, info->filter_len));
}

static void survey_record(struct recording *recording, struct survey *survey)
{
	const struct reader *reader = &recording->reader;
	const union record *record = &reader->record;
	struct decoding *decoding = &recording->decoding;

	recording_note(recording, record, &reader->origin);
	switch (record->header.type) {
	case RECORD_AUXTRACE_INFO:
		add_info(recording, &survey->info);
		break;
	case RECORD_AUXTRACE:
		add_trace(recording, (struct origin){ .cpu = record->auxtrace.cpu,
						      .tid = record->auxtrace.tid }, record->auxtrace.offset);
		decoding->reference_tsc = decoding->reference_tsc ?: record->auxtrace.tsc;
		break;
	case PERF_RECORD_SAMPLE:
		if (!reader->trace.size)
			break;
		/* Each is a small snapshot.  By their places in the file, none continues another. */
		decoding->snapshots = true;
		add_trace(recording, reader->origin, reader->trace.offset);
		break;
	case SAVED_RECORD_TYPE:
		saved_note(&recording->image.saved, record, reader->next - record->header.size);
		break;
	case RECORD_COMPRESSED:
	case RECORD_COMPRESSED2:
		die("%s is compressed; record without -z", reader->path);
	case PERF_RECORD_AUX:
		if (record->aux.flags & PERF_AUX_FLAG_TRUNCATED)
			*vector_push(&survey->losses) = (struct loss){
				reader->origin, record->aux.offset + record->aux.size };
		break;
	case PERF_RECORD_FORK:
		survey->many_threads |= reader->origin.time != 0;
		break;
	case PERF_RECORD_ITRACE_START:
		if (!survey->first_thread.tid)
			survey->first_thread = record->itrace_start;
		survey->many_threads |= survey->first_thread.tid != record->itrace_start.tid;
		break;
	}
}

static const struct perf_event_attr *trace_attr(const struct reader *reader,
						const struct pt_info_record *info)
{
	if (info->kind == AUXTRACE_INTEL_PT)
		vector_each(attr, &reader->attrs)
			if (attr->type == info->pmu_type)
				return attr;
	if (reader->damage)
		die("%s ends before its trace begins; record again", reader->path);
	die("%s holds no PT trace; record with 'softpt record'", reader->path);
}

/* The other errata leave packets that can mean nothing else, whichever the CPU. */
static bool has_skd007(struct reader *reader)
{
	unsigned int family, model;
	struct pt_errata errata;

	return reader_intel_cpu(reader, &family, &model) &&
	       !pt_cpu_errata(&errata, &(struct pt_cpu){ pcv_intel, family, model, 0 }) &&
	       errata.skd007;
}

/* @trace is the event that made the trace. */
void recording_configure(struct recording *recording, const struct perf_event_attr *trace,
			 const struct pt_info_record *info)
{
	u64 config = trace->config, periods = info->mtc_period_bits;
	struct decoding *decoding = &recording->decoding;
	struct trace_rates *rates = &decoding->rates;
	bool has_conv = info->has_conv && info->conv.shift < 64;

	recording->has_kernel = !trace->exclude_kernel;
	*rates = (struct trace_rates){
		.tsc_ticks = info->tsc_ctc_n,
		.ctc_ticks = info->tsc_ctc_d,
		.mtc_period = periods ? (config & periods) >> __builtin_ctzll(periods) & 0xf : 0,
		.nonturbo_ratio = info->nonturbo_ratio,
	};
	ranges_parse(&recording->image.filters, recording->filter);

	decoding->timed = (config & info->tsc_bit) && (has_conv || rates->nonturbo_ratio);
	recording->profile.timed = decoding->timed;
	if (has_conv)
		decoding->conv = info->conv;
	else if (rates->nonturbo_ratio)	/* the TSC's rate, to the nearest 100 MHz */
		decoding->conv = (struct tsc_conversion){
			.shift = 30, .mult = (10ULL << 30) / rates->nonturbo_ratio };

	recording->ordered = decoding->timed && has_conv;
}

/* Without times, the trace of a CPU can be given to a thread only if there was just one. */
static void assign_only_thread(struct recording *recording, const struct survey *survey)
{
	vector_each(stream, &recording->streams) {
		if (stream->cpu < 0)
			continue;
		if (survey->many_threads)
			die("%s has no times that tell its threads apart; record with 'softpt record'",
			    recording->reader.path);
		stream->pid = survey->first_thread.pid;
		stream->tid = survey->first_thread.tid;
	}
}

static void expect_binary(void *image, const char *name, const struct build_id *id)
{
	binary_expect(image, name, id);
}

/* An empty one.  It is never freed. */
struct recording *recording_new(const char *name)
{
	struct recording *recording = zalloc(sizeof(*recording));

	recording->name = name;
	recording->filter = "";
	recording->image.functions = &recording->profile.functions;
	profile_init(&recording->profile);
	/* However many paths a runtime has, --my-code is to find the user's functions. */
	recording->profile.tree.is_dispensable = function_is_library;
	pipeline_init(&recording->pipeline);
	return recording;
}

/* A file that is no recording ends the command. */
struct recording *recording_open(const char *path)
{
	struct recording *recording = recording_new(path);
	struct image *image = &recording->image;
	struct reader *reader = &recording->reader;
	struct survey survey = {};

	reader_open(reader, path);
	recording->name = reader->path;
	image->saved.fd = fileno(reader->file);
	kernel_expect(image, reader->path);
	image->recorded = reader->status.st_mtim;
	reader_build_ids(reader, expect_binary, image);
	while (reader_next(reader))
		survey_record(recording, &survey);

	recording_configure(recording, trace_attr(reader, &survey.info), &survey.info);
	recording->decoding.rates.skd007 = has_skd007(reader);
	vector_each(stream, &recording->streams)
		recording->decoding.size += stream->window.size;
	vector_each(attr, &reader->attrs)
		recording->ordered &= !!(attr->sample_type & PERF_SAMPLE_TIME);
	if (!recording->ordered)
		assign_only_thread(recording, &survey);
	vector_each(loss, &survey.losses) {
		struct stream *stream = recording_stream(recording, &loss->origin);

		if (stream)
			*vector_push(&stream->window.losses) = loss->offset;
	}
	free(survey.losses.at);
	return recording;
}
