/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps a thread alive that has denied itself the protection key of its rseq area. */
#ifndef SOFTPT_ENGINE_PKEY_H
#define SOFTPT_ENGINE_PKEY_H

#include <linux/ptrace.h>

void spt_pkey_grant(const struct pt_regs *regs);
bool spt_pkey_is_granted(void);
void spt_pkey_revoke(void);
bool spt_pkey_revoke_before_user_mode(void);

#endif /* SOFTPT_ENGINE_PKEY_H */
