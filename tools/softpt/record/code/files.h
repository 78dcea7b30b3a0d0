/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The files that traced code comes from.  Each is opened as soon as it is seen, and at the end
 * those that cannot be found again by their names go into the recording.
 */
#ifndef SOFTPT_CODE_FILES_H
#define SOFTPT_CODE_FILES_H

#include <sys/types.h>

#include "record/file_sink.h"

struct code_file {
	char *name;		/* as in the mapping */
	struct build_id id;	/* if its size is 0, @inode tells files of one name apart */
	u64 inode;
	int fd;			/* -1 if it could not be opened, or need not be */
	bool seen;		/* it could be opened */
	bool ours;		/* @name led us to it */
	bool is_elf;
	bool needed;		/* the trace may enter it */
	u64 modified;		/* its time when @id was read */
	struct code_file *alias;	/* the entry to use instead */
};

struct code_files {
	/* Set by the caller. */
	bool bundle;		/* save all, with their symbols */
	bool use_cache;		/* add the vDSO, and files that are in place, to perf's cache */
	bool cache_all;		/* and all else */
	bool has_feed;		/* the driver sends code */

	void *index;
	DECLARE_VECTOR(struct code_file *, all);
};

struct code_file *code_files_add(struct code_files *files, struct mmap2_record *mapping, pid_t tid,
				 u64 age_ns);
void code_files_save(struct code_files *files, struct file_sink *output);

#endif
