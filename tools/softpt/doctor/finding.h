/* SPDX-License-Identifier: GPL-2.0 */
/* The lines that softpt doctor prints. */
#ifndef SOFTPT_FINDING_H
#define SOFTPT_FINDING_H

#include "util/types.h"

enum verdict { OK, NOTE, FAIL };

__printf(3, 4) void finding(enum verdict verdict, const char *topic, const char *fmt, ...);
void print_fix(const char *text);
bool anything_failed(void);

#endif
