/* SPDX-License-Identifier: GPL-2.0 */
/* From a symbol to the names that people know a function by. */
#ifndef SOFTPT_NAMES_H
#define SOFTPT_NAMES_H

#include "util/types.h"

enum name_style {
	NAME_SHORT,	/* std::vector::push_back */
	NAME_FULL,	/* std::vector<int, std::allocator<int> >::push_back(int const&) */
};

size_t symbol_stem(const char *symbol, bool *cold);
char *symbol_name(const char *symbol, enum name_style style);
bool symbol_has_name(const char *symbol, const char *name);
size_t name_span(const char *name, const char *ends);
const char *name_proper(const char *name);

#endif
