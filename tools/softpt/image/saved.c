// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "saved.h"
#include "util/message.h"

struct saved {
	enum saved_kind kind;
	char *name;
	struct build_id id;
	u64 size, found;
	DECLARE_VECTOR(struct section, parts);
	int fd;		/* of a copy, or 0 */
};

struct growing {
	char *name;
	int fd;
};

/* Sees each record, which is at @position.  A file with a part missing is never complete. */
void saved_note(struct saved_files *files, const union record *any, u64 position)
{
	const struct saved_record *record = (const void *)any;
	struct saved *last = files->len ? &files->at[files->len - 1] : NULL;

	if (record->header.type != SAVED_RECORD_TYPE || record->header.size < sizeof(*record) ||
	    record->update != SAVED_UPDATE || record->size > record->header.size - sizeof(*record))
		return;
	position += sizeof(*record);

	/* "perf inject" moves records, and not the offsets that lead to them. */
	if (record->kind == SAVED_CODE && record->position == position) {
		files->code_id = record->id;
	} else if (record->kind == SAVED_FILE || record->kind == SAVED_SYMBOLS) {
		*vector_push(files) = (struct saved){
			.kind = record->kind,
			.name = must(strndup((const char *)record->data, record->size)),
			.id = record->id,
			.size = record->position,
		};
	} else if (record->kind == SAVED_PART && last && record->position == last->found) {
		*vector_push(&last->parts) = (struct section){ position, record->size };
		last->found += record->size;
	}
}

static int extract(const struct saved_files *files, const struct saved *file)
{
	struct rlimit limit;
	int fd;

	/* A bundle can have a .dwo file for each of thousands of sources. */
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	fd = memfd_create("softpt", MFD_CLOEXEC);
	if (fd < 0)
		die("cannot unpack the recording's files: %m; raise 'ulimit -n'");
	vector_each(part, &file->parts) {
		off_t from = part->offset;

		if (sendfile(fd, files->fd, &from, part->size) != (ssize_t)part->size)
			die("cannot unpack the recording's files: %m");
	}
	return fd;
}

/* Only a file without a build ID goes by @name. */
static struct saved *find(struct saved_files *files, enum saved_kind kind, const char *name,
			  const struct build_id *id)
{
	vector_each(file, files)
		if (file->kind == kind && file->found == file->size &&
		    build_id_equal(id, &file->id) && (id->size || !strcmp(name, file->name)))
			return file;
	return NULL;
}

/* A name by which to open it, or NULL. */
char *saved_path(struct saved_files *files, enum saved_kind kind, const char *name,
		 const struct build_id *id)
{
	struct saved *file;

	if (kind == SAVED_CODE)
		return files->code_id.size && build_id_equal(id, &files->code_id) ?
		       format("/proc/self/fd/%d", files->fd) : NULL;
	file = find(files, kind, name, id);
	if (!file)
		return NULL;
	file->fd = file->fd ?: extract(files, file);
	return format("/proc/self/fd/%d", file->fd);
}

/* For a file with no build ID, of which there may be one for each process: it keeps none open. */
bool saved_contents(struct saved_files *files, const char *name, struct contents *contents)
{
	const struct saved *file = find(files, SAVED_FILE, name, &(struct build_id){});
	int fd;

	if (!file)
		return false;
	fd = extract(files, file);
	*contents = fd_contents(fd);
	close(fd);
	return true;
}

/* A list of names that a running process writes.  Takes @fd over. */
void saved_add_growing(struct saved_files *files, const char *name, int fd)
{
	int old = saved_take_growing(files, name);

	if (old >= 0)
		close(old);
	*vector_push(&files->growing) = (struct growing){ must(strdup(name)), fd };
}

/* Its descriptor, which is then the caller's, or -1. */
int saved_take_growing(struct saved_files *files, const char *name)
{
	vector_each(file, &files->growing) {
		int fd = file->fd;

		if (strcmp(file->name, name))
			continue;
		free(file->name);
		*file = files->growing.at[--files->growing.len];
		return fd;
	}
	return -1;
}
