// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"
#include "options.h"

/* getopt_long() that stops at the first operand and deals with --help and mistakes itself. */
int next_option(int argc, char **argv, const char *letters, const struct option *options,
		const char *help)
{
	const char *word = argv[optind];
	char spec[64];
	int option;

	snprintf(spec, sizeof(spec), "+:h%s", letters);
	option = getopt_long(argc, argv, spec, options, NULL);
	if (option == '?')
		die_usage("unknown option '%s'", word);
	if (option == ':')
		die_usage("option '%s' needs a value", word);
	if (option == 'h') {
		fputs(help, stdout);
		exit(EXIT_SUCCESS);
	}
	return option;
}

/* A decimal number, optionally followed by K, M or G. */
u64 parse_number(const char *option, const char *text, u64 low, u64 high)
{
	static const char suffixes[] = "KMG";
	const char *suffix;
	int shift = 0;
	char *end;
	u64 value;

	value = strtoull(text, &end, 10);
	suffix = *end ? strchr(suffixes, toupper((u8)*end)) : NULL;
	if (suffix) {
		shift = 10 * (suffix - suffixes + 1);
		end++;
	}
	if (!isdigit((u8)*text) || *end || value > high >> shift || value << shift < low)
		die_usage("%s needs a number from %llu to %llu, not '%s'", option, low, high, text);
	return value << shift;
}

/* The index of @text in the NULL-terminated @choices. */
int parse_choice(const char *option, const char *text, const char *const *choices)
{
	char list[128];
	int len = 0;

	for (int i = 0; choices[i]; i++) {
		const char *joint = choices[i + 1] ? ", " : " or ";

		if (!strcmp(text, choices[i]))
			return i;
		len += snprintf(list + len, sizeof(list) - len, "%s%s", i ? joint : "", choices[i]);
	}
	die_usage("%s is %s, not '%s'", option, list, text);
}
