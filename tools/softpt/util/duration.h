/* SPDX-License-Identifier: GPL-2.0 */
/* Lengths of time on the command line. */
#ifndef SOFTPT_DURATION_H
#define SOFTPT_DURATION_H

#include "types.h"

u64 parse_duration(const char *option, const char *text);

#endif
