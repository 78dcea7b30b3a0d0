/* SPDX-License-Identifier: GPL-2.0 */
/* A line on the terminal while a long report is made. */
#ifndef SOFTPT_PROGRESS_H
#define SOFTPT_PROGRESS_H

#include "util/types.h"

extern bool progress_wanted;

void progress_show(u64 done, u64 total);
void progress_hide(void);

#endif
