/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trace of one AUX buffer comes in pieces, in a file or in memory.  Those that continue each
 * other make a stretch.  The window is the part of it that is in front of the decoder.
 */
#ifndef SOFTPT_WINDOW_H
#define SOFTPT_WINDOW_H

#include "util/alloc.h"

struct piece {
	u64 offset;		/* as the kernel counts in the AUX buffer */
	u64 size;
	u64 position;		/* in @bytes, or else in the file */
	u8 *bytes;		/* the window frees them */
};

struct window {
	int fd;
	DECLARE_VECTOR(struct piece, pieces);
	DECLARE_VECTOR(u64, losses);	/* AUX offsets at which trace is missing, ascending */
	size_t next_piece, next_loss;
	struct piece snapshot;		/* all of the last one */
	u64 size;			/* of all pieces */

	u64 done;			/* bytes read of them */
	u64 start, offset;		/* AUX offsets: of the stretch, and of its next byte */
	u8 *buffer;
};

void window_add(struct window *window, struct piece piece, bool snapshot);
void window_next_stretch(struct window *window, const u8 **pos, const u8 **end);
bool window_read(struct window *window, const u8 **pos, const u8 **end);

static inline bool window_is_empty(const struct window *window)
{
	return window->next_piece == window->pieces.len;
}

#endif
