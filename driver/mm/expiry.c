// SPDX-License-Identifier: GPL-2.0
/* Frees the caches of a process that sleeps, has ended, or has lost its event. */
#include <linux/sizes.h>

#include "../params.h"
#include "internal.h"

/* A program that measures itself may open its next event at once. */
#define LINGER		DIV_ROUND_UP(HZ, 20)
/* Caches get idle_seconds once more for each so many bytes, as they take longer to fill again. */
#define BYTES_PER_TERM	SZ_8M
/* The parameter may change. */
#define MAX_SLEEP	(10UL * HZ)

/* The jiffies left to @smm unless it is used. */
static unsigned long time_left(const struct spt_mm *smm)
{
	unsigned long term = READ_ONCE(spt_param_idle_seconds) * (unsigned long)HZ;
	unsigned long last_used = READ_ONCE(smm->last_used);

	if (smm->owner && !term)
		return MAX_SLEEP;
	term = smm->owner ? term * (1 + atomic_long_read(&smm->bytes) / BYTES_PER_TERM) : LINGER;
	return term - min(term, jiffies - last_used);
}

/* With no tick, a thread can stay in its cache for any time. */
static void note_running_threads(struct spt_mm *smm)
{
	const struct spt_mapping *mapping;

	raw_spin_lock_irq(&smm->lock);
	list_for_each_entry(mapping, &smm->mappings, link)
		if (mapping->running)
			WRITE_ONCE(smm->last_used, jiffies);
	raw_spin_unlock_irq(&smm->lock);
}

static void spt_mm_expire(struct work_struct *work)
{
	struct spt_mm *smm = container_of(to_delayed_work(work), struct spt_mm, expiry);

	note_running_threads(smm);
	spin_lock(&spt_mms_lock);
	if (time_left(smm))
		spt_expiry_plan(smm);
	else
		spt_mm_shut_down(smm);
	spin_unlock(&spt_mms_lock);
}

/**
 * spt_expiry_init() - set up the timer of a struct spt_mm; its reaper cancels it
 * @smm: a new one
 *
 * Context: Any.
 */
void spt_expiry_init(struct spt_mm *smm)
{
	smm->last_used = jiffies;
	INIT_DELAYED_WORK(&smm->expiry, spt_mm_expire);
}

/**
 * spt_expiry_plan() - set the timer, for a struct spt_mm that is new or has lost its owner
 * @smm: may be dying
 *
 * Context: spt_mms_lock is held.
 */
void spt_expiry_plan(struct spt_mm *smm)
{
	lockdep_assert_held(&spt_mms_lock);

	if (!smm->dying)
		mod_delayed_work(spt_mm_queue, &smm->expiry, min(time_left(smm), MAX_SLEEP));
}
