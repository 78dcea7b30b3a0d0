// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "image/ownership.h"
#include "pprof.h"
#include "pprof_format.h"
#include "protobuf.h"
#include "util/text.h"

/* A string or a mapping that has been written. */
struct known {
	char *key;
	u64 number;
};

/* The fields of a profile may come in any order, so each is written when it is first needed. */
struct writer {
	gzFile file;
	const struct profile *profile;
	void *strings, *mappings;
	u64 nr_strings, nr_mappings;
	struct pb_message field;
};

static void flush_field(struct writer *writer)
{
	gzwrite(writer->file, writer->field.at, writer->field.len);
	writer->field.len = 0;
}

static void put_message(struct writer *writer, u32 field, struct pb_message *message)
{
	pb_put_bytes(&writer->field, field, message->at, message->len);
	flush_field(writer);
	free(message->at);
}

static int compare_known(const void *a, const void *b)
{
	return strcmp(((const struct known *)a)->key, ((const struct known *)b)->key);
}

static void free_known(void *known)
{
	free(((struct known *)known)->key);
	free(known);
}

/* Takes @key.  Returns whether it is new, and so has got @number; if not, sets @number. */
static bool learn(void **tree, char *key, u64 *number)
{
	struct known *fresh = zalloc(sizeof(*fresh)), *found;

	*fresh = (struct known){ key, *number };
	found = *(struct known **)must(tsearch(fresh, tree, compare_known));
	*number = found->number;
	if (found == fresh)
		return true;
	free_known(fresh);
	return false;
}

/* Its index in the string table, where all must be valid UTF-8. */
static u64 string(struct writer *writer, const char *raw)
{
	char *text = printable(raw ?: "");
	u64 index = writer->nr_strings;

	if (learn(&writer->strings, text, &index)) {
		writer->nr_strings++;
		pb_put_bytes(&writer->field, PROFILE_STRING, text, strlen(text));
		flush_field(writer);
	}
	return index;
}

static void put_sample_type(struct writer *writer, const char *name, const char *unit)
{
	struct pb_message type = {};

	pb_put_number(&type, VALUE_TYPE_NAME, string(writer, name));
	pb_put_number(&type, VALUE_TYPE_UNIT, string(writer, unit));
	put_message(writer, PROFILE_SAMPLE_TYPE, &type);
}

static u64 mapping_of(struct writer *writer, const struct function *function)
{
	struct pb_message mapping = {};
	u64 id = writer->nr_mappings + 1;

	if (!function->object)
		return 0;
	if (!learn(&writer->mappings, format("%s %s", function->build, function->object), &id))
		return id;
	writer->nr_mappings++;
	pb_put_number(&mapping, MAPPING_ID, id);
	pb_put_number(&mapping, MAPPING_FILE, string(writer, function->object));
	pb_put_number(&mapping, MAPPING_BUILD_ID, string(writer, function->build));
	/* With these, pprof does not look for the binary. */
	for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
		pb_put_number(&mapping, field, true);
	put_message(writer, PROFILE_MAPPING, &mapping);
	return id;
}

/* pprof takes the first mapping for the program. */
static void put_main_mapping(struct writer *writer)
{
	const struct function *heaviest = NULL;

	vector_each(function, &writer->profile->functions)
		if ((*function)->object && !strstr(basename((*function)->object), ".so") &&
		    (!heaviest || (*function)->total > heaviest->total))
			heaviest = *function;
	if (heaviest)
		mapping_of(writer, heaviest);
}

/* A function's @data is its ID.  It has two locations, for calls and for tail calls. */
static u64 location_id(const struct function *function, bool tail_call)
{
	return 2 * (uintptr_t)function->data - !tail_call;
}

static void put_location(struct writer *writer, const struct function *function, bool tail_call)
{
	struct pb_message location = {}, line = {};

	pb_put_number(&line, LINE_FUNCTION, (uintptr_t)function->data);
	pb_put_number(&line, LINE_NUMBER, function->line);
	pb_put_number(&location, LOCATION_ID, location_id(function, tail_call));
	pb_put_number(&location, LOCATION_MAPPING, mapping_of(writer, function));
	pb_put_bytes(&location, LOCATION_LINE, line.at, line.len);
	pb_put_number(&location, LOCATION_TAIL_CALL, tail_call);
	put_message(writer, PROFILE_LOCATION, &location);
	free(line.at);
}

