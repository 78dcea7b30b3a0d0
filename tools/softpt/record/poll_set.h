/* SPDX-License-Identifier: GPL-2.0 */
/* The descriptors that wake the recorder. */
#ifndef SOFTPT_POLL_SET_H
#define SOFTPT_POLL_SET_H

#include <poll.h>

#include "util/alloc.h"

struct poll_set {
	struct pollfd *at;
	size_t len, room;
};

static inline void poll_set_add(struct poll_set *set, int fd)
{
	*vector_push(set) = (struct pollfd){ .fd = fd, .events = POLLIN };
}

#endif
