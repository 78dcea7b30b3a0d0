/* SPDX-License-Identifier: GPL-2.0 */
/* Writes what perfdata/saved.h describes. */
#ifndef SOFTPT_SAVE_H
#define SOFTPT_SAVE_H

#include "perfdata/saved.h"
#include "sink.h"

struct build_id random_build_id(const char *prefix);
void save_record(struct sink *sink, enum saved_kind kind, const struct build_id *id, u64 position,
		 const void *data, size_t size);
void save_bytes(struct sink *sink, const char *name, const void *bytes, size_t size);
bool save_file(struct sink *sink, enum saved_kind kind, const char *name,
	       const struct build_id *id, int fd);

#endif
