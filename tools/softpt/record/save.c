// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "save.h"
#include "util/message.h"

struct build_id random_build_id(const char *prefix)
{
	struct build_id id = { .size = BUILD_ID_MAX };

	if (getrandom(id.bytes, sizeof(id.bytes), GRND_INSECURE) != sizeof(id.bytes))
		die("cannot get random bytes: %m");
	memcpy(id.bytes, prefix, strlen(prefix));
	return id;
}

/* @size is at most SAVED_MAX_DATA. */
void save_record(struct sink *sink, enum saved_kind kind, const struct build_id *id, u64 position,
		 const void *data, size_t size)
{
	size_t total = sizeof(struct saved_record) + ROUND_UP(size, 8);
	struct saved_record *record = zalloc(total);

	*record = (struct saved_record){
		.header = { .type = SAVED_RECORD_TYPE, .size = total },
		.update = SAVED_UPDATE,
		.event_id = sink->event_id,
		.kind = kind,
		.size = size,
		.position = position,
		.id = *id,
	};
	memcpy(record->data, data, size);
	sink_records(sink, record, total);
	free(record);
}

/* As a file that has no build ID. */
void save_bytes(struct sink *sink, const char *name, const void *bytes, size_t size)
{
	static const struct build_id none;

	save_record(sink, SAVED_FILE, &none, size, name, strlen(name) + 1);
	for (size_t at = 0; at < size; at += SAVED_MAX_DATA)
		save_record(sink, SAVED_PART, &none, at, bytes + at,
			    min_u64(SAVED_MAX_DATA, size - at));
}

/* Returns false, with errno set, if @fd cannot be read.  The sink keeps its own errors. */
bool save_file(struct sink *sink, enum saved_kind kind, const char *name,
	       const struct build_id *id, int fd)
{
	static u8 part[SAVED_MAX_DATA];
	struct stat status;
	ssize_t size;

	if (fstat(fd, &status))
		return false;
	errno = EFBIG;
	if ((u64)status.st_size > SAVED_MAX_FILE)
		return false;
	save_record(sink, kind, id, status.st_size, name, strlen(name) + 1);
	for (off_t at = 0; at < status.st_size && !sink->error; at += size) {
		errno = ENODATA;
		size = pread(fd, part, min_u64(sizeof(part), status.st_size - at), at);
		if (size <= 0)
			return false;
		save_record(sink, SAVED_PART, id, at, part, size);
	}
	return true;
}
