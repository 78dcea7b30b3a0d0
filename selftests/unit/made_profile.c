// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>

#include "made_profile.h"
#include "unit.h"

/* The command keeps its profiles until it exits. */
const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}

static struct profile *new_profile(void)
{
	struct profile *profile = zalloc(sizeof(*profile));

	profile_init(profile);
	profile->scope = "the whole program";
	tree_child(&profile->tree, profile->tree.root,
		   function_named(&profile->functions, "command", SIZE_MAX));
	return profile;
}

static struct node *add_call(struct profile *profile, struct node *node, const char *name,
			     bool jump)
{
	struct function *function = function_named(&profile->functions, name, SIZE_MAX);

	function->object = starts(name, "lib") ? "/usr/lib/libc.so.6" : "/home/program";
	function->build = function->object;
	return tree_child(&profile->tree, jump ? tree_jump(&profile->tree, node) : node, function);
}

static struct profile *finished(struct profile *profile)
{
	profile_count_from_tree(profile);
	profile_finish(profile, INSTRUCTIONS);
	return profile;
}

struct profile *made_profile(const char *lines)
{
	struct profile *profile = new_profile();
	struct node *command = profile->tree.root->children;

	for (char *rest = strdupa(lines); rest;) {
		char *path = strsep(&rest, "\n");
		u64 instructions = strtoull(path, &path, 10), calls = strtoull(path, &path, 10);
		struct node *node = command;

		for (path++; path;) {
			const char *name = strsep(&path, ";");

			node = add_call(profile, node, name + (*name == '>'), *name == '>');
		}
		node->self[INSTRUCTIONS] += instructions;
		node->calls += calls;
	}
	return finished(profile);
}

struct profile *random_profile(void)
{
	static const char *const names[] = {
		"main", "parse", "emit", "lib_alloc", "lib_sort", "_ZN3app3RowixEm", "caf\xc3\xa9",
		"a\"b\\c`d|<e>&", "py::run:/home/a b.py",
	};
	struct profile *profile = new_profile();
	struct node *command = profile->tree.root->children;

	profile->timed = true;
	for (int paths = 1 + random_below(30); paths--;) {
		struct node *node = command;

		for (int depth = 1 + random_below(6); depth--;) {
			node = add_call(profile, node, random_of(names), one_in(4));
			node->self[INSTRUCTIONS] += 1 + random_below(1ULL << random_below(36));
			node->self[TIME] += random_below(1000);
			node->calls += random_below(100);
		}
	}
	return finished(profile);
}

static void list_nodes(struct texts *lines, const struct node *parent, const char *path)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		char *longer = node_is_jump(node) ? format("%s", path) :
			       format("%s;%s%s", path, node_is_jump(parent) ? ">" : "",
				      node->function->symbol);

		if (node->self[INSTRUCTIONS])
			*vector_push(lines) = format("%llu %llu %s\n", node->self[INSTRUCTIONS],
						     node->calls, longer + 1);
		list_nodes(lines, node, longer);
		free(longer);
	}
}

static int by_path(const void *a, const void *b)
{
	return strcmp(strchr(strchr(*(char **)a, ' ') + 1, ' '),
		      strchr(strchr(*(char **)b, ' ') + 1, ' '));
}

char *profile_lines(const struct profile *profile)
{
	struct texts lines = {};
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	list_nodes(&lines, profile->tree.root, "");
	vector_sort(&lines, by_path);
	vector_each(line, &lines)
		fputs(*line, out);
	fclose(out);
	return text;
}
