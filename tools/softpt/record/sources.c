// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "elf/debuginfo.h"
#include "elf/vdso.h"
#include "id_cache.h"
#include "save.h"
#include "sources.h"
#include "target.h"
#include "util/message.h"
#include "util/text.h"

#define PERF_MAP "/tmp/perf-%d.map"

/* In place of an inode. */
enum { VDSO_64 = 1, VDSO_32 };

static int compare_files(const void *left, const void *right)
{
	const struct source_file *a = left, *b = right;

	return strcmp(a->name, b->name) ?: compare_u64(a->inode, b->inode) ?:
	       (a->inode ? 0 : memcmp(&a->id, &b->id, sizeof(a->id)));
}

static bool is_anonymous(const char *path)
{
	/* The last is a code cache. */
	static const char *const prefixes[] = {
		"//", "/dev/zero", "/anon_hugepage", "/SYSV", "/softpt (deleted)",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(path, prefixes[i], strlen(prefixes[i])))
			return true;
	return *path != '/';
}

static bool is_vdso(const struct source_file *file)
{
	return !strcmp(file->name, VDSO_NAME);
}

static void open_file(struct source_file *file, const struct mmap2_record *mapping, pid_t tid)
{
	struct elf_file *elf;
	char *path;

	if (is_vdso(file))
		file->fd = open(vdso_path(mapping->start), O_RDONLY | O_CLOEXEC);
	else
		file->fd = target_open_mapped(tid, mapping, &file->ours);
	if (file->fd < 0)
		return;

	file->seen = true;
	path = target_fd_path(file->fd);
	elf = elf_file_open(path);
	file->is_elf = elf;
	if (elf && elf->build_id.size)
		file->id = elf->build_id;
	else if (elf && !file->ours)
		file->id = invent_build_id(INVENTED_ID);
	elf_file_close(elf);
	free(path);

	/* The driver sends the code of such a file, which may be a JIT's whole heap. */
	if (!elf && !file->ours && fnmatch("*/jit-*.dump", file->name, 0)) {
		close(file->fd);
		file->fd = -1;
	}
}

static struct source_file *intern(struct sources *sources, struct source_file key)
{
	struct source_file **found = tfind(&key, &sources->index, compare_files), *file;

	if (found)
		return *found;
	file = zalloc(sizeof(*file));
	*file = key;
	file->name = must(strdup(key.name));
	file->fd = -1;
	must(tsearch(file, &sources->index, compare_files));
	*vector_push(&sources->files) = file;
	return file;
}

/* The kernel may give the build ID with one mapping of a file and not with the next. */
static void go_by_build_id(struct sources *sources, struct source_file *file)
{
	struct source_file key = { .name = file->name, .id = file->id };
	struct source_file *known = intern(sources, key);

	if (known->fd < 0) {
		known->fd = file->fd;
		known->ours = file->ours;
		known->seen = true;
		known->is_elf = true;
	} else {
		close(file->fd);
	}
	file->fd = -1;
	file->id.size = 0;
	file->is_elf = false;
	file->alias = known;
}

/*
 * Returns the file of @mapping, or NULL for anonymous memory.  It adds the build ID, which the
 * kernel reports only for a file whose first page is in memory.
 */
struct source_file *sources_note(struct sources *sources, struct mmap2_record *mapping, pid_t tid)
{
	struct source_file key = { .name = mapping->path }, *file;

