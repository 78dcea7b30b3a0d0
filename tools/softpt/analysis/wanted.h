/* SPDX-License-Identifier: GPL-2.0 */
/* A name that the user gave, and which of a recording's functions have it. */
#ifndef SOFTPT_WANTED_H
#define SOFTPT_WANTED_H

#include "elf/match.h"
#include "image/image.h"
#include "util/alloc.h"

/* A report shows code that has several names under one, so @family may not be that of @function. */
struct named {
	const struct function *function;
	char *family;
};

struct wanted {
	const char *name;

	struct image *image;	/* NULL for a profile that was read from a file */
	struct functions *functions;
	struct pattern pattern;
	enum fit fit;		/* the best of any function in a file */
	DECLARE_VECTOR(struct named, found);
	char *family;		/* of the first function that ran and has the name */
	bool by_tail;		/* the name is only the end of that */
	struct {
		const struct function *function;
		bool matches;
	} known[4096];
};

void wanted_begin(struct wanted *wanted, struct image *image);
void wanted_begin_in_profile(struct wanted *wanted, struct functions *functions);
bool wanted_has_inlined_copies(const struct wanted *wanted);
bool wanted_is(struct wanted *wanted, const struct function *function);
__noreturn void wanted_never_ran(const struct wanted *wanted, bool in_a_part);

#endif
