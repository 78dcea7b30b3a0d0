/* SPDX-License-Identifier: GPL-2.0 */
/* Emulates PTWRITE. */
#ifndef SOFTPT_ENGINE_PTWRITE_H
#define SOFTPT_ENGINE_PTWRITE_H

#include "client.h"
#include "task_work.h"

bool spt_ptwrite_is_next(struct spt_insn *insn, const struct pt_regs *regs);
bool spt_ptwrite_emulate(struct pt_regs *regs, const struct spt_insn *insn);
void spt_ptwrite_fault_in(const struct spt_deferred *deferred);

#endif /* SOFTPT_ENGINE_PTWRITE_H */
