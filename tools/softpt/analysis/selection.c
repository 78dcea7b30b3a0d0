// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "selection.h"
#include "util/duration.h"
#include "util/message.h"
#include "util/options.h"
#include "util/text.h"

#define NS_PER_S 1000000000ULL

struct bound {
	u64 ns;
	bool relative;	/* to the start of the trace */
};

/* Where a thread is, as far as --function goes. */
struct progress {
	size_t depth;		/* 1 more than that of the function's frame, or 0 outside it */
	u64 id, bottom_id;	/* of that frame, and of the outermost */
	bool selected;
};

static struct bound from, to = { .ns = ~0ULL };
static bool by_time;
static DECLARE_VECTOR(int, tids);
static struct wanted function;
static void (*on_leaving)(struct thread *thread);
static int slot;

/* What has been seen, to say why nothing was selected. */
static u64 first_ns, last_ns;
static bool saw_thread, saw_function;

/* A bare number is in seconds on the recording's clock, as for perf script --time. */
static struct bound parse_bound(const char *text)
{
	char *end;
	/* In two parts, because a double would lose the nanoseconds of a long uptime. */
	u64 seconds = strtoull(text, &end, 10);
	double fraction = *end == '.' ? strtod(end, &end) : 0;

	if (!*end && isdigit((u8)*text) && seconds < ~0ULL / NS_PER_S && fraction < 1)
		return (struct bound){ seconds * NS_PER_S + (u64)(fraction * NS_PER_S + 0.5), false };
	return (struct bound){ parse_duration("--time", text), true };
}

void select_time(const char *text)
{
	char *first = must(strdup(text)), *second = strchr(first, ',');

	if (!second)
		die_usage("--time needs FROM,TO, such as 5.25,5.5 or 10ms,20ms, not '%s'", text);
	*second++ = '\0';
	if (*first)
		from = parse_bound(first);
	if (*second)
		to = parse_bound(second);
	if (from.relative == to.relative && from.ns >= to.ns)
		die_usage("--time=%s must end after it begins", text);
	by_time = true;
	free(first);
}

void select_threads(const char *text)
{
	char *list = must(strdup(text));

	for (char *rest = list; rest;)
		*vector_push(&tids) = parse_number("--tid", strsep(&rest, ","), 1, INT_MAX);
	free(list);
}

void select_function(const char *text)
{
	function.name = text;
}

static bool in_threads(const struct thread *thread)
{
	vector_each(tid, &tids)
		if (*tid == thread->tid)
			return true;
	return !tids.len;
}

static bool in_time(const struct thread *thread)
{
	first_ns = first_ns ?: thread->ns;
	last_ns = max_u64(last_ns, thread->ns);
	return thread->ns >= from.ns + (from.relative ? first_ns : 0) &&
	       thread->ns < to.ns + (to.relative ? first_ns : 0);
}

/* What the function has handed over to with a tail call is still its work. */
static bool in_function(const struct stack *stack, struct progress *progress)
{
	const struct frames *frames = &stack->frames;
	size_t depth = frames->len - 1;

	if (progress->depth && progress->depth <= frames->len) {
		const struct frame *frame = &frames->at[progress->depth - 1];

		if (frame->id == progress->id || (frame->tail && frame->id == stack->fresh_id)) {
			progress->id = frame->id;
			return true;
		}
	}
	progress->depth = 0;
	if (!frames->len)
		return false;

	/* Only the top frame can be new, unless this is another stack. */
	if (frames->at[0].id != progress->bottom_id)
		depth = 0;
	progress->bottom_id = frames->at[0].id;
	for (; depth < frames->len; depth++) {
		if (wanted_is(&function, frames->at[depth].function)) {
			progress->depth = depth + 1;
			progress->id = frames->at[depth].id;
			return true;
		}
	}
	return false;
}

static bool selected(struct thread *thread)
{
	struct progress *progress = thread->data[slot];
	bool timely = in_time(thread), was;

	if (!in_threads(thread))
		return false;
	saw_thread = true;
	if (!progress)
		progress = thread->data[slot] = zalloc(sizeof(*progress));
	was = progress->selected;
	progress->selected = (!function.name || in_function(&thread->stack, progress)) && timely;
	saw_function |= progress->depth;
	if (was && !progress->selected && on_leaving)
		on_leaving(thread);
	return progress->selected;
}

static void release(struct thread *thread)
{
	free(thread->data[slot]);
}

/* Whether --time or --tid leaves anything out. */
bool selection_cuts_trace(void)
{
	return by_time || tids.len;
}

bool selection_is_made(void)
{
	return selection_cuts_trace() || function.name;
}

void selection_on_leaving(void (*leaving)(struct thread *thread))
{
	on_leaving = leaving;
}

void selection_begin(bool timed)
{
	static const struct observer observer = { .release = release };

	if (by_time && !timed)
		die("--time needs a recording with times; record it without tsc=0");
	if (!selection_is_made())
		return;
	if (function.name)
		wanted_begin(&function);
	slot = model_observe(&observer);
	model_select(selected);
}

/* Nothing was counted.  Returns unless the selection is the cause. */
void selection_explain_empty(void)
{
	if (!last_ns)
		return;
	if (!saw_thread)
		die("no such thread ran; 'softpt report --last=1' names those that ran last");
	if (function.name && !saw_function)
		wanted_never_ran(&function);
	die("nothing that was chosen ran at that --time; the trace has %llu.%06llu,%llu.%06llu (%s)",
	    first_ns / NS_PER_S, first_ns % NS_PER_S / 1000, last_ns / NS_PER_S,
	    last_ns % NS_PER_S / 1000, duration_text(last_ns - first_ns).s);
}
