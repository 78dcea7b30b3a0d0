/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Saves the code that the driver sends, in aligned chunks of SOFTPT_CODE_SIZE bytes, and writes
 * MMAP2 records that map the chunks over the process's own mappings.
 */
#ifndef SOFTPT_CHUNKS_H
#define SOFTPT_CHUNKS_H

#include <softpt/softpt.h>

#include "record/events.h"
#include "perf_maps.h"
#include "spaces.h"

struct chunks {
	/* Set by the caller. */
	struct sink *sink;
	bool has_probes;	/* an INT3 where a file has none is our own uprobe */

	struct spaces spaces;
	struct perf_maps perf_maps;
	struct build_id id;	/* of all saved code; its size is 0 until there is some */
	void *index;		/* of what is saved, by its hash */
	DECLARE_VECTOR(u64, positions);
	u64 withheld[SOFTPT_CODE_DENIED + 1];	/* chunks, by reason */
};

void chunks_add(struct chunks *chunks, const struct softpt_code *code,
		const struct sample_id *when);
void chunks_map(struct chunks *chunks, const struct mmap2_record *mapping,
	       struct code_file *file);
void chunks_finish(struct chunks *chunks);
void chunks_add_to_cache(struct chunks *chunks, struct writer *writer);

#endif
