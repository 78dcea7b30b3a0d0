// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util.h"

const char *subcommand;
int failure_status = EXIT_FAILURE;

static __printf(1, 0) void vsay(const char *fmt, va_list args)
{
	int error = errno;

	fflush(stdout);
	fputs("softpt: ", stderr);
	errno = error;
	vfprintf(stderr, fmt, args);
	fputc('\n', stderr);
}

void say(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsay(fmt, args);
	va_end(args);
}

void die(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsay(fmt, args);
	va_end(args);
	exit(failure_status);
}

void die_usage(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsay(fmt, args);
	va_end(args);
	fprintf(stderr, "Try 'softpt %s%s--help'.\n", subcommand ?: "", subcommand ? " " : "");
	exit(EXIT_USAGE);
}

void *must(void *allocated)
{
	if (!allocated)
		die("out of memory");
	return allocated;
}

void *zalloc(size_t size)
{
	return must(calloc(1, size));
}

char *format(const char *fmt, ...)
{
	va_list args;
	char *text;
	int len;

	va_start(args, fmt);
	len = vasprintf(&text, fmt, args);
	va_end(args);
	return must(len < 0 ? NULL : text);
}

void *vector_grow(void *items, size_t len, size_t *room, size_t size)
{
	if (len < *room)
		return items;
	*room = *room ? *room * 2 : 16;
	return must(reallocarray(items, *room, size));
}

void sort(void *items, size_t len, size_t size, int (*compare)(const void *, const void *))
{
	if (len)
		qsort(items, len, size, compare);
}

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

/* The first line of a file without its newline, or NULL. */
char *read_line(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[4096];
	bool found;

	if (!file)
		return NULL;
	found = fgets(line, sizeof(line), file);
	fclose(file);
	return found ? must(strndup(line, strcspn(line, "\n"))) : NULL;
}

long read_long(const char *path, long otherwise)
{
	char *line = read_line(path);
	long value = line ? strtol(line, NULL, 10) : otherwise;

	free(line);
	return value;
}

static struct text scaled_text(u64 amount, double step, const char *const units[4])
{
	double value = amount;
	struct text text;
	int unit = 0;

	for (; unit < 3 && value >= step; unit++)
		value /= step;
	snprintf(text.s, sizeof(text.s), "%.*f %s", !!unit, value, units[unit]);
	return text;
}

struct text bytes_text(u64 bytes)
{
	return scaled_text(bytes, 1024, (const char *[]){ "bytes", "KiB", "MiB", "GiB" });
}

struct text duration_text(u64 ns)
{
	return scaled_text(ns, 1000, (const char *[]){ "ns", "us", "ms", "s" });
}

struct text count_text(u64 count)
{
	char digits[24];
	int left = snprintf(digits, sizeof(digits), "%llu", count);
	struct text text = {};
	char *out = text.s;

	for (const char *digit = digits; left; digit++) {
		*out++ = *digit;
		if (--left && left % 3 == 0)
			*out++ = ',';
	}
	return text;
}

/* The length of the character at @s if it is UTF-8 that terminals and XML take as text. */
static int text_char_len(const u8 *s)
{
	static const u32 lowest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	int len = *s >= 0xf0 ? 4 : *s >= 0xe0 ? 3 : 2;
	u32 code = *s & (0x7f >> len);

	if (*s < 0xc0 || *s >= 0xf8)
		return *s >= ' ' && *s <= '~';
	for (int i = 1; i < len; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (s[i] & 0x3f);
	}
	if (code < lowest[len] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ||
	    (code & 0xfffe) == 0xfffe)
		return 0;
	return len;
}

/* A copy of a name from a file, with control characters and broken UTF-8 spelt as \xNN. */
char *printable(const char *raw)
{
	char *text = zalloc(4 * strlen(raw) + 1), *out = text;

	while (*raw) {
		int len = text_char_len((const u8 *)raw);

		if (len)
			out = mempcpy(out, raw, len);
		else
			out += sprintf(out, "\\x%02x", (u8)*raw);
		raw += len ?: 1;
	}
	return must(realloc(text, out - text + 1));
}
