// SPDX-License-Identifier: GPL-2.0
#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "elf/kallsyms.h"
#include "function.h"
#include "util/alloc.h"

/* Retpolines, return thunks, static calls, and the padding that counts the depth of calls. */
static bool is_thunk(const char *symbol)
{
	static const char *const patterns[] = {
		"__x86_indirect_*", "*_return_thunk *", "srso_*_ret *", "its_static_thunk *", "__SCT__*",
		"__static_call_return *", "__pfx_*", "__cfi_*",
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (!fnmatch(patterns[i], symbol, 0))
			return true;
	return false;
}

static enum function_role role_of(const char *symbol)
{
	static const struct {
		const char *name;
		enum function_role role;
	} known[] = {
		{ STUB_NAME, ROLE_STUB },
		{ "setjmp", ROLE_SETJMP },
		{ "sigsetjmp", ROLE_SETJMP },
		{ "getcontext", ROLE_SETJMP },
		{ "swapcontext", ROLE_SWITCH },
		{ "setcontext", ROLE_SWITCH },
		{ "jump_fcontext", ROLE_SWITCH },	/* Boost.Context */
		{ "gogo", ROLE_SWITCH },		/* Go's scheduler */
		{ "runtime.mcall", ROLE_YIELD },
		{ "runtime.gopreempt_m", ROLE_YIELD },
		{ "runtime.preemptPark", ROLE_YIELD },
		{ "runtime.newstack", ROLE_RESTACK },
	};

	if (kernel_name_length(symbol))
		return is_thunk(symbol) ? ROLE_THUNK : ROLE_PLAIN;
	symbol += strspn(symbol, "_");
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(symbol, known[i].name))
			return known[i].role;
	return ROLE_PLAIN;
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return strcmp(a->symbol, b->symbol) ?: a->inlined - b->inlined;
}

static struct function *intern(struct functions *functions, const char *symbol, size_t len,
			       bool inlined)
{
	struct function *fresh = zalloc(sizeof(*fresh)), **found;

	fresh->symbol = must(strndup(symbol, len));
	fresh->inlined = inlined;
	found = must(tsearch(fresh, &functions->by_symbol, compare_functions));
	if (*found == fresh) {
		fresh->role = role_of(fresh->symbol);
		fresh->owner = functions;
		*vector_push(functions) = fresh;
	} else {
		free(fresh->symbol);
		free(fresh);
	}
	return *found;
}

struct function *function_named(struct functions *functions, const char *symbol, size_t len)
{
	return intern(functions, symbol, len, false);
}

struct function *function_in_kernel(struct functions *functions, const char *symbol, size_t len)
{
	char *marked = format("%.*s" KERNEL_MARK, (int)len, symbol);
	struct function *function = function_named(functions, marked, strlen(marked));

	free(marked);
	return function;
}

struct function *function_inlined(struct functions *functions, const char *symbol)
{
	return intern(functions, symbol, strlen(symbol), true);
}

/* The name to show, in the style that the user chose.  It is safe for terminals and XML. */
const char *function_label(struct function *function)
{
	if (!function->label) {
		char *name = symbol_name(function->symbol,
					 function->owner->full_names ? NAME_FULL : NAME_SHORT);

		function->label = format("%s%s", name, function->inlined ? " (inlined)" : "");
		free(name);
	}
	return function->label;
}
