/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_JIT_REP_H
#define SOFTPT_JIT_REP_H

#include "cache.h"

void spt_rep_strings_write(struct spt_cache *cache);

#endif /* SOFTPT_JIT_REP_H */
