/* SPDX-License-Identifier: GPL-2.0 */
/* The replay's side of observer.h. */
#ifndef SOFTPT_OBSERVE_H
#define SOFTPT_OBSERVE_H

#include "recording.h"

#define notify(recording, hook, ...) do {						\
	const struct observers *__all = &(recording)->observers;			\
	for (int __i = 0; __i < __all->count; __i++)					\
		if (__all->at[__i]->hook)						\
			__all->at[__i]->hook(__all->at[__i], __VA_ARGS__);		\
} while (0)

bool observe_needs_blocks(const struct thread *thread);
void observe_stack(struct thread *thread, enum transfer how);

/* Tells of @frame, which @how has just made unless that is TRANSFER_NONE. */
static __always_inline void observe_call(struct thread *thread, const struct frame *frame,
					 size_t depth, enum transfer how)
{
	struct call *call = vector_push(&thread->calls);

	*call = (struct call){
		.function = frame->function,
		.site = frame->site,
		.site_ip = frame->site_ip,
		.start_ns = thread->ns,
		.start_instructions = thread->instructions,
		.entered = how && frame->entered,
		.tail = how && frame->tail,
		.interjected = frame->interjected,
		.depth = depth,
		.id = frame->id,
	};
	notify(thread->recording, enter, thread, call, how);
}

static __always_inline void observe_return(struct thread *thread, enum transfer how)
{
	notify(thread->recording, leave, thread, &thread->calls.at[thread->calls.len - 1], how);
	thread->calls.len--;
}

#endif
