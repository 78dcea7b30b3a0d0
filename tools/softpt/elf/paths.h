/* SPDX-License-Identifier: GPL-2.0 */
/* The paths of source files. */
#ifndef SOFTPT_PATHS_H
#define SOFTPT_PATHS_H

const char *source_path(const char *directory, const char *name);

#endif
