// SPDX-License-Identifier: GPL-2.0
#include <assert.h>

#include "observe.h"

struct audience audience;

int model_observe(const struct observer *observer)
{
	assert(audience.count < MAX_OBSERVERS);
	audience.counts |= observer->counts;
	audience.blocks |= !!observer->block;
	if (observer->block)
		audience.block_tail = max_u64(audience.block_tail, observer->block_tail ?: ~0ULL);
	audience.needs_blocks = observer->needs_blocks ?: audience.needs_blocks;
	audience.calls |= observer->enter || observer->leave;
	audience.records |= !!observer->record;
	audience.observers[audience.count] = observer;
	return audience.count++;
}

void model_select(bool (*selected)(struct thread *thread))
{
	audience.selected = selected;
}

static bool nothing(struct thread *thread)
{
	return false;
}

void model_stop(void)
{
	audience.stopped = true;
	audience.selected = nothing;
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
	const struct frames *frames = &thread->stack.frames;
	bool was_muted = thread->muted;
	size_t depth;

	if (audience.selected)
		thread->muted = !audience.selected(thread);
	if (!audience.calls)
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
