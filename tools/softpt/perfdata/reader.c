// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "reader.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/text.h"

#define PIPE_HEADER_SIZE 16

static bool read_at(struct reader *reader, void *bytes, size_t size, u64 offset)
{
	return pread(fileno(reader->file), bytes, size, offset) == (ssize_t)size;
}

static bool in_file(const struct reader *reader, struct section section)
{
	u64 size = reader->status.st_size;

	return section.offset <= size && section.size <= size - section.offset;
}

static __noreturn void bad_header(const struct reader *reader)
{
	die("%s is cut off or corrupt in its header; record again", reader->path);
}

static int compare_ids(const void *a, const void *b)
{
	return compare_u64(((const struct event_id *)a)->id, ((const struct event_id *)b)->id);
}

static void read_attr(struct reader *reader, u64 at, u64 size)
{
	struct perf_event_attr *attr = vector_push(&reader->attrs);
	struct section ids;

	memset(attr, 0, sizeof(*attr));
	if (!read_at(reader, attr, min_u64(size, sizeof(*attr)), at) ||
	    !read_at(reader, &ids, sizeof(ids), at + size) || !in_file(reader, ids))
		bad_header(reader);
	if (!attr->sample_id_all)
		attr->sample_type = 0;
	for (u64 i = 0; i < ids.size / sizeof(u64); i++) {
		struct event_id *id = vector_push(&reader->ids);

		id->sample_type = attr->sample_type;
		if (!read_at(reader, &id->id, sizeof(u64), ids.offset + i * sizeof(u64)) ||
		    reader->ids.len > reader->status.st_size / sizeof(u64))
			bad_header(reader);
	}
}

static void read_header(struct reader *reader)
{
	struct file_header *header = &reader->header;
	size_t got = fread(header, 1, sizeof(*header), reader->file);

	if (!got)
		die("%s is empty", reader->path);
	if (memcmp(header->magic, PERFDATA_MAGIC, min_u64(got, sizeof(header->magic))))
		die("%s is not a perf.data file", reader->path);
	if (header->size == PIPE_HEADER_SIZE)
		die("%s was written to a pipe; record to a file, with -o FILE", reader->path);
	if (got < sizeof(*header) || !in_file(reader, header->attrs) ||
	    header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct section) ||
	    header->attr_size > header->attrs.size ||
	    !in_file(reader, (struct section){ header->data.offset, 0 }))
		bad_header(reader);

	for (u64 i = 0; i < header->attrs.size / header->attr_size; i++)
		read_attr(reader, header->attrs.offset + i * header->attr_size,
			  header->attr_size - sizeof(struct section));
	vector_sort(&reader->ids, compare_ids);
}

void reader_open(struct reader *reader, const char *path)
{
	const struct section *data = &reader->header.data;

	reader->path = path;
	if (stat(path, &reader->status))
		die("cannot open %s: %m; make a recording with 'softpt record'", path);
	if (!S_ISREG(reader->status.st_mode))
		die("%s is not a regular file", path);
	reader->file = fopen(path, "re");
	if (!reader->file)
		die("cannot open %s: %m", path);
	read_header(reader);

	reader->damaged = !data->size || !in_file(reader, *data);
	reader->end = reader->damaged ? (u64)reader->status.st_size : data->offset + data->size;
	if (!data->size)
		say("%s is cut off: its recorder did not finish; showing what there is", path);
	else if (reader->damaged)
		say("%s is cut off after %s of %s; showing what there is", path,
		    bytes_text(reader->end).s, bytes_text(data->offset + data->size).s);
	reader_rewind(reader);
}

static void seek(struct reader *reader, u64 offset)
{
	reader->next = offset;
	fseeko(reader->file, offset, SEEK_SET);
}

void reader_rewind(struct reader *reader)
{
	seek(reader, reader->header.data.offset);
}

/* The size of the fields of a record that we read. */
static size_t fixed_size(u32 type)
{
	switch (type) {
	case PERF_RECORD_MMAP2:
		return sizeof(struct mmap2_record);
	case PERF_RECORD_COMM:
		return sizeof(struct comm_record);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return sizeof(struct task_record);
	case PERF_RECORD_ITRACE_START:
		return sizeof(struct itrace_start_record);
	case PERF_RECORD_AUX:
		return sizeof(struct aux_record);
	case RECORD_AUXTRACE:
		return sizeof(struct auxtrace_record);
	default:
		return sizeof(struct perf_event_header);
	}
}

