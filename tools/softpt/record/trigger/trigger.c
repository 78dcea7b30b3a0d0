// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "perfdata/firing.h"
#include "record/ending.h"
#include "trigger.h"
#include "util/message.h"
#include "util/text.h"

/* A call that an exception or a longjmp leaves is never seen to return. */
#define MAX_OPEN_CALLS		65536
/* How long to wait for trace that shows a thread resume.  Outside the filters there is none. */
#define FILTERED_WAIT_NS	1000000000ULL
#define MAX_WAIT_NS		60000000000ULL

void trigger_prepare(struct trigger *trigger, const struct settings *settings, const char *program,
		     pid_t pid)
{
	trigger->spec = settings->trigger;
	trigger->slower_than_ns = settings->slower_than_ns;
	trigger->max_snapshots = settings->max_snapshots;
	trigger->quiet = settings->quiet;
	sites_find(&trigger->sites, trigger->spec, program, pid, trigger->slower_than_ns);
	uprobes_define(&trigger->sites);
	if (trigger->sites.jumps_away && !trigger->quiet)
		say("%s can end with a jump that cannot be followed; its time then ends there",
		    trigger->sites.function);
}

static int earliest_first(const void *a, const void *b)
{
	return compare_u64(((const struct hit *)a)->ns, ((const struct hit *)b)->ns);
}

/* A function returns with the stack pointer that it was entered with. */
static int compare_calls(const void *left, const void *right)
{
	const struct hit *a = left, *b = right;

	return compare_u64(a->tid, b->tid) ?: compare_u64(a->sp, b->sp);
}

static void forget_calls(struct trigger *trigger)
{
	tdestroy(trigger->open_calls, free);
	trigger->open_calls = NULL;
	trigger->nr_open_calls = 0;
}

static void begin_call(struct trigger *trigger, const struct hit *hit)
{
	struct hit **known = tfind(hit, &trigger->open_calls, compare_calls);

	if (known) {
		**known = *hit;
		return;
	}
	if (trigger->nr_open_calls == MAX_OPEN_CALLS)
		forget_calls(trigger);
	must(tsearch(memcpy(zalloc(sizeof(*hit)), hit, sizeof(*hit)), &trigger->open_calls,
		     compare_calls));
	trigger->nr_open_calls++;
}

static int compare_threads(const void *a, const void *b)
{
	return compare_u64(((const struct hit *)a)->tid, ((const struct hit *)b)->tid);
}

static void forget_call(struct trigger *trigger, struct hit *entry)
{
	tdelete(entry, &trigger->open_calls, compare_calls);
	trigger->nr_open_calls--;
	free(entry);
}

static void end_thread(struct trigger *trigger, const struct hit *hit)
{
	for (struct hit **known; (known = tfind(hit, &trigger->open_calls, compare_threads));)
		forget_call(trigger, *known);
}

/* The trace has to go on past the probe, for a decoder to see the call end. */
static void end_call(struct trigger *trigger, const struct hit *hit)
{
	struct hit **known = tfind(hit, &trigger->open_calls, compare_calls), *entry;

	if (!known)
		return;
	entry = *known;
	trigger->returns++;
	if (hit->ns - entry->ns > trigger->slower_than_ns)
		*vector_push(&trigger->candidates) = (struct candidate){
			{ entry->ns, hit->ns, .until_resumed = true }, .tid = hit->tid };
	else
		trigger->longest_ns = max_u64(trigger->longest_ns, hit->ns - entry->ns);
	forget_call(trigger, entry);
}

/* A thread's hits are in several rings, all of which have what came before @now_ns. */
static void read_hits(struct trigger *trigger, const struct record_clock *clock, u64 now_ns)
{
	u64 lost = uprobes_read(clock, &trigger->hits);
	size_t kept = 0;

	/* The return of a later call must not pass for that of an earlier one. */
	if (lost)
		forget_calls(trigger);
	vector_sort(&trigger->hits, earliest_first);
	vector_each(hit, &trigger->hits) {
		if (hit->ns > now_ns) {
			trigger->hits.at[kept++] = *hit;
			continue;
		}
		if (hit->exited) {
			end_thread(trigger, hit);
			continue;
		}
		trigger->calls += hit->kind == SITE_ENTRY;
		if (!trigger->slower_than_ns)
			*vector_push(&trigger->candidates) = (struct candidate){
				{ hit->ns, hit->ns, .until_resumed = false }, .tid = hit->tid };
		else if (hit->kind == SITE_ENTRY)
			begin_call(trigger, hit);
		else
			end_call(trigger, hit);
	}
	trigger->hits.len = kept;
	trigger->lost += lost;
}

/* How long the call took, less the time that the driver stalled its thread. */
static u64 own_time(const struct history *history, const struct candidate *call)
{
	const struct time_range *range = &call->range;
	u64 ns = range->ns - range->from_ns;

	return ns - min_u64(ns, history_overhead_ns(history, call->tid, range->from_ns, range->ns));
}

/* Finds the earliest time whose trace is needed, of those that the history can still keep. */
struct need {
	u64 from_ns, kept_ns;
};

