/* SPDX-License-Identifier: GPL-2.0 */
/* Writes what perfdata/saved.h describes. */
#ifndef SOFTPT_SAVE_H
#define SOFTPT_SAVE_H

#include "perfdata/saved.h"
#include "perfdata/writer.h"

struct build_id invent_build_id(const char *prefix);
u64 save_code(struct writer *writer, const struct build_id *id, const u8 *bytes, size_t size);
void save_bytes(struct writer *writer, const char *name, const void *bytes, size_t size);
bool save_file(struct writer *writer, enum saved_kind kind, const char *name,
	       const struct build_id *id, int fd);

#endif
