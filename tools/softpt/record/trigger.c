// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "trigger.h"
#include "util/message.h"
#include "util/text.h"

/* Those that an exception or a longjmp has left stay open. */
#define MAX_OPEN_CALLS	65536
/* For the trace of a call.  Outside the filters, none may come. */
#define MAX_WAIT_NS	1000000000

void trigger_prepare(struct trigger *trigger, const char *program, pid_t pid)
{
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
			{ entry->ns, hit->ns, .go_on = true }, hit->tid, hit->cpu };
	else
		trigger->longest_ns = max_u64(trigger->longest_ns, hit->ns - entry->ns);
	tdelete(entry, &trigger->open_calls, compare_calls);
	trigger->nr_open_calls--;
	free(entry);
}

/* A thread's hits are in several rings, all of which have what came before @now_ns. */
static void read_hits(struct trigger *trigger, const struct trace_clock *clock, u64 now_ns)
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
		trigger->calls += hit->kind == SITE_ENTRY;
		if (!trigger->slower_than_ns)
			*vector_push(&trigger->candidates) = (struct candidate){
				{ hit->ns, hit->ns, .go_on = false }, hit->tid, hit->cpu };
		else if (hit->kind == SITE_ENTRY)
			begin_call(trigger, hit);
		else
			end_call(trigger, hit);
	}
	trigger->hits.len = kept;
	trigger->lost += lost;
}

static void judge(struct trigger *trigger, struct recorder *recorder, const struct candidate *call)
{
	const struct moment *moment = &call->moment;
	u64 ns = moment->ns - moment->from_ns;

	if (trigger->slower_than_ns) {
		ns -= min_u64(ns, history_translating(&recorder->history, call->tid,
						      moment->from_ns, moment->ns));
		trigger->longest_ns = max_u64(trigger->longest_ns, ns);
		if (ns <= trigger->slower_than_ns)
			return;
	}
	history_save(recorder, moment);
	trigger->snapshots++;
	if (trigger->quiet)
		return;
	if (ns)
		say("snapshot %llu: %s took %s in thread %d", trigger->snapshots,
		    trigger->sites.function, duration_text(ns).s, call->tid);
	else
		say("snapshot %llu: %s was called in thread %d", trigger->snapshots,
		    trigger->sites.function, call->tid);
}

static void note_start(const void *node, VISIT visit, void *earliest)
{
	*(u64 *)earliest = min_u64(*(u64 *)earliest, (*(struct hit *const *)node)->ns);
}

/* Call it after each drain.  Returns whether all snapshots are taken. */
bool trigger_poll(struct trigger *trigger, struct recorder *recorder, bool last)
{
	struct history *history = &recorder->history;
	u64 now_ns = tsc_to_ns(&history->conv, __rdtsc()), needed_ns = now_ns;
	size_t waiting = 0;

	read_hits(trigger, &recorder->clock, last ? ~0ULL : now_ns);
	vector_each(call, &trigger->candidates) {
		if (trigger->snapshots == trigger->max_snapshots)
			break;
		if (!last && (waiting || (call->moment.ns + MAX_WAIT_NS > now_ns &&
					  !history_has(history, call->cpu, &call->moment))))
			trigger->candidates.at[waiting++] = *call;
		else
			judge(trigger, recorder, call);
	}
	trigger->candidates.len = waiting;

	/* A call that waits keeps its past, too. */
	twalk_r(trigger->open_calls, note_start, &needed_ns);
	if (!waiting)
		history_trim(history, needed_ns);
	return trigger->snapshots == trigger->max_snapshots;
}

void trigger_tell(const struct trigger *trigger)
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