/* Events can differ in what they append to a record; then the last word names the event. */
static u64 sample_type(const struct reader *reader)
{
	const union record *record = &reader->record;
	u64 first = reader->attrs.at[0].sample_type;
	struct event_id key, *found;

	if (!(first & PERF_SAMPLE_IDENTIFIER) || !reader->ids.len)
		return first;
	memcpy(&key.id, record->bytes + record->header.size - sizeof(u64), sizeof(u64));
	found = bsearch(&key, reader->ids.at, reader->ids.len, sizeof(key), compare_ids);
	return found ? found->sample_type : first;
}

static void read_origin(struct reader *reader)
{
	static const u64 fields[] = {
		PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_CPU, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_ID,
		PERF_SAMPLE_TIME, PERF_SAMPLE_TID,
	};
	const union record *record = &reader->record;
	size_t at = record->header.size, fixed = fixed_size(record->header.type);
	struct origin *origin = &reader->origin;
	u64 present, word;

	*origin = (struct origin){ .tid = -1, .pid = -1, .cpu = -1 };
	if (record->header.type >= RECORD_USER_FIRST || record->header.type == PERF_RECORD_SAMPLE)
		return;
	present = sample_type(reader);
	for (size_t i = 0; i < ARRAY_SIZE(fields) && at >= fixed + sizeof(word); i++) {
		if (!(present & fields[i]))
			continue;
		at -= sizeof(word);
		memcpy(&word, record->bytes + at, sizeof(word));
		if (fields[i] == PERF_SAMPLE_CPU) {
			origin->cpu = word;
		} else if (fields[i] == PERF_SAMPLE_TIME) {
			origin->time = word;
		} else if (fields[i] == PERF_SAMPLE_TID) {
			origin->pid = word;
			origin->tid = word >> 32;
		}
	}
}

static bool read_record(struct reader *reader)
{
	union record *record = &reader->record;
	struct perf_event_header *header = &record->header;
	u64 left = reader->end - reader->next;
	size_t body;

	if (left < sizeof(*header) || !fread(header, sizeof(*header), 1, reader->file) ||
	    !header->type || header->type > 0xff || header->size < fixed_size(header->type) ||
	    header->size > left)
		return false;
	body = header->size - sizeof(*header);
	if (fread(header + 1, 1, body, reader->file) != body)
		return false;
	record->bytes[header->size] = '\0';	/* ends any string in it */
	left -= header->size;

	if (header->type == RECORD_AUXTRACE) {
		if (record->auxtrace.size > left && !reader->damaged)
			return false;
		record->auxtrace.size = min_u64(record->auxtrace.size, left);
		reader->trace_at = reader->next + header->size;
		seek(reader, reader->trace_at + record->auxtrace.size);
	} else {
		reader->next += header->size;
	}
	return true;
}

/* Stops, and says so once, at a record that makes no sense. */
bool reader_next(struct reader *reader)
{
	if (reader->next == reader->end)
		return false;
	if (read_record(reader)) {
		read_origin(reader);
		return true;
	}
	if (!reader->damaged)
		say("%s is corrupt at byte %llu; showing what comes before", reader->path,
		    reader->next);
	reader->damaged = true;
	reader->end = reader->next;
	return false;
}

/* The list that perf writes when it ends a recording. */
void reader_build_ids(struct reader *reader, void (*found)(const char *, const struct build_id *))
{
	const struct file_header *header = &reader->header;
	struct build_id_entry *entry = &reader->record.build_id;
	u64 earlier = __builtin_popcountll(header->features[0] & ((1 << FEATURE_BUILD_ID) - 1));
	struct section list;

	if (!(header->features[0] & 1 << FEATURE_BUILD_ID) ||
	    !read_at(reader, &list, sizeof(list),
		     header->data.offset + header->data.size + earlier * sizeof(list)) ||
	    !in_file(reader, list))
		return;

	for (u64 at = list.offset; at < list.offset + list.size; at += entry->header.size) {
		struct build_id id = { .size = BUILD_ID_MAX };

		if (!read_at(reader, entry, sizeof(*entry), at) ||
		    entry->header.size < sizeof(*entry) ||
		    !read_at(reader, entry->path, entry->header.size - sizeof(*entry),
			     at + sizeof(*entry)))
			return;
		reader->record.bytes[entry->header.size] = '\0';
		if (entry->header.misc & BUILD_ID_ENTRY_HAS_SIZE)
			id.size = entry->size;
		memcpy(id.bytes, entry->bytes, sizeof(id.bytes));
		found(entry->path, &id);
	}
}
