// SPDX-License-Identifier: GPL-2.0
/* Calls over time, in the JSON trace event format that Perfetto opens. */
#include <stdlib.h>

#include "output.h"

/* One thread's row of the timeline. */
struct track {
	size_t begun;		/* how many of the thread's calls the output has begun */
	DECLARE_VECTOR(u64, stalled_before);	/* @stalled_ns at the start of each call */
	u64 stalled_ns;
	u64 off_since_ns;	/* 0 while it has a CPU */
	bool preempted;
};

static const struct view *view;
static const char *separator = "";

/* Times count from the first, because a double cannot hold long uptimes to the nanosecond. */
static u64 first_ns;

static void put_string(const char *text)
{
	fputc('"', view->out);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', view->out);
		fputc(*text, view->out);
	}
	fputc('"', view->out);
}

static void open_event(int pid, int tid, char phase, u64 ns)
{
	ns -= min_u64(ns, first_ns);
	fprintf(view->out, "%s{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":%llu.%03llu,", separator,
		phase, pid, tid, ns / 1000, ns % 1000);
	separator = ",\n";
}

static void name_track(struct thread *thread, const char *kind)
{
	open_event(thread->pid, thread->tid, 'M', 0);
	fprintf(view->out, "\"name\":\"%s_name\",\"args\":{\"name\":", kind);
	put_string(function_label(thread->command));
	fputs("}}", view->out);
}

/* A call is written when it or a callee ends, and only if it has lasted long enough. */
static void begin_slices(struct thread *thread, struct track *track)
{
	for (; track->begun < min_u64(thread->calls.len, view->max_depth); track->begun++) {
		struct call *call = &thread->calls.at[track->begun];

		if (thread->ns - call->start_ns < view->min_ns)
			return;
		open_event(thread->pid, thread->tid, 'B', call->start_ns);
		fputs("\"name\":", view->out);
		put_string(function_label(call->function));
		fputc('}', view->out);
	}
}

static void enter(struct observer *self, struct thread *thread, struct call *call, enum transfer how)
{
	struct track *track = thread->data[self->slot] ?: zalloc(sizeof(*track));

	thread->data[self->slot] = track;
	if (!first_ns && view->profile->timed)
		first_ns = thread->ns;
	*vector_push(&track->stalled_before) = track->stalled_ns;
}

static void leave(struct observer *self, struct thread *thread, struct call *call, enum transfer how)
{
	struct track *track = thread->data[self->slot];
	u64 stalled_ns = track->stalled_ns - track->stalled_before.at[--track->stalled_before.len];

	begin_slices(thread, track);
	if (track->begun < thread->calls.len)
		return;
	track->begun--;
	open_event(thread->pid, thread->tid, 'E', thread->ns);
	fprintf(view->out, "\"args\":{\"instructions\":%llu",
		thread->instructions - call->start_instructions);
	if (stalled_ns)
		fprintf(view->out, ",\"translating_ns\":%llu", stalled_ns);
	fputs("}}", view->out);
}

static void stall(struct observer *self, struct thread *thread, u64 ns)
{
	struct track *track = thread->data[self->slot];

	if (track)
		track->stalled_ns += ns;
}

/* The time off the CPU is a slice in the innermost call. */
static void schedule(struct observer *self, struct thread *thread, u64 ns, bool out, bool preempted)
{
	struct track *track = thread->data[self->slot];
	u64 since;

	if (!track)
		return;
	since = track->off_since_ns;
	if (!out && since && ns > since && ns - since >= view->min_ns && thread->calls.len) {
		open_event(thread->pid, thread->tid, 'X', since);
		fprintf(view->out, "\"dur\":%llu.%03llu,\"name\":\"%s\"}", (ns - since) / 1000,
			(ns - since) % 1000, track->preempted ? "[waiting for a CPU]" : "[asleep]");
	}
	track->off_since_ns = out ? ns : 0;
	track->preempted = preempted;
}

/* Names come last, because threads name themselves once they run. */
static void release(struct observer *self, struct thread *thread)
{
	struct track *track = thread->data[self->slot];

	if (!track)
		return;
	name_track(thread, "thread");
	if (thread->tid == thread->pid)
		name_track(thread, "process");
	free(track->stalled_before.at);
	free(track);
}

void timeline_begin(const struct view *chosen)
{
	static struct observer observer = {
		.enter = enter,
		.leave = leave,
		.stall = stall,
		.schedule = schedule,
		.release = release,
	};

	view = chosen;
	recording_observe(view->recording, &observer);
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", view->out);
}

/* A crash is a mark in its thread's row.  What is missing is one at the start, across all rows. */
void timeline_end(const struct view *chosen)
{
	vector_each(crash, &view->recording->crashes) {
		char *text = crash_text(crash);

		if (!selection_is_made(view->selection)) {
			open_event(crash->end.pid, crash->end.tid, 'i', crash->ns);
			fputs("\"name\":", view->out);
			put_string(text);
			fputc('}', view->out);
		}
		free(text);
	}
	vector_each(line, &view->profile->missing) {
		fprintf(view->out, "%s{\"ph\":\"i\",\"s\":\"g\",\"ts\":0,\"name\":", separator);
		put_string(*line);
		fputc('}', view->out);
		separator = ",\n";
	}
	fputs("\n]}\n", view->out);
}
