// SPDX-License-Identifier: GPL-2.0
/* The engines' side of feed/feed.h. Code in a cache was sent when it was translated. */
#include <linux/module.h>

#include "code.h"

static_assert(SPT_MAX_SITES * SPT_INSN_MAX <= SPT_FEED_MAX_STEP);

/**
 * spt_code_may_run() - will the reader decode this run with the right code?
 * @plan: of the run
 * @ip: of the instructions that are to be stepped or emulated
 * @size: of those; 0 for a run in a cache
 *
 * Context: The user-return notifier, with the task work queued.
 * Return: false if the thread has to come back before its first instruction.
 */
bool spt_code_may_run(const struct spt_plan *plan, u64 ip, size_t size)
{
	struct spt_deferred *deferred;

	if (!plan->code.tag)
		return true;
	/* The run's timestamps must be later than the newest record, so check that last. */
	if (!size || spt_feed_has_sent(plan->code.tag, ip, size))
		return spt_feed_is_current(&plan->code);

	deferred = spt_task_work_deferred();
	deferred->unsent.tag = plan->code.tag;
	deferred->unsent.ip = ip;
	deferred->unsent.size = size;
	return false;
}

/* In the task work, which may sleep: send the code that spt_code_may_run() has found missing. */
void spt_code_send(const struct spt_deferred *deferred)
{
	/* So that rmmod is refused meanwhile, and does not hang in spt_task_work_exit(). */
	if (!deferred->unsent.size || !try_module_get(THIS_MODULE))
		return;
	spt_feed_send(deferred->unsent.tag, deferred->unsent.ip, deferred->unsent.size);
	module_put(THIS_MODULE);
}
