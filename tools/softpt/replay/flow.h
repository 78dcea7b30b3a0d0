/* SPDX-License-Identifier: GPL-2.0 */
/* What a thread did.  Call flow_time() or flow_settle() before turning to another. */
#ifndef SOFTPT_FLOW_H
#define SOFTPT_FLOW_H

#include "decode/decoder.h"
#include "thread.h"

/* What has run since the trace last gave the time. */
struct flow {
	struct run *queue;
	struct runs runs;
};

void flow_init(struct flow *flow);
struct runs *flow_runs(struct recording *recording);
void flow_interrupt(struct thread *thread, u64 at, u8 bits);
void flow_leave(struct thread *thread);
void flow_resume(struct thread *thread);
void flow_time(struct thread *thread, u64 ns, u64 stalled_ns);
void flow_settle(struct thread *thread);
void flow_end(struct thread *thread, enum ending why);

#endif
