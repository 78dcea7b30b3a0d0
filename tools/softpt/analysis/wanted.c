// SPDX-License-Identifier: GPL-2.0
#include <stdint.h>
#include <stdlib.h>

#include "elf/kallsyms.h"
#include "elf/lookup.h"
#include "image/locate.h"
#include "util/message.h"
#include "util/text.h"
#include "wanted.h"

static struct elf_file *open_binary(struct binary *binary)
{
	return !binary->generated && binary_locate(binary) ? binary_open(binary) : NULL;
}

static void search(struct wanted *wanted, struct binary *binary,
		   struct lookup (*look_up)(struct elf_file *file, const char *name))
{
	struct elf_file *file = open_binary(binary);
	struct lookup lookup = file ? look_up(file, wanted->name) : (struct lookup){};

	if (lookup.fit > wanted->fit) {
		wanted->fit = lookup.fit;
		while (wanted->found.len)
			free(wanted->found.at[--wanted->found.len].family);
	}
	for (size_t i = 0; lookup.fit == wanted->fit && i < lookup.found.len; i++) {
		const struct symbol *symbol = &lookup.found.at[i];
		struct part *part = binary_part(binary, symbol->offset);

		if (part->offset != symbol->offset)
			continue;
		/* Otherwise it would count as one with its namesakes in other source files. */
		if (lookup.by_source)
			part->function = function_named(wanted->image->functions, wanted->name,
							SIZE_MAX);
		*vector_push(&wanted->found) = (struct named){
			.function = part->function,
			.family = symbol_family(lookup.by_source ? wanted->name : symbol->name),
		};
	}
	free(lookup.found.at);
	elf_file_close(file);
}

/* After recording_open(), and before the replay. */
void wanted_begin(struct wanted *wanted, struct image *image)
{
	wanted->image = image;
	wanted->functions = image->functions;
	wanted->pattern = pattern_of(wanted->name);
	vector_each(binary, &wanted->image->binaries)
		search(wanted, *binary, lookup_symbols);
	if (wanted->fit)
		return;
	/* The C library's DWARF alone takes longer to read than most reports do. */
	vector_each(binary, &wanted->image->binaries)
		if (!is_of_distribution(*binary))
			search(wanted, *binary, lookup_in_dwarf);
}

/* For the functions that are in no file: the kernel's, and generated ones. */
static enum fit own_fit(const struct wanted *wanted, const struct function *function)
{
	size_t len = kernel_name_length(function->symbol);
	char *symbol, *name;
	enum fit fit;

	if (!len)
		return pattern_fit(&wanted->pattern, function->symbol);
	symbol = must(strndup(function->symbol, len));
	name = must(strndup(wanted->name, kernel_name_length(wanted->name) ?: SIZE_MAX));
	fit = pattern_fit(&(struct pattern){ name, "" }, symbol);
	free(symbol);
	free(name);
	return fit;
}

/* With no binaries, a function has only the name that reports give it. */
void wanted_begin_in_profile(struct wanted *wanted, struct functions *functions)
{
	wanted->functions = functions;
	wanted->pattern = pattern_of(wanted->name);
	vector_each(function, functions)
		if (!(*function)->inlined)
			wanted->fit = max_u64(wanted->fit, own_fit(wanted, *function));
	vector_each(function, functions)
		if (wanted->fit && !(*function)->inlined &&
		    own_fit(wanted, *function) == wanted->fit)
			*vector_push(&wanted->found) =
				(struct named){ *function, symbol_family((*function)->symbol) };
}

/* If it is inlined in a file that is not the distribution's, the end of a message that says so. */
static char *inlined_text(const struct wanted *wanted)
{
	char *text = NULL;

	for (size_t i = 0; wanted->image && i < wanted->image->binaries.len && !text; i++) {
		struct binary *binary = wanted->image->binaries.at[i];

		if (!is_of_distribution(binary) && !binary->kernel && !binary->generated &&
		    binary_locate(binary) && binary_file(binary))
			text = lookup_inlined(binary_file(binary), wanted->name);
	}
	return text;
}

bool wanted_has_inlined_copies(const struct wanted *wanted)
{
	char *text = inlined_text(wanted);
	bool found = text;

	free(text);
	return found;
}

/* Many small functions of a library end like one that has a symbol, and are not meant. */
static bool is_copy_of_found(const struct wanted *wanted, const struct function *function)
{
	char *family = symbol_family(function->symbol);
	bool found = false;

	/* DWARF gives the copies of a static C++ function only the end of its name. */
	vector_each(named, &wanted->found)
		found |= !strcmp(named->family, family) ||
			 !strcmp(name_proper(named->family), function->symbol);
	free(family);
	return found;
}

static void tell_of_alias(const struct wanted *wanted, const struct function *function)
{
	char *shown = symbol_family(function->symbol);

	if (strcmp(shown, wanted->family))
		say("'%s' goes by the name '%s' too; the report shows and counts both as that",
		    wanted->family, shown);
	free(shown);
}

/* The end of a name is ambiguous only among the functions that ran. */
static bool matches(struct wanted *wanted, const struct function *function)
{
	enum fit fit = FIT_NONE;
	char *family = NULL;

	if (function->inlined && wanted->found.len)
		return is_copy_of_found(wanted, function);
	vector_each(named, &wanted->found) {
		if (named->function == function && !fit) {
			family = must(strdup(named->family));
			fit = wanted->fit;
		}
	}
	fit = fit ?: own_fit(wanted, function);
	if (!fit || fit < wanted->fit)
		return false;
	family = family ?: symbol_family(function->symbol);
	if (!wanted->family) {
		wanted->family = family;
		wanted->by_tail = fit == FIT_TAIL;
		tell_of_alias(wanted, function);
		return true;
	}
	if ((fit == FIT_TAIL || wanted->by_tail) && strcmp(family, wanted->family))
		lookup_is_ambiguous(wanted->name, wanted->family, family);
	free(family);
	return true;
}

bool wanted_is(struct wanted *wanted, const struct function *candidate)
{
	__auto_type known = &wanted->known[((uintptr_t)candidate >> 4) % ARRAY_SIZE(wanted->known)];

	if (known->function != candidate) {
		known->function = candidate;
		known->matches = matches(wanted, candidate);
	}
	return known->matches;
}

static const char *advice(const struct wanted *wanted)
{
	struct suggestions suggestions = {};
	const char *inlined = inlined_text(wanted);

	if (inlined)
		return inlined;
	vector_each(function, wanted->functions)
		if (((*function)->object || (*function)->total) &&
		    own_fit(wanted, *function) != FIT_WHOLE)
			suggest(&suggestions, &wanted->pattern, (*function)->symbol);
	if (suggestions.len)
		return suggestions_text(&suggestions);
	if (!wanted->image)
		return "; if it is inlined, profile with --inline; 'softpt report -m 0' has all names";
	return wanted->fit ? "; it exists, but the trace has no call of it" :
			     "; it may be inlined, and 'softpt report -m 0' has all names";
}

void wanted_never_ran(const struct wanted *wanted, bool in_a_part)
{
	die("no function '%s' ran%s%s", printable(wanted->name),
	    in_a_part ? " in that part of the recording" : "", advice(wanted));
}
