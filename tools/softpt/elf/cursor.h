/* SPDX-License-Identifier: GPL-2.0 */
/* Reads numbers from a part of a file.  Past its end everything is 0. */
#ifndef SOFTPT_CURSOR_H
#define SOFTPT_CURSOR_H

#include <string.h>

#include "util/types.h"

struct cursor {
	const u8 *bytes;
	u64 address, left;
	int word_size;
};

static inline void cursor_skip(struct cursor *cursor, u64 size)
{
	size = min_u64(size, cursor->left);
	cursor->bytes += size;
	cursor->address += size;
	cursor->left -= size;
}

static inline struct cursor cursor_after(struct cursor cursor, u64 size)
{
	cursor_skip(&cursor, size);
	return cursor;
}

static inline u64 take(struct cursor *cursor, u64 size)
{
	u64 value = 0;

	if (size && size <= min_u64(cursor->left, sizeof(value)))
		memcpy(&value, cursor->bytes, size);
	cursor_skip(cursor, size);
	return value;
}

static inline u64 peek(struct cursor cursor, u64 offset, u64 size)
{
	cursor_skip(&cursor, offset);
	return take(&cursor, size);
}

static inline u64 take_leb128(struct cursor *cursor)
{
	u64 value = 0, byte = 0x80;

	for (int shift = 0; (byte & 0x80) && shift < 64; shift += 7) {
		byte = take(cursor, 1);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

static inline s64 take_signed_leb128(struct cursor *cursor)
{
	u64 left = cursor->left, value = take_leb128(cursor), bits = 7 * (left - cursor->left);

	return bits && bits < 64 && value >> (bits - 1) ? value - (1ULL << bits) : value;
}

/* NULL if it has no end. */
static inline const char *take_string(struct cursor *cursor)
{
	const char *text = (const char *)cursor->bytes;
	u64 left = cursor->left, len = left ? strnlen(text, left) : 0;

	cursor_skip(cursor, len + 1);
	return len < left ? text : NULL;
}

#endif
