// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "elf/debuginfo.h"
#include "elf/lines.h"
#include "elf/vdso.h"
#include "id_cache.h"
#include "record/save.h"
#include "files.h"
#include "record/target.h"
#include "util/file.h"
#include "util/message.h"
#include "util/text.h"

#define NS_PER_SECOND	1000000000ULL
/* Between the times of files and those of records. */
#define CLOCK_SLACK_NS	2000000

/* In place of an inode. */
enum { VDSO_64 = 1, VDSO_32 };

static int compare_files(const void *left, const void *right)
{
	const struct code_file *a = left, *b = right;

	return strcmp(a->name, b->name) ?: compare_u64(a->inode, b->inode) ?:
	       (a->inode ? 0 : memcmp(&a->id, &b->id, sizeof(a->id)));
}

static bool is_anonymous(const char *path)
{
	/* The last is the driver's code cache. */
	static const char *const prefixes[] = {
		"//", "/dev/zero", "/anon_hugepage", "/SYSV", "/softpt (deleted)",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(path, prefixes[i], strlen(prefixes[i])))
			return true;
	return *path != '/';
}

static bool is_vdso(const struct code_file *file)
{
	return !strcmp(file->name, VDSO_NAME);
}

static bool is_jitdump(const struct code_file *file)
{
	return !fnmatch(JITDUMP_PATTERN, file->name, 0);
}

/* perf must not see an ID that we made up for a file that it can find by name; see CONTENT_ID. */
static bool has_private_id(const struct code_file *file)
{
	return file->ours && build_id_starts(&file->id, CONTENT_ID);
}

static u64 ns_of(struct timespec time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static u64 modified_at(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : ns_of(status.st_mtim);
}

/* Gives @id a size of 0 if the file gets none.  Returns whether it is an ELF file. */
static bool read_id(int fd, bool if_not_elf, struct build_id *id)
{
	char *path = target_fd_path(fd);
	struct elf_file *elf = elf_file_open(path);
	bool is_elf = elf;

	*id = elf ? elf->build_id : (struct build_id){};
	if (!id->size && (is_elf || if_not_elf))
		content_id(path, id);
	elf_file_close(elf);
	free(path);
	return is_elf;
}

/* Whether it has been overwritten in place, as by cp. */
static bool was_overwritten(struct code_file *file)
{
	u64 modified = modified_at(file->fd);
	struct build_id id;

	if (!file->id.size || (file->fd >= 0 && modified == file->modified))
		return false;
	read_id(file->fd, true, &id);
	if (!build_id_equal(&id, &file->id))
		return true;
	file->modified = modified;
	return false;
}

static void close_file(struct code_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
	file->is_elf = false;
}

static void open_file(struct code_file *file, const struct mmap2_record *mapping, pid_t tid,
		      u64 age_ns)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (is_vdso(file))
		file->fd = open(vdso_path(mapping->start), O_RDONLY | O_CLOEXEC);
	else
		file->fd = target_open_mapped(tid, mapping, &file->ours);
	if (file->fd < 0)
		return;

	file->seen = true;
	file->modified = modified_at(file->fd);
	if (is_jitdump(file))
		return;
	file->is_elf = read_id(file->fd, file->ours && !mapping_may_change(mapping), &file->id);
	/* The driver sends the code of such a file, which may be a JIT's whole heap. */
	if (!file->is_elf && !file->ours)
		close_file(file);
	/* It was written after it was mapped.  A random ID makes the report refuse it. */
	if (file->ours && file->inode && file->id.size && age_ns > CLOCK_SLACK_NS &&
	    ns_of(now) - file->modified < age_ns - CLOCK_SLACK_NS) {
		file->id = random_build_id(CONTENT_ID);
		close_file(file);
	}
}

static struct code_file *intern(struct code_files *files, struct code_file key)
{
	struct code_file **found = tfind(&key, &files->index, compare_files), *file;

	if (found)
		return *found;
	file = zalloc(sizeof(*file));
	*file = key;
	file->name = must(strdup(key.name));
	file->fd = -1;
	must(tsearch(file, &files->index, compare_files));
	*vector_push(&files->all) = file;
	return file;
}

/* The kernel may give the build ID with one mapping of a file and not with the next. */
static void alias_by_build_id(struct code_files *files, struct code_file *file)
{
	struct code_file key = { .name = file->name, .id = file->id };
	struct code_file *known = intern(files, key);

	/* Of two files with the same contents, only the newer can still be written to. */
	if (known->fd < 0 || has_private_id(file)) {
		close_file(known);
		known->fd = file->fd;
		known->ours = file->ours;
		known->seen = true;
		known->is_elf = file->is_elf;
		known->modified = file->modified;
		file->fd = -1;
	}
	close_file(file);
	file->id.size = 0;
	file->alias = known;
}

