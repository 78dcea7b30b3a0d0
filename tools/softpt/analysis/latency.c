// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "latency.h"

#define MAX_PATHS	20000

struct absence {
	u64 from_ns, to_ns;
	enum wait why;
};

/* A thread's outermost call of the function.  It lasts through tail calls. */
struct tracker {
	struct measured_call call;
	struct node *path;		/* NULL between calls */
	u32 place;			/* of its cost */
	size_t depth;			/* of the call's frame */
	size_t unlisted;		/* calls inside @path for which there was no room */
	bool whole;
	DECLARE_VECTOR(u32, places);	/* 1 more than the place in call.costs of each path */

	u64 ns, instructions;		/* up to here they are charged */
	enum wait pause, off_cpu;
	u64 off_since_ns;
	DECLARE_VECTOR(struct absence, absences);	/* from the CPU, in this pause */
	u64 overhead_ns;			/* by the driver, at the end of this pause */
};

static struct latency *latency_of(struct observer *self)
{
	return container_of(self, struct latency, observer);
}

/* Counts a call of @path, which the tracker's own has made. */
static struct cost *count_call(struct tracker *tracker, struct node *path)
{
	u32 *place;

	while (tracker->places.len <= path->index)
		*vector_push(&tracker->places) = 0;
	place = &tracker->places.at[path->index];
	if (!*place) {
		*vector_push(&tracker->call.costs) = (struct cost){
			.path = path, .caller = tracker->place };
		*place = tracker->call.costs.len;
	}
	tracker->call.costs.at[*place - 1].calls++;
	return &tracker->call.costs.at[*place - 1];
}

/* Charges what the thread has done up to @ns.  Returns NULL if it is in no call. */
static inline struct tracker *catch_up(struct latency *latency, struct thread *thread, u64 ns)
{
	struct tracker *tracker = thread->data[latency->observer.slot];
	struct cost *cost;

	if (!tracker || !tracker->path)
		return NULL;
	cost = &tracker->call.costs.at[tracker->place];
	cost->self[TIME] += ns - min_u64(ns, tracker->ns);
	cost->self[INSTRUCTIONS] += thread->instructions - tracker->instructions;
	tracker->ns = thread->ns;
	tracker->instructions = thread->instructions;
	return tracker;
}

static struct measured_call copy_of(const struct measured_call *call)
{
	struct measured_call copy = *call;
	size_t size = call->costs.len * sizeof(struct cost);

	copy.costs.at = memcpy(zalloc(size), call->costs.at, size);
	return copy;
}

static bool is_slower(enum measure measure, const struct measured_call *a,
		      const struct measured_call *b)
{
	return (compare_u64(a->total[measure], b->total[measure]) ?:
		compare_u64(b->start_ns, a->start_ns)) > 0;
}

static void keep_if_slow(struct latency *latency, const struct measured_call *call)
{
	size_t place = latency->slowest.len;

	while (place && is_slower(latency->measure, call, &latency->slowest.at[place - 1]))
		place--;
	if (place == SLOWEST_CALLS)
		return;
	if (latency->slowest.len == SLOWEST_CALLS)
		free(latency->slowest.at[--latency->slowest.len].costs.at);
	vector_push(&latency->slowest);
	for (size_t i = latency->slowest.len - 1; i > place; i--)
		latency->slowest.at[i] = latency->slowest.at[i - 1];
	latency->slowest.at[place] = copy_of(call);
}

/* The median is known only at the end, so keep calls from all along for one to be near it. */
static void keep_if_sampled(struct latency *latency, const struct measured_call *call)
{
	if (latency->histograms[TIME].count % latency->sample_step)
		return;
	if (latency->sampled.len == SAMPLED_CALLS) {
		for (size_t i = 0; i < SAMPLED_CALLS; i += 2) {
			free(latency->sampled.at[i + 1].costs.at);
			latency->sampled.at[i / 2] = latency->sampled.at[i];
		}
		latency->sampled.len /= 2;
		latency->sample_step *= 2;
	}
	*vector_push(&latency->sampled) = copy_of(call);
}

static void end_call(struct latency *latency, struct tracker *tracker, bool seen)
{
	struct measured_call *call = &tracker->call;

	call->end_ns = tracker->ns;
	vector_each(cost, &call->costs) {
		call->total[TIME] += cost->self[TIME];
		call->total[INSTRUCTIONS] += cost->self[INSTRUCTIONS];
		tracker->places.at[cost->path->index] = 0;
	}
	if (seen && tracker->whole) {
		keep_if_slow(latency, call);
		keep_if_sampled(latency, call);
		for (int measure = 0; measure < MEASURES; measure++)
			histogram_add(&latency->histograms[measure], call->total[measure]);
	} else {
		latency->partial++;
	}
	call->costs.len = 0;
	tracker->path = NULL;
}

static void begin_call(struct latency *latency, struct thread *thread, const struct call *call)
{
	struct tracker *tracker = thread->data[latency->observer.slot] ?: zalloc(sizeof(*tracker));

	thread->data[latency->observer.slot] = tracker;
	tracker->path = latency->paths.root;
	tracker->path->function = tracker->path->function ?: call->function;
	tracker->depth = call->depth;
	tracker->unlisted = 0;
	tracker->whole = call->entered;
	tracker->ns = thread->ns;
	tracker->instructions = thread->instructions;
	tracker->call.tid = thread->tid;
	tracker->call.start_ns = thread->ns;
	memset(tracker->call.total, 0, sizeof(tracker->call.total));
	tracker->place = 0;
	count_call(tracker, tracker->path);
}

