// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "image/ownership.h"
#include "own_calls.h"

struct filter {
	struct observer observer;
	struct observer *client;
	struct observer hooks;		/* as the client had them */
	struct wanted *also;
};

/* Those that the client has been told of, and that have not ended for it. */
struct open_calls {
	struct call *at;
	size_t len, room;
};

static bool is_shown(const struct filter *filter, struct function *function)
{
	return !function_is_library(function) ||
	       (filter->also && wanted_is(filter->also, function));
}

static void close_from(struct filter *filter, struct thread *thread, size_t depth,
		       enum transfer how)
{
	struct open_calls *open = thread->data[filter->observer.slot];

	for (; open && open->len && open->at[open->len - 1].depth >= depth; open->len--)
		filter->hooks.leave(filter->client, thread, &open->at[open->len - 1], how);
}

static void enter(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct filter *filter = container_of(self, struct filter, observer);
	struct open_calls *open = thread->data[self->slot] ?: zalloc(sizeof(*open));
	bool shown = is_shown(filter, call->function);

	thread->data[self->slot] = open;
	close_from(filter, thread, call->depth + (call->tail && !shown), how);
	if (!shown)
		return;
	*vector_push(open) = *call;
	filter->hooks.enter(filter->client, thread, call, how);
}

/* A call that ends with a jump into a library goes on until the library returns. */
static void leave(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct filter *filter = container_of(self, struct filter, observer);
	const struct frame *top = stack_top(&thread->stack);
	bool jumped = how != TRANSFER_NONE && call->depth + 1 == thread->stack.frames.len &&
		      top->tail && top->id > call->id;

	if (!jumped || is_shown(filter, top->function))
		close_from(filter, thread, call->depth, how);
}

static void release(struct observer *self, struct thread *thread)
{
	struct filter *filter = container_of(self, struct filter, observer);
	struct open_calls *open = thread->data[self->slot];

	close_from(filter, thread, 0, TRANSFER_NONE);
	filter->hooks.release(filter->client, thread);
	if (open)
		free(open->at);
	free(open);
}

/*
 * Takes over the hooks enter(), leave() and release() of @observer, which must have all three and
 * must not read thread->calls.  The function @also, unless NULL, is shown whoever's it is.
 */
void own_calls_filter(struct recording *recording, struct observer *observer, struct wanted *also)
{
	struct filter *filter = zalloc(sizeof(*filter));

	*filter = (struct filter){
		.observer = { .enter = enter, .leave = leave, .release = release },
		.client = observer,
		.hooks = *observer,
		.also = also,
	};
	observer->enter = NULL;
	observer->leave = NULL;
	observer->release = NULL;
	recording_observe(recording, &filter->observer);
}
