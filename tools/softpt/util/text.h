/* SPDX-License-Identifier: GPL-2.0 */
/* Amounts and names as people read them. */
#ifndef SOFTPT_TEXT_H
#define SOFTPT_TEXT_H

#include <stdio.h>

#include "types.h"

/* Returned by value, so that several can be arguments of one printf(). */
struct text {
	char s[32];
};

struct text bytes_text(u64 bytes);
struct text count_text(u64 count);
struct text duration_text(u64 ns);
char *printable(const char *raw);
void put_escaped(FILE *out, const char *text, const char *separators);

#endif
