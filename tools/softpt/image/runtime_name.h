/* SPDX-License-Identifier: GPL-2.0 */
/* The names that Python and node give their functions in a perf map or a jitdump. */
#ifndef SOFTPT_RUNTIME_NAME_H
#define SOFTPT_RUNTIME_NAME_H

#include "util/types.h"

/* The parts point into the symbol, and do not end with a NUL. */
struct runtime_name {
	const char *language;	/* "py::" or "JS:" */
	const char *name, *file;
	int name_len, file_len;
	u32 line;		/* 0 if the runtime gives none */
};

bool runtime_name_parse(const char *symbol, struct runtime_name *parsed);

#endif
