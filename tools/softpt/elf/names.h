/* SPDX-License-Identifier: GPL-2.0 */
/* From a symbol to the names that people know a function by. */
#ifndef SOFTPT_NAMES_H
#define SOFTPT_NAMES_H

#include <ctype.h>
#include <string.h>

#include "util/types.h"

enum name_style {
	NAME_SHORT,	/* std::vector::push_back */
	NAME_FULL,	/* std::vector<int, std::allocator<int> >::push_back(int const&) */
	NAME_SIGNATURE,	/* the same, and a template's return type is left out too */
};

static inline bool is_word(char c)
{
	return isalnum((u8)c) || c == '_' || (c & 0x80);
}

static inline bool starts(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

size_t symbol_stem(const char *symbol, bool *cold);
char *symbol_origin(const char *symbol);
bool symbol_is_part(const char *symbol);
char *symbol_name(const char *symbol, enum name_style style);
size_t name_group(const char *text);
size_t name_span(const char *name, const char *ends);
const char *name_proper(const char *name);

#endif
