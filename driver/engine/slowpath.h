/* SPDX-License-Identifier: GPL-2.0 */
/* All that has to sleep before a thread returns to user mode. */
#ifndef SOFTPT_ENGINE_SLOWPATH_H
#define SOFTPT_ENGINE_SLOWPATH_H

#include "task_work.h"

bool spt_slowpath(struct spt_deferred *deferred);

#endif /* SOFTPT_ENGINE_SLOWPATH_H */
