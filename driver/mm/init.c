// SPDX-License-Identifier: GPL-2.0
/* Sets up this folder's parts in order. */
#include "internal.h"

/**
 * spt_mm_init() - get ready to put caches into address spaces
 * @leave_cache: called by IPI; makes that CPU's thread give back the mapping it runs in
 *
 * Context: Module init.
 * Return: 0 or -ENOMEM.
 */
int spt_mm_init(smp_call_func_t leave_cache)
{
	int err;

	spt_evict_init(leave_cache);
	err = spt_anon_init() ?: spt_files_init();
	if (err)
		return err;
	err = spt_table_init();
	if (err)
		goto exit_files;
	err = spt_teardown_init();
	if (err)
		goto exit_table;
	err = spt_shrinker_init();
	if (err)
		goto exit_teardown;
	err = spt_feed_pipes_init();
	if (err)
		goto exit_shrinker;
	return 0;

exit_shrinker:
	spt_shrinker_exit();
exit_teardown:
	spt_teardown_exit();
exit_table:
	spt_table_exit();
exit_files:
	spt_files_exit();
	return err;
}

/**
 * spt_mm_exit() - undo spt_mm_init()
 *
 * Context: Module exit. Each struct spt_mm held the module, so none has a cache left.
 */
void spt_mm_exit(void)
{
	spt_feed_pipes_exit();
	spt_teardown_exit();
	spt_shrinker_exit();
	spt_table_exit();
	spt_files_exit();
}
