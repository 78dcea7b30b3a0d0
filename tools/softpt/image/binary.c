// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "elf/symbols.h"
#include "elf/vdso.h"
#include "image.h"
#include "util/alloc.h"
#include "util/file.h"

#define CODE_FIX "'softpt record' saves it, unless given --no-code"

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct binary *)a)->name, ((const struct binary *)b)->name);
}

static int compare_ids(const struct build_id *a, const struct build_id *b)
{
	return a->size - b->size ?: memcmp(a->bytes, b->bytes, a->size);
}

static int compare_binaries(const void *left, const void *right)
{
	const struct binary *a = left, *b = right;

	return compare_names(a, b) ?: compare_ids(&a->build_id, &b->build_id) ?: a->low - b->low;
}

static struct binary *intern(struct binary *key, void **tree,
			     int (*compare)(const void *, const void *))
{
	struct binary **found, *binary;

	key->build_id.size = min_u64(key->build_id.size, BUILD_ID_MAX);
	found = tfind(key, tree, compare);
	if (found)
		return *found;
	binary = zalloc(sizeof(*binary));
	*binary = *key;
	binary->name = must(strdup(key->name));
	must(tsearch(binary, tree, compare));
	if (tree == &key->image->mapped)
		*vector_push(&key->image->binaries) = binary;
	return binary;
}

/* The build ID for mappings of @name that carry none. */
void binary_expect(struct image *image, const char *name, const struct build_id *id)
{
	intern(&(struct binary){ .image = image, .name = (char *)name, .build_id = *id },
	       &image->expected, compare_names);
}

/* Its size is 0 if the recording lists none. */
struct build_id binary_expected(const struct image *image, const char *name)
{
	struct binary **listed = tfind(&(struct binary){ .name = (char *)name }, &image->expected,
				       compare_names);

	return listed ? (*listed)->build_id : (struct build_id){};
}

struct binary *binary_mapped(struct image *image, const struct mmap2_record *mapping)
{
	struct binary key = { .image = image, .name = (char *)mapping->path };
	struct binary **listed = tfind(&key, &image->expected, compare_names);
	struct binary *binary;

	key.low = !strcmp(key.name, VDSO_NAME) && !(mapping->start >> 32);
	if (mapping->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID ||
	    build_id_starts(&mapping->build_id, CONTENT_ID))
		key.build_id = mapping->build_id;
	else if (listed && !key.low)
		key.build_id = (*listed)->build_id;
	key.generated = build_id_starts(&key.build_id, GENERATED_ID);
	binary = intern(&key, &image->mapped, compare_binaries);
	binary->writable |= mapping_may_change(mapping);
	return binary;
}

static bool is_newer(const struct stat *status, struct timespec time)
{
	return (status->st_mtim.tv_sec - time.tv_sec ?:
		status->st_mtim.tv_nsec - time.tv_nsec) > 0;
}

/* Why @path cannot stand for @binary, or NULL. */
static char *why_unusable(const struct binary *binary, const char *path)
{
	bool vdso = !strcmp(binary->name, VDSO_NAME), is_elf, changed;
	struct elf_file *file = elf_file_open(path);
	struct build_id id = file ? file->build_id : (struct build_id){};
	struct stat status;

	if (!file && errno == ENOENT && !vdso)
		return format("is missing; put it back, or record again");
	if (!file && errno != ENOEXEC)
		return format("cannot be read: %m");
	is_elf = file;
	elf_file_close(file);
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return format("is not a regular file");
	if (build_id_starts(&binary->build_id, CONTENT_ID) && !content_id(path, &id))
		return format("cannot be read: %m");
	if (!is_elf && !binary->build_id.size && binary->writable)
		return format("may have changed while it ran; " CODE_FIX);

	if (binary->build_id.size)
		changed = compare_ids(&binary->build_id, &id);
	else
		changed = !vdso && !binary->held_path &&
			  is_newer(&status, binary->image->recorded);
	if (!changed)
		return NULL;
	if (vdso)
		return format("is another kernel's; report on the kernel that recorded");
	return format("has changed since the recording; put the old one back, or record again");
}

static bool try_path(struct binary *binary, const char *path)
{
	char *problem = why_unusable(binary, path);

	if (!problem)
		binary->path = must(strdup(path));
	if (problem && binary->problem) {
		free(problem);
	} else {
		free(binary->problem);
		binary->problem = problem;
	}
	return binary->path;
}

/* Recorders and "perf buildid-cache" keep copies.  One with an ID of ours cannot be checked. */
static void try_perf_cache(struct binary *binary, const char *file)
{
	char *path = build_id_path(build_id_cache() ?: "", &binary->build_id, file);
	struct stat status;

	if (!binary->generated && !build_id_starts(&binary->build_id, INVENTED_ID))
		try_path(binary, path);
	else if (!stat(path, &status) && S_ISREG(status.st_mode))
		binary->path = must(strdup(path));
	free(path);
}

bool binary_locate(struct binary *binary)
{
	struct saved_files *saved = &binary->image->saved;
	const char *name = binary->name;
	bool vdso = !strcmp(name, VDSO_NAME);

	if (binary->path || binary->problem)
		return binary->path;
	binary->path = saved_path(saved, binary->generated ? SAVED_CODE : SAVED_FILE, name,
				  &binary->build_id);
	binary->debug_path = saved_path(saved, SAVED_SYMBOLS, name, &binary->build_id);
	if (binary->path || (binary->held_path && try_path(binary, binary->held_path)))
		return true;
	if (binary->problem)
		return false;

	if (binary->generated)
		binary->problem = format("held generated code that this file lacks; report on that one");
	else if (!strcmp(name, WITHHELD_PATH))
		binary->problem = format("is execute-only code, or that of an undumpable process");
	else if (!vdso && (name[0] != '/' || name[1] == '/'))
		binary->problem = format("holds code that is in no file, such as a JIT's; %s",
					 CODE_FIX);
	else
		try_path(binary, vdso ? vdso_path(binary->low ? 0 : ~0ULL) : name);
	if (!binary->path && binary->build_id.size)
		try_perf_cache(binary, vdso ? "/vdso" : "/elf");
	if (binary->path) {
		free(binary->problem);
		binary->problem = NULL;
	}
	return binary->path;
}

