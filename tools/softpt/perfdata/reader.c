// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "reader.h"
#include "sample.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/text.h"

#define PIPE_HEADER_SIZE	16
#define RECORD_ID_INDEX		69

struct id_index_record {
	struct perf_event_header header;
	u64 count;
	struct {
		u64 id, index, cpu, tid;
	} entries[];
};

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
	if (!attr->sample_id_all && !(attr->sample_type & PERF_SAMPLE_AUX))
		attr->sample_type = 0;
	for (u64 i = 0; i < ids.size / sizeof(u64); i++) {
		struct event_id *id = vector_push(&reader->ids);

		id->attr = reader->attrs.len - 1;
		id->cpu = -1;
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

/* Returns whether the file holds all of the @index'th section behind its data. */
static bool read_section(struct reader *reader, u64 index, struct section *section)
{
	const struct section *data = &reader->header.data;

	return read_at(reader, section, sizeof(*section),
		       data->offset + data->size + index * sizeof(*section)) &&
	       in_file(reader, *section);
}

static bool find_feature(struct reader *reader, enum feature feature, struct section *section)
{
	u64 present = reader->header.features[0];

	return (present & 1ULL << feature) &&
	       read_section(reader, __builtin_popcountll(present % (1ULL << feature)), section);
}

static bool has_all_features(struct reader *reader)
{
	struct section section;

	for (int i = __builtin_popcountll(reader->header.features[0]); i--;)
		if (!read_section(reader, i, &section))
			return false;
	return true;
}

void reader_open(struct reader *reader, const char *path)
{
	const struct section *data = &reader->header.data;
	char *inside = format("%s/data", path);

	/* "perf record --kcore" makes a directory. */
	if (!access(inside, F_OK))
		path = inside;
	else
		free(inside);
	reader->path = path;
	if (stat(path, &reader->status))
		die("cannot open %s: %m; make a recording with 'softpt record'", path);
	if (!S_ISREG(reader->status.st_mode))
		die("%s is not a regular file", path);
	reader->file = fopen(path, "re");
	if (!reader->file)
		die("cannot open %s: %m", path);
	read_header(reader);

	if (!data->size)
		reader->damage = format("is cut off: its recorder did not finish");
	else if (!in_file(reader, *data))
		reader->damage = format("is cut off after %s of %s", bytes_text(reader->status.st_size).s,
					bytes_text(data->offset + data->size).s);
	reader->end = reader->damage ? (u64)reader->status.st_size : data->offset + data->size;
	if (!reader->damage && !has_all_features(reader))
		reader->damage = format("is cut off after %s, in the tables at its end",
					bytes_text(reader->status.st_size).s);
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
	case PERF_RECORD_TEXT_POKE:
		return offsetof(struct text_poke_record, bytes);
	case PERF_RECORD_LOST:
		return sizeof(struct lost_record);
	case PERF_RECORD_LOST_SAMPLES:
		return sizeof(struct lost_samples_record);
	case RECORD_ID_INDEX:
		return sizeof(struct id_index_record);
	case RECORD_AUXTRACE:
		return sizeof(struct auxtrace_record);
	default:
		return sizeof(struct perf_event_header);
	}
}

static u64 word_at(const union record *record, size_t offset)
{
	u64 word;

	memcpy(&word, record->bytes + offset, sizeof(word));
	return word;
}

static struct event_id *find_event(const struct reader *reader, u64 id)
{
	struct event_id key = { .id = id };

	if (!reader->ids.len)
		return NULL;
	return bsearch(&key, reader->ids.at, reader->ids.len, sizeof(key), compare_ids);
}

/* Events can differ in what they put in a record; then the word at @offset names the event. */
static const struct event_id *event_of(const struct reader *reader, size_t offset)
{
	static const struct event_id first = { .cpu = -1 };

	if (!(reader->attrs.at[0].sample_type & PERF_SAMPLE_IDENTIFIER))
		return &first;
	return find_event(reader, word_at(&reader->record, offset)) ?: &first;
}

static void read_id_index(struct reader *reader)
{
	const struct id_index_record *index = (const void *)&reader->record;
	u64 room = (index->header.size - sizeof(*index)) / sizeof(*index->entries);

	for (u64 i = 0; i < min_u64(index->count, room); i++) {
		struct event_id *event = find_event(reader, index->entries[i].id);

		if (event)
			event->cpu = index->entries[i].cpu;
	}
}

/* A sample with trace gets the CPU whose buffer that is from, and its thread. */
static void read_sample(struct reader *reader)
{
	const union record *record = &reader->record;
	const struct event_id *event = event_of(reader, sizeof(record->header));
	const struct perf_event_attr *attr = &reader->attrs.at[event->attr];
	u64 before_tid = attr->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP), ids;

	reader->trace = sample_trace(record, attr);
	if (!reader->trace.size)
		return;
	reader->trace.offset += reader->next - record->header.size;
	reader->origin.cpu = event->cpu;
	if (!(attr->sample_type & PERF_SAMPLE_TID))
		return;
	ids = word_at(record, sizeof(record->header) + __builtin_popcountll(before_tid) * sizeof(u64));
	reader->origin.pid = ids;
	reader->origin.tid = ids >> 32;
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
	present = reader->attrs.at[event_of(reader, at - sizeof(u64))->attr].sample_type;
	for (size_t i = 0; i < ARRAY_SIZE(fields) && at >= fixed + sizeof(word); i++) {
		if (!(present & fields[i]))
			continue;
		at -= sizeof(word);
		word = word_at(record, at);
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
		if (record->auxtrace.size > left && !reader->damage)
			return false;
		reader->trace = (struct section){ reader->next + header->size,
						  min_u64(record->auxtrace.size, left) };
		seek(reader, reader->trace.offset + reader->trace.size);
	} else {
		reader->next += header->size;
	}
	return true;
}

/* Stops at a record that makes no sense. */
bool reader_next(struct reader *reader)
{
	if (reader->next == reader->end)
		return false;
	if (read_record(reader)) {
		read_origin(reader);
		if (reader->record.header.type == PERF_RECORD_SAMPLE)
			read_sample(reader);
		else if (reader->record.header.type == RECORD_ID_INDEX)
			read_id_index(reader);
		return true;
	}
	if (!reader->damage)
		reader->damage = format("is corrupt at byte %llu, and the %s behind that are skipped",
					reader->next, bytes_text(reader->end - reader->next).s);
	reader->end = reader->next;
	return false;
}

/* The list that perf writes when it ends a recording. */
void reader_build_ids(struct reader *reader,
		      void (*found)(void *context, const char *name, const struct build_id *id),
		      void *context)
{
	struct build_id_entry *entry = &reader->record.build_id;
	struct section list;

	if (!find_feature(reader, FEATURE_BUILD_ID, &list))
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
		found(context, entry->path, &id);
	}
}

/* Returns whether perf has noted an Intel CPU. */
bool reader_intel_cpu(struct reader *reader, unsigned int *family, unsigned int *model)
{
	struct section section;
	struct {
		u32 size;
		char text[64];
	} id = {};

	return find_feature(reader, FEATURE_CPUID, &section) &&
	       read_at(reader, &id, min_u64(section.size, sizeof(id) - 1), section.offset) &&
	       sscanf(id.text, "GenuineIntel,%u,%u", family, model) == 2;
}
