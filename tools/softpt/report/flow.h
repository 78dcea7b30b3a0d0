/* SPDX-License-Identifier: GPL-2.0 */
/* What a thread did.  Call flow_time() or flow_settle() before turning to another. */
#ifndef SOFTPT_FLOW_H
#define SOFTPT_FLOW_H

#include "thread.h"

void flow_block(struct thread *thread, struct block *block, u64 address, bool taken);
void flow_interrupt(struct thread *thread, u64 at);
void flow_leave(struct thread *thread);
void flow_resume(struct thread *thread);
void flow_time(struct thread *thread, u64 ns);
void flow_settle(struct thread *thread);
void flow_end(struct thread *thread, enum ending why);

#endif
