/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trace of one AUX buffer lies in pieces in the file, and libipt wants it in one.  Each
 * unbroken stretch gets an address range of its own, of which only the part around the decoder
 * holds memory.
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

	/* The current stretch, and the part of it that is in memory. */
	u8 *base;
	u64 size;
	u64 start, end;
};

void window_add(struct window *window, struct piece piece, bool snapshot);
bool window_next_stretch(struct window *window);
void window_move(struct window *window, u64 offset);
bool window_find_psb(struct window *window, u64 *offset);

#endif
