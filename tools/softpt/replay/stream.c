// SPDX-License-Identifier: GPL-2.0
#include "observe.h"
#include "stream.h"

/* The state of one call of stream_run(). */
struct turn {
	struct recording *recording;
	struct stream *stream;
	struct decoding *decoding;
	struct thread *thread;	/* NULL while tracing is off */
};

/* How much of the stream's trace the decoder has taken. */
static u64 offset_of(const struct stream *stream)
{
	return stream->window.done - (stream->decoder.end - stream->decoder.pos);
}

static void close_gap(struct turn *turn)
{
	struct stream *stream = turn->stream;

	gap_close(&turn->decoding->gaps, &stream->gap, offset_of(stream), stream->ns);
}

static void bind_thread(struct turn *turn)
{
	struct stream *stream = turn->stream;

	stream->enabled = true;
	stream->running_pid = stream->pid;
	stream->running_tid = stream->tid;
	turn->thread = thread_get(turn->recording, stream->pid, stream->tid);
}

static u64 overhead_ns(const struct turn *turn)
{
	const struct tsc_conversion *conv = &turn->decoding->conv;

	return (__uint128_t)turn->stream->decoder.overhead * conv->mult >> conv->shift;
}

static void add_step(struct turn *turn, struct flow_step step)
{
	step.thread = turn->thread;
	pipeline_add(&step);
}

static void add_time(struct turn *turn)
{
	add_step(turn, (struct flow_step){ .kind = FLOW_TIME, .ns = turn->stream->ns,
					   .overhead_ns = overhead_ns(turn) });
}

/* Runs can wait for a reading only while their thread is the one being decoded. */
static void settle(struct thread *thread)
{
	if (thread && thread->recording->pipeline.runs.instructions)
		pipeline_add(&(struct flow_step){ .kind = FLOW_SETTLE, .thread = thread });
}

/* Trace of the thread is missing here. */
void stream_lose_thread(struct thread *thread)
{
	settle(thread);
	pipeline_drain(&thread->recording->pipeline);
	flow_end(thread, END_GAP);
}

static void enable(struct turn *turn)
{
	struct stream *stream = turn->stream;

	close_gap(turn);
	bind_thread(turn);
	if (stream->in_hole)
		stream_lose_thread(turn->thread);
	stream->in_hole = false;
	if (turn->decoding->timed)
		add_time(turn);
	add_step(turn, (struct flow_step){ .kind = FLOW_RESUME });
}

static void note_function(struct turn *turn)
{
	if (turn->thread)
		add_step(turn, (struct flow_step){ .kind = FLOW_SETTLE,
						   .last = &turn->stream->function });
}

static void disable(struct turn *turn)
{
	note_function(turn);
	turn->thread = NULL;
	turn->stream->enabled = false;
}

static void lose_track(struct turn *turn)
{
	note_function(turn);
	if (turn->thread && !turn->stream->in_hole)
		stream_lose_thread(turn->thread);
	turn->stream->in_hole = true;
	if (!turn->stream->decoder.on)
		disable(turn);
}

static void open_gap(struct turn *turn, enum gap_cause cause, struct binary *binary, u64 ns)
{
	struct stream *stream = turn->stream;

	lose_track(turn);
	pipeline_drain(&turn->recording->pipeline);
	gap_open(&turn->decoding->gaps, &stream->gap, &(struct gap_tally){
		.cause = cause,
		.binary = binary,
		.start_ns = ns,
		.address = stream->decoder.event_ip,
		.tid = stream->running_tid,
		.after = stream->function,
	}, offset_of(stream));
}

static void miss_code(struct turn *turn)
{
	u64 address = turn->stream->decoder.event_ip, ns = turn->stream->ns;
	const struct mapping *mapping = space_mapping(&turn->thread->process->space, address);

	if (!mapping)
		open_gap(turn, address >> 63 ? GAP_KERNEL : GAP_UNMAPPED, NULL, ns);
	else if (mapping->binary->problem)
		open_gap(turn, GAP_BINARY, mapping->binary, ns);
	else
		open_gap(turn, GAP_CORRUPT, NULL, ns);
}

/* More of the last gap, which its cause still explains. */
static void reopen_gap(struct turn *turn)
{
	struct stream *stream = turn->stream;

	lose_track(turn);
	stream->gap = (struct open_gap){ true, stream->gap.tally, offset_of(stream), stream->ns };
}

static u64 ns_of(const struct decoding *decoding, u64 tsc)
{
	/* A TSC packet lacks the top byte. */
	tsc += (decoding->reference_tsc - tsc + (1ULL << 55)) & (0xffULL << 56);
	return tsc_to_ns(&decoding->conv, tsc);
}

