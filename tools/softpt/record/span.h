/* SPDX-License-Identifier: GPL-2.0 */
/* A run of trace bytes.  It is in two parts where it wraps around the end of an AUX buffer. */
#ifndef SOFTPT_SPAN_H
#define SOFTPT_SPAN_H

#include <stdint.h>
#include <sys/uio.h>

#include "util/types.h"

struct span {
	struct iovec parts[2];
	uint64_t offset;	/* of its first byte, in the CPU's stream */
	u64 size;
};

struct span span_slice(const struct span *whole, u64 skip, u64 size);
u8 *span_copy(const struct span *trace);

#endif
