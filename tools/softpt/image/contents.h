/* SPDX-License-Identifier: GPL-2.0 */
/* The bytes of files, which stay mapped for good. */
#ifndef SOFTPT_CONTENTS_H
#define SOFTPT_CONTENTS_H

#include "util/types.h"

/* Empty if the file cannot be read. */
struct contents {
	const u8 *bytes;
	u64 size;
};

struct contents file_contents(const char *path);
struct contents fd_contents(int fd);

#endif
