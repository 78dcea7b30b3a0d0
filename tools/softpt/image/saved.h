/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the code and the files that the recording holds itself. */
#ifndef SOFTPT_IMAGE_SAVED_H
#define SOFTPT_IMAGE_SAVED_H

#include "contents.h"
#include "perfdata/saved.h"
#include "util/alloc.h"

struct saved_files {
	struct saved *at;
	size_t len, room;
	struct build_id code_id;	/* of the generated code in the recording */
	int fd;				/* the recording's */
	DECLARE_VECTOR(struct growing, growing);
};

void saved_note(struct saved_files *files, const union record *record, u64 position);
char *saved_path(struct saved_files *files, enum saved_kind kind, const char *name,
		 const struct build_id *id);
bool saved_contents(struct saved_files *files, const char *name, struct contents *contents);
void saved_add_growing(struct saved_files *files, const char *name, int fd);
int saved_take_growing(struct saved_files *files, const char *name);

#endif
