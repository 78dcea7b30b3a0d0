/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the times and the stops in a piece of trace.  This needs none of the program's code. */
#ifndef SOFTPT_SCAN_H
#define SOFTPT_SCAN_H

#include "perfdata/format.h"

struct scan {
	/* The packet that scan_next() has come to. */
	u64 start, end;
	bool stop;		/* it is a TraceStop, and otherwise a TSC or an MNT */
	bool ran;		/* the thread has branched or entered the kernel since the last */
	u64 ns;			/* the time there, or 0 if there has been none */
	u64 overhead_ns;		/* for how long the driver had just stalled the thread */

	struct pt_packet_decoder *decoder;
	struct tsc_conversion conv;
	u64 tsc, earlier_ns;
	bool found;
};

void scan_open(struct scan *scan, const u8 *bytes, u64 size, struct tsc_conversion conv);
void scan_continue(struct scan *scan, const u8 *bytes, u64 size);
bool scan_next(struct scan *scan);
void scan_close(struct scan *scan);

#endif
