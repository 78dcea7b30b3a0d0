/* SPDX-License-Identifier: GPL-2.0 */
/* The decoder's side of model.h. */
#ifndef SOFTPT_OBSERVE_H
#define SOFTPT_OBSERVE_H

#include "model.h"

/* What the observers want, taken together. */
struct audience {
	const struct observer *observers[MAX_OBSERVERS];
	int count;
	bool (*needs_blocks)(const struct thread *thread);
	bool (*selected)(struct thread *thread);
	bool counts, blocks, calls, records;
	u64 block_tail;		/* while more trace than this is left, @blocks is off */
	bool stopped;
};

extern struct audience audience;

#define notify(hook, ...) do {								\
	for (int __i = 0; __i < audience.count; __i++)					\
		if (audience.observers[__i]->hook)					\
			audience.observers[__i]->hook(__VA_ARGS__);			\
} while (0)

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
	notify(enter, thread, call, how);
}

static __always_inline void observe_return(struct thread *thread, enum transfer how)
{
	notify(leave, thread, &thread->calls.at[thread->calls.len - 1], how);
	thread->calls.len--;
}

#endif
