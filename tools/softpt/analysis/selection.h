/* SPDX-License-Identifier: GPL-2.0 */
/* --time, --tid and --function, which cut every output down to a part of the recording. */
#ifndef SOFTPT_SELECTION_H
#define SOFTPT_SELECTION_H

#include "replay/model.h"
#include "wanted.h"

void select_time(const char *text);
void select_threads(const char *text);
void select_function(const char *text);

bool selection_cuts_trace(void);
bool selection_is_made(void);
void selection_on_leaving(void (*leaving)(struct thread *thread));
void selection_begin(bool timed);
void selection_explain_empty(void);

#endif
