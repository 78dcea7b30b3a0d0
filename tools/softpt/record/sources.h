/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The files that traced code comes from.  Each is opened as soon as it is seen, and at the end
 * those that cannot be found again by their names go into the recording.
 */
#ifndef SOFTPT_SOURCES_H
#define SOFTPT_SOURCES_H

#include <sys/types.h>

#include "perfdata/writer.h"

struct source_file {
	char *name;		/* as in the mapping */
	struct build_id id;	/* if its size is 0, @inode tells files of one name apart */
	u64 inode;
	int fd;			/* -1 if it could not be opened, or need not be */
	bool seen;		/* it could be opened */
	bool ours;		/* @name led us to it */
	bool is_elf;
	struct source_file *alias;	/* the entry to use instead */
};

/* Where a process that generates code may list its functions. */
struct perf_map {
	pid_t pid;
	pid_t inner_pid;	/* in its own namespace */
	int tmp;		/* its /tmp, or -1 if that is ours */
};

struct sources {
	/* Set by the caller. */
	bool bundle;		/* save all, with their symbols */
	bool use_cache;		/* add all to perf's build-ID cache */

	void *index;
	DECLARE_VECTOR(struct source_file *, files);
	DECLARE_VECTOR(struct perf_map, perf_maps);
};

struct source_file *sources_note(struct sources *sources, struct mmap2_record *mapping, pid_t tid);
void sources_note_generator(struct sources *sources, pid_t pid);
void sources_finish(struct sources *sources, struct writer *writer);

#endif
