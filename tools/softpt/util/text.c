// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "text.h"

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

/* Writes printable @text into a format that has no quoting, with its @separators spelt as \xNN. */
void put_escaped(FILE *out, const char *text, const char *separators)
{
	while (*text) {
		size_t len = strcspn(text, separators);

		fwrite(text, 1, len, out);
		text += len;
		if (*text)
			fprintf(out, "\\x%02x", *text++);
	}
}
