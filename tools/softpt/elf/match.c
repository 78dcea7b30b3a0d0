// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "match.h"
#include "names.h"
#include "util/alloc.h"

#define ANONYMOUS	"(anonymous namespace)::"
/* How node marks the tier that has compiled a function. */
#define TIERS		"~^+*"
#define MAX_COMPARED	128

/* The last word before any brackets: "get" in app::Box<int>::get(long). */
static char *last_word(const char *name)
{
	const char *proper = name_proper(name);
	size_t end = strcspn(proper, "<([{:"), start;

	while (end && !is_word(proper[end - 1]))
		end--;
	for (start = end; start && is_word(proper[start - 1]);)
		start--;
	return must(strndup(proper + start, end - start));
}

/* The caller frees its @word. */
struct pattern pattern_of(const char *name)
{
	struct pattern pattern = { name, last_word(name) };
	/* Mangling has codes for operators, for some classes of std, and for all but ASCII. */
	bool coded = strstr(name, "operator") || strstr(name, "std::") || strchr(name, '\\');

	for (const char *c = name; *c; c++)
		coded |= !isascii(*c);
	if (coded)
		*pattern.word = '\0';
	return pattern;
}

static const char *skip_filler(const char *text, bool in_brackets, int *consts)
{
	for (text += strspn(text, " "); in_brackets && starts(text, "const"); ++*consts)
		text += strlen("const") + strspn(text + strlen("const"), " ");
	return text;
}

/*
 * What follows in @name if it starts with the @size bytes at @text, and otherwise NULL.  Spaces
 * do not count, nor does the side of a type that "const" is on.
 */
static const char *after(const char *name, const char *text, size_t size)
{
	const char *end = text + size;
	bool in_brackets = strchr("<(", *text);
	int ours = 0, theirs = 0;

	if (starts(text, "()") && starts(name, "(void)"))
		return name + strlen("(void)");
	while ((text = skip_filler(text, in_brackets, &theirs)) < end) {
		name = skip_filler(name, in_brackets, &ours);
		if (*name != *text || (strchr(",*&>)", *text) && ours != theirs))
			return NULL;
		name++;
		text++;
	}
	return name;
}

/* Whether @name is @full, less any of its template arguments, parameters, tags and qualifiers. */
static bool abbreviates(const char *name, const char *full)
{
	for (size_t size; *full; full += size) {
		bool optional = strchr("<([ &", *full) || starts(full, ANONYMOUS);
		const char *rest;

		size = starts(full, ANONYMOUS) ? strlen(ANONYMOUS) : name_group(full);
		if (starts(full, "::<")) {
			/* Rust's fill::<u8>, which its DWARF calls fill<u8>. */
			name += starts(name, "::<") ? 2 : 0;
			size = 2;
			continue;
		}
		if (starts(full, "::"))
			size = 2;
		else if (!*name && (*full == ':' || *full == ' '))
			return true;	/* qualifiers follow, or a JIT's file name */
		rest = after(name, full, size);
		if (!rest && !optional)
			return false;
		name = rest ?: name;
	}
	return !*name || !strcmp(name, "()") || !strcmp(name, "(void)");
}

static enum fit fit_of(const char *name, const char *full, bool by_tail)
{
	bool rooted = starts(name, "::");

	if (abbreviates(name + 2 * rooted, full))
		return FIT_WHOLE;
	while (by_tail && !rooted && *(full += name_span(full, ":./ "))) {
		size_t size = starts(full, "::") ? 2 : 1;

		if (starts(full, ":/") || starts(full, " /"))
			break;
		if (*full == ':' && size == 1)
			size += strspn(full + 1, TIERS);
		if (*full != ' ' && abbreviates(name, full + size))
			return FIT_TAIL;
		full += size;
	}
	return FIT_NONE;
}

static void erase(char *start, const char *end)
{
	memmove(start, end, strlen(end) + 1);
}

/* Makes Type::method of Rust's <Type as Trait>::method, and p.T.Method of Go's p.(*T).Method. */
static bool unwrap_receiver(char *full)
{
	char *open = *full == '<' ? full : strstr(full, "(*"), *inside, *end;

	if (!open || (open > full && open[-1] != '.'))
		return false;
	inside = open + (*open == '<' ? 1 : 2);
	end = open + name_group(open);
	if (inside + name_span(inside, " >)") >= end)
		return false;
	erase(inside + name_span(inside, " >)"), end);
	erase(open, inside);
	return true;
}

