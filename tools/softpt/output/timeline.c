// SPDX-License-Identifier: GPL-2.0
/*
 * Calls over time, in the JSON trace event format that Perfetto opens.  With --min-time the events
 * are written as they come.  Otherwise they are kept, so that the shortest can still be dropped.
 */
#include <stdarg.h>
#include <stdlib.h>

#include "analysis/own_calls.h"
#include "json.h"
#include "output.h"
#include "perfdata/firing.h"
#include "thinning.h"
#include "util/message.h"
#include "util/text.h"

/* The rest of 50 MB is for what follows the calls. */
#define MAX_SIZE	49000000
#define MAX_MARKS	1000	/* of each kind */

struct slice {
	struct function *function;
	u64 start_ns, start_instructions, overhead_before;
	struct timed_text *begin;	/* if its event is being kept */
};

/* One thread's row of the timeline. */
struct track {
	DECLARE_VECTOR(struct slice, slices);	/* the open calls */
	size_t begun;		/* how many of them the output has begun */
	u64 start_ns, end_ns, overhead_ns;
	u64 off_since_ns;	/* 0 while it has a CPU */
	bool preempted;
};

/* The time in which a thread has had calls that were selected. */
struct row {
	int pid, tid;
	u64 from_ns, to_ns;
};

static struct timeline {
	const struct view *view;
	struct observer observer;
	struct thinning thinning;
	/* Times count from this, as a double cannot hold long uptimes to the nanosecond. */
	u64 first_ns;
	u64 calls;
	bool has_events;
	DECLARE_VECTOR(struct firing, firings);
	DECLARE_VECTOR(struct row, rows);
} timeline;

static u64 min_ns(void)
{
	return timeline.view->has_min_ns ? timeline.view->min_ns : timeline.thinning.min_ns;
}

/* Its name in JSON.  This takes the functions' @data. */
static const char *name_of(struct function *function)
{
	function->data = function->data ?: json_string(function_label(function));
	return function->data;
}

/* The caller frees it.  @rest has the other members. */
static char *event_text(int pid, int tid, char phase, u64 ns, const char *rest)
{
	ns -= min_u64(ns, timeline.first_ns);
	return format(",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":%llu.%03llu,%s}", phase, pid,
		      tid, ns / 1000, ns % 1000, rest);
}

/* The first has no comma before it. */
static void put_event(const char *text)
{
	fputs(text + !timeline.has_events, timeline.view->out);
	timeline.has_events = true;
}

/* Events with a short @lasts_ns are dropped first.  Returns the event if it is being kept. */
static __printf(5, 6) struct timed_text *add_event(const struct thread *thread, char phase, u64 ns,
						   u64 lasts_ns, const char *fmt, ...)
{
	struct timed_text *kept = NULL;
	char *rest, *text;
	va_list args;

	va_start(args, fmt);
	must(vasprintf(&rest, fmt, args) < 0 ? NULL : rest);
	va_end(args);
	text = event_text(thread->pid, thread->tid, phase, ns, rest);
	if (timeline.view->has_min_ns)
		put_event(text);
	else
		kept = thinning_add(&timeline.thinning, text, lasts_ns);
	free(rest);
	free(text);
	return kept;
}

/* A call is begun when it or a callee ends, and only if it has lasted long enough. */
static void begin_slices(struct thread *thread, struct track *track)
{
	while (track->begun < min_u64(track->slices.len, timeline.view->max_depth)) {
		struct slice *slice = &track->slices.at[track->begun];

		if (thread->ns - slice->start_ns < min_ns())
			return;
		slice->begin = add_event(thread, 'B', slice->start_ns, UNFINISHED, "\"name\":%s",
					 name_of(slice->function));
		track->begun++;
	}
}

static void enter(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct track *track = thread->data[self->slot];

	if (!track) {
		track = zalloc(sizeof(*track));
		track->start_ns = thread->ns;
		thread->data[self->slot] = track;
	}
	if (!timeline.first_ns && timeline.view->profile->timed)
		timeline.first_ns = thread->ns;
	*vector_push(&track->slices) = (struct slice){
		call->function, call->start_ns, call->start_instructions, track->overhead_ns, NULL };
	timeline.calls += track->slices.len <= timeline.view->max_depth;
}

static void leave(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct track *track = thread->data[self->slot];
	const struct slice *slice = &track->slices.at[track->slices.len - 1];
	u64 overhead_ns = track->overhead_ns - slice->overhead_before;
	u64 ns = thread->ns - slice->start_ns;
	char translating[40] = "";

	track->end_ns = thread->ns;
	begin_slices(thread, track);
	if (track->begun < track->slices.len--)
		return;
	track->begun--;
	if (overhead_ns)
		snprintf(translating, sizeof(translating), ",\"translating_ns\":%llu", overhead_ns);
	if (slice->begin)
		slice->begin->ns = ns;
	add_event(thread, 'E', thread->ns, ns, "\"args\":{\"instructions\":%llu%s}",
		  thread->instructions - slice->start_instructions, translating);
}

static void overhead(struct observer *self, struct thread *thread, u64 ns)
{
	struct track *track = thread->data[self->slot];

	if (track)
		track->overhead_ns += ns;
}

