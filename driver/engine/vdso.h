/* SPDX-License-Identifier: GPL-2.0 */
/* Finds a stepped thread that cannot finish reading the vDSO's clock. */
#ifndef SOFTPT_ENGINE_VDSO_H
#define SOFTPT_ENGINE_VDSO_H

#include <linux/types.h>

bool spt_vdso_is_stuck(u64 ip, bool loads);
unsigned int spt_vdso_swap_ticks(unsigned int ticks);

#endif /* SOFTPT_ENGINE_VDSO_H */
