/* SPDX-License-Identifier: GPL-2.0 */
/* Tells when a mapped file may change. */
#ifndef SOFTPT_MM_WATCH_H
#define SOFTPT_MM_WATCH_H

#include <linux/fs.h>

#include "../gate.h"

/**
 * struct spt_watch - one user's interest in one file; all zeroes before its first start
 * @mark: the file's, or NULL once the watch has fired or been stopped; under watch_lock
 * @link: in that mark's list; likewise
 * @gate: is closed for SPT_GATE_FILE_CHANGED when it fires
 */
struct spt_watch {
	struct spt_file_mark *mark;
	struct list_head link;
	struct spt_gate *gate;
};

int spt_watches_init(void);
void spt_watches_exit(void);
bool spt_file_can_be_watched(const struct file *file);
int spt_watch_start(struct spt_watch *watch, const struct file *file, struct spt_gate *gate);
void spt_watch_stop(struct spt_watch *watch);

static inline bool spt_watch_has_fired(const struct spt_watch *watch)
{
	return !READ_ONCE(watch->mark);
}

#endif /* SOFTPT_MM_WATCH_H */
