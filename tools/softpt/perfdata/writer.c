// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <softpt/softpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/message.h"
#include "writer.h"

/* Older perfs refuse a longer attribute, and we use no later field. */
#define ATTR_SIZE PERF_ATTR_SIZE_VER7

static const enum feature features[] = {
	FEATURE_BUILD_ID, FEATURE_HOSTNAME, FEATURE_OSRELEASE, FEATURE_ARCH, FEATURE_NRCPUS,
	FEATURE_CMDLINE, FEATURE_EVENT_DESC, FEATURE_AUXTRACE,
};

/* The file has this name until the command runs, so that a failed start replaces nothing. */
static char *draft;

static void remove_draft(void)
{
	if (draft)
		unlink(draft);
}

static void put_u32(FILE *out, u32 value)
{
	fwrite(&value, sizeof(value), 1, out);
}

static void put_string(FILE *out, const char *text)
{
	size_t len = strlen(text), padded = ROUND_UP(len + 1, 8);

	put_u32(out, padded);
	fputs(text, out);
	while (len++ < padded)
		fputc(0, out);
}

static void put_attr(FILE *out, const struct event_set *set)
{
	struct perf_event_attr attr = set->attr;

	/* The times in the file are trace times, whichever clock they came from. */
	attr.use_clockid = 0;
	attr.clockid = 0;
	/* The pipe for code means nothing later, and the packets are the same without it. */
	attr.config &= ~SOFTPT_CODE;
	attr.config1 = 0;
	/* Nor does the address of the set of system calls. */
	attr.config2 = 0;
	fwrite(&attr, ATTR_SIZE, 1, out);
}

static void put_ids(FILE *out, const struct event_set *set)
{
	fwrite(set->ids.at, sizeof(u64), set->ids.len, out);
}

static void put_feature(FILE *out, enum feature feature, const struct session *session)
{
	char **argv = session->command_line;
	struct utsname uts;
	int argc = 0;

	uname(&uts);
	switch (feature) {
	case FEATURE_BUILD_ID:
		/* writer_close() puts it behind the others. */
		break;
	case FEATURE_HOSTNAME:
		put_string(out, uts.nodename);
		break;
	case FEATURE_OSRELEASE:
		put_string(out, uts.release);
		break;
	case FEATURE_ARCH:
		put_string(out, uts.machine);
		break;
	case FEATURE_NRCPUS:
		put_u32(out, session->last_cpu + 1);
		put_u32(out, session->online_cpus);
		break;
	case FEATURE_CMDLINE:
		while (argv[argc])
			argc++;
		put_u32(out, argc + 1);
		put_string(out, "softpt");
		while (*argv)
			put_string(out, *argv++);
		break;
	case FEATURE_EVENT_DESC:
		put_u32(out, session->nr_sets);
		put_u32(out, ATTR_SIZE);
		for (size_t i = 0; i < session->nr_sets; i++) {
			const struct event_set *set = &session->sets[i];

			put_attr(out, set);
			put_u32(out, set->ids.len);
			put_string(out, set->name);
			put_ids(out, set);
		}
		break;
	default:
		/* An empty index of the trace: it would grow, and perf can do without. */
		fwrite(&(u64){ 0 }, sizeof(u64), 1, out);
	}
}

/* The table's offsets count from its own start until the data's size is known. */
static void prepare_features(struct writer *writer, const struct session *session)
{
	FILE *out = must(open_memstream(&writer->features, &writer->features_size));
	struct section table[ARRAY_SIZE(features)] = {};

	fwrite(table, sizeof(table), 1, out);
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		table[i].offset = ftell(out);
		put_feature(out, features[i], session);
		table[i].size = ftell(out) - table[i].offset;
	}
	fclose(out);
	memcpy(writer->features, table, sizeof(table));
}

static bool write_at(struct writer *writer, const void *bytes, size_t size, u64 offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = pwrite(writer->fd, bytes + done, size - done, offset + done);

		if (written < 0) {
			writer->error = writer->error ?: errno;
			return false;
		}
		done += written;
	}
	return true;
}

static void write_attrs(struct writer *writer, const struct session *session)
{
	struct file_header *header = &writer->header;
	const struct event_set *sets = session->sets;
	struct section *ids = zalloc(session->nr_sets * sizeof(*ids));
	size_t size;
	char *bytes;
	FILE *out = must(open_memstream(&bytes, &size));

	fwrite(header, sizeof(*header), 1, out);
	for (size_t i = 0; i < session->nr_sets; i++) {
		ids[i] = (struct section){ ftell(out), sets[i].ids.len * sizeof(u64) };
		put_ids(out, &sets[i]);
	}
	header->attrs = (struct section){ ftell(out), session->nr_sets * header->attr_size };
	for (size_t i = 0; i < session->nr_sets; i++) {
		put_attr(out, &sets[i]);
		fwrite(&ids[i], sizeof(*ids), 1, out);
	}
	fclose(out);
	free(ids);
	header->data.offset = size;
	write_at(writer, bytes, size, 0);
	free(bytes);
}

