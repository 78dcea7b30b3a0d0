/* SPDX-License-Identifier: GPL-2.0 */
/* Where a source file is on this machine, which after a move or a prefix map DWARF does not say. */
#ifndef SOFTPT_LOCATE_H
#define SOFTPT_LOCATE_H

#include "binary.h"

const char *locate_source(struct binary *binary, const char *path);
bool is_of_distribution(const struct binary *binary);
bool path_is_under(const char *path, const char *directory);

#endif
