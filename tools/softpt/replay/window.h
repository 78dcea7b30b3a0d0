/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trace of one AUX buffer lies in pieces in the file.  Those that continue each other make a
 * stretch, of which only the part in front of the decoder is in memory.
 */
#ifndef SOFTPT_WINDOW_H
#define SOFTPT_WINDOW_H

#include "util/alloc.h"

struct piece {
	u64 offset;		/* as the kernel counts in the AUX buffer */
	u64 size;
	u64 file_offset;
};

struct window {
	int fd;
	DECLARE_VECTOR(struct piece, pieces);
	DECLARE_VECTOR(u64, losses);	/* AUX offsets at which trace is missing, ascending */
	size_t next_piece, next_loss;
	struct piece snapshot;		/* all of the last one */
	u64 size;			/* of all pieces */

	u64 done;			/* bytes read of them */
	u64 left;			/* bytes to read of the current stretch */
	u8 *buffer;
};

void window_add(struct window *window, struct piece piece, bool snapshot);
bool window_next_stretch(struct window *window, const u8 **pos, const u8 **end);
bool window_read(struct window *window, const u8 **pos, const u8 **end);

#endif