/* The driver sends all code that such a thread runs, which shows which files it needs. */
static bool has_other_root(pid_t tid)
{
	int root = target_open(tid, "/");
	bool other = root >= 0 && !fd_is_file(root, "/");

	if (root >= 0)
		close(root);
	return other;
}

/*
 * Returns the file of @mapping, which was made @age_ns ago, or NULL for anonymous memory.  It adds
 * the build ID, which the kernel reports only for a file whose first page is in memory.
 */
struct code_file *code_files_add(struct code_files *files, struct mmap2_record *mapping, pid_t tid,
				 u64 age_ns)
{
	struct code_file key = { .name = mapping->path }, *file;

	if (is_vdso(&key))
		key.inode = mapping->start >> 32 ? VDSO_64 : VDSO_32;
	else if (is_anonymous(key.name))
		return NULL;
	else if (mapping->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		key.id = mapping->build_id;
	else
		key.inode = mapping->inode ^ (u64)mapping->major << 52 ^ (u64)mapping->minor << 32 ^
			    mapping->generation << 20;

	file = intern(files, key);
	if (file->alias && was_overwritten(file->alias))
		*file = (struct code_file){ .name = file->name, .inode = file->inode, .fd = -1 };
	if (!file->seen)
		open_file(file, mapping, tid, age_ns);
	if (file->inode && file->id.size && !is_vdso(file))
		alias_by_build_id(files, file);
	file = file->alias ?: file;
	if (file->id.size)
		mapping->build_id = file->id;
	if (file->id.size && !has_private_id(file))
		mapping->header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
	if (is_jitdump(file))
		file->needed = files->has_feed;
	else if (!file->needed)
		file->needed = !files->has_feed || file->ours || is_vdso(file) ||
			       !has_other_root(tid);
	return file;
}

static void embed(struct sink *sink, enum saved_kind kind, const char *name,
		  const struct build_id *id, int fd)
{
	if (fd < 0 || !save_file(sink, kind, name, id, fd)) {
		const char *cause = strerror(errno);
		char *shown = printable(name);

		say("cannot save %s%s: %s; the report will need that file",
		    kind == SAVED_SYMBOLS ? "the symbols of " : "", shown, cause);
		free(shown);
	}
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* The files of a package share one dwz file. */
static void save_dwarf(const char *saved_name, const char *path, void *sink)
{
	static void *saved;
	int fd;

	if (tfind(saved_name, &saved, compare_names))
		return;
	must(tsearch(must(strdup(saved_name)), &saved, compare_names));
	fd = open(path, O_RDONLY | O_CLOEXEC);
	embed(sink, SAVED_FILE, saved_name, &(struct build_id){}, fd);
	close(fd);
}

static void save_symbols(struct sink *sink, const struct code_file *file)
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
			embed(sink, SAVED_SYMBOLS, file->name, &file->id, fd);
			close(fd);
		}
		source_each_dwarf_file(elf, save_dwarf, sink);
	}
	elf_file_close(elf);
	free(path);
}

static void cache_and_list(struct code_files *files, struct writer *writer,
			   const struct code_file *file, bool in_place)
{
	const char *name = is_vdso(file) && file->inode == VDSO_32 ? "[vdso32]" : file->name;
	/* A memfd's name can hold anything. */
	const char *folder = is_vdso(file) ? "/[vdso]" : in_place ? file->name : "/[saved]";
	bool as_usual = in_place || is_vdso(file);
	bool wanted = file->fd >= 0 && (as_usual ? files->use_cache : files->cache_all);
	bool cached = wanted &&
		      id_cache_add(&file->id, folder, is_vdso(file) ? "vdso" : "elf", file->fd);

	if (wanted && !cached && !as_usual) {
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

/* Puts into the recording each file that a report could not find by its name. */
void code_files_save(struct code_files *files, struct file_sink *output)
{
	struct sink *sink = &output->sink;

	vector_each(entry, &files->all) {
		struct code_file *file = *entry;
		bool in_place = file->ours && fd_is_file(file->fd, file->name);

		if (!file->needed)
			continue;
		if (was_overwritten(file))
			close_file(file);
		if (file->fd >= 0 && (files->bundle || !in_place || is_jitdump(file)))
			embed(sink, SAVED_FILE, file->name, &file->id, file->fd);
		if (file->is_elf && files->bundle)
			save_symbols(sink, file);
		if (file->id.size && !has_private_id(file))
			cache_and_list(files, &output->writer, file, in_place);
	}
}
