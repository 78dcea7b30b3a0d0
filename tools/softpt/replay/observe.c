// SPDX-License-Identifier: GPL-2.0
#include <assert.h>

#include "observe.h"

/* Before the replay. */
void recording_observe(struct recording *recording, struct observer *observer)
{
	struct observers *all = &recording->observers;

	assert(all->count < MAX_OBSERVERS);
	all->counts |= observer->counts;
	all->blocks |= !!observer->block;
	if (observer->block)
		all->block_tail = max_u64(all->block_tail, observer->block_tail ?: ~0ULL);
	if (observer->selects)
		all->selector = observer;
	all->calls |= observer->enter || observer->leave;
	all->records |= !!observer->record;
	all->in_order |= all->calls || all->blocks || all->selector || all->records ||
			 observer->schedule;
	observer->slot = all->count;
	all->at[all->count++] = observer;
}

static bool nothing(struct observer *self, struct thread *thread)
{
	return false;
}

/* From a hook: ends the replay soon.  From now on nothing is selected. */
void recording_stop(struct recording *recording)
{
	static const struct observer mute = { .selects = nothing };

	recording->observers.stopped = true;
	recording->observers.selector = (struct observer *)&mute;
}

bool observe_needs_blocks(const struct thread *thread)
{
	const struct observers *all = &thread->recording->observers;

	for (int i = 0; i < all->count; i++)
		if (all->at[i]->needs_blocks && all->at[i]->needs_blocks(all->at[i], thread))
			return true;
	return false;
}

/* Returns how many frames the remaining calls cover. */
static size_t leave_calls(struct thread *thread, size_t live, enum transfer how)
{
	while (thread->calls.len) {
		struct call *call = &thread->calls.at[thread->calls.len - 1];

		if (call->depth < live && thread->stack.frames.at[call->depth].id == call->id)
			return call->depth + 1;
		observe_return(thread, how);
	}
	return 0;
}

/* Brings the selection, and the calls that observers know of, up to date with the stack. */
void observe_stack(struct thread *thread, enum transfer how)
{
	const struct observers *all = &thread->recording->observers;
	const struct frames *frames = &thread->stack.frames;
	bool was_muted = thread->muted;
	size_t depth;

	if (all->selector && !all->selector->selects(all->selector, thread)) {
		if (!was_muted)
			notify(thread->recording, deselect, thread);
		thread->muted = true;
	} else {
		thread->muted = false;
	}
	if (!all->calls)
		return;
	depth = leave_calls(thread, frames->len, how);
	if (thread->muted) {
		if (!was_muted)
			leave_calls(thread, 0, TRANSFER_NONE);
		return;
	}
	for (; depth < frames->len; depth++) {
		const struct frame *frame = &frames->at[depth];

		if (!frame->hidden)
			observe_call(thread, frame, depth,
				     frame->id == thread->stack.fresh_id ? how : TRANSFER_NONE);
	}
}
