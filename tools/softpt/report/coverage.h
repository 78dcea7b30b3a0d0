/* SPDX-License-Identifier: GPL-2.0 */
/* The lines, functions and branches of a binary, whether they ran or not, with their counts. */
#ifndef SOFTPT_COVERAGE_H
#define SOFTPT_COVERAGE_H

#include "executed.h"

/* In the order that a file's facts are listed. */
enum fact_kind { FACT_FUNCTION, FACT_BRANCH, FACT_LINE };

struct fact {
	struct source_line at;
	enum fact_kind kind;
	u64 runs;

	const char *symbol;	/* of a function, or of the one that a branch is compiled into */
	u64 taken;		/* of a branch */
	u32 ordinal;		/* of a branch, among those of its line in that function */

	/* Until coverage_merge(), a line has a fact for each of its rows in the line tables. */
	const void *copy;	/* the function, or inlined copy, if the row has code of its own */
	bool statement;
};

struct facts {
	struct fact *at;
	size_t len, room;
};

void coverage_add(struct facts *facts, const struct executed_file *file,
		  bool (*wanted)(const char *path));
void coverage_merge(struct facts *facts);

#endif
