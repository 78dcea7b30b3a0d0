// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>
#include <x86intrin.h>

#include "clock.h"
#include "pmu.h"

#define CALIBRATION_US	20000
#define ATTEMPTS	16
#define SHIFT		30

u64 clock_now(void)
{
	struct timespec now;

	clock_gettime(RECORD_CLOCK, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static u64 ordered_tsc(void)
{
	_mm_lfence();
	return __rdtsc();
}

/* The quickest of several attempts is the one that nothing interrupted. */
static struct clock_reading read_both(void)
{
	struct clock_reading best = {};
	u64 quickest = ~0ULL;

	for (int i = 0; i < ATTEMPTS; i++) {
		u64 start = ordered_tsc(), ns = clock_now(), took = ordered_tsc() - start;

		if (took < quickest) {
			quickest = took;
			best = (struct clock_reading){ ns, start + took / 2 };
		}
	}
	return best;
}

void clock_init(struct trace_clock *clock)
{
	struct tsc_conversion *conv = &clock->conv;

	clock->measured = !kernel_tsc_conversion(conv);
	if (!clock->measured)
		return;

	clock_advance(clock);
	usleep(CALIBRATION_US);
	clock_advance(clock);
	if (clock->after.tsc <= clock->before.tsc)
		die("the TSC does not advance steadily; give this VM an invariant TSC");
	*conv = (struct tsc_conversion){ .shift = SHIFT };
	conv->mult = ((__uint128_t)(clock->after.ns - clock->before.ns) << SHIFT) /
		     (clock->after.tsc - clock->before.tsc);
	conv->zero = clock->after.ns - tsc_to_ns(conv, clock->after.tsc);
}

void clock_advance(struct trace_clock *clock)
{
	if (!clock->measured)
		return;
	clock->before = clock->after;
	clock->after = read_both();
}

static s64 drift(const struct trace_clock *clock, const struct clock_reading *reading)
{
	return tsc_to_ns(&clock->conv, reading->tsc) - reading->ns;
}

/* The time to put in the file for a record that the kernel stamped with @ns. */
u64 clock_correct(const struct trace_clock *clock, u64 ns)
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
	return ns + (s64)((1 - share) * drift(clock, before) + share * drift(clock, after));
}
