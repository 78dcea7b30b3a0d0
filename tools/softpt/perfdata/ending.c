// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <string.h>

#include "ending.h"
#include "util/alloc.h"

/* Leaves @end alone unless @record is an ending. */
void ending_read(const union record *record, struct process_end *end)
{
	struct ending_record ending;

	if (record->header.type != ENDING_RECORD_TYPE || record->header.size < sizeof(ending))
		return;
	memcpy(&ending, record, sizeof(ending));
	if (ending.update == ENDING_UPDATE && ending.end.fate <= FATE_REAPED)
		*end = ending.end;
}

bool ending_failed(const struct process_end *end)
{
	return end->fate == FATE_KILLED || (end->fate == FATE_EXITED && end->code);
}

/* The rest of a sentence about the process. */
char *ending_text(const struct process_end *end)
{
	const char *name = end->code < NSIG ? sigabbrev_np(end->code) : NULL;

	switch (end->fate) {
	case FATE_RUNNING:
		return format("was still running when the recording ended");
	case FATE_EXITED:
		return format("exited with status %u", end->code);
	case FATE_KILLED:
		if (!name)
			return format("died of signal %u", end->code);
		return format("died of SIG%s (%s)", name, sigdescr_np(end->code));
	case FATE_REAPED:
		return format("ended, and only its parent knows how");
	default:
		return format("ended in a way that the recording does not say");
	}
}
