// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "flags.h"
#include "message.h"

#define HELP_COLUMN	25
#define OPERAND		1	/* what getopt() returns for one, after a leading "-" */
#define FIRST_CODE	256	/* for flags that have no letter */

static int code_of(const struct flag *flags, const struct flag *flag)
{
	return flag->letter ?: FIRST_CODE + (flag - flags);
}

/* Flags and operands may come in any order.  --help and mistakes end the command. */
void parse_flags(int argc, char **argv, const struct flag *flags,
		 void (*operand)(const char *text), void (*print_help)(void))
{
	DECLARE_VECTOR(struct option, options) = {};
	char letters[2 * FIRST_CODE] = "-:h", *end = strchr(letters, 0);

	for (const struct flag *flag = flags; flag->name; flag++) {
		*vector_push(&options) =
			(struct option){ flag->name, !!flag->value, NULL, code_of(flags, flag) };
		if (flag->letter)
			end += sprintf(end, "%c%s", flag->letter, flag->value ? ":" : "");
	}
	*vector_push(&options) = (struct option){ "help", no_argument, NULL, 'h' };
	*vector_push(&options) = (struct option){};

	/* Only 0 makes getopt() look at the leading "-". */
	for (optind = 0;;) {
		const char *word = argv[optind ?: 1];
		int code = getopt_long(argc, argv, letters, options.at, NULL);

		if (code < 0)
			break;
		if (code == '?')
			die_usage("unknown option '%s'", word);
		if (code == ':')
			die_usage("option '%s' needs a value", word);
		if (code == 'h') {
			print_help();
			exit(EXIT_SUCCESS);
		}
		if (code == OPERAND)
			operand(optarg);
		for (const struct flag *flag = flags; flag->name; flag++)
			if (code == code_of(flags, flag))
				flag->set(optarg);
	}
	while (optind < argc)
		operand(argv[optind++]);
	free(options.at);
}

static void print_flag(const struct flag *flag)
{
	int len = flag->letter ? printf("  -%c, ", flag->letter) : printf("%6s", "");

	len += printf("--%s%s%s", flag->name, flag->value ? "=" : "", flag->value ?: "");
	printf("%*s%s\n", len < HELP_COLUMN ? HELP_COLUMN - len : 1, "", flag->help);
}

void print_flags(const struct flag *flags)
{
	for (; flags->name; flags++)
		print_flag(flags);
	print_flag(&(struct flag){ .letter = 'h', .name = "help", .help = "print this help" });
}
