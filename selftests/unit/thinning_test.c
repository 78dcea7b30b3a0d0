// SPDX-License-Identifier: GPL-2.0
/* A timeline that is too large keeps its longest calls, each with its start and its end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "output/thinning.h"
#include "unit.h"

#define CALLS		3000
#define TEXT_SIZE	8

static u64 durations[CALLS];

/* As the timeline does it: the duration of a call is known only at its end. */
static void add_call(struct thinning *thinning, int number)
{
	struct timed_text *begin;
	char text[16];

	if (durations[number] < thinning->min_ns)
		return;
	sprintf(text, "B%07d", number);
	begin = thinning_add(thinning, text, UNFINISHED);
	begin->ns = durations[number];
	*text = 'E';
	thinning_add(thinning, text, durations[number]);
}

static u64 size_from(u64 min_ns)
{
	u64 size = 0;

	for (int i = 0; i < CALLS; i++)
		size += durations[i] >= min_ns ? 2 * TEXT_SIZE : 0;
	return size;
}

static void the_longest_calls_stay_in_order(void)
{
	for (unsigned long round = unit_rounds(50); round-- && !unit_failed();) {
		struct thinning thinning = { .max_size = 100 + random_below(75000) };
		int last = -1;

		for (int i = 0; i < CALLS; i++) {
			durations[i] = random_below(1ULL << random_below(30));
			add_call(&thinning, i);
		}
		thinning_finish(&thinning);
		expect(thinning.size <= thinning.max_size, "it is too large");
		expect(thinning.size == size_from(thinning.min_ns) &&
		       thinning.size == thinning.events.len * TEXT_SIZE, "a long call is missing");
		expect(!thinning.min_ns ||
		       size_from(thinning.min_ns * 2 / 5) > thinning.max_size,
		       "there was room for calls below %llu ns", thinning.min_ns);
		for (size_t i = 0; i < thinning.events.len; i += 2) {
			const char *begin = thinning.events.at[i]->text;
			const char *end = thinning.events.at[i + 1]->text;

			expect(*begin == 'B' && *end == 'E' && !strcmp(begin + 1, end + 1) &&
			       atoi(end + 1) > last, "%s is followed by %s", begin, end);
			last = atoi(end + 1);
		}
		thinning_release(&thinning);
	}
}

static void a_call_that_is_left_out_displaces_no_other(void)
{
	struct thinning thinning = { .max_size = 2 * TEXT_SIZE };

	durations[0] = 100;
	durations[1] = 3;
	add_call(&thinning, 0);
	add_call(&thinning, 1);
	thinning_finish(&thinning);
	expect(thinning.events.len == 2 && thinning.min_ns == 5, "%zu events of %llu ns or more",
	       thinning.events.len, thinning.min_ns);
	thinning_release(&thinning);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(the_longest_calls_stay_in_order),
		UNIT_TEST(a_call_that_is_left_out_displaces_no_other),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
