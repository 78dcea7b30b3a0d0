// SPDX-License-Identifier: GPL-2.0
#define HAVE_DECL_BASENAME 1	/* or libiberty.h declares its own */

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#undef ARRAY_SIZE		/* libiberty's */

#include "names.h"
#include "util/alloc.h"
#include "util/text.h"

/* A symbol can refer back to its own parts, so a short one can stand for gigabytes. */
#define MAX_NAME 65536

struct demangled {
	jmp_buf too_long;
	size_t len;
	char text[MAX_NAME];
};

/*
 * The length of @symbol without a version, which follows an @, and without the ending of
 * NAME.cold or NAME.cold.N, where the compiler puts the unlikely paths of NAME.
 */
size_t symbol_stem(const char *symbol, bool *cold)
{
	static const char ending[] = ".cold";
	size_t len = *symbol ? strcspn(symbol + 1, "@") + 1 : 0, end = len, size = strlen(ending);

	while (end && isdigit((u8)symbol[end - 1]))
		end--;
	end = end && end < len && symbol[end - 1] == '.' ? end - 1 : len;
	*cold = end > size && !memcmp(symbol + end - size, ending, size);
	return *cold ? end - size : len;
}

/* The length of the first @len bytes of @symbol without the last thing that a compiler added. */
static size_t without_ending(const char *symbol, size_t len)
{
	static const char *const numbered[] = {
		".isra", ".constprop", ".part", ".cold", ".lto_priv", ".llvm", ".__uniq", ".__part",
		".specialized", NULL
	};
	static const char *const plain[] = { ".cold", ".localalias", ".cfi", ".abi0", NULL };
	size_t end = len;

	while (end && isdigit((u8)symbol[end - 1]))
		end--;
	end = end > 1 && end < len && symbol[end - 1] == '.' ? end - 1 : len;
	for (const char *const *ending = end < len ? numbered : plain; *ending; ending++) {
		size_t size = strlen(*ending);

		if (end > size && !memcmp(symbol + end - size, *ending, size))
			return end - size;
	}
	/* NAME.N is a nested function or a renamed static one, but Go has main.init.0. */
	return memchr(symbol, '.', end) ? len : end;
}

/* The symbol of the function that @symbol is a clone or a part of.  The caller frees it. */
char *symbol_origin(const char *symbol)
{
	bool cold;
	size_t len = symbol_stem(symbol, &cold);

	while (without_ending(symbol, len) < len)
		len = without_ending(symbol, len);
	return must(strndup(symbol, len));
}

/* Whether it is the rest of a function whose start GCC has split off, to inline that. */
bool symbol_is_part(const char *symbol)
{
	const char *mark = strstr(symbol, ".part.");

	return mark && isdigit((u8)mark[strlen(".part.")]);
}

static void append(const char *text, size_t len, void *context)
{
	struct demangled *name = context;

	if (len >= MAX_NAME - name->len)
		longjmp(name->too_long, 1);
	memcpy(name->text + name->len, text, len);
	name->len += len;
}

/* NULL if @symbol is not mangled.  Rust's older symbols are valid in C++, so it goes first. */
static char *demangle(const char *symbol, int options, bool *is_cxx)
{
	struct demangled name;

	if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
		return NULL;
	if (setjmp(name.too_long))
		return NULL;
	name.len = 0;
	*is_cxx = !rust_demangle_callback(symbol, options, append, &name);
	if (*is_cxx) {
		name.len = 0;
		if (!cplus_demangle_v3_callback(symbol, options, append, &name))
			return NULL;
	}
	return must(strndup(name.text, name.len));
}

/* The length of the word or sign at @text.  The brackets of an operator open and close nothing. */
static size_t token_size(const char *text)
{
	static const char *const operators[] = {
		"()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">", ",",
		" new[]", " delete[]",
	};
	size_t len = 0;

	while (is_word(text[len]))
		len++;
	if (len == strlen("operator") && !strncmp(text, "operator", len))
		for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
			if (!strncmp(text + len, operators[i], strlen(operators[i])))
				return len + strlen(operators[i]);
	return len ?: strncmp(text, "->", 2) ? 1 : 2;
}

/* As token_size(), but a bracket takes along all up to its partner, or else to the end. */
size_t name_group(const char *text)
{
	int round = 0, angle = 0;
	size_t len = 0;

	do {
		char c = text[len];

		round += (c == '(' || c == '[') - (c == ')' || c == ']');
		/* Within round brackets, these may be comparisons. */
		if (!round)
			angle += (c == '<') - (c == '>');
		len += token_size(text + len);
	} while (text[len] && (round > 0 || angle > 0));
	return len;
}

/* As strcspn(), but passing over what is in brackets. */
size_t name_span(const char *name, const char *ends)
{
	size_t len = 0;

	while (!strchr(ends, name[len]))
		len += name_group(name + len);
	return len;
}

/* @name without the namespaces, classes or package path before it. */
const char *name_proper(const char *name)
{
	const char *proper = name;

	while (*(name += name_span(name, ":/"))) {
		name += strspn(name, ":/");
		/* Skip a last part such as {{closure}}, which names no function. */
		if (is_word(*name) || *name == '~')
			proper = strncmp(name, "operator()", strlen("operator()")) ? name : proper;
	}
	return proper;
}

/* Takes the template arguments, parameters and ABI tags out of @name. */
static void shorten(char *name)
{
	char *out = name, before = ' ';

	for (const char *in = name; *in;) {
		size_t size = token_size(in), skip = 0;

		if (starts(in, "::<") && !starts(in, "::<impl "))
			skip = 2 + name_group(in + 2);
		else if (starts(in, " <") && strchr("<>", before))
			skip = 1 + name_group(in + 1);	/* operator< <T> */
		else if (starts(in, " const::"))
			skip = strlen(" const");
		else if (starts(in, "[abi:") || (strchr("<(", *in) && !strchr(" :<(&[", before)))
			skip = name_group(in);
		if (!skip) {
			memmove(out, in, size);
			out += size;
			before = out[-1];
		}
		in += skip ?: size;
	}
	*out = '\0';
}

/* Rust's <Type>::method needs its brackets only if they hold "Type as Trait". */
static void unwrap_type(char *name)
{
	size_t len = *name ? strcspn(name + 1, "<> ") : 0;

	if (*name == '<' && starts(name + 1 + len, ">::")) {
		memmove(name, name + 1, len);
		memmove(name + len, name + len + 2, strlen(name + len + 2) + 1);
	}
}

/* Demangled, and valid UTF-8 with no control characters.  The caller frees it. */
char *symbol_name(const char *symbol, enum name_style style)
{
	static const int options[] = {
		[NAME_FULL] = DMGL_PARAMS | DMGL_ANSI,
		[NAME_SIGNATURE] = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP,
	};
	bool is_cxx = false;
	char *name = demangle(symbol, options[style], &is_cxx);
	char *text, *whole;

	if (name && *name && style == NAME_SHORT) {
		shorten(name);
		unwrap_type(name);
		/* A copy that the optimiser made ends as it would in C: NAME.isra.0. */
		whole = format("%s%s", name, is_cxx ? strchrnul(symbol, '.') : "");
		free(name);
		name = whole;
	}
	text = printable(name && *name ? name : symbol);
	free(name);
	return text;
}
