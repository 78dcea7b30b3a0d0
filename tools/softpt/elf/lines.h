/* SPDX-License-Identifier: GPL-2.0 */
/* The source that code was compiled from.  Addresses are offsets in the file. */
#ifndef SOFTPT_LINES_H
#define SOFTPT_LINES_H

#include "symbols.h"

/* Equal paths are the same pointer, and last for ever.  They are raw: show them printable(). */
struct source_line {
	const char *file;	/* NULL if unknown */
	u32 line;
};

/* A function, or a copy of one that was inlined into @outer. */
struct scope {
	const char *symbol;
	struct source_line declared;
	struct source_line called_at;	/* in @outer */
	const struct scope *outer;
};

struct source {
	struct source_line at;
	const struct scope *scope;	/* the innermost, or NULL if unknown */
	u64 end;			/* the answer is the same up to this offset */
};

struct source source_at(struct elf_file *file, u64 offset);
bool source_available(struct elf_file *file);
void source_release(struct elf_file *file);

#endif