static void add_need(struct need *need, u64 ns)
{
	if (ns >= need->kept_ns)
		need->from_ns = min_u64(need->from_ns, ns);
}

static void note_start(const void *node, VISIT visit, void *need)
{
	add_need(need, (*(struct hit *const *)node)->ns);
}

/* The start of the earliest call that may yet get a snapshot; at the latest @ns. */
static u64 needed_ns(const struct trigger *trigger, const struct history *history, u64 ns)
{
	struct need need = { ns, history->kept_ns };

	vector_each(call, &trigger->candidates)
		add_need(&need, call->range.from_ns);
	twalk_r(trigger->open_calls, note_start, &need);
	return need.from_ns;
}

static void note_firing(const struct trigger *trigger, struct sink *sink,
			const struct candidate *call)
{
	struct firing_record record = {
		.header = { .type = FIRING_RECORD_TYPE, .size = sizeof(record) },
		.update = FIRING_UPDATE,
		.event_id = sink->event_id,
		.firing = { .ns = call->range.from_ns, .took_ns = call->took_ns, .tid = call->tid },
	};

	strncat(record.firing.function, trigger->sites.function,
		sizeof(record.firing.function) - 1);
	sink_records(sink, &record, sizeof(record));
}

static void fire(struct trigger *trigger, struct recorder *recorder, const struct candidate *call)
{
	const char *name = trigger->sites.function;
	struct time_range range = call->range;

	/* A later snapshot cannot reach back behind this one. */
	if (++trigger->snapshots < trigger->max_snapshots)
		range.from_ns = needed_ns(trigger, &recorder->history, range.from_ns);
	history_save(recorder, &range);
	note_firing(trigger, recorder->sink, call);
	if (!trigger->quiet && trigger->slower_than_ns)
		say("snapshot %llu: %s took %s in thread %d", trigger->snapshots, name,
		    duration_text(call->took_ns).s, call->tid);
	else if (!trigger->quiet)
		say("snapshot %llu: %s was called in thread %d", trigger->snapshots, name,
		    call->tid);
	if (call->range.from_ns < recorder->history.kept_ns)
		say("snapshot %llu lacks the start of the call, whose trace exceeded %s or a third of the free disk space; use --filter, or --output on a larger disk",
		    trigger->snapshots, bytes_text(SPILL_MAX_SIZE).s);
}

/* Returns false if the call has to wait for its thread to go on, on whichever CPU. */
static bool examine_call(struct trigger *trigger, struct recorder *recorder, struct candidate *call,
		  u64 now_ns)
{
	u64 timeout_ns = recorder->events.filter ? FILTERED_WAIT_NS : MAX_WAIT_NS, resumed;

	if (trigger->slower_than_ns) {
		call->took_ns = call->took_ns ?: own_time(&recorder->history, call);
		trigger->longest_ns = max_u64(trigger->longest_ns, call->took_ns);
		if (call->took_ns <= trigger->slower_than_ns)
			return true;
		resumed = history_resumed(&recorder->history, call->tid, call->range.ns);
		if (resumed)
			call->range.ns = resumed - 1;
		else if (now_ns - call->range.ns < timeout_ns)
			return false;
	}
	fire(trigger, recorder, call);
	return true;
}

/* Call it after each drain.  Returns whether all snapshots are taken. */
bool trigger_poll(struct trigger *trigger, struct recorder *recorder, bool last)
{
	struct history *history = &recorder->history;
	u64 now_ns = last ? ~0ULL : clock_trace_now(&recorder->clock);
	size_t examined = 0;

	read_hits(trigger, &recorder->clock, now_ns);
	if (trigger->candidates.len)
		drain_flushed(recorder);
	vector_each(call, &trigger->candidates) {
		if (trigger->snapshots == trigger->max_snapshots ||
		    !examine_call(trigger, recorder, call, now_ns))
			break;
		/* So that needed_ns() no longer keeps its trace. */
		call->range.from_ns = ~0ULL;
		examined++;
	}
	if (examined)
		vector_drop(&trigger->candidates, examined);

	/* drain_flushed() may have brought one. */
	crashes_snapshot(recorder);
	history_trim(history, needed_ns(trigger, history, now_ns));
	return trigger->snapshots == trigger->max_snapshots;
}

void trigger_print_summary(const struct trigger *trigger)
{
	const char *name = trigger->sites.function;

	if (trigger->lost)
		say("%s ran too often for the trigger, which missed %s of its calls and returns; choose a function that calls it",
		    name, count_text(trigger->lost).s);
	if (trigger->snapshots)
		return;
	if (!trigger->calls)
		say("the trigger never fired: %s was not called, or only where it is inlined", name);
	else if (!trigger->returns)
		say("the trigger never fired: %s was called, but was not seen to return", name);
	else if (trigger->returns == 1)
		say("the trigger never fired: %s returned once, after %s", name,
		    duration_text(trigger->longest_ns).s);
	else
		say("the trigger never fired: %s returned %s times, after at most %s", name,
		    count_text(trigger->returns).s, duration_text(trigger->longest_ns).s);
}
