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

struct reader {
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

static bool fail(struct reader *reader, const char *problem)
{
	reader->problem = reader->problem ?: problem;
	return false;
}

/* Appends it to the buffer, as it is. */
static bool read_varint(struct reader *reader, u64 *value)
{
	size_t start = reader->buffer.len;

	for (int byte = 0x80; byte & 0x80; *vector_push(&reader->buffer) = byte) {
		byte = gzgetc(reader->file);
		if (byte < 0 || reader->buffer.len - start == MAX_VARINT_SIZE)
			return false;
	}
	return pb_take_varint(&(struct pb_input){ .at = reader->buffer.at + start,
						  .left = reader->buffer.len - start }, value);
}

/* Reads a field of the outermost message, which lasts until the next call. */
static bool read_field(struct reader *reader, struct pb_field *field)
{
	struct pb_message *buffer = &reader->buffer;
	u64 key, size;
	int error;

	buffer->len = 0;
	if (reader->problem)
		return false;
	if (!read_varint(reader, &key)) {
		gzerror(reader->file, &error);
		return buffer->len || error ? fail(reader, DAMAGED) : false;
	}
	if (!read_varint(reader, &size) || ((key & 7) != WIRE_VARINT && (key & 7) != WIRE_BYTES))
		return fail(reader, DAMAGED);
	if ((key & 7) == WIRE_BYTES) {
		if (size > MAX_FIELD_SIZE ||
		    gzread(reader->file, buffer->at + buffer->len, size) != (int)size)
			return fail(reader, DAMAGED);
		buffer->len += size;
	}
	return pb_take_field(&(struct pb_input){ .at = buffer->at, .left = buffer->len }, field);
}

/* The last field of that @number in @message, or else an empty one. */
static struct pb_field field_of(struct reader *reader, struct pb_input message, u32 number)
{
	struct pb_field field, found = {};

	while (pb_take_field(&message, &field))
		if (field.number == number)
			found = field;
	if (message.malformed)
		fail(reader, DAMAGED);
	return found;
}

static u64 number_of(struct reader *reader, struct pb_input message, u32 number)
{
	return field_of(reader, message, number).value;
}

static const char *string_at(struct reader *reader, u64 index)
{
	if (index < reader->strings.len)
		return reader->strings.at[index];
	fail(reader, DAMAGED);
	return "";
}

static const char *string_of(struct reader *reader, struct pb_input message, u32 number)
{
	return string_at(reader, number_of(reader, message, number));
}

static void add_entry(struct reader *reader, struct table *table, struct pb_input message)
{
	*vector_push(table) = (struct entry){
		.id = number_of(reader, message, FUNCTION_ID),
		.message = { .at = memcpy(zalloc(message.left + 1), message.at, message.left),
			     .left = message.left },
	};
}

static void add_string(struct reader *reader, struct pb_input bytes)
{
	char *raw = must(strndup((const char *)bytes.at, bytes.left));

	*vector_push(&reader->strings) = printable(raw);
	free(raw);
}

static void add_to_tables(struct reader *reader, struct pb_field *field)
{
	switch (field->number) {
	case PROFILE_SAMPLE_TYPE:
		*vector_push(&reader->types) = number_of(reader, field->bytes, VALUE_TYPE_NAME);
		break;
	case PROFILE_MAPPING:
		add_entry(reader, &reader->mappings, field->bytes);
		break;
	case PROFILE_LOCATION:
		add_entry(reader, &reader->locations, field->bytes);
		break;
	case PROFILE_FUNCTION:
		add_entry(reader, &reader->functions, field->bytes);
		break;
	case PROFILE_STRING:
		add_string(reader, field->bytes);
		break;
	case PROFILE_COMMENT:
		for (u64 index; pb_take_varint(&field->bytes, &index);)
			*vector_push(&reader->comments) = index;
		break;
	default:
		return;
	}
	reader->tables_size += reader->buffer.len + sizeof(struct entry);
	if (reader->tables_size > MAX_TABLES_SIZE || reader->comments.len > MAX_COMMENTS)
		fail(reader, TOO_LARGE);
	if (reader->types.len > MAX_TYPES)
		fail(reader, FOREIGN);
}

static int compare_entries(const void *a, const void *b)
{
	return compare_u64(((const struct entry *)a)->id, ((const struct entry *)b)->id);
}

static struct entry *find(struct reader *reader, const struct table *table, u64 id)
{
	struct entry *found = NULL;

