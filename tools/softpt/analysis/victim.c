// SPDX-License-Identifier: GPL-2.0
#include "replay/model.h"
#include "victim.h"

static int process, slot;
static int awake, awake_tids;	/* how many threads are, and the XOR of their IDs */
static int suspect;
static bool exiting;		/* a thread has exited, and none has run since */

/* A thread that is only waiting for a CPU counts as awake. */
static void set_awake(struct thread *thread, bool is)
{
	if (is == !!thread->data[slot])
		return;
	thread->data[slot] = is ? thread : NULL;
	awake += is ? 1 : -1;
	awake_tids ^= thread->tid;
}

static void suspect_if_alone(void)
{
	if (awake == 1 && !exiting && awake_tids != process)
		suspect = awake_tids;
}

static void schedule(struct thread *thread, u64 ns, bool out, bool preempted)
{
	if (thread->pid != process)
		return;
	if (!out && !thread->data[slot])
		suspect_if_alone();
	set_awake(thread, !out || preempted);
}

static void has_run(struct thread *thread, enum pause why)
{
	/* The signal wakes the other threads too, and they run to the end of their system calls. */
	if (thread->pid != process || thread->in_kernel)
		return;
	set_awake(thread, true);
	exiting = false;
}

static void end(struct thread *thread, enum ending why)
{
	if (thread->pid != process || why == END_GAP)
		return;
	suspect_if_alone();
	set_awake(thread, false);
	exiting = true;
}

/* Call it before the replay. */
void victim_watch(int pid)
{
	static const struct observer observer = { .schedule = schedule, .pause = has_run, .end = end };

	process = pid;
	slot = model_observe(&observer);
}

/* 0 if the recording does not show it. */
int victim_tid(void)
{
	return suspect;
}
