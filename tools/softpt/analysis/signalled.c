// SPDX-License-Identifier: GPL-2.0
#include "signalled.h"

/* A thread that is only waiting for a CPU counts as awake. */
static void set_awake(struct signalled_thread *search, struct thread *thread, bool is)
{
	if (is == !!thread->data[search->observer.slot])
		return;
	thread->data[search->observer.slot] = is ? thread : NULL;
	search->awake += is ? 1 : -1;
	search->awake_tids ^= thread->tid;
}

static void suspect_if_alone(struct signalled_thread *search)
{
	if (search->awake == 1 && !search->exiting && search->awake_tids != search->pid)
		search->tid = search->awake_tids;
}

static void schedule(struct observer *self, struct thread *thread, u64 ns, bool out, bool preempted)
{
	struct signalled_thread *search = container_of(self, struct signalled_thread, observer);

	if (thread->pid != search->pid)
		return;
	if (!out && !thread->data[search->observer.slot])
		suspect_if_alone(search);
	set_awake(search, thread, !out || preempted);
}

static void has_run(struct observer *self, struct thread *thread, enum pause why)
{
	struct signalled_thread *search = container_of(self, struct signalled_thread, observer);

	/* The signal wakes the other threads too, and they run to the end of their system calls. */
	if (thread->pid != search->pid || thread->in_kernel)
		return;
	set_awake(search, thread, true);
	search->exiting = false;
}

static void end(struct observer *self, struct thread *thread, enum ending why)
{
	struct signalled_thread *search = container_of(self, struct signalled_thread, observer);

	if (thread->pid != search->pid || why == END_GAP)
		return;
	suspect_if_alone(search);
	set_awake(search, thread, false);
	search->exiting = true;
}

/* Before the replay. */
void signalled_thread_find(struct signalled_thread *search, struct recording *recording, int pid)
{
	*search = (struct signalled_thread){
		.observer = { .schedule = schedule, .pause = has_run, .end = end },
		.pid = pid,
	};
	recording_observe(recording, &search->observer);
}
