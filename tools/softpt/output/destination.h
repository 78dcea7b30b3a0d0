/* SPDX-License-Identifier: GPL-2.0 */
/* Where a report is written.  A file is replaced only by a report that was finished. */
#ifndef SOFTPT_DESTINATION_H
#define SOFTPT_DESTINATION_H

#include <stdio.h>
#include <sys/stat.h>

void destination_check(const char *path, const struct stat *recording);
FILE *destination_open(const char *path, const struct stat *recording);
void destination_commit(FILE *out, const char *path);

#endif
