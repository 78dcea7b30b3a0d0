// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "save.h"
#include "util/message.h"

struct build_id invent_build_id(const char *prefix)
{
	struct build_id id = { .size = BUILD_ID_MAX };

	if (getrandom(id.bytes, sizeof(id.bytes), GRND_INSECURE) != sizeof(id.bytes))
		die("cannot get random bytes: %m");
	memcpy(id.bytes, prefix, strlen(prefix));
	return id;
}

static void append(struct writer *writer, enum saved_kind kind, const struct build_id *id,
		   u64 position, const void *data, size_t size)
{
	static u8 padding[8];
	struct saved_record record = {
		.header = { .type = SAVED_RECORD_TYPE, .size = sizeof(record) + ROUND_UP(size, 8) },
		.update = SAVED_UPDATE,
		.event_id = writer->event_id,
		.kind = kind,
		.size = size,
		.position = position,
		.id = *id,
	};
	struct iovec parts[] = { { &record, sizeof(record) }, { (void *)data, size },
				 { padding, ROUND_UP(size, 8) - size } };

	writer_append_parts(writer, parts, ARRAY_SIZE(parts));
}

/* Returns where the bytes are in the file. */
u64 save_code(struct writer *writer, const struct build_id *id, const u8 *bytes, size_t size)
{
	u64 position = writer_position(writer) + sizeof(struct saved_record);

	append(writer, SAVED_CODE, id, position, bytes, size);
	return position;
}

/* As a file that has no build ID. */
void save_bytes(struct writer *writer, const char *name, const void *bytes, size_t size)
{
	static const struct build_id none;

	append(writer, SAVED_FILE, &none, size, name, strlen(name) + 1);
	for (size_t at = 0; at < size; at += SAVED_MAX_DATA)
		append(writer, SAVED_PART, &none, at, bytes + at, min_u64(SAVED_MAX_DATA, size - at));
}

/* Returns false, with errno set, if @fd cannot be read.  The writer keeps its own errors. */
bool save_file(struct writer *writer, enum saved_kind kind, const char *name,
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
	append(writer, kind, id, status.st_size, name, strlen(name) + 1);
	for (off_t at = 0; at < status.st_size && !writer->error; at += size) {
		errno = ENODATA;
		size = pread(fd, part, min_u64(sizeof(part), status.st_size - at), at);
		if (size <= 0)
			return false;
		append(writer, SAVED_PART, id, at, part, size);
	}
	return true;
}
