// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "record/recorder.h"
#include "scan.h"

#define TRACE_STOP "\x02\x83"

/* @filter is in the kernel's words, where no path has a comma. */
bool stop_is_among(const char *filter)
{
	return filter && (!strncmp(filter, "stop ", 5) || strstr(filter, ",stop "));
}

static void find_stop(struct stop *stop, const struct span *trace, struct tsc_conversion conv)
{
	u8 *bytes = span_copy(trace);
	struct scan scan;

	/* Those bytes can also be inside another packet. */
	if (memmem(bytes, trace->size, TRACE_STOP, strlen(TRACE_STOP))) {
		scan_open(&scan, bytes, trace->size, conv);
		while (scan_next(&scan)) {
			if (scan.stop && (!stop->reached || scan.ns < stop->ns)) {
				stop->reached = true;
				stop->ns = scan.ns;
			}
		}
		scan_close(&scan);
	}
	free(bytes);
}

static u64 size_until(const struct span *trace, u64 ns, struct tsc_conversion conv)
{
	u8 *bytes = span_copy(trace);
	u64 size = trace->size;
	struct scan scan;

	scan_open(&scan, bytes, size, conv);
	while (size == trace->size && scan_next(&scan))
		if (scan.ns > ns)
			size = scan.start;
	scan_close(&scan);
	free(bytes);
	return size;
}

/* Takes whatever came after a stop off the trace that each ring has pending. */
void stop_apply(struct stop *stop, struct events *events, const struct record_clock *clock)
{
	struct tsc_conversion conv = clock_conversion(clock);

	/* Look again, for a stop that came after its ring was read but before another was. */
	vector_each(ring, &events->rings) {
		struct span newest = ring_peek(ring);

		if (newest.size)
			find_stop(stop, &newest, conv);
	}
	if (!stop->reached)
		return;
	vector_each(ring, &events->rings)
		if (ring->pending.size)
			ring->pending = span_slice(&ring->pending, 0,
						       size_until(&ring->pending, stop->ns, conv));
}
