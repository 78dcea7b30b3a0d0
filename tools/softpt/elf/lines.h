/* SPDX-License-Identifier: GPL-2.0 */
/* The source that code was compiled from.  Addresses are offsets in the file. */
#ifndef SOFTPT_LINES_H
#define SOFTPT_LINES_H

#include "symbols.h"

/* Equal paths are the same pointer, and last for ever.  They are raw: show them printable(). */
struct source_line {
	const char *file;	/* NULL if unknown */
	u32 line;
	u16 column;		/* of a row or a declaration; 0 if unknown */
};

enum optimiser { OPTIMISER_NONE, OPTIMISER_GCC, OPTIMISER_CLANG, OPTIMISER_UNKNOWN };

/* What the scopes of one unit share. */
struct compilation {
	enum optimiser optimiser;
	DECLARE_VECTOR(const char *, codeless);	/* functions that it defines with no address */
	bool ran;			/* the caller's own */
};

/* A function, or a copy of one that was inlined into @outer. */
struct scope {
	const char *symbol;
	const char *name;		/* as in the source, without a namespace */
	struct source_line declared;
	struct source_line called_at;	/* in @outer */
	struct scope *outer;
	struct compilation *compilation;
	u64 entry;
	bool copied;			/* the function is inlined or cloned somewhere */
	void *data;			/* the caller's own */
};

struct source {
	struct source_line at;
	struct scope *scope;		/* the innermost, or NULL if unknown */
	bool folded;			/* as for a row, but only after source_each_row() */
	u64 end;			/* the answer is the same up to this offset */
};

/* Code that one line accounts for.  An optimised line may have a place and no code. */
struct source_row {
	struct source_line at;
	u64 offset, size;
	bool statement;			/* a debugger would stop here for that line */
	bool folded;			/* the linker has made it one with code of other lines */
};

typedef void source_visitor(const struct source_row *row, void *context);
typedef void scope_visitor(struct scope *scope, void *context);
typedef void dwarf_visitor(const char *saved_name, const char *path, void *context);

struct source source_at(struct elf_file *file, u64 offset);
void source_each_row(struct elf_file *file, source_visitor *visit, void *context);
void source_each_scope(struct elf_file *file, scope_visitor *visit, void *context);
void source_each_dwarf_file(struct elf_file *file, dwarf_visitor *visit, void *context);
bool source_available(struct elf_file *file);
bool source_damaged(struct elf_file *file);
void source_release(struct elf_file *file);

#endif
