/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out how the recorded process ended and which others crashed, and keeps what led there. */
#ifndef SOFTPT_RECORD_ENDING_H
#define SOFTPT_RECORD_ENDING_H

#include "perfdata/ending.h"
#include "recorder.h"

struct process_end process_end_of(pid_t pid, bool is_child);
void process_end_write(struct recorder *recorder, const struct process_end *end);
void crashes_inspect(struct recorder *recorder, struct aux_record *aux, const struct sample_id *id);
void crashes_snapshot(struct recorder *recorder);
void crashes_print(const struct crashes *crashes, const struct process_end *end,
		   const char *output);

#endif
