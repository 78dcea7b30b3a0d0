// SPDX-License-Identifier: GPL-2.0
#include <x86intrin.h>

#include "clock.h"
#include "util/message.h"

u64 clock_now(void)
{
	struct timespec now;

	clock_gettime(RECORD_CLOCK, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

void clock_init(struct record_clock *clock)
{
	int err;

	clock->measured = softpt_clock_open(SOFTPT_CLOCK_PERF, &clock->converter);
	if (!clock->measured)
		return;
	err = softpt_clock_open(RECORD_CLOCK, &clock->converter);
	if (err)
		die("%s", softpt_strerror(err));
	clock_advance(clock);
}

struct tsc_conversion clock_conversion(const struct record_clock *clock)
{
	uint64_t shift, mult, zero;

	softpt_clock_formula(clock->converter, &shift, &mult, &zero);
	return (struct tsc_conversion){ shift, mult, zero };
}

/* The present, in the time of the trace and of the records that the sink gets. */
u64 clock_trace_now(const struct record_clock *clock)
{
	struct tsc_conversion conv = clock_conversion(clock);

	return tsc_to_ns(&conv, __rdtsc());
}

void clock_advance(struct record_clock *clock)
{
	if (!clock->measured)
		return;
	clock->before = clock->after;
	softpt_clock_drift(clock->converter, &clock->after.ns, &clock->after.drift);
}

/* The time to put in the file for a record that the kernel stamped with @ns. */
u64 clock_correct(const struct record_clock *clock, u64 ns)
{
	const struct clock_reading *before = &clock->before, *after = &clock->after;
	double share;

	if (!clock->measured)
		return ns;
	if (ns <= before->ns)
		share = 0;
	else if (ns >= after->ns)
		share = 1;
	else
		share = (double)(ns - before->ns) / (after->ns - before->ns);
	return ns + (s64)((1 - share) * before->drift + share * after->drift);
}