/* Whether @name is the first @len bytes of @symbol, or what a report shows for that. */
static bool is_shown_as(const char *symbol, size_t len, const char *name)
{
	char *stem = must(strndup(symbol, len));
	bool found = !strcmp(stem, name);

	for (int style = NAME_SHORT; style <= NAME_FULL && !found; style++) {
		char *shown = symbol_name(stem, style);

		found = !strcmp(shown, name);
		free(shown);
	}
	free(stem);
	return found;
}

/* The name of a function fits its clones and its parts too. */
enum fit pattern_fit(const struct pattern *pattern, const char *symbol)
{
	/* A thunk or a guard is named after a function that it is not. */
	bool by_tail = !starts(symbol, "_ZT") && !starts(symbol, "_ZG"), cold;
	const char *name = pattern->name;
	char *origin, *full;
	enum fit fit;

	if (!*name || !strstr(symbol, pattern->word))
		return FIT_NONE;
	if (!strcmp(symbol, name) || is_shown_as(symbol, symbol_stem(symbol, &cold), name))
		return FIT_WHOLE;
	origin = symbol_origin(symbol);
	full = symbol_name(origin, NAME_SIGNATURE);
	fit = is_shown_as(origin, strlen(origin), name) ? FIT_WHOLE : fit_of(name, full, by_tail);
	if (fit != FIT_WHOLE && unwrap_receiver(full))
		fit = max_u64(fit, fit_of(name, full, by_tail));
	free(origin);
	free(full);
	return fit;
}

/* The one name of all its overloads, instances, clones and tiers.  The caller frees it. */
char *symbol_family(const char *symbol)
{
	char *origin = symbol_origin(symbol), *name = symbol_name(origin, NAME_SHORT);
	char *colon = strchr(name, ':'), *open = strchr(name, '[');

	if (colon)
		erase(colon + 1, colon + 1 + strspn(colon + 1, TIERS));
	/* Go's type arguments. */
	if (open && !colon)
		erase(open, open + name_group(open));
	free(origin);
	return name;
}

/* How many letters must be added, dropped, changed or swapped.  Case does not count. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows[3][MAX_COMPARED + 1], a_len = strlen(a), b_len = strnlen(b, MAX_COMPARED);

	for (size_t i = 0; i <= a_len; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3];

		for (size_t j = 0; j <= b_len; j++) {
			row[j] = i + j;
			if (!i || !j)
				continue;
			row[j] = above[j - 1] + (tolower((u8)a[i - 1]) != tolower((u8)b[j - 1]));
			row[j] = min_u64(row[j], min_u64(above[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = min_u64(row[j], rows[(i + 1) % 3][j - 2] + 1);
		}
	}
	return rows[a_len % 3][b_len];
}

/* Keeps @symbol if the last word of its name is nearly the pattern's, or has that in it. */
void suggest(struct suggestions *suggestions, const struct pattern *pattern, const char *symbol)
{
	char *name = symbol_family(symbol), *ours = last_word(pattern->name);
	char *theirs = last_word(name);
	size_t distance = edit_distance(ours, theirs), len = strlen(ours);
	bool near = len && (distance <= (len + 2) / 4 || (len > 3 && strcasestr(theirs, ours)));
	struct suggestion fresh = { name, distance };

	for (int i = 0; i < suggestions->len; i++)
		near &= !!strcmp(suggestions->at[i].name, name);
	for (int i = 0; near && i < suggestions->len; i++) {
		struct suggestion other = suggestions->at[i];

		if (fresh.distance < other.distance) {
			suggestions->at[i] = fresh;
			fresh = other;
		}
	}
	if (near && suggestions->len < MAX_SUGGESTIONS)
		suggestions->at[suggestions->len++] = fresh;
	else
		free(fresh.name);
	free(ours);
	free(theirs);
}

/* The end of a message, or NULL if there are none. */
char *suggestions_text(const struct suggestions *suggestions)
{
	char *text = NULL;

	for (int i = 0; i < suggestions->len; i++) {
		bool last = i == suggestions->len - 1;
		char *old = text;

		text = format("%s%s'%s'%s", old ?: "; did you mean ",
			      !i ? "" : last ? " or " : ", ", suggestions->at[i].name,
			      last ? "?" : "");
		free(old);
	}
	return text;
}
