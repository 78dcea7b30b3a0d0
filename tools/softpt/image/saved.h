/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the code and the files that the recording holds itself. */
#ifndef SOFTPT_IMAGE_SAVED_H
#define SOFTPT_IMAGE_SAVED_H

#include "contents.h"
#include "perfdata/reader.h"
#include "perfdata/saved.h"

void saved_note(const struct reader *reader);
char *saved_path(enum saved_kind kind, const char *name, const struct build_id *id);
bool saved_contents(const char *name, struct contents *contents);

#endif
