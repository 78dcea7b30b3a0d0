/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps a thread from running code that the reader of its trace has asked for and lacks. */
#ifndef SOFTPT_ENGINE_CODE_H
#define SOFTPT_ENGINE_CODE_H

#include "client.h"
#include "task_work.h"

bool spt_code_may_run(const struct spt_plan *plan, u64 ip, size_t size);
void spt_code_send(const struct spt_deferred *deferred);

#endif /* SOFTPT_ENGINE_CODE_H */
