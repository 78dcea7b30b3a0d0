// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <softpt/softpt.h>
#include <stdlib.h>
#include <string.h>

#include "ending.h"

/* Several threads can crash at once.  Further apart than this, it is a new process with that ID. */
#define SAME_CRASH_NS		10000000000LL
#define SAME_CRASH_RECORDS	64

/* Leaves @end alone unless @record is an ending. */
void ending_read(const union record *record, struct process_end *end)
{
	struct ending_record ending;

	if (record->header.type != ENDING_RECORD_TYPE || record->header.size < sizeof(ending))
		return;
	memcpy(&ending, record, sizeof(ending));
	if (ending.update == ENDING_UPDATE && ending.end.state <= PROCESS_REAPED)
		*end = ending.end;
}

bool ending_failed(const struct process_end *end)
{
	return end->state == PROCESS_KILLED || (end->state == PROCESS_EXITED && end->code);
}

/* The rest of a sentence about the process. */
char *ending_text(const struct process_end *end)
{
	const char *name = end->code < NSIG ? sigabbrev_np(end->code) : NULL;

	switch (end->state) {
	case PROCESS_RUNNING:
		return format("was still running when the recording ended");
	case PROCESS_EXITED:
		return format("exited with status %u", end->code);
	case PROCESS_KILLED:
		if (!name)
			return format("died of signal %u", end->code);
		return format("died of SIG%s (%s)", name, sigdescr_np(end->code));
	case PROCESS_REAPED:
		return format("ended, and only its parent knows how");
	default:
		return format("ended in a way that the recording does not say");
	}
}

static struct crash *recent_crash(struct crashes *crashes, int pid, u64 ns)
{
	for (size_t i = crashes->len; i-- && crashes->len - i <= SAME_CRASH_RECORDS;)
		if (crashes->at[i].end.pid == pid &&
		    ns - crashes->at[i].ns + SAME_CRASH_NS < 2 * SAME_CRASH_NS)
			return &crashes->at[i];
	return NULL;
}

/* Sees each AUX record, with the thread and the time that it is of. */
void crashes_note(struct crashes *crashes, const struct aux_record *aux, int pid, int tid, u64 ns)
{
	u32 signal = (aux->flags & SOFTPT_AUX_SIGNAL_MASK) >> SOFTPT_AUX_SIGNAL_SHIFT;
	struct crash *crash = signal ? recent_crash(crashes, pid, ns) : NULL;

	crashes->announced += aux->size;
	if (!signal)
		return;
	if (!(aux->flags & SOFTPT_AUX_SECOND)) {
		if (crash && crash->ns <= ns)
			return;
		*(crash ?: vector_push(crashes)) = (struct crash){
			.end = { PROCESS_KILLED, signal, pid, tid },
			.address = aux->flags >> 32,
			.ns = ns,
			.announced = crashes->announced,
		};
	} else if (crash && crash->end.tid == tid) {
		crash->address |= aux->flags >> 32 << 32;
		crash->has_address = true;
	}
}

const struct crash *crashes_find(const struct crashes *crashes, int pid)
{
	vector_each(crash, crashes)
		if (crash->end.pid == pid)
			return crash;
	return NULL;
}

/* As ending_text(). */
char *crash_text(const struct crash *crash)
{
	char *how = ending_text(&crash->end), *text;

	if (!crash->has_address)
		return how;
	text = format("%s at address 0x%llx", how, crash->address);
	free(how);
	return text;
}
