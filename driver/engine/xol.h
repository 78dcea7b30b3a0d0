/* SPDX-License-Identifier: GPL-2.0 */
/* Runs the rest of a stepped REP string out of line. */
#ifndef SOFTPT_ENGINE_XOL_H
#define SOFTPT_ENGINE_XOL_H

#include "client.h"

bool spt_xol_enter(struct pt_regs *regs, const struct spt_plan *plan);
bool spt_xol_owns_int3(const struct pt_regs *regs);
void spt_xol_leave(struct pt_regs *regs);

#endif /* SOFTPT_ENGINE_XOL_H */
