// SPDX-License-Identifier: GPL-2.0
/*
 * A sample may come before the tables that it refers to, so the file is read twice.  Neither pass
 * holds more than one sample, and the tables have a limit, so a small file cannot inflate to
 * exhaust the memory.
 */
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

#include "pprof.h"
#include "pprof_format.h"
#include "protobuf.h"
#include "util/text.h"

#define MAX_FIELD_SIZE	MIB
#define MAX_TABLES_SIZE	(512 * MIB)
#define MAX_COMMENTS	1000
#define MAX_TYPES	16

#define DAMAGED		"is damaged or cut short; copy it again, or profile again"
#define TOO_LARGE	"has more names than softpt ever writes; profile again"
#define FOREIGN		"is not a profile of softpt's; make one with 'softpt profile'"

/* A mapping, a location or a function.  All have their ID in field 1. */
struct entry {
	u64 id;
	struct pb_input message;
	struct function *function;	/* of a location or a function */
	bool tail_call;
};

struct table {
	struct entry *at;
	size_t len, room;
};

struct parser {
	gzFile file;
	struct profile *profile;
	const char *problem;
	struct pb_message buffer;

	DECLARE_VECTOR(char *, strings);
	DECLARE_VECTOR(u64, types);
	DECLARE_VECTOR(u64, comments);
	struct table mappings, locations, functions;
	u64 tables_size;

	DECLARE_VECTOR(const struct entry *, path);	/* of the sample in hand, innermost first */
	u64 sums[MAX_TYPES], instructions_of_functions;
};

static bool fail(struct parser *parser, const char *problem)
{
	parser->problem = parser->problem ?: problem;
	return false;
}

/* Appends it to the buffer, as it is. */
static bool read_varint(struct parser *parser, u64 *value)
{
	size_t start = parser->buffer.len;

	for (int byte = 0x80; byte & 0x80; *vector_push(&parser->buffer) = byte) {
		byte = gzgetc(parser->file);
		if (byte < 0 || parser->buffer.len - start == MAX_VARINT_SIZE)
			return false;
	}
	return pb_take_varint(&(struct pb_input){ .at = parser->buffer.at + start,
						  .left = parser->buffer.len - start }, value);
}

/* Reads a field of the outermost message, which lasts until the next call. */
static bool read_field(struct parser *parser, struct pb_field *field)
{
	struct pb_message *buffer = &parser->buffer;
	u64 key, size;
	int error;

	buffer->len = 0;
	if (parser->problem)
		return false;
	if (!read_varint(parser, &key)) {
		gzerror(parser->file, &error);
		return buffer->len || error ? fail(parser, DAMAGED) : false;
	}
	if (!read_varint(parser, &size) || ((key & 7) != WIRE_VARINT && (key & 7) != WIRE_BYTES))
		return fail(parser, DAMAGED);
	if ((key & 7) == WIRE_BYTES) {
		if (size > MAX_FIELD_SIZE ||
		    gzread(parser->file, buffer->at + buffer->len, size) != (int)size)
			return fail(parser, DAMAGED);
		buffer->len += size;
	}
	return pb_take_field(&(struct pb_input){ .at = buffer->at, .left = buffer->len }, field);
}

/* The last field of that @number in @message, or else an empty one. */
static struct pb_field field_of(struct parser *parser, struct pb_input message, u32 number)
{
	struct pb_field field, found = {};

	while (pb_take_field(&message, &field))
		if (field.number == number)
			found = field;
	if (message.malformed)
		fail(parser, DAMAGED);
	return found;
}

static u64 number_of(struct parser *parser, struct pb_input message, u32 number)
{
	return field_of(parser, message, number).value;
}

static const char *string_at(struct parser *parser, u64 index)
{
	if (index < parser->strings.len)
		return parser->strings.at[index];
	fail(parser, DAMAGED);
	return "";
}

static const char *string_of(struct parser *parser, struct pb_input message, u32 number)
{
	return string_at(parser, number_of(parser, message, number));
}

static void add_entry(struct parser *parser, struct table *table, struct pb_input message)
{
	*vector_push(table) = (struct entry){
		.id = number_of(parser, message, FUNCTION_ID),
		.message = { .at = memcpy(zalloc(message.left + 1), message.at, message.left),
			     .left = message.left },
	};
}

static void add_string(struct parser *parser, struct pb_input bytes)
{
	char *raw = must(strndup((const char *)bytes.at, bytes.left));

	*vector_push(&parser->strings) = printable(raw);
	free(raw);
}

