// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "message.h"
#include "options.h"
#include "text.h"

#define HELP_COLUMN	25
#define OPERAND		1	/* what getopt() returns for one, after a leading "-" */
#define FIRST_CODE	256	/* for options that have no letter */

#define for_each_option(spec, syntax) \
	for (const struct option_spec *spec = (syntax)->options; spec && spec->name; spec++)

/* The digits that @text begins with.  Returns false if there are none, or too many. */
static bool read_decimal(const char *text, u64 *value, char **end)
{
	errno = 0;
	*value = strtoull(text, end, 10);
	return isdigit((u8)*text) && !errno;
}

u64 parse_number(const char *option, const char *text, u64 low, u64 high)
{
	char *end;
	u64 value;

	if (!read_decimal(text, &value, &end) || *end || value < low || value > high)
		die_usage("%s needs a number from %llu to %llu, not '%s'", option, low, high, text);
	return value;
}

/* A number of bytes, which K, M, G or T may follow. */
static u64 parse_size(const char *option, const char *text, u64 low, u64 high)
{
	static const char units[] = "KMGT";
	char *end;
	u64 value;
	bool valid = read_decimal(text, &value, &end);
	const char *unit = *end ? strchr(units, toupper((u8)*end)) : NULL;
	int shift = unit ? 10 * (unit - units + 1) : 0;

	if (!valid || end[!!unit] || value > high >> shift || value << shift < low)
		die_usage("%s needs a size from %s to %s, such as 8M, not '%s'", option,
			  bytes_text(low).s, bytes_text(high).s, text);
	return value << shift;
}

/* A number and a unit, in nanoseconds.  Only 0 needs no unit. */
u64 parse_duration(const char *option, const char *text)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {
		{ "ns", 1 }, { "us", 1e3 }, { "ms", 1e6 }, { "s", 1e9 }, { "m", 60e9 }, { "h", 3600e9 },
	};
	char *unit;
	double value = strtod(text, &unit);

	if (!strcmp(text, "0"))
		return 0;
	for (size_t i = 0; isdigit((u8)*text) && i < ARRAY_SIZE(units); i++)
		if (!strcmp(unit, units[i].name) && value * units[i].ns < 1e18)
			return value * units[i].ns + 0.5;
	die_usage("%s needs a time in ns, us, ms, s, m or h, such as 10ms, not '%s'", option, text);
}

/* A number, which a percent sign may follow. */
double parse_percent(const char *option, const char *text, double high)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || (*end && strcmp(end, "%")) || !(value >= 0 && value <= high))
		die_usage("%s needs a number from 0 to %.0f, not '%s'", option, high, text);
	return value;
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

static void print_option(const struct option_spec *spec)
{
	int len = spec->letter ? printf("  -%c, ", spec->letter) : printf("%6s", "");

	len += printf("--%s", spec->name);
	if (spec->value)
		len += printf(spec->optional ? "[=%s]" : "=%s", spec->value);
	if (len >= HELP_COLUMN) {
		putchar('\n');
		len = 0;
	}
	for (const char *line = spec->help; *line; len = 0) {
		int width = strcspn(line, "\n");

		printf("%*s%.*s\n", HELP_COLUMN - len, "", width, line);
		line += width + !!line[width];
	}
}

static __noreturn void print_help(const struct command_line *syntax)
{
	puts(syntax->usage);
	for_each_option(spec, syntax)
		print_option(spec);
	print_option(&(struct option_spec)OPT_FLAG('h', "help", NULL, "print this help"));
	if (syntax->more_help)
		syntax->more_help();
	exit(EXIT_SUCCESS);
}

static void set_option(const struct option_spec *spec, const char *value)
{
	char *name = format("--%s", spec->name);

	if (spec->flag)
		*spec->flag = true;
	else if (spec->text)
		*spec->text = value;
	else if (spec->number)
		*spec->number = parse_number(name, value, spec->low, spec->high);
	else if (spec->size)
		*spec->size = parse_size(name, value, spec->low, spec->high);
	else
		spec->call(value);
	free(name);
}

static int code_of(const struct command_line *syntax, const struct option_spec *spec)
{
	return spec->letter ?: FIRST_CODE + (spec - syntax->options);
}

/* Parses what follows argv[0], and returns the words that are left.  --help ends the command. */
char **parse_command_line(char **argv, const struct command_line *syntax)
{
	DECLARE_VECTOR(struct option, options) = {};
	char letters[FIRST_CODE], *end = stpcpy(letters, syntax->operand ? "-:h" : "+:h");
	int argc = 0;

	while (argv[argc])
		argc++;
	for_each_option(spec, syntax) {
		int has_arg = spec->optional ? optional_argument : !!spec->value;

		*vector_push(&options) =
			(struct option){ spec->name, has_arg, NULL, code_of(syntax, spec) };
		if (spec->letter)
			end += sprintf(end, "%c%.*s", spec->letter, has_arg, "::");
	}
	*vector_push(&options) = (struct option){ "help", no_argument, NULL, 'h' };
	*vector_push(&options) = (struct option){};

	/* Only 0 makes getopt() start again, and look at the leading "-" or "+". */
	for (optind = 0;;) {
		const char *word = argv[optind ?: 1];
		int code = getopt_long(argc, argv, letters, options.at, NULL);

		if (code < 0)
			break;
		if (code == '?')
			die_usage("unknown option '%s'", word);
		if (code == ':')
			die_usage("option '%s' needs a value", word);
		if (code == 'h')
			print_help(syntax);
		if (code == OPERAND)
			syntax->operand(optarg);
		for_each_option(spec, syntax)
			if (code == code_of(syntax, spec))
				set_option(spec, optarg);
	}
	while (syntax->operand && optind < argc)
		syntax->operand(argv[optind++]);
	free(options.at);
	return argv + optind;
}