	/* Writers count from 1. */
	if (id - 1 < table->len && table->at[id - 1].id == id)
		return &table->at[id - 1];
	if (table->len)
		found = bsearch(&(struct entry){ .id = id }, table->at, table->len, sizeof(*found),
				compare_entries);
	if (!found)
		fail(reader, DAMAGED);
	return found;
}

/* pprof's own readers take values for signed, and a difference of two files has negative ones. */
static void add_count(struct reader *reader, u64 *sum, u64 count)
{
	if (count > INT64_MAX - *sum)
		fail(reader, DAMAGED);
	else
		*sum += count;
}

static void make_function(struct reader *reader, struct entry *entry)
{
	struct functions *functions = &reader->profile->functions;
	const char *symbol = string_of(reader, entry->message, FUNCTION_SYMBOL);
	const char *file = string_of(reader, entry->message, FUNCTION_FILE);
	u64 instructions = number_of(reader, entry->message, FUNCTION_INSTRUCTIONS);
	struct function *function = number_of(reader, entry->message, FUNCTION_INLINED) ?
				    function_inlined(functions, symbol) :
				    function_named(functions, symbol, strlen(symbol));

	reader->profile->inlined |= function->inlined;
	function->file = *file ? file : NULL;
	function->line = number_of(reader, entry->message, FUNCTION_LINE);
	function->unnamed = number_of(reader, entry->message, FUNCTION_UNNAMED);
	if (number_of(reader, entry->message, FUNCTION_LIBRARY))
		function->ownership = OWNED_BY_LIBRARY;
	add_count(reader, &function->calls, number_of(reader, entry->message, FUNCTION_CALLS));
	add_count(reader, &function->self[INSTRUCTIONS], instructions);
	add_count(reader, &reader->instructions_of_functions, instructions);
	entry->function = function;
}

static void resolve_location(struct reader *reader, struct entry *location)
{
	struct pb_input line = field_of(reader, location->message, LOCATION_LINE).bytes;
	u64 mapping_id = number_of(reader, location->message, LOCATION_MAPPING);
	struct entry *named = find(reader, &reader->functions,
				   number_of(reader, line, LINE_FUNCTION));
	struct entry *mapping = mapping_id ? find(reader, &reader->mappings, mapping_id) : NULL;

	if (!named)
		return;
	location->function = named->function;
	location->tail_call = number_of(reader, location->message, LOCATION_TAIL_CALL);
	if (mapping) {
		named->function->object = string_of(reader, mapping->message, MAPPING_FILE);
		named->function->build = string_of(reader, mapping->message, MAPPING_BUILD_ID);
	}
}

static void read_comments(struct reader *reader)
{
	struct profile *profile = reader->profile;
	bool ours = false, whole = false;

	vector_each(index, &reader->comments) {
		const char *text = string_at(reader, *index);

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
		fail(reader, FOREIGN);
	if (!whole && !profile->missing.len && !*profile->failure && !*profile->doubt)
		profile->doubt = "it does not say how the run ended; profile again";
}

static void read_tables(struct reader *reader)
{
	struct pb_field field;

	while (read_field(reader, &field))
		add_to_tables(reader, &field);
	read_comments(reader);
	if (reader->problem)
		return;
	vector_sort(&reader->mappings, compare_entries);
	vector_sort(&reader->functions, compare_entries);
	vector_sort(&reader->locations, compare_entries);
	vector_each(function, &reader->functions)
		make_function(reader, function);
	vector_each(location, &reader->locations)
		resolve_location(reader, location);
}

/* Returns MAX_TYPES if the samples have no such value. */
static size_t column_of(struct reader *reader, const char *type)
{
	vector_each(index, &reader->types)
		if (!strcmp(string_at(reader, *index), type))
			return index - reader->types.at;
	return MAX_TYPES;
}

/* Fills reader->path and @values.  Returns false if the sample is not valid. */
static bool parse_sample(struct reader *reader, struct pb_input sample, u64 values[MAX_TYPES])
{
	struct pb_field field;
	size_t count = 0;
	u64 number;

	reader->path.len = 0;
	while (pb_take_field(&sample, &field)) {
		while (field.number == SAMPLE_LOCATION && pb_take_varint(&field.bytes, &number))
			*vector_push(&reader->path) = find(reader, &reader->locations, number);
		while (field.number == SAMPLE_VALUE && pb_take_varint(&field.bytes, &number)) {
			if (count == reader->types.len)
				return false;
			add_count(reader, &reader->sums[count], number);
			values[count++] = number;
		}
		sample.malformed |= field.bytes.malformed;
	}
	return !sample.malformed && !reader->problem && reader->path.len &&
	       count == reader->types.len;
}

static struct node *node_of_path(struct reader *reader)
{
	struct tree *tree = &reader->profile->tree;
	struct node *node = tree->root;

	for (size_t i = reader->path.len; i--;) {
		const struct entry *location = reader->path.at[i];
		struct node *parent = location->tail_call ? tree_jump(tree, node) : node;
		struct node *child = tree_child(tree, parent, location->function);

		if (child != parent)
			node = child;
	}
	return node;
}

static void read_samples(struct reader *reader)
{
	size_t instructions = column_of(reader, TYPE_INSTRUCTIONS);
	size_t calls = column_of(reader, TYPE_CALLS), time = column_of(reader, TYPE_TIME);
	u64 values[MAX_TYPES + 1] = {};
	struct pb_field field;

	if (instructions == MAX_TYPES)
		fail(reader, FOREIGN);
	reader->profile->timed = time != MAX_TYPES;
	if (gzrewind(reader->file))
		fail(reader, DAMAGED);
	while (read_field(reader, &field)) {
		struct node *node;

		if (field.number != PROFILE_SAMPLE)
			continue;
		if (!parse_sample(reader, field.bytes, values)) {
			fail(reader, DAMAGED);
			return;
		}
		node = node_of_path(reader);
		node->calls += values[calls];
		node->self[INSTRUCTIONS] += values[instructions];
		node->self[TIME] += values[reader->profile->timed ? time : instructions];
	}
	/* pprof drops our fields when it merges or filters files. */
	if (!reader->problem && reader->instructions_of_functions != reader->sums[instructions])
		profile_count_from_tree(reader->profile);
}

static void free_table(struct table *table)
{
	vector_each(entry, table)
		free((void *)entry->message.at);
	free(table->at);
}

const char *pprof_read(struct profile *profile, const char *path)
{
	struct reader reader = { .file = gzopen(path, "rbe"), .profile = profile };

	if (!reader.file)
		return format("cannot be read: %m");
	reader.buffer.room = MAX_FIELD_SIZE + 2 * MAX_VARINT_SIZE;
	reader.buffer.at = must(malloc(reader.buffer.room));
	read_tables(&reader);
	read_samples(&reader);
	if (!reader.problem)
		profile_finish(profile, INSTRUCTIONS);

	/* The profile points into the strings, which therefore stay. */
	gzclose(reader.file);
	free_table(&reader.mappings);
	free_table(&reader.locations);
	free_table(&reader.functions);
	free(reader.strings.at);
	free(reader.types.at);
	free(reader.comments.at);
	free(reader.path.at);
	free(reader.buffer.at);
	return reader.problem;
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
