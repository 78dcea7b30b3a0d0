/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Something that the recorder knows it did not trace, which makes the recording partial.  As with
 * an ending, it is an update of an event to perf, which passes over it.
 */
#ifndef SOFTPT_OMISSION_H
#define SOFTPT_OMISSION_H

#include "format.h"

#define OMISSION_RECORD_TYPE	78			/* PERF_RECORD_EVENT_UPDATE */
#define OMISSION_UPDATE		0x696d4f2074706f73ULL	/* "sopt Omi" */

struct omission_record {
	struct perf_event_header header;
	u64 update;
	u64 event_id;	/* any of the file's */
	char text[];	/* what is missing and why, for the user; ends in NUL, padded to 8 */
};

/* The text, or NULL if @record is no omission.  It points into @record. */
static inline const char *omission_text(const union record *record)
{
	const struct omission_record *omission = (const void *)record;

	if (record->header.type != OMISSION_RECORD_TYPE || record->header.size <= sizeof(*omission) ||
	    omission->update != OMISSION_UPDATE || record->bytes[record->header.size - 1])
		return NULL;
	return omission->text;
}

#endif
