/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_RANDOM_INSN_H
#define SOFTPT_RANDOM_INSN_H

#include "x86/insn.h"

/* Random bytes, bent so that each prefix, escape and opcode map comes up often. */
void random_insn(u8 bytes[SPT_INSN_MAX], enum spt_mode mode);

#endif /* SOFTPT_RANDOM_INSN_H */
