// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "latency.h"

#define MAX_PATHS	20000

enum wait { ASLEEP, PREEMPTED, IN_KERNEL, FILTERED, WAITS };

struct absence {
	u64 from_ns, to_ns;
	enum wait why;
};

/* A thread's outermost call of the function.  It lasts through tail calls. */
struct tracker {
	struct measured_call call;
	struct path *path;		/* NULL between calls */
	u32 place;			/* of its cost */
	size_t depth;			/* of the call's frame */
	size_t unlisted;		/* calls inside @path for which there was no room */
	bool whole;
	DECLARE_VECTOR(u32, places);	/* 1 more than the place in call.costs of each path */

	u64 ns, instructions;		/* up to here they are charged */
	enum wait pause, off_cpu;
	u64 off_since_ns;
	DECLARE_VECTOR(struct absence, absences);	/* from the CPU, in this pause */
	u64 held_ns;			/* by the driver, at the end of this pause */
};

struct latency latency;

static struct function *waits[WAITS];
static int slot;

static struct path *add_path(struct path *parent, struct function *function)
{
	struct path *path = zalloc(sizeof(*path));

	*path = (struct path){ .function = function, .parent = parent, .index = latency.paths.len };
	*vector_push(&latency.paths) = path;
	if (parent) {
		path->depth = parent->depth + 1;
		path->sibling = parent->children;
		parent->children = path;
	}
	return path;
}

static struct path *find_child(struct path *parent, const struct function *function)
{
	for (struct path **link = &parent->children, *path; (path = *link); link = &path->sibling) {
		if (path->function == function) {
			/* What is called once is likely to be called again. */
			*link = path->sibling;
			path->sibling = parent->children;
			parent->children = path;
			return path;
		}
	}
	return NULL;
}

