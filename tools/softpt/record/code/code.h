/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Sees that the recording's code can be found again.  The driver's pipe and each CPU's ring tell
 * of it, and a mapping means something only after the ones before, so they are put in order here.
 */
#ifndef SOFTPT_CODE_H
#define SOFTPT_CODE_H

#include "record/clock.h"
#include "chunks.h"
#include "record/settings.h"

struct code_event {
	struct sample_id when;
	u64 serial;
	struct softpt_code *sent;		/* or else a record */
	union record *record;
	struct code_file *file;		/* of a mapping */
};

struct code {
	struct code_files files;
	struct chunks chunks;
	struct tsc_conversion conv;
	int pipe;			/* -1 if the driver is not asked for code */
	u64 horizon;			/* all that is older has been read */
	u64 serial;
	DECLARE_VECTOR(struct code_event, queue);
	u64 delays;			/* times that the pipe was full */
};

void code_open(struct code *code, struct events *events, struct sink *sink,
	       const struct record_clock *clock, const struct settings *settings);
void code_begin_round(struct code *code);
bool code_take(struct code *code, union record *record);
bool code_end_round(struct code *code);
void code_describe(struct code *code, struct mmap2_record *mapping, pid_t tid);
void code_finish(struct code *code);
void code_save(struct code *code, struct file_sink *output);

#endif
