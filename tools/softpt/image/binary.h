/* SPDX-License-Identifier: GPL-2.0 */
/* The files that the traced code came from.  A trace holds no code, so decoding needs them. */
#ifndef SOFTPT_BINARY_H
#define SOFTPT_BINARY_H

#include "contents.h"
#include "elf/eh_frame.h"
#include "elf/lines.h"
#include "function.h"
#include "perfdata/format.h"
#include "util/alloc.h"

struct alias {
	struct function *function;
	struct alias *next;
};

/* Code from @offset up to the next part. */
struct part {
	u64 offset;
	struct function *function;
	bool entry;		/* the function starts at @offset */
	bool folded;		/* coverage has found that it is several functions */
	struct alias *aliases;
	const char *symbol;	/* in the kernel, where binary_part() makes @function of it */
};

struct binary {
	struct image *image;
	char *name;		/* as recorded */
	struct build_id build_id;
	bool low;		/* a vDSO below 4 GiB is the 32-bit one */
	bool kernel;		/* its image or a module, which kernel.c has made */
	bool generated;		/* the recording's own copy of code that is in no stable file */
	bool writable;		/* some mapping of it was that, or shared */

	char *held_path;	/* of a descriptor that a live recorder has for it, or NULL */

	/* After binary_locate(), one of these is set. */
	char *path;
	char *problem;
	char *debug_path;	/* its symbols, if they were saved; otherwise they are searched for */

	char *build;		/* see binary_build() */
	bool loaded;		/* binary_contents() has set the next */
	struct contents contents;
	struct source_survey *sources;	/* for locate_source() */
	char *dependencies;	/* with the next, what function_is_library() has found out */
	u64 libc_offset;
	DECLARE_VECTOR(struct part, parts);
	struct elf_file *file;	/* see binary_file() */
	struct eh_frame_table eh_frame;
};

void binary_expect(struct image *image, const char *name, const struct build_id *id);
struct build_id binary_expected(const struct image *image, const char *name);
struct binary *binary_mapped(struct image *image, const struct mmap2_record *mapping);
const char *binary_build(struct binary *binary);
struct contents binary_contents(struct binary *binary);
void binary_unload(struct binary *binary);
bool binary_locate(struct binary *binary);
struct part *binary_part(struct binary *binary, u64 offset);
s64 binary_landing_pad(struct binary *binary, u64 call_offset);
struct elf_file *binary_open(const struct binary *binary);
struct elf_file *binary_file(struct binary *binary);
struct source binary_source(struct binary *binary, u64 offset);

#endif
