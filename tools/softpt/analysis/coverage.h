/* SPDX-License-Identifier: GPL-2.0 */
/* The lines, functions and branches of a binary, whether they ran or not, with their counts. */
#ifndef SOFTPT_COVERAGE_H
#define SOFTPT_COVERAGE_H

#include "executed.h"
#include "facts.h"

/* @choose gives the name to list a source file under, or NULL to leave it out. */
void coverage_add(struct facts *facts, const struct executed_file *file,
		  const char *(*choose)(struct binary *binary, const char *path));

#endif