struct contents binary_contents(struct binary *binary)
{
	if (!binary->loaded && binary_locate(binary))
		binary->contents = file_contents(binary->path);
	binary->loaded = true;
	return binary->contents;
}

/* Its file has grown. */
void binary_unload(struct binary *binary)
{
	if (binary->contents.size)
		munmap((void *)binary->contents.bytes, binary->contents.size);
	binary->contents = (struct contents){};
	binary->loaded = false;
}

/* Text that is the same for two binaries if their code is, wherever they were. */
const char *binary_build(struct binary *binary)
{
	if (!binary->build)
		binary->build = binary->build_id.size ? build_id_text(&binary->build_id) :
							binary->name;
	return binary->build;
}

static void add_unnamed(struct binary *binary, u64 offset, bool entry)
{
	char *name = format("%s+0x%llx", basename(binary->name), offset);
	struct function *function = function_named(binary->image->functions, name, strlen(name));

	function->unnamed = true;
	*vector_push(&binary->parts) =
		(struct part){ .offset = offset, .function = function, .entry = entry };
	free(name);
}

static void add_named(struct binary *binary, const struct symbol *symbol)
{
	const char *name = symbol->name;
	bool cold;
	size_t len = symbol_stem(name, &cold);

	*vector_push(&binary->parts) = (struct part){
		.offset = symbol->offset,
		.function = function_named(binary->image->functions, name, len),
		.entry = !cold,
	};
}

static void add_alias(struct binary *binary, const struct symbol *symbol)
{
	struct part *part = &binary->parts.at[binary->parts.len - 1];
	struct alias *alias;

	if (part->offset != symbol->offset || !symbol->name)
		return;
	alias = zalloc(sizeof(*alias));
	alias->function = function_named(binary->image->functions, symbol->name, SIZE_MAX);
	alias->next = part->aliases;
	part->aliases = alias;
}

static char *saved_dwarf(void *saved, const char *name)
{
	return saved_path(saved, SAVED_FILE, name, &(struct build_id){});
}

/* NULL if the binary has no ELF file.  The caller closes it. */
struct elf_file *binary_open(const struct binary *binary)
{
	struct elf_file *file = binary->path ? elf_file_open(binary->path) : NULL;

	/* It has been overwritten in place since binary_locate(). */
	if (file && binary->held_path && file->build_id.size &&
	    !build_id_equal(&file->build_id, &binary->build_id)) {
		elf_file_close(file);
		return NULL;
	}
	if (file) {
		file->name = binary->name;
		file->debug_path = binary->debug_path;
		file->saved_path = saved_dwarf;
		file->saved = &binary->image->saved;
	}
	return file;
}

/* As binary_open(), but it stays open. */
struct elf_file *binary_file(struct binary *binary)
{
	if (!binary->file)
		binary->file = binary_open(binary);
	return binary->file;
}

static void read_parts(struct binary *binary)
{
	struct function *stub = function_named(binary->image->functions, STUB_NAME, SIZE_MAX);
	struct elf_file *file = binary_open(binary);
	u64 end = 0;
	bool sized = true;

	if (file) {
		elf_file_read_symbols(file);
		vector_each(symbol, &file->symbols) {
			if (symbol->offset < end) {
				add_alias(binary, symbol);
				continue;
			}
			/* Less than this between two functions is alignment. */
			if (!binary->parts.len || (sized && symbol->offset - end >= 64))
				add_unnamed(binary, end, false);
			if (symbol->stub)
				*vector_push(&binary->parts) = (struct part){
					.offset = symbol->offset,
					.function = stub,
					.entry = true,
				};
			else if (symbol->name)
				add_named(binary, symbol);
			else
				add_unnamed(binary, symbol->offset, true);
			sized = symbol->size;
			end = symbol->offset + (symbol->size ?: 1);
		}
		elf_file_close(file);
	}
	if (sized)
		add_unnamed(binary, end, false);
}

/* The kernel has so many symbols that only those that are asked for get a function. */
static void name_kernel_part(struct binary *binary, struct part *part)
{
	bool cold;
	size_t len = symbol_stem(part->symbol, &cold);

	part->function = function_in_kernel(binary->image->functions, part->symbol, len);
	part->entry = !cold;
}

struct part *binary_part(struct binary *binary, u64 offset)
{
	size_t low = 0, high;

	if (!binary->parts.len)
		read_parts(binary);
	for (high = binary->parts.len; high - low > 1;) {
		size_t middle = (low + high) / 2;

		if (binary->parts.at[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	if (!binary->parts.at[low].function)
		name_kernel_part(binary, &binary->parts.at[low]);
	return &binary->parts.at[low];
}

/* As eh_frame_landing_pad(). */
s64 binary_landing_pad(struct binary *binary, u64 call_offset)
{
	if (!binary->eh_frame.elf && binary_file(binary))
		binary->eh_frame = eh_frame_table(binary->file->elf);
	return binary->eh_frame.count ? eh_frame_landing_pad(&binary->eh_frame, call_offset) : 0;
}

/* The line and the inlined calls at @offset.  Both are zero if the binary does not tell. */
struct source binary_source(struct binary *binary, u64 offset)
{
	if (!binary_file(binary))
		return (struct source){ .end = ~0ULL };
	return source_at(binary->file, offset);
}
