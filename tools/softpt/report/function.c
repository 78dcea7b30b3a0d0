// SPDX-License-Identifier: GPL-2.0
#include <dlfcn.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "function.h"
#include "util/alloc.h"
#include "util/text.h"

static enum function_role role_of(const char *symbol)
{
	static const struct {
		const char *name;
		enum function_role role;
	} known[] = {
		{ "setjmp", ROLE_SETJMP },
		{ "sigsetjmp", ROLE_SETJMP },
		{ "getcontext", ROLE_SETJMP },
		{ "swapcontext", ROLE_SWITCH },
		{ "setcontext", ROLE_SWITCH },
		{ "jump_fcontext", ROLE_SWITCH },	/* Boost.Context */
		{ "gogo", ROLE_SWITCH },		/* Go's scheduler */
		{ "runtime.newstack", ROLE_RESTACK },
	};

	symbol += strspn(symbol, "_");
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(symbol, known[i].name))
			return known[i].role;
	return ROLE_PLAIN;
}

static int compare_functions(const void *a, const void *b)
{
	return strcmp(((const struct function *)a)->symbol, ((const struct function *)b)->symbol);
}

struct function *function_named(const char *symbol, size_t len)
{
	static void *functions;
	struct function *fresh = zalloc(sizeof(*fresh)), **found;

	fresh->symbol = must(strndup(symbol, len));
	found = must(tsearch(fresh, &functions, compare_functions));
	if (*found == fresh) {
		fresh->role = role_of(fresh->symbol);
	} else {
		free(fresh->symbol);
		free(fresh);
	}
	return *found;
}

struct function *function_stub(void)
{
	static struct function stub = { .symbol = "[plt]", .role = ROLE_STUB };

	return &stub;
}

/* A machine with no C++ library has few C++ programs, so the library is optional. */
static char *demangle(const char *symbol)
{
	static char *(*cxa_demangle)(const char *, char *, size_t *, int *);
	static bool tried;

	if (strncmp(symbol, "_Z", 2))
		return NULL;
	if (!tried) {
		void *library = dlopen("libstdc++.so.6", RTLD_LAZY);

		cxa_demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
		tried = true;
	}
	return cxa_demangle ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
}

/* The name to show: demangled, and valid UTF-8 with no control characters. */
const char *function_label(struct function *function)
{
	if (!function->label) {
		char *demangled = demangle(function->symbol);

		function->label = printable(demangled ?: function->symbol);
		free(demangled);
	}
	return function->label;
}
