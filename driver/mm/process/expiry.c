// SPDX-License-Identifier: GPL-2.0
/* Frees the caches of a process that sleeps, has ended, or has lost its event. */
#include <linux/sizes.h>

#include "../../params.h"
#include "process.h"

/* A program that measures itself may open its next event at once. */
#define LINGER		DIV_ROUND_UP(HZ, 20)
/* Caches get idle_seconds once more for each so many bytes, as they take longer to fill again. */
#define BYTES_PER_TERM	SZ_8M
/* The parameter may change. */
#define MAX_SLEEP	(10UL * HZ)

static unsigned long idle_time(const struct spt_mm *smm)
{
	unsigned long now = jiffies, last = smm->last_used;
	const struct spt_mapping *mapping;
	unsigned int i;

	spt_for_each_mapping(smm, i, mapping)
		if (time_after(READ_ONCE(mapping->last_used), last))
			last = READ_ONCE(mapping->last_used);
	return time_after(now, last) ? now - last : 0;
}

/* The jiffies left to @smm unless it is used. */
static unsigned long time_left(const struct spt_mm *smm)
{
	unsigned long term = READ_ONCE(spt_param_idle_seconds) * (unsigned long)HZ;

	if (smm->owner && !term)
		return MAX_SLEEP;
	term = smm->owner ? term * (1 + spt_account_bytes(&smm->account) / BYTES_PER_TERM) : LINGER;
	return term - min(term, idle_time(smm));
}

static void spt_mm_expire(struct work_struct *work)
{
	struct spt_mm *smm = container_of(to_delayed_work(work), struct spt_mm, expiry);
	/* With no tick, a thread can stay in its cache for any time. */
	bool running = spt_gate_is_in_use(&smm->gate);

	spin_lock(&spt_mms_lock);
	if (running)
		smm->last_used = jiffies;
	/* One that is changing hands has no owner for the moment, and gets a new timer. */
	if (smm->listed && time_left(smm))
		spt_expiry_plan(smm);
	else if (smm->listed)
		spt_mm_shut_down_locked(smm);
	spin_unlock(&spt_mms_lock);
}

/* The reaper cancels the timer. */
void spt_expiry_init(struct spt_mm *smm)
{
	INIT_DELAYED_WORK(&smm->expiry, spt_mm_expire);
}

/* Set the timer of one that is in the table: a new one, or one that has lost its owner. */
void spt_expiry_plan(struct spt_mm *smm)
{
	lockdep_assert_held(&spt_mms_lock);

	mod_delayed_work(spt_mm_queue, &smm->expiry, min(time_left(smm), MAX_SLEEP));
}