static void enter(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct latency *latency = latency_of(self);
	struct tracker *tracker = catch_up(latency, thread, thread->ns);
	struct node *path;

	/* Its tail call went through the PLT to code that is not traced. */
	if (tracker && call->depth <= tracker->depth && !call->tail) {
		end_call(latency, tracker, false);
		tracker = NULL;
	}
	if (!tracker) {
		if (wanted_is(&latency->function, call->function))
			begin_call(latency, thread, call);
		return;
	}

	path = tracker->unlisted ? tracker->path :
	       tree_child(&latency->paths, tracker->path, call->function);
	if (path == tracker->path) {
		tracker->unlisted++;
		latency->too_many_paths = true;
		return;
	}
	tracker->path = path;
	tracker->place = count_call(tracker, path) - tracker->call.costs.at;
}

static bool is_replaced(const struct stack *stack, const struct call *call)
{
	return call->depth + 1 == stack->frames.len && stack_top(stack)->tail &&
	       stack_top(stack)->id > call->id;
}

static void leave(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct latency *latency = latency_of(self);
	struct tracker *tracker = catch_up(latency, thread, thread->ns);

	if (!tracker)
		return;
	if (call->depth <= tracker->depth &&
	    (how == TRANSFER_NONE || !is_replaced(&thread->stack, call))) {
		end_call(latency, tracker, how != TRANSFER_NONE);
	} else if (tracker->unlisted) {
		tracker->unlisted--;
	} else if (tracker->path->parent) {
		tracker->path = tracker->path->parent;
		tracker->place = tracker->call.costs.at[tracker->place].caller;
	}
}

static void overhead(struct observer *self, struct thread *thread, u64 ns)
{
	struct latency *latency = latency_of(self);
	struct tracker *tracker = thread->data[latency->observer.slot];

	if (!tracker || !tracker->path)
		return;
	latency->overhead_ns += ns;
	if (thread->paused)
		tracker->overhead_ns = ns;
	else
		catch_up(latency, thread, thread->ns - ns);
}

static void pause_call(struct observer *self, struct thread *thread, enum pause why)
{
	struct latency *latency = latency_of(self);
	struct tracker *tracker = catch_up(latency, thread, thread->ns);

	if (!tracker)
		return;
	tracker->pause = why == PAUSE_FILTER ? FILTERED : IN_KERNEL;
	tracker->off_since_ns = 0;
	tracker->absences.len = 0;
	tracker->overhead_ns = 0;
}

static void schedule(struct observer *self, struct thread *thread, u64 ns, bool out, bool preempted)
{
	struct latency *latency = latency_of(self);
	struct tracker *tracker = thread->data[latency->observer.slot];

	if (!tracker || !tracker->path)
		return;
	if (!out && tracker->off_since_ns && ns > tracker->off_since_ns)
		*vector_push(&tracker->absences) = (struct absence){
			tracker->off_since_ns, ns, tracker->off_cpu };
	tracker->off_since_ns = out ? ns : 0;
	tracker->off_cpu = preempted ? PREEMPTED : ASLEEP;
}

static void resume(struct observer *self, struct thread *thread, u64 paused_ns)
{
	struct latency *latency = latency_of(self);
	struct tracker *tracker = catch_up(latency, thread, paused_ns);
	u64 waited_ns[WAITS] = {}, left, until_ns;

	if (!tracker)
		return;
	until_ns = thread->ns - tracker->overhead_ns;
	left = until_ns - min_u64(until_ns, paused_ns);
	vector_each(absence, &tracker->absences)
		waited_ns[absence->why] += min_u64(absence->to_ns, until_ns) -
					   min_u64(absence->from_ns, until_ns);
	for (enum wait wait = 0; left && wait < WAITS; wait++) {
		u64 ns = wait == tracker->pause ? left : min_u64(left, waited_ns[wait]);
		struct node *path;

		if (!ns)
			continue;
		path = tree_child(&latency->paths, tracker->path, latency->waits[wait]);
		count_call(tracker, path)->self[TIME] += ns;
		left -= ns;
	}
}

static void release(struct observer *self, struct thread *thread)
{
	struct latency *latency = latency_of(self);
	struct tracker *tracker = thread->data[latency->observer.slot];

	if (!tracker)
		return;
	free(tracker->places.at);
	free(tracker->absences.at);
	free(tracker->call.costs.at);
	free(tracker);
}

void latency_begin(struct latency *latency, struct recording *recording)
{
	static const char *const names[WAITS] = {
		[ASLEEP] = "[asleep]",
		[PREEMPTED] = "[waiting for a CPU]",
		[IN_KERNEL] = "[in the kernel]",
		[FILTERED] = "[outside the filters]",
	};

	latency->observer = (struct observer){
		.enter = enter,
		.leave = leave,
		.overhead = overhead,
		.pause = pause_call,
		.schedule = schedule,
		.resume = resume,
		.release = release,
	};
	for (int wait = 0; wait < WAITS; wait++)
		latency->waits[wait] = function_named(recording->image.functions, names[wait],
						      SIZE_MAX);
	latency->sample_step = 1;
	tree_init(&latency->paths);
	latency->paths.max_count = MAX_PATHS;
	wanted_begin(&latency->function, &recording->image);
	recording_observe(recording, &latency->observer);
}
