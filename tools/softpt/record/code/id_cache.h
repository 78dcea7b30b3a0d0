/* SPDX-License-Identifier: GPL-2.0 */
/* Adds files to perf's build-ID cache, where perf and "perf archive" look for them. */
#ifndef SOFTPT_ID_CACHE_H
#define SOFTPT_ID_CACHE_H

#include "perfdata/format.h"

/* Writes a file's contents to @fd.  Returns false, with errno set, if that fails. */
typedef bool (*id_cache_filler)(int fd, void *context);

bool id_cache_add(const struct build_id *id, const char *folder, const char *leaf, int fd);
bool id_cache_make(const struct build_id *id, const char *folder, const char *leaf,
		   id_cache_filler fill, void *context);

#endif
