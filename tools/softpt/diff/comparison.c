// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>

#include "comparison.h"
#include "image/ownership.h"
#include "image/runtime_name.h"
#include "util/text.h"

/* The optimiser's copies of a function come and go, and their numbers change. */
static void drop_clone_marks(char *symbol)
{
	static const char *const marks[] = {
		".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".__uniq.", ".specialized."
	};

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		size_t len = strlen(marks[i]);

		for (char *mark; (mark = strstr(symbol, marks[i])) && isdigit((u8)mark[len]);) {
			const char *rest = mark + len + strspn(mark + len, "0123456789");

			memmove(mark, rest, strlen(rest) + 1);
		}
	}
}

struct identity {
	char *key, *label;
};

/* Two checkouts are in two directories, an edit moves the lines, and the JIT picks the tier. */
static struct identity identify_script(const struct runtime_name *parsed)
{
	char *file = must(strndup(parsed->file, parsed->file_len));
	char *key = format("%s%.*s %s", parsed->language, parsed->name_len, parsed->name,
			   source_is_library(file) ? file : basename(file));
	char *name = format("%s%.*s%s", parsed->language, parsed->name_len, parsed->name,
			    parsed->name_len ? "" : "(anonymous)");
	char *label = printable(name);

	free(file);
	free(name);
	return (struct identity){ key, label };
}

/* The full name lacks the hash in a Rust symbol, which a rebuild changes. */
static struct identity identify_named(const struct function *function)
{
	char *symbol = must(strdup(function->symbol));
	struct identity identity;

	drop_clone_marks(symbol);
	identity.key = symbol_name(symbol, NAME_FULL);
	identity.label = symbol_name(symbol, function->owner->full_names ? NAME_FULL : NAME_SHORT);
	free(symbol);
	return identity;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Code with no name is known by its offset, but only if the other run has the same build. */
static struct identity identify(struct comparison *comparison, const struct function *function,
				void *const *other_builds)
{
	struct runtime_name parsed;
	char *key;

	if (runtime_name_parse(function->symbol, &parsed))
		return identify_script(&parsed);
	if (!function->unnamed || !function->object)
		return identify_named(function);
	if (tfind(function->build, other_builds, compare_texts)) {
		key = format("%s%s", function->build, strrchr(function->symbol, '+') ?: "");
		return (struct identity){ key, printable(function->symbol) };
	}
	comparison->has_unmatched_code = true;
	key = format("%s+?", basename(function->object));
	return (struct identity){ key, printable(key) };
}

static void add_function(struct comparison *comparison, struct function *function, enum side side,
			 void *const *other_builds)
{
	struct identity identity = identify(comparison, function, other_builds);
	struct function *key = function_named(&comparison->functions, identity.key,
					      strlen(identity.key));
	struct change *change = key->data;

	if (change) {
		free(identity.label);
	} else {
		change = zalloc(sizeof(*change));
		*change = (struct change){ .label = identity.label, .key = key };
		key->label = identity.label;
		key->data = change;
	}
	free(identity.key);
	change->library |= function_is_library(function);
	change->example = function;
	change->counts.self[side] += function->self[INSTRUCTIONS];
	change->counts.calls[side] += function->calls;
	comparison->sum.calls[side] += function->calls;
	function->data = change;
}

static void keep(void *build)
{
}

static void match_functions(struct comparison *comparison, struct profile *profiles[SIDES])
{
	void *builds[SIDES] = {};

	for (int side = BEFORE; side < SIDES; side++)
		vector_each(function, &profiles[side]->functions)
			if ((*function)->object)
				must(tsearch((*function)->build, &builds[side], compare_texts));
	for (int side = BEFORE; side < SIDES; side++)
		vector_each(function, &profiles[side]->functions)
			add_function(comparison, *function, side, &builds[!side]);
	for (int side = BEFORE; side < SIDES; side++)
		tdestroy(builds[side], keep);
}

void paired_init(struct paired_tree *paired)
{
	tree_init(&paired->tree);
	paired->tree.max_count = ~0U;
	*vector_push(&paired->counts) = (struct counts){};
}

/* As tree_child(). */
struct node *paired_child(struct paired_tree *paired, struct node *parent, struct change *change)
{
	struct node *node = tree_child(&paired->tree, parent, change->key);

