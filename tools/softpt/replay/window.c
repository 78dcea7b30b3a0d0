// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "decode/decoder.h"
#include "util/message.h"
#include "window.h"

#define BUFFER_SIZE	(64 * KIB)
#define MAX_PADDING	7
/* With no PSB to go by, this much of a snapshot's end has to do. */
#define OVERLAP_PROOF	256

static void read_trace(const struct window *window, u8 *bytes, u64 size, u64 file_offset)
{
	if (pread(window->fd, bytes, size, file_offset) != (s64)size)
		die("cannot read the trace; did the recording change meanwhile?");
}

static u8 *read_piece(const struct window *window, const struct piece *piece)
{
	u8 *bytes = zalloc(piece->size);

	read_trace(window, bytes, piece->size, piece->file_offset);
	return bytes;
}

/* Where the last PSB begins.  It has a time stamp, so the bytes from there on are unique. */
static u64 unique_end(const u8 *bytes, u64 size)
{
	for (u64 at = size - min_u64(size, 2 * PSB_SIZE); at--;)
		if (bytes[at] == PSB[0] && !memcmp(bytes + at, PSB, PSB_SIZE))
			return at;
	return size - min_u64(size, OVERLAP_PROOF);
}

/* If the end of the last snapshot is still in this one, keep only what continues it. */
static void drop_overlap(const struct window *window, struct piece *last, struct piece *piece)
{
	u8 *old = read_piece(window, &window->snapshot), *bytes = read_piece(window, piece), *found;
	u64 size = window->snapshot.size, padding = 0, from;
	u64 advance = piece->offset - window->snapshot.offset;

	while (padding < MAX_PADDING && padding + 1 < size && !old[size - padding - 1])
		padding++;
	size -= padding;
	from = unique_end(old, size);
	/* A trigger's snapshot begins with the last PSB, however little follows that. */
	if (advance > from && advance < size && piece->size >= PSB_SIZE &&
	    !memcmp(bytes, PSB, PSB_SIZE))
		from = advance;
	found = memmem(bytes, piece->size, old + from, size - from);
	if (found) {
		u64 known = found - bytes + size - from;

		/* The zeroes that are trace after all come again. */
		padding = min_u64(padding, last->size);
		last->size -= padding;
		*piece = (struct piece){ last->offset + last->size, piece->size - known,
					 piece->file_offset + known };
	}
	free(old);
	free(bytes);
}

void window_add(struct window *window, struct piece piece, bool snapshot)
{
	struct piece *last = window->pieces.len ? &window->pieces.at[window->pieces.len - 1] : NULL;
	struct piece whole = piece;

	if (!piece.size)
		return;
	if (last) {
		window->size -= last->size;
		/* Padding must not end up inside a packet that straddles two pieces. */
		if (piece.offset > last->offset &&
		    last->offset + last->size - piece.offset <= MAX_PADDING)
			last->size = piece.offset - last->offset;
		else if (snapshot)
			drop_overlap(window, last, &piece);
		window->size += last->size;
		window->pieces.len -= !last->size;
	}
	window->snapshot = whole;
	window->size += piece.size;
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

bool window_next_stretch(struct window *window, const u8 **pos, const u8 **end)
{
	if (window->next_piece == window->pieces.len) {
		free(window->buffer);
		window->buffer = NULL;
		return false;
	}
	if (!window->buffer)
		window->buffer = zalloc(min_u64(window->size, BUFFER_SIZE) + DECODER_SLACK);
	window->left = stretch_size(window);
	*pos = window->buffer;
	*end = window->buffer;
	return true;
}

/* Adds to what is left from @pos to @end, unless the stretch is over.  This uses up the pieces. */
bool window_read(struct window *window, const u8 **pos, const u8 **end)
{
	struct piece *piece = &window->pieces.at[window->next_piece];
	u64 kept = *end - *pos, size;

	if (!window->left)
		return false;
	size = min_u64(min_u64(piece->size, window->left), BUFFER_SIZE - kept);
	memmove(window->buffer, *pos, kept);
	read_trace(window, window->buffer + kept, size, piece->file_offset);
	*pos = window->buffer;
	*end = window->buffer + kept + size;
	window->done += size;
	window->left -= size;
	piece->offset += size;
	piece->file_offset += size;
	piece->size -= size;
	window->next_piece += !piece->size;
	return true;
}
