/* SPDX-License-Identifier: GPL-2.0 */
/* From what each piece of code says about the source, to one count for each line or function. */
#ifndef SOFTPT_FACTS_H
#define SOFTPT_FACTS_H

#include "elf/lines.h"

/* In the order that a file's facts are listed. */
enum fact_kind { FACT_FUNCTION, FACT_BRANCH, FACT_LINE };

struct fact {
	struct source_line at;
	enum fact_kind kind;
	u32 ordinal;		/* of a branch, among those of its line in that function */
	u64 runs;
	u64 taken;		/* of a branch */
	const char *symbol;	/* of a function, or of the one that a branch is compiled into */

	/* Until facts_merge(), a line has a fact for each row, and a function one for each copy. */
	u64 offset;		/* of a row, and otherwise 0 */
	const void *copy;	/* the function, or inlined copy, if the row has code of its own */
	const struct scope *scope;	/* the innermost at that place, or NULL */
	bool shared;		/* the row is in a part that all copies call */
	bool statement;
	bool merged;		/* @runs may be those of another line with the same code */
	bool doubtful;		/* @runs is valid only if code of that line ran too */
	bool cloned;		/* the function is a clone, made for some of its callers */
	bool incomplete;	/* a copy that has no fact may have run */
	bool unknown;		/* it may have run, and @runs says nothing */
};

struct facts {
	struct fact *at;
	size_t len, room;
};

void facts_add_branches(struct facts *facts, struct facts *branches);
u64 facts_merge(struct facts *facts);

#endif
