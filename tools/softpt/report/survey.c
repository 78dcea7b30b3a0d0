// SPDX-License-Identifier: GPL-2.0
/* The first pass over a recording: how it was made, and where its trace lies. */
#include <stdlib.h>
#include <string.h>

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

static void add_trace(struct recording *recording, const struct auxtrace_record *trace,
		      bool snapshot)
{
	struct piece piece = { trace->offset, trace->size, recording->reader.trace_at };
	struct origin origin = { .cpu = trace->cpu, .tid = trace->tid };
	struct stream *stream = recording_stream(recording, &origin);

	if (!stream) {
		if (recording->streams.len == MAX_STREAMS)
			die("%s is corrupt: it has too many trace buffers", recording->reader.path);
		stream = vector_push(&recording->streams);
		*stream = (struct stream){
			.cpu = origin.cpu,
			.pid = origin.tid,
			.tid = origin.tid,
			.window.fd = fileno(recording->reader.file),
		};
	}
	window_add(&stream->window, piece, snapshot);
	recording->decoding.reference_tsc = recording->decoding.reference_tsc ?: trace->tsc;
}

static void survey_record(struct recording *recording, struct survey *survey)
{
	const struct reader *reader = &recording->reader;
	const union record *record = &reader->record;

	switch (record->header.type) {
	case RECORD_AUXTRACE_INFO:
		memcpy(&survey->info, record, min_u64(record->header.size, sizeof(survey->info)));
		break;
	case RECORD_AUXTRACE:
		add_trace(recording, &record->auxtrace, survey->info.snapshot);
		break;
	case ENDING_RECORD_TYPE:
		ending_read(record, &recording->end);
		break;
	case RECORD_COMPRESSED:
	case RECORD_COMPRESSED2:
		die("%s is compressed; record without -z", reader->path);
	case PERF_RECORD_AUX:
		recording->gaps += !!(record->aux.flags & PERF_AUX_FLAG_PARTIAL);
		if (record->aux.flags & PERF_AUX_FLAG_TRUNCATED)
			*vector_push(&survey->losses) = (struct loss){
				reader->origin, record->aux.offset + record->aux.size };
		break;
	case PERF_RECORD_LOST:
		recording->sideband_losses++;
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
	if (reader->damaged)
		die("%s ends before its trace begins; record again", reader->path);
	die("%s holds no PT trace; record with 'softpt record'", reader->path);
}

static void configure(struct recording *recording, const struct pt_info_record *info)
{
	u64 config = trace_attr(&recording->reader, info)->config, periods = info->mtc_period_bits;
	struct decoding *decoding = &recording->decoding;
	struct pt_config *pt = &decoding->config;
	bool has_conv = info->has_conv && info->conv.shift < 64;

	pt_config_init(pt);
	pt->cpuid_0x15_eax = info->tsc_ctc_d;
	pt->cpuid_0x15_ebx = info->tsc_ctc_n;
	pt->mtc_freq = periods ? (config & periods) >> __builtin_ctzll(periods) & 0xf : 0;
	pt->nom_freq = info->nonturbo_ratio;
	pt->flags.variant.block.end_on_call = 1;
	pt->flags.variant.block.end_on_jump = 1;

	decoding->timed = (config & info->tsc_bit) && (has_conv || pt->nom_freq);
	if (has_conv)
		decoding->conv = info->conv;
	else if (pt->nom_freq)	/* the TSC's rate, to the nearest 100 MHz */
		decoding->conv = (struct tsc_conversion){ 30, (10ULL << 30) / pt->nom_freq, 0 };

	recording->ordered = decoding->timed && has_conv;
	vector_each(attr, &recording->reader.attrs)
		recording->ordered &= !!(attr->sample_type & PERF_SAMPLE_TIME);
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

void recording_open(struct recording *recording, const char *path)
{
	struct reader *reader = &recording->reader;
	struct survey survey = {};

	reader_open(reader, path);
	recording_time = reader->status.st_mtim;
	reader_build_ids(reader, binary_expect);
	while (reader_next(reader))
		survey_record(recording, &survey);

	configure(recording, &survey.info);
	if (!recording->ordered)
		assign_only_thread(recording, &survey);
	vector_each(loss, &survey.losses) {
		struct stream *stream = recording_stream(recording, &loss->origin);

		if (stream)
			*vector_push(&stream->window.losses) = loss->offset;
	}
	recording->losses = survey.losses.len;
	free(survey.losses.at);
}
