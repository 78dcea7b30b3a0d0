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

	read_trace(window, bytes, piece->size, piece->position);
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
					 piece->position + known, NULL };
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
	if (last && !piece.bytes) {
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

/* Begins a stretch with the next piece, which must exist. */
void window_next_stretch(struct window *window, const u8 **pos, const u8 **end)
{
	if (!window->buffer)
		window->buffer = zalloc(BUFFER_SIZE + DECODER_SLACK);
	window->start = window->pieces.at[window->next_piece].offset;
	window->offset = window->start;
	*pos = window->buffer;
	*end = window->buffer;
}

/* How much of the stretch can be left at most. */
static u64 bytes_before_loss(struct window *window)
{
	while (window->next_loss < window->losses.len &&
	       window->losses.at[window->next_loss] <= window->start)
		window->next_loss++;
	if (window->next_loss == window->losses.len)
		return ~0ULL;
	return window->losses.at[window->next_loss] - window->offset;
}

static void drop_piece(struct window *window)
{
	free(window->pieces.at[window->next_piece++].bytes);
	/* Live, pieces are added for as long as the program runs. */
	if (window->next_piece > window->pieces.len / 2) {
		vector_drop(&window->pieces, window->next_piece);
		window->next_piece = 0;
	}
}

/* Adds to what is left from @pos to @end.  Returns false if no piece continues the stretch. */
bool window_read(struct window *window, const u8 **pos, const u8 **end)
{
	u64 kept = *end - *pos, size;
	struct piece *piece;

	if (window_is_empty(window) || !window->buffer)
		return false;
	piece = &window->pieces.at[window->next_piece];
	size = min_u64(min_u64(piece->size, bytes_before_loss(window)), BUFFER_SIZE - kept);
	if (!size || piece->offset != window->offset)
		return false;
	memmove(window->buffer, *pos, kept);
	if (piece->bytes)
		memcpy(window->buffer + kept, piece->bytes + piece->position, size);
	else
		read_trace(window, window->buffer + kept, size, piece->position);
	*pos = window->buffer;
	*end = window->buffer + kept + size;
	window->done += size;
	window->offset += size;
	piece->offset += size;
	piece->position += size;
	piece->size -= size;
	if (!piece->size)
		drop_piece(window);
	return true;
}
