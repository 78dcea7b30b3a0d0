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
	for (; thread->calls.len; thread->calls.len--) {
		struct call *call = &thread->calls.at[thread->calls.len - 1];

		if (call->depth < live && thread->stack.frames.at[call->depth].id == call->id)
			return call->depth + 1;
		notify(leave, thread, call, how);
	}
	return 0;
}

static void enter_call(struct thread *thread, size_t depth, enum transfer how)
{
	const struct frame *frame = &thread->stack.frames.at[depth];
	bool fresh = how != TRANSFER_NONE && frame->id == thread->stack.fresh_id;
	struct call *call = vector_push(&thread->calls);

	*call = (struct call){
		.function = frame->function,
		.node = frame->node,
		.site = frame->site,
		.site_ip = frame->site_ip,
		.start_ns = thread->ns,
		.start_instructions = thread->instructions,
		.entered = fresh && frame->entered,
		.tail = fresh && frame->tail,
		.interjected = frame->interjected,
		.depth = depth,
		.id = frame->id,
	};
	notify(enter, thread, call, fresh ? how : TRANSFER_NONE);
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
	for (; depth < frames->len; depth++)
		if (!frames->at[depth].hidden)
			enter_call(thread, depth, how);
}
