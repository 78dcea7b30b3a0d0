/* SPDX-License-Identifier: GPL-2.0 */
/* The one-line files of /proc and /sys. */
#ifndef SOFTPT_FILE_H
#define SOFTPT_FILE_H

char *read_line(const char *path);
long read_long(const char *path, long otherwise);
const char *build_id_cache(void);

#endif
