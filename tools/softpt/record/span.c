// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "span.h"
#include "util/alloc.h"

/* The @size bytes of @whole that start @skip bytes into it. */
struct span span_slice(const struct span *whole, u64 skip, u64 size)
{
	struct span piece = { .offset = whole->offset + skip, .size = size };

	for (int i = 0; i < 2; i++) {
		const struct iovec *part = &whole->parts[i];
		u64 skipped = min_u64(skip, part->iov_len);
		u64 taken = min_u64(size, part->iov_len - skipped);

		piece.parts[i] = (struct iovec){ part->iov_base + skipped, taken };
		skip -= skipped;
		size -= taken;
	}
	return piece;
}

u8 *span_copy(const struct span *trace)
{
	u8 *bytes = must(malloc(trace->size));

	memcpy(mempcpy(bytes, trace->parts[0].iov_base, trace->parts[0].iov_len),
	       trace->parts[1].iov_base, trace->parts[1].iov_len);
	return bytes;
}