static void add_to_tables(struct parser *parser, struct pb_field *field)
{
	switch (field->number) {
	case PROFILE_SAMPLE_TYPE:
		*vector_push(&parser->types) = number_of(parser, field->bytes, VALUE_TYPE_NAME);
		break;
	case PROFILE_MAPPING:
		add_entry(parser, &parser->mappings, field->bytes);
		break;
	case PROFILE_LOCATION:
		add_entry(parser, &parser->locations, field->bytes);
		break;
	case PROFILE_FUNCTION:
		add_entry(parser, &parser->functions, field->bytes);
		break;
	case PROFILE_STRING:
		add_string(parser, field->bytes);
		break;
	case PROFILE_COMMENT:
		for (u64 index; pb_take_varint(&field->bytes, &index);)
			*vector_push(&parser->comments) = index;
		break;
	default:
		return;
	}
	parser->tables_size += parser->buffer.len + sizeof(struct entry);
	if (parser->tables_size > MAX_TABLES_SIZE || parser->comments.len > MAX_COMMENTS)
		fail(parser, TOO_LARGE);
	if (parser->types.len > MAX_TYPES)
		fail(parser, FOREIGN);
}

static int compare_entries(const void *a, const void *b)
{
	return compare_u64(((const struct entry *)a)->id, ((const struct entry *)b)->id);
}

static struct entry *find(struct parser *parser, const struct table *table, u64 id)
{
	struct entry *found = NULL;

	/* Writers count from 1. */
	if (id - 1 < table->len && table->at[id - 1].id == id)
		return &table->at[id - 1];
	if (table->len)
		found = bsearch(&(struct entry){ .id = id }, table->at, table->len, sizeof(*found),
				compare_entries);
	if (!found)
		fail(parser, DAMAGED);
	return found;
}

/* pprof's own readers take values for signed, and a difference of two files has negative ones. */
static void add_count(struct parser *parser, u64 *sum, u64 count)
{
	if (count > INT64_MAX - *sum)
		fail(parser, DAMAGED);
	else
		*sum += count;
}

static void make_function(struct parser *parser, struct entry *entry)
{
	struct functions *functions = &parser->profile->functions;
	const char *symbol = string_of(parser, entry->message, FUNCTION_SYMBOL);
	const char *file = string_of(parser, entry->message, FUNCTION_FILE);
	u64 instructions = number_of(parser, entry->message, FUNCTION_INSTRUCTIONS);
	struct function *function = number_of(parser, entry->message, FUNCTION_INLINED) ?
				    function_inlined(functions, symbol) :
				    function_named(functions, symbol, strlen(symbol));

	parser->profile->inlined |= function->inlined;
	function->file = *file ? file : NULL;
	function->line = number_of(parser, entry->message, FUNCTION_LINE);
	function->unnamed = number_of(parser, entry->message, FUNCTION_UNNAMED);
	if (number_of(parser, entry->message, FUNCTION_LIBRARY))
		function->ownership = OWNED_BY_LIBRARY;
	add_count(parser, &function->calls, number_of(parser, entry->message, FUNCTION_CALLS));
	add_count(parser, &function->self[INSTRUCTIONS], instructions);
	add_count(parser, &parser->instructions_of_functions, instructions);
	entry->function = function;
}

static void resolve_location(struct parser *parser, struct entry *location)
{
	struct pb_input line = field_of(parser, location->message, LOCATION_LINE).bytes;
	u64 mapping_id = number_of(parser, location->message, LOCATION_MAPPING);
	struct entry *named = find(parser, &parser->functions,
				   number_of(parser, line, LINE_FUNCTION));
	struct entry *mapping = mapping_id ? find(parser, &parser->mappings, mapping_id) : NULL;

	if (!named)
		return;
	location->function = named->function;
	location->tail_call = number_of(parser, location->message, LOCATION_TAIL_CALL);
	if (mapping) {
		named->function->object = string_of(parser, mapping->message, MAPPING_FILE);
		named->function->build = string_of(parser, mapping->message, MAPPING_BUILD_ID);
	}
}

static void read_comments(struct parser *parser)
{
	struct profile *profile = parser->profile;
	bool ours = false, whole = false;

	vector_each(index, &parser->comments) {
		const char *text = string_at(parser, *index);

		if (starts(text, COMMENT_MISSING))
			*vector_push(&profile->missing) = (char *)text + strlen(COMMENT_MISSING);
		if (starts(text, COMMENT_FAILURE))
			profile->failure = text + strlen(COMMENT_FAILURE);
		if (starts(text, COMMENT_DOUBT))
			profile->doubt = text + strlen(COMMENT_DOUBT);
		if (starts(text, COMMENT_SCOPE))
			profile->scope = text + strlen(COMMENT_SCOPE);
		profile->tree.too_deep |= !strcmp(text, COMMENT_TOO_DEEP);
		profile->tree.too_large |= !strcmp(text, COMMENT_TOO_LARGE);
		whole |= !strcmp(text, COMMENT_WHOLE);
		ours |= starts(text, COMMENT_SCOPE);
	}
	if (!ours)
		fail(parser, FOREIGN);
	if (!whole && !profile->missing.len && !*profile->failure && !*profile->doubt)
		profile->doubt = "it does not say how the run ended; profile again";
}