void writer_create(struct writer *writer, const char *path, const struct session *session)
{
	char *name = format("%s.XXXXXX", path);
	struct stat status;

	if (!strcmp(path, "-") || (!stat(path, &status) && !S_ISREG(status.st_mode)))
		die("cannot record to %s: not a regular file", path);
	*writer = (struct writer){
		.path = path,
		.fd = mkostemp(name, O_CLOEXEC),
		.event_id = session->sets[session->nr_sets - 1].ids.at[0],
		.limit = ~0ULL,
		.header.size = sizeof(writer->header),
		.header.attr_size = ATTR_SIZE + sizeof(struct section),
	};
	if (writer->fd < 0)
		die("cannot create %s: %m", path);
	draft = name;
	atexit(remove_draft);

	memcpy(writer->header.magic, PERFDATA_MAGIC, sizeof(writer->header.magic));
	prepare_features(writer, session);
	write_attrs(writer, session);
}

/* Gives the file its name.  As with perf, the previous recording becomes NAME.old. */
void writer_publish(struct writer *writer)
{
	char *old = format("%s.old", writer->path);

	rename(writer->path, old);
	free(old);
	if (rename(draft, writer->path))
		die("cannot create %s: %m", writer->path);
	free(draft);
	draft = NULL;
}

/* Where in the file the next record goes. */
u64 writer_position(const struct writer *writer)
{
	return writer->header.data.offset + writer->header.data.size;
}

/* The parts make up whole records, which count only if there is room for the features too. */
void writer_append_parts(struct writer *writer, const struct iovec *parts, int count)
{
	u64 end = writer_position(writer), size = writer->features_size + writer->build_ids.len;

	for (int i = 0; i < count; i++)
		size += parts[i].iov_len;
	if (!writer->error && end + size > writer->limit)
		writer->error = writer->limit_error;
	if (writer->error)
		return;
	for (int i = 0; i < count; end += parts[i++].iov_len)
		if (!write_at(writer, parts[i].iov_base, parts[i].iov_len, end))
			return;
	if (write_at(writer, writer->features, writer->features_size, end))
		writer->header.data.size = end - writer->header.data.offset;
}

void writer_append(struct writer *writer, const void *records, size_t size)
{
	writer_append_parts(writer, &(struct iovec){ (void *)records, size }, 1);
}

/* What has been appended so far survives even SIGKILL. */
void writer_commit(struct writer *writer)
{
	write_at(writer, &writer->header, sizeof(writer->header), 0);
}

/* For "perf buildid-list", and so for "perf archive". */
void writer_list_build_id(struct writer *writer, const char *name, const struct build_id *id)
{
	static union record record;
	struct build_id_entry *entry = &record.build_id;
	size_t size = sizeof(*entry) + ROUND_UP(strlen(name) + 1, BUILD_ID_NAME_ALIGN);

	memset(entry, 0, size);
	entry->header.misc = BUILD_ID_ENTRY_HAS_SIZE;
	entry->header.misc |= strcmp(name, PERF_KERNEL_NAME) ? PERF_RECORD_MISC_USER :
							       PERF_RECORD_MISC_KERNEL;
	entry->header.size = size;
	entry->pid = BUILD_ID_OF_HOST;
	entry->size = id->size;
	memcpy(entry->bytes, id->bytes, sizeof(entry->bytes));
	memcpy(entry->path, name, strlen(name));
	for (size_t i = 0; i < size; i++)
		*vector_push(&writer->build_ids) = record.bytes[i];
}

void writer_close(struct writer *writer)
{
	struct section *table = (struct section *)writer->features;
	u64 end = writer_position(writer), present = 0;
	bool trimmed = !ftruncate(writer->fd, end + writer->features_size);

	table[0].offset = writer->features_size;
	if (write_at(writer, writer->build_ids.at, writer->build_ids.len, end + table[0].offset))
		table[0].size = writer->build_ids.len;
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		table[i].offset += end;
		present |= 1ULL << features[i];
	}
	if (trimmed && write_at(writer, writer->features, writer->features_size, end))
		writer->header.features[0] = present;
	if (writer->error)
		writer->header.unused.offset = FILE_UNFINISHED;
	writer_commit(writer);
	if (close(writer->fd))
		writer->error = writer->error ?: errno;
	free(writer->features);
	free(writer->build_ids.at);
}
