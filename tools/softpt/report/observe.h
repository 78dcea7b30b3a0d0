/* SPDX-License-Identifier: GPL-2.0 */
/* The decoder's side of model.h. */
#ifndef SOFTPT_OBSERVE_H
#define SOFTPT_OBSERVE_H

#include "model.h"

/* What the observers want, taken together. */
struct audience {
	const struct observer *observers[MAX_OBSERVERS];
	int count;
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

#endif
