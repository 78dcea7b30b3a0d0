// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "thinning.h"

#define LONGEST_NS 1000000000000000000ULL

/* A call is no shorter than its callees, so what is left is a whole tree. */
static void drop_short(struct thinning *thinning)
{
	size_t kept = 0;

	vector_each(event, &thinning->events) {
		if ((*event)->ns >= thinning->min_ns) {
			thinning->events.at[kept++] = *event;
		} else {
			thinning->size -= strlen((*event)->text);
			free(*event);
		}
	}
	thinning->events.len = kept;
}

static u64 next_round_number(u64 ns)
{
	u64 first_digit = ns;

	while (first_digit >= 10)
		first_digit /= 10;
	return !ns ? 1 : first_digit == 2 ? ns / 2 * 5 : ns * 2;
}

static void fit(struct thinning *thinning)
{
	while (thinning->size > thinning->max_size && thinning->min_ns < LONGEST_NS) {
		thinning->min_ns = next_round_number(thinning->min_ns);
		drop_short(thinning);
	}
}

/*
 * Returns NULL if @ns is too short.  The event lasts at least until the next call.  If @ns is
 * UNFINISHED, it lasts until the caller has set its duration.
 */
struct timed_text *thinning_add(struct thinning *thinning, const char *text, u64 ns)
{
	size_t len = strlen(text);
	struct timed_text *event;

	/* No room is made in advance: it might be for an event that is itself too short to stay. */
	fit(thinning);
	if (ns < thinning->min_ns)
		return NULL;
	event = zalloc(sizeof(*event) + len + 1);
	event->ns = ns;
	memcpy(event->text, text, len);
	thinning->size += len;
	*vector_push(&thinning->events) = event;
	return event;
}

/* Leaves only the events that are long enough, and no more than fit. */
void thinning_finish(struct thinning *thinning)
{
	drop_short(thinning);
	fit(thinning);
}

void thinning_release(struct thinning *thinning)
{
	vector_each(event, &thinning->events)
		free(*event);
	free(thinning->events.at);
}
