// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "formats.h"
#include "util/message.h"
#include "util/options.h"

static const struct format formats[] = {
	{ "tree", "a call tree with counts and times", TREE, NULL, print_tree, NULL },
	{ "flat", "a row for each function", TREE, NULL, print_flat, NULL },
	{ "timeline", "JSON to open in Perfetto", REPLAY, timeline_begin, timeline_end, ".json" },
	{ "flame", "a flame graph in SVG, to zoom and search", TREE, NULL, print_flame_graph,
	  ".svg" },
	{ "folded", "a line for each call path", TREE, NULL, print_folded, NULL },
	{ "callgrind", "counts for each line and call", COUNTS, callgrind_begin, print_callgrind,
	  NULL },
	{ "lcov", "coverage of lines, functions and branches", COUNTS, lcov_begin, print_lcov,
	  ".info" },
};

/* A wrong name ends the command. */
const struct format *format_named(const char *name)
{
	const char *names[ARRAY_SIZE(formats) + 1] = {};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		names[i] = formats[i].name;
	return &formats[parse_choice("--format", name, names)];
}

/* @path may be NULL. */
const struct format *format_of_path(const char *path, const char *otherwise)
{
	const char *ending = path ? strrchr(path, '.') : NULL;

	for (size_t i = 0; ending && i < ARRAY_SIZE(formats); i++)
		if (formats[i].ending && !strcmp(ending, formats[i].ending))
			return &formats[i];
	return format_named(otherwise);
}

/* For --help.  Unless @of_replay, it lists only the summaries. */
void formats_list(bool of_replay)
{
	puts("\nFormats:");
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (of_replay || formats[i].basis != REPLAY)
			printf("  %-10s %s\n", formats[i].name, formats[i].help);
}

/* Tells the user what an output lacks.  Returns whether a part of the run is missing. */
bool format_explain_gaps(const struct format *format, const struct profile *profile)
{
	vector_each(line, &profile->missing)
		say("%s", *line);
	if (profile->tree.too_deep && format->basis != COUNTS)
		say("calls more than %d deep count as part of their callers", TREE_MAX_DEPTH - 1);
	if (profile->tree.too_large && format->basis != COUNTS)
		say("call paths after the first %d count as part of their callers", TREE_MAX_NODES);
	return profile->missing.len;
}
