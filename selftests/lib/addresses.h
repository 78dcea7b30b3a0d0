/* SPDX-License-Identifier: GPL-2.0 */
/* The addresses in a trace's packets, for when the traced code is not available. */
#ifndef SELFTESTS_ADDRESSES_H
#define SELFTESTS_ADDRESSES_H

#include "decode.h"

/* Where the linker puts the first instruction of progs/clean_start. */
#define CLEAN_START_ENTRY 0x401000

#define USER_END (1ULL << 56)

/* Whether a TIP, TIP.PGE, TIP.PGD or FUP has an address in [@low, @high). */
bool trace_has_ip(const struct bytes *trace, __u64 low, __u64 high);

#endif
