/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes sure that a decoder can find all code that ran.  The driver's pipe brings code, and each
 * CPU's ring brings mappings.  Each depends on those before it, so they are sorted by time here.
 */
#ifndef SOFTPT_CODE_H
#define SOFTPT_CODE_H

#include "record/clock.h"
#include "chunks.h"
#include "record/settings.h"

struct code_event {
	struct sample_id when;
	u64 serial;
	struct softpt_code *sent;		/* from the driver; or else @record is set */
	union record *record;
	struct code_file *file;		/* of a mapping */
};

struct existing_mapping {
	struct mmap2_record *mapping;
	pid_t tid;
};

struct code {
	struct code_files files;
	struct chunks chunks;
	struct tsc_conversion conv;
	int pipe;			/* -1 if the driver is not asked for code */
	u64 horizon;			/* all events older than this have been read */
	u64 serial;
	DECLARE_VECTOR(struct code_event, queue);
	DECLARE_VECTOR(struct existing_mapping, existing);
	u64 delays;			/* times that the pipe was full */
};

void code_open(struct code *code, struct events *events, struct sink *sink,
	       const struct record_clock *clock, const struct settings *settings);
void code_begin_round(struct code *code);
bool code_take(struct code *code, union record *record);
bool code_end_round(struct code *code);
void code_add_existing(struct code *code, const struct mmap2_record *mapping, pid_t tid);
void code_write_existing(struct code *code);
void code_finish(struct code *code);
void code_save(struct code *code, struct file_sink *output);

#endif