static void set_time(struct turn *turn)
{
	struct stream *stream = turn->stream;
	struct decoding *decoding = turn->decoding;
	u64 tsc = stream->decoder.tsc, ns;

	if (!tsc || !decoding->timed)
		return;
	ns = ns_of(decoding, tsc);
	if (ns <= stream->ns)
		return;
	stream->ns = ns;
	decoding->first_ns = min_u64(decoding->first_ns ?: ns, ns);
	if (turn->thread && !stream->in_hole)
		add_time(turn);
}

static void handle_event(struct turn *turn, enum event event)
{
	struct stream *stream = turn->stream;

	switch (event) {
	case EVENT_ENABLE:
	case EVENT_FOUND:
		enable(turn);
		break;
	case EVENT_TIME:
		/* In unknown code, nothing shows where one thread ends and the next begins. */
		if (stream->in_hole && turn->thread)
			bind_thread(turn);
		break;
	case EVENT_DISABLE:
		close_gap(turn);
		if (!stream->in_hole)
			add_step(turn, (struct flow_step){ .kind = FLOW_LEAVE });
		disable(turn);
		break;
	case EVENT_INTERRUPT:
		add_step(turn, (struct flow_step){
			.kind = FLOW_INTERRUPT,
			.place = space_place(&turn->thread->process->space,
					     stream->decoder.event_ip),
			.bits = stream->decoder.ip_bits,
		});
		if (stream->decoder.on)
			add_step(turn, (struct flow_step){ .kind = FLOW_RESUME });
		else
			disable(turn);
		break;
	case EVENT_NO_CODE:
		miss_code(turn);
		break;
	case EVENT_RETURN_UNKNOWN:
		reopen_gap(turn);
		break;
	case EVENT_BAD_PACKET:
	case EVENT_MISMATCH:
		open_gap(turn, GAP_CORRUPT, NULL, stream->ns);
		break;
	default:
		break;
	}
}

static void next_stretch(struct turn *turn)
{
	struct stream *stream = turn->stream;
	struct decoder *decoder = &stream->decoder;
	struct window *window = &stream->window;
	bool first = !window->done, cut = decoder->on;

	decoder->pos = decoder->end;
	close_gap(turn);
	decoder_start(decoder, &turn->decoding->rates);
	stream->finished = window_is_empty(window);
	if (!stream->finished)
		window_next_stretch(window, &decoder->pos, &decoder->end);
	if (!first && !stream->finished && !turn->decoding->snapshots)
		open_gap(turn, GAP_LOST, NULL, stream->ns);
	else if (cut || (!stream->finished && (!first || window->start)))
		lose_track(turn);
}

static void feed(struct turn *turn)
{
	struct stream *stream = turn->stream;
	struct decoding *decoding = turn->decoding;
	u64 done = stream->window.done;

	if (decoding->live && window_is_empty(&stream->window))
		stream->finished = true;
	else if (!window_read(&stream->window, &stream->decoder.pos, &stream->decoder.end))
		next_stretch(turn);
	else if (!done && !decoding->snapshots && !decoder_is_at_psb(&stream->decoder))
		open_gap(turn, GAP_CORRUPT, NULL, 0);
	decoding->done += stream->window.done - done;
	progress_show(&turn->recording->progress, decoding->done, decoding->size);
}

static void decode(struct turn *turn)
{
	struct stream *stream = turn->stream;
	struct graph *graph = turn->thread ? &turn->thread->process->space.graph : NULL;
	struct observers *all = &turn->recording->observers;
	enum event event;

	/* Runs that wait together have to be of one kind. */
	if (all->block_tail && !turn->recording->pipeline.runs.instructions)
		all->blocks = stream->window.size - offset_of(stream) <= all->block_tail ||
			      (turn->thread && observe_needs_blocks(turn->thread));
	event = decoder_next(&stream->decoder, graph, pipeline_runs(turn->recording));
	if (event == EVENT_NEED_INPUT) {
		feed(turn);
	} else if (event == EVENT_FULL) {
		settle(turn->thread);
	} else if (event == EVENT_OVERFLOW) {
		/* The gap began at the last time before it. */
		open_gap(turn, GAP_LOST, NULL, stream->ns);
	} else {
		set_time(turn);
		stream->event = event;
	}
}

/* Decodes until the trace's time is past @until_ns. */
void stream_run(struct stream *stream, struct recording *recording, u64 until_ns)
{
	struct turn turn = { recording, stream, &recording->decoding, NULL };

	if (stream->enabled)
		turn.thread = thread_get(recording, stream->running_pid, stream->running_tid);
	if (!stream->window.buffer && window_is_empty(&stream->window))
		stream->finished = true;
	else if (!stream->window.buffer)
		next_stretch(&turn);
	while (!stream->finished && stream->ns <= until_ns && !recording->observers.stopped) {
		enum event event = stream->event;

		stream->event = EVENT_NONE;
		if (event)
			handle_event(&turn, event);
		else
			decode(&turn);
	}
	settle(turn.thread);
}
