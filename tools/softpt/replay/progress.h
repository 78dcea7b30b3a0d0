/* SPDX-License-Identifier: GPL-2.0 */
/* A line on the terminal while a long report is made. */
#ifndef SOFTPT_PROGRESS_H
#define SOFTPT_PROGRESS_H

#include "util/types.h"

struct progress_line {
	bool quiet, shown;
	u64 due_ms;
};

void progress_show(struct progress_line *line, u64 done, u64 total);
void progress_hide(struct progress_line *line);

#endif
