// SPDX-License-Identifier: GPL-2.0
/* What to suggest when a profile shows a runtime instead of the program that it runs. */
#include "image/ownership.h"
#include "image/runtime_name.h"
#include "output.h"

struct usage {
	u64 interpreter, generated;	/* their own instructions */
	bool has_names, has_jvm;
};

static struct usage measure_usage(const struct profile *profile)
{
	struct usage usage = {};
	struct runtime_name parsed;

	vector_each(entry, &profile->functions) {
		const struct function *function = *entry;

		if (!function->self[INSTRUCTIONS])
			continue;
		if (!strcmp(function->symbol, GENERATED_NAME))
			usage.generated += function->self[INSTRUCTIONS];
		else if (function->object && object_is_interpreter(function->object))
			usage.interpreter += function->self[INSTRUCTIONS];
		usage.has_jvm |= function->object && strstr(function->object, "/libjvm.so");
		/* HotSpot's perf map has its interpreter, whichever methods were compiled. */
		usage.has_names |= runtime_name_parse(function->symbol, &parsed) ||
				   !strcmp(function->symbol, "Interpreter");
	}
	return usage;
}

/* A sentence with no full stop, or NULL.  Unnamed code below @min_percent gets none. */
const char *runtime_hint(const struct profile *profile, bool my_code, double min_percent)
{
	u64 total = profile->tree.root->total[INSTRUCTIONS];
	struct usage usage = measure_usage(profile);
	/* An interpreter leaves much of its work to the C library. */
	bool interpreted = usage.interpreter + usage.generated > total / 3;

	if (usage.has_names)
		return !interpreted || my_code ? NULL :
		       "Much of this is the runtime's work; --my-code gives it to your functions";
	/* The map that java writes as it exits is too late for softpt profile. */
	if (usage.has_jvm && interpreted)
		return "This is mostly java's runtime; to see your methods, use 'softpt record --runtime-names'";
	if (usage.generated && 100.0 * usage.generated >= min_percent * total)
		return "To name " GENERATED_NAME " code, run it again with --runtime-names, or have its runtime write a perf map";
	if (interpreted)
		return "This is mostly an interpreter; to see your functions in Python 3.12 or later, or in node, run it again with --runtime-names";
	return NULL;
}