/* The time off the CPU is a slice in the innermost call. */
static void schedule(struct observer *self, struct thread *thread, u64 ns, bool out, bool preempted)
{
	struct track *track = thread->data[self->slot];
	u64 since, off_ns;

	if (!track)
		return;
	since = track->off_since_ns;
	off_ns = ns - since;
	if (!out && since && ns > since && off_ns >= min_ns() && thread->calls.len)
		add_event(thread, 'X', since, off_ns, "\"dur\":%llu.%03llu,\"name\":\"%s\"",
			  off_ns / 1000, off_ns % 1000,
			  track->preempted ? "[waiting for a CPU]" : "[asleep]");
	track->off_since_ns = out ? ns : 0;
	track->preempted = preempted;
}

static void name_row(const struct thread *thread, const char *kind, u64 lived_ns)
{
	add_event(thread, 'M', 0, lived_ns, "\"name\":\"%s_name\",\"args\":{\"name\":%s}", kind,
		  name_of(thread->command));
}

/* Names come last, because threads name themselves once they run. */
static void release(struct observer *self, struct thread *thread)
{
	struct track *track = thread->data[self->slot];

	if (!track)
		return;
	name_row(thread, "thread", thread->ns - track->start_ns);
	if (thread->tid == thread->pid)
		name_row(thread, "process", thread->ns - track->start_ns);
	/* A crash comes a little after the last instruction. */
	*vector_push(&timeline.rows) = (struct row){
		thread->pid, thread->tid, track->start_ns, thread->muted ? track->end_ns : ~0ULL };
	free(track->slices.at);
	free(track);
}

static void note_record(struct observer *self, const union record *record,
			const struct origin *origin)
{
	if (firing_of(record) && timeline.firings.len < MAX_MARKS)
		*vector_push(&timeline.firings) = *firing_of(record);
}

void timeline_begin(const struct view *view)
{
	timeline = (struct timeline){
		.view = view,
		.observer = {
			.enter = enter,
			.leave = leave,
			.overhead = overhead,
			.schedule = schedule,
			.release = release,
			.record = note_record,
		},
		.thinning.max_size = MAX_SIZE,
	};
	recording_observe(view->recording, &timeline.observer);
	if (view->my_code)
		own_calls_filter(view->recording, &timeline.observer, NULL);
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", view->out);
}

/* It is the process's, since a mark in a thread's row is lost among the calls. */
static void put_mark(int pid, int tid, u64 ns, const char *text)
{
	char *name = json_string(text), *rest = format("\"s\":\"p\",\"name\":%s", name);
	char *event = event_text(pid, tid, 'i', ns, rest);

	put_event(event);
	free(event);
	free(rest);
	free(name);
}

/* A mark at the start, across all rows. */
static void put_note(const char *text)
{
	char *name = json_string(text);
	char *event = format(",\n{\"ph\":\"i\",\"s\":\"g\",\"ts\":0,\"name\":%s}", name);

	put_event(event);
	free(event);
	free(name);
}

/* Marks what happened to a thread from @ns to @until_ns, unless all that time is left out. */
static void mark_thread(int tid, u64 ns, u64 until_ns, char *text)
{
	vector_each(row, &timeline.rows) {
		if (row->tid == tid && until_ns >= row->from_ns && ns <= row->to_ns) {
			put_mark(row->pid, tid, max_u64(ns, row->from_ns), text);
			break;
		}
	}
	free(text);
}

static void put_marks(const struct recording *recording)
{
	/* The probe is hit just before the function's first instruction. */
	const u64 probe_ns = 1000000;

	vector_each(firing, &timeline.firings)
		mark_thread(firing->tid, firing->ns, firing->ns + firing->took_ns + probe_ns,
			    firing->took_ns ? format("Trigger: %s took %s", firing->function,
						     duration_text(firing->took_ns).s) :
					      format("Trigger: %s was called", firing->function));
	for (size_t i = 0; i < min_u64(recording->crashes.len, MAX_MARKS); i++) {
		const struct crash *crash = &recording->crashes.at[i];
		char *how = crash_text(crash);

		mark_thread(crash->end.tid, crash->ns, crash->ns, format("Crash: %s", how));
		free(how);
	}
	vector_each(line, &recording->profile.missing)
		put_note(*line);
}

static void put_kept_events(void)
{
	struct thinning *thinning = &timeline.thinning;
	u64 left_out = timeline.calls;
	char *note;

	thinning_finish(thinning);
	vector_each(event, &thinning->events) {
		put_event((*event)->text);
		left_out -= starts((*event)->text, ",\n{\"ph\":\"B\"");
	}
	thinning_release(thinning);
	if (!thinning->min_ns)
		return;
	note = format("to stay under 50 MB, the timeline leaves out all that took less than %s: %s of %s calls",
		      timeline.view->profile->timed ? duration_text(thinning->min_ns).s :
		      format("%s instructions", count_text(thinning->min_ns).s),
		      count_text(left_out).s, count_text(timeline.calls).s);
	put_note(note);
	say("%s; select less with --time, --tid or --function, or give --min-time=0", note);
	free(note);
}

void timeline_end(const struct view *view)
{
	put_kept_events();
	put_marks(view->recording);
	fputs("\n]}\n", view->out);
}
