/* SPDX-License-Identifier: GPL-2.0 */
/* A command line that is parsed, and explained, from a table. */
#ifndef SOFTPT_FLAGS_H
#define SOFTPT_FLAGS_H

#include "options.h"

/* A table ends with an empty one. */
struct flag {
	char letter;		/* 0 if it has none */
	const char *name;
	const char *value;	/* its name in the help, or NULL if the flag takes none */
	void (*set)(const char *value);
	const char *help;
};

void parse_flags(int argc, char **argv, const struct flag *flags,
		 void (*operand)(const char *text), void (*print_help)(void));
void print_flags(const struct flag *flags);

#endif
