/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out how the recorded process ended, and notes that in the file. */
#ifndef SOFTPT_FATE_H
#define SOFTPT_FATE_H

#include "perfdata/ending.h"
#include "recorder.h"

struct process_end fate_of(pid_t pid, bool is_child);
void fate_save(struct recorder *recorder, const struct process_end *end);
void fate_tell(const struct process_end *end, const char *output);

#endif