	if (is_vdso(&key))
		key.inode = mapping->start >> 32 ? VDSO_64 : VDSO_32;
	else if (is_anonymous(key.name))
		return NULL;
	else if (mapping->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		key.id = mapping->build_id;
	else
		key.inode = mapping->inode ^ (u64)mapping->major << 52 ^ (u64)mapping->minor << 32 ^
			    mapping->generation << 20;

	file = intern(sources, key);
	if (!file->seen)
		open_file(file, mapping, tid);
	if (file->inode && file->id.size && !is_vdso(file))
		go_by_build_id(sources, file);
	file = file->alias ?: file;
	if (file->id.size) {
		mapping->build_id = file->id;
		mapping->header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
	}
	return file;
}

static bool is_same_file(int fd, const char *path)
{
	struct stat a, b;

	return !fstat(fd, &a) && !stat(path, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* The process runs generated code.  Its /tmp may be gone by the time that its map is complete. */
void sources_note_generator(struct sources *sources, pid_t pid)
{
	struct perf_map map = { pid, target_inner_pid(pid), target_open(pid, "/tmp") };

	if (map.tmp >= 0 && is_same_file(map.tmp, "/tmp") && map.inner_pid == pid) {
		close(map.tmp);
		map.tmp = -1;
	}
	if (map.tmp >= 0 || sources->bundle)
		*vector_push(&sources->perf_maps) = map;
}

static void embed(struct writer *writer, enum saved_kind kind, const char *name,
		  const struct build_id *id, int fd)
{
	if (fd < 0 || !save_file(writer, kind, name, id, fd)) {
		const char *cause = strerror(errno);
		char *shown = printable(name);

		say("cannot save %s%s: %s; the report will need that file",
		    kind == SAVED_SYMBOLS ? "the symbols of " : "", shown, cause);
		free(shown);
	}
}

static void save_symbols(struct writer *writer, const struct source_file *file)
{
	char *path = target_fd_path(file->fd);
	struct elf_file *elf = elf_file_open(path);
	const char *debug;
	int fd;

	if (elf) {
		elf->name = file->name;
		debug = debuginfo_path(elf);
		if (debug) {
			fd = open(debug, O_RDONLY | O_CLOEXEC);
			embed(writer, SAVED_SYMBOLS, file->name, &file->id, fd);
			close(fd);
		}
	}
	elf_file_close(elf);
	free(path);
}

static void save_perf_map(struct writer *writer, const struct perf_map *map)
{
	char *name = format(PERF_MAP, map->pid), *inner = format(PERF_MAP, map->inner_pid);
	int fd = target_read(openat(map->tmp < 0 ? AT_FDCWD : map->tmp,
				    map->tmp < 0 ? name : basename(inner),
				    O_PATH | O_NOFOLLOW | O_CLOEXEC));

	if (fd >= 0) {
		embed(writer, SAVED_FILE, name, &(struct build_id){}, fd);
		close(fd);
	}
	free(name);
	free(inner);
}

static void cache_and_list(struct sources *sources, struct writer *writer,
			   const struct source_file *file, bool in_place)
{
	const char *name = is_vdso(file) && file->inode == VDSO_32 ? "[vdso32]" : file->name;
	/* A memfd's name can hold anything. */
	const char *folder = is_vdso(file) ? "/[vdso]" : in_place ? file->name : "/[saved]";
	bool cached = sources->use_cache && file->fd >= 0 &&
		      id_cache_add(&file->id, folder, is_vdso(file) ? "vdso" : "elf", file->fd);

	if (!cached && sources->use_cache && file->fd >= 0 && !in_place && !is_vdso(file)) {
		const char *cause = strerror(errno);
		char *shown = printable(name);

		say("cannot add %s to ~/.debug: %s; 'softpt report' can do without, but not perf",
		    shown, cause);
		free(shown);
	}
	/* Once the vDSO is listed, perf no longer takes the running kernel's. */
	if (cached || !is_vdso(file))
		writer_list_build_id(writer, name, &file->id);
}

void sources_finish(struct sources *sources, struct writer *writer)
{
	vector_each(entry, &sources->files) {
		const struct source_file *file = *entry;
		bool in_place = file->ours && is_same_file(file->fd, file->name);

		if (file->fd >= 0 && (sources->bundle || !in_place))
			embed(writer, SAVED_FILE, file->name, &file->id, file->fd);
		if (file->is_elf && sources->bundle)
			save_symbols(writer, file);
		if (file->id.size)
			cache_and_list(sources, writer, file, in_place);
	}
	vector_each(map, &sources->perf_maps)
		save_perf_map(writer, map);
}
