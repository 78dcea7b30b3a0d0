/* SPDX-License-Identifier: GPL-2.0 */
/* The one-line files of /proc and /sys. */
#ifndef SOFTPT_FILE_H
#define SOFTPT_FILE_H

#include <stdbool.h>

char *read_line(const char *path);
long read_long(const char *path, long otherwise);
bool fd_is_file(int fd, const char *path);
const char *build_id_cache(void);

#endif
