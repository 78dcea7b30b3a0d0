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
	struct scope *outer;
	u64 entry;
	void *data;			/* the caller's own */
};

struct source {
	struct source_line at;
	struct scope *scope;		/* the innermost, or NULL if unknown */
	u64 end;			/* the answer is the same up to this offset */
};

/* Code that one line accounts for.  An optimised line may have a place and no code. */
struct source_row {
	struct source_line at;
	u64 offset, size;
	bool statement;			/* a debugger would stop here for that line */
};

typedef void source_visitor(const struct source_row *row, void *context);

struct source source_at(struct elf_file *file, u64 offset);
void source_each_row(struct elf_file *file, source_visitor *visit, void *context);
bool source_available(struct elf_file *file);
void source_release(struct elf_file *file);

#endif
