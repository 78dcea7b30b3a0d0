// SPDX-License-Identifier: GPL-2.0
/* Sets up this folder's parts in order. */
#include "../feed/feed.h"
#include "process/process.h"
#include "source/anon.h"
#include "source/watch.h"

/* @end_lease is called by IPI, and has to make that CPU's thread end its lease, if it has one. */
int spt_mm_init(smp_call_func_t end_lease)
{
	int err;

	spt_gates_init(end_lease);
	err = spt_anon_init() ?: spt_watches_init();
	if (err)
		return err;
	err = spt_table_init();
	if (err)
		goto exit_watches;
	err = spt_teardown_init();
	if (err)
		goto exit_table;
	err = spt_shrinker_init();
	if (err)
		goto exit_teardown;
	err = spt_feeds_init(spt_mm_drop_copies);
	if (err)
		goto exit_shrinker;
	return 0;

exit_shrinker:
	spt_shrinker_exit();
exit_teardown:
	spt_teardown_exit();
exit_table:
	spt_table_exit();
exit_watches:
	spt_watches_exit();
	return err;
}

/* Each struct spt_mm held the module, so none has a cache left. */
void spt_mm_exit(void)
{
	spt_feeds_exit();
	spt_teardown_exit();
	spt_shrinker_exit();
	spt_table_exit();
	spt_watches_exit();
}
