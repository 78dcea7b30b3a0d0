// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "thinning.h"

#define LONGEST_NS 1000000000000000000ULL

/* A call is no shorter than its callees, so what is left is a whole tree. */
void thinning_drop_short(struct thinning *thinning)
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

/*
 * The event lasts at least until the next call.  If @ns is UNFINISHED, it lasts until the caller
 * has set its duration.  The caller adds none that it knows to be shorter than @min_ns.
 */
struct timed_text *thinning_add(struct thinning *thinning, const char *text, u64 ns)
{
	size_t len = strlen(text);
	struct timed_text *event = zalloc(sizeof(*event) + len + 1);

	while (thinning->size + len > thinning->max_size && thinning->min_ns < LONGEST_NS) {
		thinning->min_ns = next_round_number(thinning->min_ns);
		thinning_drop_short(thinning);
	}
	event->ns = ns;
	memcpy(event->text, text, len);
	thinning->size += len;
	*vector_push(&thinning->events) = event;
	return event;
}

void thinning_release(struct thinning *thinning)
{
	vector_each(event, &thinning->events)
		free(*event);
	free(thinning->events.at);
}