	while (paired->counts.len <= node->index)
		*vector_push(&paired->counts) = (struct counts){};
	return node;
}

static void add_up(struct paired_tree *paired, struct node *node)
{
	struct counts *counts = counts_of(paired, node);

	node->self[INSTRUCTIONS] = max_u64(counts->self[BEFORE], counts->self[AFTER]);
	memcpy(counts->total, counts->self, sizeof(counts->total));
	for (struct node *child = node->children; child; child = child->sibling) {
		add_up(paired, child);
		for (int side = BEFORE; side < SIDES; side++)
			counts->total[side] += counts_of(paired, child)->total[side];
	}
}

void paired_finish(struct paired_tree *paired)
{
	add_up(paired, paired->tree.root);
	tree_finish(&paired->tree, INSTRUCTIONS);
}

/* What a function jumps to counts as its callee. */
static void add_path(struct paired_tree *paired, struct node *parent, const struct node *node,
		     enum side side)
{
	bool call = node->parent && node->parent->parent && !node_is_jump(node);
	struct node *copy = call ? paired_child(paired, parent, change_of(node)) : parent;

	counts_of(paired, copy)->self[side] += node->self[INSTRUCTIONS];
	if (copy != parent)
		counts_of(paired, copy)->calls[side] += node->calls;
	for (const struct node *child = node->children; child; child = child->sibling)
		add_path(paired, copy, child, side);
}

/* In a recursion, the outermost call has the total of all. */
static void add_totals(const struct paired_tree *paired, const struct node *parent)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		struct counts *sum = &change_of(node)->counts, before = *sum;

		add_totals(paired, node);
		for (int side = BEFORE; side < SIDES; side++)
			sum->total[side] = before.total[side] +
					   counts_of(paired, node)->total[side];
	}
}

static int most_changed_first(const void *left, const void *right)
{
	const struct change *a = *(struct change **)left, *b = *(struct change **)right;

	return compare_u64(llabs(difference(b->counts.self)), llabs(difference(a->counts.self))) ?:
	       compare_u64(llabs(difference(b->counts.calls)),
			   llabs(difference(a->counts.calls))) ?:
	       strcmp(a->key->symbol, b->key->symbol);
}

static void list_changed(struct comparison *comparison)
{
	vector_each(key, &comparison->functions) {
		struct change *change = (*key)->data;
		struct counts *counts = &change->counts;

		/* The tree has no node for PLT entries, nor for what is too deep. */
		for (int side = BEFORE; side < SIDES; side++)
			counts->total[side] = max_u64(counts->total[side], counts->self[side]);
		if (difference(counts->self) || difference(counts->calls))
			*vector_push(&comparison->changed) = change;
		else
			comparison->unchanged += counts->self[BEFORE] || counts->calls[BEFORE];
	}
	vector_sort(&comparison->changed, most_changed_first);
}

/* The profiles must be finished.  This takes their functions' @data. */
void compare_profiles(struct comparison *comparison, struct profile *profiles[SIDES])
{
	struct paired_tree *paths = &comparison->paths;

	*comparison = (struct comparison){ .outside.label = "[outside your functions]" };
	match_functions(comparison, profiles);
	paired_init(paths);
	for (int side = BEFORE; side < SIDES; side++) {
		add_path(paths, paths->tree.root, profiles[side]->tree.root, side);
		comparison->sum.self[side] = profiles[side]->tree.root->total[INSTRUCTIONS];
	}
	paired_finish(paths);
	add_totals(paths, paths->tree.root);
	list_changed(comparison);
	assign_blame(comparison, profiles);
}
