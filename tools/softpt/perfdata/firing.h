/* SPDX-License-Identifier: GPL-2.0 */
/* The trigger has fired.  As with an ending, perf takes it for an update, and skips it. */
#ifndef SOFTPT_FIRING_H
#define SOFTPT_FIRING_H

#include "format.h"

#define FIRING_RECORD_TYPE	78			/* PERF_RECORD_EVENT_UPDATE */
#define FIRING_UPDATE		0x6972542074706f73ULL	/* "sopt Tri" */

struct firing {
	u64 ns;			/* when the function was called */
	u64 took_ns;		/* with --slower-than, and otherwise 0 */
	int tid;
	char function[228];	/* may be cut off; ends in NUL */
};

struct firing_record {
	struct perf_event_header header;
	u64 update;
	u64 event_id;		/* any of the file's */
	struct firing firing;
};

/* NULL if @record is no firing.  It points into @record. */
static inline const struct firing *firing_of(const union record *record)
{
	const struct firing_record *found = (const void *)record;

	if (record->header.type != FIRING_RECORD_TYPE || record->header.size < sizeof(*found) ||
	    found->update != FIRING_UPDATE || record->bytes[sizeof(*found) - 1])
		return NULL;
	return &found->firing;
}

#endif