/* Counts a call of @path, which the tracker's own has made. */
static struct cost *count_call(struct tracker *tracker, struct path *path)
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
static inline struct tracker *catch_up(struct thread *thread, u64 ns)
{
	struct tracker *tracker = thread->data[slot];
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

static int slowest_first(const void *left, const void *right)
{
	const struct measured_call *a = left, *b = right;

	return compare_u64(b->total[latency.measure], a->total[latency.measure]) ?:
	       compare_u64(a->start_ns, b->start_ns);
}

static void keep_if_slow(const struct measured_call *call)
{
	if (latency.slowest.len == SLOWEST_CALLS) {
		if (slowest_first(call, &latency.slowest.at[SLOWEST_CALLS - 1]) >= 0)
			return;
		free(latency.slowest.at[--latency.slowest.len].costs.at);
	}
	*vector_push(&latency.slowest) = copy_of(call);
	vector_sort(&latency.slowest, slowest_first);
}

/* The median is known only at the end, so keep calls from all along for one to be near it. */
static void keep_if_sampled(const struct measured_call *call)
{
	static u64 step = 1;

	if (latency.spreads[TIME].count % step)
		return;
	if (latency.sampled.len == SAMPLED_CALLS) {
		for (size_t i = 0; i < SAMPLED_CALLS; i += 2) {
			free(latency.sampled.at[i + 1].costs.at);
			latency.sampled.at[i / 2] = latency.sampled.at[i];
		}
		latency.sampled.len /= 2;
		step *= 2;
	}
	*vector_push(&latency.sampled) = copy_of(call);
}

static void end_call(struct tracker *tracker, bool seen)
{
	struct measured_call *call = &tracker->call;

	call->end_ns = tracker->ns;
	vector_each(cost, &call->costs) {
		call->total[TIME] += cost->self[TIME];
		call->total[INSTRUCTIONS] += cost->self[INSTRUCTIONS];
		tracker->places.at[cost->path->index] = 0;
	}
	if (seen && tracker->whole) {
		keep_if_slow(call);
		keep_if_sampled(call);
		for (int measure = 0; measure < MEASURES; measure++)
			spread_add(&latency.spreads[measure], call->total[measure]);
	} else {
		latency.partial++;
	}
	call->costs.len = 0;
	tracker->path = NULL;
}

static void begin_call(struct thread *thread, const struct call *call)
{
	struct tracker *tracker = thread->data[slot] ?: zalloc(sizeof(*tracker));

	thread->data[slot] = tracker;
	tracker->path = latency.paths.len ? latency.paths.at[0] : add_path(NULL, call->function);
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

static void enter(struct thread *thread, struct call *call, enum transfer how)
{
	struct tracker *tracker = catch_up(thread, thread->ns);
	struct path *path;

	/* Its tail call went through the PLT to code that is not traced. */
	if (tracker && call->depth <= tracker->depth && !call->tail) {
		end_call(tracker, false);
		tracker = NULL;
	}
	if (!tracker) {
		if (wanted_is(&latency.function, call->function))
			begin_call(thread, call);
		return;
	}

	path = tracker->unlisted ? NULL : find_child(tracker->path, call->function);
	if (!path && !tracker->unlisted && latency.paths.len < MAX_PATHS &&
	    tracker->path->depth < TREE_MAX_DEPTH)
		path = add_path(tracker->path, call->function);
	if (!path) {
		tracker->unlisted++;
		latency.too_many_paths = true;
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

static void leave(struct thread *thread, struct call *call, enum transfer how)
{
	struct tracker *tracker = catch_up(thread, thread->ns);

	if (!tracker)
		return;
	if (call->depth <= tracker->depth &&
	    (how == TRANSFER_NONE || !is_replaced(&thread->stack, call))) {
		end_call(tracker, how != TRANSFER_NONE);
	} else if (tracker->unlisted) {
		tracker->unlisted--;
	} else if (tracker->path->parent) {
		tracker->path = tracker->path->parent;
		tracker->place = tracker->call.costs.at[tracker->place].caller;
	}
}

static void stall(struct thread *thread, u64 ns)
{
	struct tracker *tracker = thread->data[slot];

	if (!tracker || !tracker->path)
		return;
	latency.held_ns += ns;
	if (thread->paused)
		tracker->held_ns = ns;
	else
		catch_up(thread, thread->ns - ns);
}

static void pause_call(struct thread *thread, enum pause why)
{
	struct tracker *tracker = catch_up(thread, thread->ns);

	if (!tracker)
		return;
	tracker->pause = why == PAUSE_FILTER ? FILTERED : IN_KERNEL;
	tracker->off_since_ns = 0;
	tracker->absences.len = 0;
	tracker->held_ns = 0;
}

static void schedule(struct thread *thread, u64 ns, bool out, bool preempted)
{
	struct tracker *tracker = thread->data[slot];

	if (!tracker || !tracker->path)
		return;
	if (!out && tracker->off_since_ns && ns > tracker->off_since_ns)
		*vector_push(&tracker->absences) = (struct absence){
			tracker->off_since_ns, ns, tracker->off_cpu };
	tracker->off_since_ns = out ? ns : 0;
	tracker->off_cpu = preempted ? PREEMPTED : ASLEEP;
}

static void resume(struct thread *thread, u64 paused_ns)
{
	struct tracker *tracker = catch_up(thread, paused_ns);
	u64 waited_ns[WAITS] = {}, left, until_ns;

	if (!tracker)
		return;
	until_ns = thread->ns - tracker->held_ns;
	left = until_ns - min_u64(until_ns, paused_ns);
	vector_each(absence, &tracker->absences)
		waited_ns[absence->why] += min_u64(absence->to_ns, until_ns) -
					   min_u64(absence->from_ns, until_ns);
	for (enum wait wait = 0; left && wait < WAITS; wait++) {
		u64 ns = wait == tracker->pause ? left : min_u64(left, waited_ns[wait]);
		struct path *path;

		if (!ns)
			continue;
		path = find_child(tracker->path, waits[wait]) ?: add_path(tracker->path, waits[wait]);
		count_call(tracker, path)->self[TIME] += ns;
		left -= ns;
	}
}

static void release(struct thread *thread)
{
	struct tracker *tracker = thread->data[slot];

	if (!tracker)
		return;
	free(tracker->places.at);
	free(tracker->absences.at);
	free(tracker->call.costs.at);
	free(tracker);
}

void latency_begin(void)
{
	static const char *const names[WAITS] = {
		[ASLEEP] = "[asleep]",
		[PREEMPTED] = "[waiting for a CPU]",
		[IN_KERNEL] = "[in the kernel]",
		[FILTERED] = "[outside the filters]",
	};
	static const struct observer observer = {
		.enter = enter,
		.leave = leave,
		.stall = stall,
		.pause = pause_call,
		.schedule = schedule,
		.resume = resume,
		.release = release,
	};

	for (int wait = 0; wait < WAITS; wait++)
		waits[wait] = function_named(names[wait], strlen(names[wait]));
	wanted_begin(&latency.function);
	slot = model_observe(&observer);
}
