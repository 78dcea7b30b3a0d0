/* SPDX-License-Identifier: GPL-2.0 */
/* Saves the code that the driver sends, and lays it over the kernel's mappings. */
#ifndef SOFTPT_TILES_H
#define SOFTPT_TILES_H

#include <softpt/softpt.h>

#include "events.h"
#include "sources.h"

struct tiles {
	/* Set by the caller. */
	struct writer *writer;
	struct sources *sources;
	bool has_probes;	/* an INT3 where a file has none is our own uprobe */

	char *path;		/* the recording's, absolute */
	struct build_id id;
	void *index;		/* of what is saved, by its hash */
	DECLARE_VECTOR(u64, positions);
	u64 withheld[SOFTPT_CODE_DENIED + 1];	/* tiles, by reason */
};

void tiles_add(struct tiles *tiles, const struct softpt_code *code, const struct sample_id *when);
void tiles_map(struct tiles *tiles, const struct mmap2_record *mapping,
	       struct source_file *file);
void tiles_finish(struct tiles *tiles);

#endif
