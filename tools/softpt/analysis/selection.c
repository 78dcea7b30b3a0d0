// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "selection.h"
#include "util/message.h"
#include "util/options.h"
#include "util/options.h"
#include "util/text.h"

#define NS_PER_S 1000000000ULL

/* Where a thread is, as far as --function goes. */
struct nesting {
	size_t depth;		/* 1 more than that of the function's frame, or 0 outside it */
	u64 id, bottom_id;	/* of that frame, and of the outermost */
};

/* A bare number is in seconds on the recording's clock, as for perf script --time. */
static struct time_bound parse_bound(const char *text)
{
	char *end;
	/* In two parts, because a double would lose the nanoseconds of a long uptime. */
	u64 seconds = strtoull(text, &end, 10);
	double fraction = *end == '.' ? strtod(end, &end) : 0;

	if (!*end && isdigit((u8)*text) && seconds < ~0ULL / NS_PER_S && fraction < 1)
		return (struct time_bound){
			.ns = seconds * NS_PER_S + (u64)(fraction * NS_PER_S + 0.5) };
	return (struct time_bound){ parse_duration("--time", text), true };
}

void select_time(struct selection *selection, const char *text)
{
	char *first = must(strdup(text)), *second = strchr(first, ',');

	if (!second)
		die_usage("--time needs FROM,TO, such as 5.25,5.5 or 10ms,20ms, not '%s'", text);
	*second++ = '\0';
	if (*first)
		selection->from = parse_bound(first);
	selection->to = *second ? parse_bound(second) : (struct time_bound){ .ns = ~0ULL };
	if (*second && selection->from.relative == selection->to.relative &&
	    selection->from.ns >= selection->to.ns)
		die_usage("--time=%s must end after it begins", text);
	selection->by_time = true;
	free(first);
}

void select_threads(struct selection *selection, const char *text)
{
	char *list = must(strdup(text));

	for (char *rest = list; rest;)
		*vector_push(&selection->tids) =
			parse_number("--tid", strsep(&rest, ","), 1, INT_MAX);
	free(list);
}

void select_function(struct selection *selection, const char *name)
{
	selection->function.name = name;
}

static bool in_threads(struct selection *selection, const struct thread *thread)
{
	vector_each(tid, &selection->tids)
		if (*tid == thread->tid)
			return true;
	return !selection->tids.len;
}

static u64 ns_of(const struct selection *selection, struct time_bound bound)
{
	return bound.ns + (bound.relative ? selection->first_ns : 0);
}

static bool in_time(struct selection *selection, const struct thread *thread)
{
	selection->first_ns = selection->first_ns ?: thread->ns;
	selection->last_ns = max_u64(selection->last_ns, thread->ns);
	return !selection->by_time || (thread->ns >= ns_of(selection, selection->from) &&
				       thread->ns < ns_of(selection, selection->to));
}

/* What the function has handed over to with a tail call is still its work. */
static bool in_function(struct selection *selection, const struct stack *stack,
			struct nesting *nesting)
{
	const struct frames *frames = &stack->frames;
	size_t depth = frames->len - 1;

	if (nesting->depth && nesting->depth <= frames->len) {
		const struct frame *frame = &frames->at[nesting->depth - 1];

		if (frame->id == nesting->id || (frame->tail && frame->id == stack->fresh_id)) {
			nesting->id = frame->id;
			return true;
		}
	}
	nesting->depth = 0;
	if (!frames->len)
		return false;

	/* Only the top frame can be new, unless this is another stack. */
	if (frames->at[0].id != nesting->bottom_id)
		depth = 0;
	nesting->bottom_id = frames->at[0].id;
	for (; depth < frames->len; depth++) {
		if (wanted_is(&selection->function, frames->at[depth].function)) {
			nesting->depth = depth + 1;
			nesting->id = frames->at[depth].id;
			return true;
		}
	}
	return false;
}

static bool selects(struct observer *self, struct thread *thread)
{
	struct selection *selection = container_of(self, struct selection, observer);
	struct nesting *nesting = thread->data[self->slot];
	bool timely = in_time(selection, thread), inside;

	if (!in_threads(selection, thread))
		return false;
	selection->saw_thread = true;
	if (!nesting)
		nesting = thread->data[self->slot] = zalloc(sizeof(*nesting));
	inside = !selection->function.name || selection->in_tree ||
		 in_function(selection, &thread->stack, nesting);
	selection->saw_function |= nesting->depth;
	return inside && timely;
}

static void release(struct observer *self, struct thread *thread)
{
	free(thread->data[self->slot]);
}

/* Whether --time or --tid leaves anything out. */
bool selection_cuts_trace(const struct selection *selection)
{
	return selection->by_time || selection->tids.len;
}

bool selection_is_made(const struct selection *selection)
{
	return selection_cuts_trace(selection) || selection->function.name;
}

/* Before the replay. */
void selection_begin(struct selection *selection, struct recording *recording)
{
	if (selection->by_time && !recording->profile.timed)
		die("--time needs a recording with times; record it without tsc=0");
	if (!selection_is_made(selection))
		return;
	if (selection->function.name)
		wanted_begin(&selection->function, &recording->image);
	selection->in_tree = selection->function.name && selection->for_tree &&
			     wanted_has_inlined_copies(&selection->function);
	selection->observer = (struct observer){ .selects = selects, .release = release };
	recording_observe(recording, &selection->observer);
}

/* Nothing was counted.  Returns unless the selection is the cause. */
void selection_explain_empty(const struct selection *selection)
{
	u64 first = selection->first_ns, last = selection->last_ns;

	if (!last)
		return;
	if (!selection->saw_thread)
		die("no such thread ran; 'softpt report --last=1' names those that ran last");
	if (selection->function.name && !selection->in_tree && !selection->saw_function)
		wanted_never_ran(&selection->function, selection_cuts_trace(selection));
	die("nothing that was chosen ran at that --time; the trace has %llu.%06llu,%llu.%06llu (%s)",
	    first / NS_PER_S, first % NS_PER_S / 1000, last / NS_PER_S, last % NS_PER_S / 1000,
	    duration_text(last - first).s);
}
