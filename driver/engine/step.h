/* SPDX-License-Identifier: GPL-2.0 */
/* The step engine. */
#ifndef SOFTPT_ENGINE_STEP_H
#define SOFTPT_ENGINE_STEP_H

#include "client.h"

void spt_step_enter(struct pt_regs *regs, const struct spt_plan *plan, enum softpt_fallback why);
void spt_step_forget(void);
size_t spt_step_size(void);
bool spt_step_owns_trap_flag(void);
bool spt_step_leave(struct pt_regs *regs, bool trapped);

#endif /* SOFTPT_ENGINE_STEP_H */
