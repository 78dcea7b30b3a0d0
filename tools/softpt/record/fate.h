/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out how the recorded process ended and which others crashed, and keeps what led there. */
#ifndef SOFTPT_FATE_H
#define SOFTPT_FATE_H

#include "perfdata/ending.h"
#include "recorder.h"

struct process_end fate_of(pid_t pid, bool is_child);
void fate_save(struct recorder *recorder, const struct process_end *end);
void fate_note(struct recorder *recorder, struct aux_record *aux, const struct sample_id *id);
void fate_save_crashes(struct recorder *recorder);
void fate_tell(const struct crashes *crashes, const struct process_end *end, const char *output);

#endif
