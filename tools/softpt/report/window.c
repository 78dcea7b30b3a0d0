// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/message.h"
#include "util/text.h"
#include "window.h"

/* In memory on either side of the decoder: far more than it reads for one block. */
#define REACH		(128 * KIB)
#define PSB_SIZE	16
#define MAX_PADDING	7
/* A snapshot ends with a time stamp, so this much of its end is unique. */
#define OVERLAP_PROOF	256

static void read_trace(const struct window *window, u8 *bytes, u64 size, u64 file_offset)
{
	if (pread(window->fd, bytes, size, file_offset) != (s64)size)
		die("cannot read the trace; did the recording change meanwhile?");
}

/* If the end of the last snapshot is still in this one, keep only what continues it. */
static void drop_overlap(const struct window *window, struct piece *last, struct piece *piece)
{
	u64 size = min_u64(last->size, OVERLAP_PROOF), padding = 0;
	u8 end[OVERLAP_PROOF], *bytes = zalloc(piece->size), *found;

	read_trace(window, end, size, last->file_offset + last->size - size);
	read_trace(window, bytes, piece->size, piece->file_offset);
	while (padding < MAX_PADDING && padding + 1 < size && !end[size - padding - 1])
		padding++;
	found = memmem(bytes, piece->size, end, size - padding);
	if (found) {
		u64 old = found - bytes + size - padding;

		last->size -= padding;
		*piece = (struct piece){ last->offset + last->size, piece->size - old,
					 piece->file_offset + old };
	}
	free(bytes);
}

void window_add(struct window *window, struct piece piece, bool snapshot)
{
	struct piece *last = window->pieces.len ? &window->pieces.at[window->pieces.len - 1] : NULL;

	if (last && piece.size) {
		/* Padding must not end up inside a packet that straddles two pieces. */
		if (piece.offset > last->offset &&
		    last->offset + last->size - piece.offset <= MAX_PADDING)
			last->size = piece.offset - last->offset;
		else if (snapshot)
			drop_overlap(window, last, &piece);
	}
	if (piece.size)
		*vector_push(&window->pieces) = piece;
}

static u64 stretch_size(struct window *window)
{
	const struct piece *piece = &window->pieces.at[window->next_piece];
	u64 first = piece->offset, size = 0, limit = ~0ULL;

	while (window->next_loss < window->losses.len &&
	       window->losses.at[window->next_loss] <= first)
		window->next_loss++;
	if (window->next_loss < window->losses.len)
		limit = window->losses.at[window->next_loss] - first;
	for (; piece < window->pieces.at + window->pieces.len && size < limit; piece++) {
		if (piece->offset != first + size)
			break;
		size += piece->size;
	}
	return min_u64(size, limit);
}

/* Uses up the pieces as it reads them. */
static void read_more(struct window *window)
{
	struct piece *piece = &window->pieces.at[window->next_piece];
	u64 size = min_u64(min_u64(piece->size, window->size - window->end), REACH);

	read_trace(window, window->base + window->end, size, piece->file_offset);
	window->end += size;
	piece->offset += size;
	piece->file_offset += size;
	piece->size -= size;
	window->next_piece += !piece->size;
}

/* @offset must never go back. */
void window_move(struct window *window, u64 offset)
{
	offset = min_u64(offset, window->size);
	for (;;) {
		if (window->start + 2 * REACH <= min_u64(offset, window->end)) {
			munmap(window->base + window->start, REACH);
			window->start += REACH;
		} else if (window->end < min_u64(offset + REACH, window->size)) {
			read_more(window);
		} else {
			return;
		}
	}
}

bool window_next_stretch(struct window *window)
{
	if (window->base) {
		window_move(window, window->size);
		munmap(window->base + window->start, window->size - window->start);
		window->base = NULL;
	}
	if (window->next_piece == window->pieces.len)
		return false;

	window->size = stretch_size(window);
	window->start = 0;
	window->end = 0;
	window->base = mmap(NULL, window->size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (window->base == MAP_FAILED)
		die("cannot reserve addresses for %s of trace: %m; raise 'ulimit -v'",
		    bytes_text(window->size).s);
	madvise(window->base, window->size, MADV_NOHUGEPAGE);
	return true;
}

/* Moves @offset, and the window, to the next packet at which decoding can start. */
bool window_find_psb(struct window *window, u64 *offset)
{
	static const char psb[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202";

	while (*offset + PSB_SIZE <= window->size) {
		const u8 *found;

		window_move(window, *offset);
		found = memmem(window->base + *offset, window->end - *offset, psb, PSB_SIZE);
		if (found) {
			*offset = found - window->base;
			window_move(window, *offset);
			return true;
		}
		*offset = window->end - PSB_SIZE + 1;
	}
	return false;
}
