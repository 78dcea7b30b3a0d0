/* SPDX-License-Identifier: GPL-2.0 */
/* --my-code for an observer of calls: it is told only of those of the user's functions. */
#ifndef SOFTPT_OWN_CALLS_H
#define SOFTPT_OWN_CALLS_H

#include "replay/recording.h"
#include "wanted.h"

void own_calls_filter(struct recording *recording, struct observer *observer, struct wanted *also);

#endif
