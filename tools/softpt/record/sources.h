/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The files that traced code comes from.  Each is opened as soon as it is seen, and at the end
 * those that cannot be found again by their names go into the recording.
 */
#ifndef SOFTPT_SOURCES_H
#define SOFTPT_SOURCES_H

#include <sys/types.h>

#include "perf_maps.h"

struct source_file {
	char *name;		/* as in the mapping */
	struct build_id id;	/* if its size is 0, @inode tells files of one name apart */
	u64 inode;
	int fd;			/* -1 if it could not be opened, or need not be */
	bool seen;		/* it could be opened */
	bool ours;		/* @name led us to it */
	bool is_elf;
	bool needed;		/* the trace may enter it */
	u64 modified;		/* its time when @id was read */
	struct source_file *alias;	/* the entry to use instead */
};

struct sources {
	/* Set by the caller. */
	bool bundle;		/* save all, with their symbols */
	bool use_cache;		/* add the vDSO, and files that are in place, to perf's cache */
	bool cache_all;		/* and all else */
	bool has_feed;		/* the driver sends code */

	void *index;
	DECLARE_VECTOR(struct source_file *, files);
	struct perf_maps perf_maps;
};

struct source_file *sources_note(struct sources *sources, struct mmap2_record *mapping, pid_t tid,
				 u64 age_ns);
void sources_finish(struct sources *sources, struct writer *writer);

#endif
