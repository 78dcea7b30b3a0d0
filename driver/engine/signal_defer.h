/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps a fast timer's signals from starving the current thread. */
#ifndef SOFTPT_ENGINE_SIGNAL_DEFER_H
#define SOFTPT_ENGINE_SIGNAL_DEFER_H

#include <linux/types.h>

bool spt_signals_defer_if_starved(void);
bool spt_signals_deferred(void);
void spt_signals_restore(void);
void spt_signals_before_user_mode(bool stepping);
void spt_signals_reset_starvation(void);

#endif /* SOFTPT_ENGINE_SIGNAL_DEFER_H */
