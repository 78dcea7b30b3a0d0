/* SPDX-License-Identifier: GPL-2.0 */
/* A command line that is parsed, and explained, from one table.  A mistake ends the command. */
#ifndef SOFTPT_OPTIONS_H
#define SOFTPT_OPTIONS_H

#include <getopt.h>

#include "types.h"

/* Use the macros below.  A table ends with an empty entry. */
struct option_spec {
	char letter;		/* 0 if it has none */
	const char *name;
	const char *value;	/* its name in the help, or NULL if the option takes none */
	const char *help;	/* may have several lines */
	bool optional;		/* the value may be left out */

	/* Where the value goes: one of these. */
	bool *flag;
	const char **text;
	u64 *number, *size;
	void (*call)(const char *value);

	u64 low, high;		/* of a number or a size */
};

#define OPT_FLAG(letter, name, to, help)	{ letter, name, NULL, help, .flag = to }
#define OPT_TEXT(letter, name, value, to, help)	{ letter, name, value, help, .text = to }
#define OPT_CALL(letter, name, value, to, help)	{ letter, name, value, help, .call = to }
#define OPT_CALL_OPTIONAL(letter, name, value, to, help) \
	{ letter, name, value, help, .optional = true, .call = to }
#define OPT_NUMBER(letter, name, to, min, max, help) \
	{ letter, name, "N", help, .number = to, .low = min, .high = max }
#define OPT_SIZE(letter, name, to, min, max, help) \
	{ letter, name, "SIZE", help, .size = to, .low = min, .high = max }

struct command_line {
	const char *usage;			/* printed above the options */
	const struct option_spec *options;	/* NULL if there is only --help */
	void (*more_help)(void);		/* optional: prints what follows the options */
	/* Takes the operands, wherever they stand.  Without it, the first one ends the options. */
	void (*operand)(const char *text);
};

char **parse_command_line(char **argv, const struct command_line *syntax);

/* Each kind of value takes its own units and no others. */
u64 parse_number(const char *option, const char *text, u64 low, u64 high);
u64 parse_duration(const char *option, const char *text);
double parse_percent(const char *option, const char *text, double high);
int parse_choice(const char *option, const char *text, const char *const *choices);

#endif