static void put_function(struct writer *writer, struct function *function)
{
	bool library = function_is_library(function);
	struct pb_message message = {};

	pb_put_number(&message, FUNCTION_ID, (uintptr_t)function->data);
	pb_put_number(&message, FUNCTION_NAME, string(writer, function_label(function)));
	pb_put_number(&message, FUNCTION_SYMBOL, string(writer, function->symbol));
	pb_put_number(&message, FUNCTION_FILE, string(writer, function->file));
	pb_put_number(&message, FUNCTION_LINE, function->line);
	pb_put_number(&message, FUNCTION_CALLS, function->calls);
	pb_put_number(&message, FUNCTION_INSTRUCTIONS, function->self[INSTRUCTIONS]);
	pb_put_number(&message, FUNCTION_UNNAMED, function->unnamed);
	pb_put_number(&message, FUNCTION_INLINED, function->inlined);
	pb_put_number(&message, FUNCTION_LIBRARY, library);
	put_message(writer, PROFILE_FUNCTION, &message);
	put_location(writer, function, false);
	put_location(writer, function, true);
}

static void mark_used(const struct node *parent)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		if (!node_is_jump(node))
			node->function->data = node->function;
		mark_used(node);
	}
}

static void put_functions(struct writer *writer)
{
	uintptr_t count = 0;

	vector_each(function, &writer->profile->functions)
		(*function)->data = NULL;
	mark_used(writer->profile->tree.root);
	vector_each(entry, &writer->profile->functions) {
		struct function *function = *entry;

		if (!function->data && !function->calls && !function->self[INSTRUCTIONS])
			continue;
		count++;
		function->data = (void *)count;
		put_function(writer, function);
	}
}

static void put_sample(struct writer *writer, const struct node *leaf)
{
	struct pb_message sample = {}, list = {};

	for (const struct node *node = leaf; node->parent; node = node->parent)
		if (!node_is_jump(node))
			pb_put_varint(&list, location_id(node->function,
							 node_is_jump(node->parent)));
	pb_put_bytes(&sample, SAMPLE_LOCATION, list.at, list.len);
	list.len = 0;
	pb_put_varint(&list, leaf->calls);
	if (writer->profile->timed)
		pb_put_varint(&list, leaf->self[TIME]);
	pb_put_varint(&list, leaf->self[INSTRUCTIONS]);
	pb_put_bytes(&sample, SAMPLE_VALUE, list.at, list.len);
	put_message(writer, PROFILE_SAMPLE, &sample);
	free(list.at);
}

static void put_samples(struct writer *writer, const struct node *parent)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		if (node->calls || node->self[INSTRUCTIONS] || node->self[TIME])
			put_sample(writer, node);
		put_samples(writer, node);
	}
}

static void put_comment(struct writer *writer, const char *lead, const char *rest)
{
	char *text = format("%s%s", lead, rest);
	u64 index = string(writer, text);

	pb_put_number(&writer->field, PROFILE_COMMENT, index);
	flush_field(writer);
	free(text);
}

static void put_comments(struct writer *writer)
{
	const struct profile *profile = writer->profile;

	vector_each(line, &profile->missing)
		put_comment(writer, COMMENT_MISSING, *line);
	if (*profile->failure)
		put_comment(writer, COMMENT_FAILURE, profile->failure);
	if (*profile->doubt)
		put_comment(writer, COMMENT_DOUBT, profile->doubt);
	if (!profile->missing.len && !*profile->failure && !*profile->doubt)
		put_comment(writer, COMMENT_WHOLE, "");
	if (profile->tree.too_deep)
		put_comment(writer, COMMENT_TOO_DEEP, "");
	if (profile->tree.too_large)
		put_comment(writer, COMMENT_TOO_LARGE, "");
	put_comment(writer, COMMENT_SCOPE, profile->scope);
}

bool pprof_write(FILE *out, struct profile *profile)
{
	struct writer writer = { .file = gzdopen(dup(fileno(out)), "wb"), .profile = profile };
	int error;

	if (!writer.file)
		return false;
	string(&writer, "");
	put_sample_type(&writer, TYPE_CALLS, "count");
	if (profile->timed)
		put_sample_type(&writer, TYPE_TIME, "nanoseconds");
	put_sample_type(&writer, TYPE_INSTRUCTIONS, "count");
	pb_put_number(&writer.field, PROFILE_DEFAULT_SAMPLE_TYPE,
		      string(&writer, TYPE_INSTRUCTIONS));
	flush_field(&writer);
	put_main_mapping(&writer);
	put_functions(&writer);
	put_samples(&writer, profile->tree.root);
	put_comments(&writer);

	tdestroy(writer.strings, free_known);
	tdestroy(writer.mappings, free_known);
	free(writer.field.at);
	gzerror(writer.file, &error);
	return gzclose(writer.file) == Z_OK && error == Z_OK;
}
