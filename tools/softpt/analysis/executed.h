/* SPDX-License-Identifier: GPL-2.0 */
/* How often each instruction ran.  For after a replay in which an observer asked for counts. */
#ifndef SOFTPT_EXECUTED_H
#define SOFTPT_EXECUTED_H

#include "image/image.h"

struct executed {
	struct binary *binary;
	struct function *function;
	u64 offset;
	u64 runs;
	u64 taken;		/* of these, how often it jumped, if it is a conditional branch */
};

/* The instructions of one binary, by offset. */
struct executed_file {
	struct binary *binary;
	struct executed *at;
	size_t len;
	u64 runs;
};

struct executed_files {
	struct executed_file *at;
	size_t len, room;
	u64 runs;
};

struct executed_files executed_files(const struct image *image);
struct executed executed_at(const struct executed_file *file, u64 offset);
void say_what_has_no_lines(const struct executed_files *files);

#endif
