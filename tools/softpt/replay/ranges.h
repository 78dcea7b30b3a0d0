/* SPDX-License-Identifier: GPL-2.0 */
/* The address filters that a recording was made with. */
#ifndef SOFTPT_RANGES_H
#define SOFTPT_RANGES_H

#include "decode/block.h"

void ranges_parse(const char *filter);
bool ranges_are_left_by(const struct block *block, u64 address);

#endif
