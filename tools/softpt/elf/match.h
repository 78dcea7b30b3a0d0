/* SPDX-License-Identifier: GPL-2.0 */
/* How well a name that the user has typed fits a symbol. */
#ifndef SOFTPT_MATCH_H
#define SOFTPT_MATCH_H

#include "util/types.h"

#define MAX_SUGGESTIONS 4

enum fit {
	FIT_NONE,
	FIT_TAIL,	/* the name lacks namespaces, classes or a package at its start */
	FIT_WHOLE,
};

struct pattern {
	const char *name;
	char *word;	/* any symbol that fits has this in it, mangled or not */
};

/* The functions that the user may have meant, the likeliest first.  It starts zeroed. */
struct suggestions {
	struct suggestion {
		char *name;
		size_t distance;
	} at[MAX_SUGGESTIONS];
	int len;
};

struct pattern pattern_of(const char *name);
enum fit pattern_fit(const struct pattern *pattern, const char *symbol);
char *symbol_family(const char *symbol);
void suggest(struct suggestions *suggestions, const struct pattern *pattern, const char *symbol);
char *suggestions_text(const struct suggestions *suggestions);

#endif