static void read_tables(struct parser *parser)
{
	struct pb_field field;

	while (read_field(parser, &field))
		add_to_tables(parser, &field);
	read_comments(parser);
	if (parser->problem)
		return;
	vector_sort(&parser->mappings, compare_entries);
	vector_sort(&parser->functions, compare_entries);
	vector_sort(&parser->locations, compare_entries);
	vector_each(function, &parser->functions)
		make_function(parser, function);
	vector_each(location, &parser->locations)
		resolve_location(parser, location);
}

/* Returns MAX_TYPES if the samples have no such value. */
static size_t column_of(struct parser *parser, const char *type)
{
	vector_each(index, &parser->types)
		if (!strcmp(string_at(parser, *index), type))
			return index - parser->types.at;
	return MAX_TYPES;
}

/* Fills parser->path and @values.  Returns false if the sample is not valid. */
static bool parse_sample(struct parser *parser, struct pb_input sample, u64 values[MAX_TYPES])
{
	struct pb_field field;
	size_t count = 0;
	u64 number;

	parser->path.len = 0;
	while (pb_take_field(&sample, &field)) {
		while (field.number == SAMPLE_LOCATION && pb_take_varint(&field.bytes, &number))
			*vector_push(&parser->path) = find(parser, &parser->locations, number);
		while (field.number == SAMPLE_VALUE && pb_take_varint(&field.bytes, &number)) {
			if (count == parser->types.len)
				return false;
			add_count(parser, &parser->sums[count], number);
			values[count++] = number;
		}
		sample.malformed |= field.bytes.malformed;
	}
	return !sample.malformed && !parser->problem && parser->path.len &&
	       count == parser->types.len;
}

static struct node *node_of_path(struct parser *parser)
{
	struct tree *tree = &parser->profile->tree;
	struct node *node = tree->root;

	for (size_t i = parser->path.len; i--;) {
		const struct entry *location = parser->path.at[i];
		struct node *parent = location->tail_call ? tree_jump(tree, node) : node;
		struct node *child = tree_child(tree, parent, location->function);

		if (child != parent)
			node = child;
	}
	return node;
}

static void read_samples(struct parser *parser)
{
	size_t instructions = column_of(parser, TYPE_INSTRUCTIONS);
	size_t calls = column_of(parser, TYPE_CALLS), time = column_of(parser, TYPE_TIME);
	u64 values[MAX_TYPES + 1] = {};
	struct pb_field field;

	if (instructions == MAX_TYPES)
		fail(parser, FOREIGN);
	parser->profile->timed = time != MAX_TYPES;
	if (gzrewind(parser->file))
		fail(parser, DAMAGED);
	while (read_field(parser, &field)) {
		struct node *node;

		if (field.number != PROFILE_SAMPLE)
			continue;
		if (!parse_sample(parser, field.bytes, values)) {
			fail(parser, DAMAGED);
			return;
		}
		node = node_of_path(parser);
		node->calls += values[calls];
		node->self[INSTRUCTIONS] += values[instructions];
		node->self[TIME] += values[parser->profile->timed ? time : instructions];
	}
	/* pprof drops our fields when it merges or filters files. */
	if (!parser->problem && parser->instructions_of_functions != parser->sums[instructions])
		profile_count_from_tree(parser->profile);
}

static void free_table(struct table *table)
{
	vector_each(entry, table)
		free((void *)entry->message.at);
	free(table->at);
}

const char *pprof_read(struct profile *profile, const char *path)
{
	struct parser parser = { .file = gzopen(path, "rbe"), .profile = profile };

	if (!parser.file)
		return format("cannot be read: %m");
	parser.buffer.room = MAX_FIELD_SIZE + 2 * MAX_VARINT_SIZE;
	parser.buffer.at = must(malloc(parser.buffer.room));
	read_tables(&parser);
	read_samples(&parser);
	if (!parser.problem)
		profile_finish(profile, INSTRUCTIONS);

	/* The profile points into the strings, which therefore stay. */
	gzclose(parser.file);
	free_table(&parser.mappings);
	free_table(&parser.locations);
	free_table(&parser.functions);
	free(parser.strings.at);
	free(parser.types.at);
	free(parser.comments.at);
	free(parser.path.at);
	free(parser.buffer.at);
	return parser.problem;
}

/* Writers begin with the sample types or the empty string; a recording begins with "PERF". */
bool pprof_probe(const char *path)
{
	struct stat status;
	gzFile file = !stat(path, &status) && S_ISREG(status.st_mode) ? gzopen(path, "rbe") : NULL;
	int first = file ? gzgetc(file) : -1;
	bool compressed = file && !gzdirect(file);

	if (file)
		gzclose(file);
	return first == (PROFILE_SAMPLE_TYPE << 3 | WIRE_BYTES) ||
	       first == (PROFILE_STRING << 3 | WIRE_BYTES) || (compressed && first != 'P');
}
