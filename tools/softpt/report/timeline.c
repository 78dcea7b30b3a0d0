// SPDX-License-Identifier: GPL-2.0
/* Calls over time, in the JSON trace event format that Perfetto opens. */
#include <stdlib.h>

#include "output.h"
#include "thread.h"
#include "util/alloc.h"

/* A call in progress. */
struct slice {
	struct node *node;
	u64 start_ns, start_instructions;
};

/* One thread's row of the timeline. */
struct track {
	int pid, tid;
	DECLARE_VECTOR(struct slice, slices);	/* from the command's node inwards */
	size_t written;			/* how many of them have been begun in the output */
	u64 instructions;
};

static const struct view *view;
static const char *separator = "";

/* Times count from the first, because a double cannot hold long uptimes to the nanosecond. */
static u64 first_ns;

static void put_name(struct function *function)
{
	fputs("\"name\":\"", view->out);
	for (const char *c = function_label(function); *c; c++) {
		if (*c == '"' || *c == '\\')
			fputc('\\', view->out);
		fputc(*c, view->out);
	}
	fputc('"', view->out);
}

static void open_event(const struct track *track, char phase, u64 ns)
{
	ns -= min_u64(ns, first_ns);
	fprintf(view->out, "%s{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":%llu.%03llu,", separator,
		phase, track->pid, track->tid, ns / 1000, ns % 1000);
	separator = ",\n";
}

static void name_track(const struct track *track, const char *kind, struct function *name)
{
	open_event(track, 'M', 0);
	fprintf(view->out, "\"name\":\"%s_name\",\"args\":{", kind);
	put_name(name);
	fputs("}}", view->out);
}

/* Names come last, because threads name themselves once they run. */
static void timeline_exit(struct thread *thread)
{
	struct track *track = thread->sink_data;

	if (!track)
		return;
	if (track->instructions) {
		name_track(track, "thread", thread->command);
		if (track->tid == track->pid)
			name_track(track, "process", thread->command);
	}
	free(track->slices.at);
	free(track);
}

static void begin_slice(struct track *track)
{
	const struct slice *slice = &track->slices.at[track->written++];

	if (slice->node->depth > 1) {
		open_event(track, 'B', slice->start_ns);
		put_name(slice->node->function);
		fputc('}', view->out);
	}
}

static void end_slice(struct track *track, u64 ns)
{
	const struct slice *slice = &track->slices.at[--track->slices.len];

	if (track->written <= track->slices.len)
		return;
	track->written--;
	if (slice->node->depth > 1) {
		open_event(track, 'E', ns);
		fprintf(view->out, "\"args\":{\"instructions\":%llu}}",
			track->instructions - slice->start_instructions);
	}
}

/* Makes the track's slices those of @node and its callers. */
static void follow(struct track *track, struct node *node, u64 ns)
{
	size_t depth = node->depth;

	while (track->slices.len > depth)
		end_slice(track, ns);
	if (!depth || (track->slices.len == depth && track->slices.at[depth - 1].node == node))
		return;
	follow(track, node->parent, ns);
	*vector_push(&track->slices) = (struct slice){ node, ns, track->instructions };
}

static struct track *track_of(struct thread *thread)
{
	struct track *track = thread->sink_data;

	if (!track) {
		track = zalloc(sizeof(*track));
		*track = (struct track){ .pid = thread->pid, .tid = thread->tid };
		thread->sink_data = track;
	}
	return track;
}

static void timeline_move(struct thread *thread, struct node *node, u64 instructions)
{
	struct track *track = track_of(thread);
	u64 ns = thread->ns;

	if (!first_ns && view->timed && node->depth)
		first_ns = ns;

	/* A call is written only once it has lasted long enough. */
	while (track->written < track->slices.len && track->written <= view->max_depth &&
	       ns - track->slices.at[track->written].start_ns >= view->min_ns)
		begin_slice(track);
	follow(track, node, ns);
	track->instructions += instructions;
}

void timeline_begin(const struct view *chosen)
{
	static const struct thread_sink sink = { .move = timeline_move, .exit = timeline_exit };

	threads_set_sink(&sink);
	view = chosen;
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", view->out);
}

void timeline_end(const struct view *chosen)
{
	fputs("\n]}\n", view->out);
}
