// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <unistd.h>

#include "analysis/reshape.h"
#include "formats.h"
#include "pprof.h"
#include "util/message.h"
#include "util/options.h"

/* A part of a run must not pass a gate against a whole one. */
static void print_pprof(const struct view *view)
{
	const struct selection *selection = view->selection;
	struct profile *profile = view->profile;

	if (selection && selection->function.name)
		profile->scope = format("%s, in calls of %s", profile->scope,
					selection->function.name);
	if (selection && selection_cuts_trace(selection))
		profile->doubt = "it is of a part of a recording; leave out --time and --tid";
	if (!pprof_write(view->out, profile))
		die("cannot write the profile: %m");
}

static const struct format formats[] = {
	{ "tree", "a call tree with counts and times", TREE, NULL, print_tree, NULL },
	{ "flat", "a row for each function", TREE, NULL, print_flat, NULL },
	{ "timeline", "JSON to open in Perfetto", REPLAY, timeline_begin, timeline_end, ".json" },
	{ "flame", "a flame graph in SVG, to zoom and search", TREE, NULL, print_flame_graph,
	  ".svg" },
	{ "folded", "a line for each call path", TREE, NULL, print_folded, NULL },
	{ "pprof", "a profile for pprof, 'softpt report' and 'softpt diff'", TREE, NULL, print_pprof,
	  ".pprof" },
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

/* With --my-code a cost has no line of its own, so Callgrind's format is made from the tree. */
const struct format *format_for_view(const struct format *format, const struct view *view)
{
	static const struct format by_function = {
		"callgrind", "", TREE, NULL, print_callgrind_of_tree, NULL
	};

	return view->my_code && format->print == print_callgrind ? &by_function : format;
}

/* After the replay, if there is one.  It may be called for several formats. */
void format_print(const struct format *format, const struct view *view)
{
	bool pprof = format->print == print_pprof;
	bool has_notes = format->print == print_tree || format->print == print_flat;
	struct view shown = *view;
	const char *hint;

	if (pprof && isatty(fileno(view->out)))
		die("a pprof file is not text; give --output=FILE");
	if (format->basis == TREE)
		shown.profile = profile_reshape(view->profile, &(struct shape){
			.selection = view->selection,
			.my_code = view->my_code,
			.inlined = view->inlined,
			.jumps = pprof || format->print == print_callgrind_of_tree,
			.order = view->measure,
		});
	format->print(&shown);

	/* Coverage and a profile that is only stored show no names yet. */
	hint = pprof || format->print == print_lcov ? NULL :
	       runtime_hint(view->profile, view->my_code, view->min_percent);
	if (hint && has_notes)
		fprintf(view->out, "(%s.)\n", hint);
	else if (hint)
		say("%c%s", tolower(*hint), hint + 1);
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
