// SPDX-License-Identifier: GPL-2.0
/* The formats are in perf's Documentation/jit-interface.txt and jitdump-specification.txt. */
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/stat.h>

#include "jit_names.h"
#include "util/message.h"
#include "util/text.h"

#define JITDUMP_MAGIC	0x4a695444
#define JIT_CODE_LOAD	0
#define JIT_CODE_MOVE	1
#define MAX_NAME	1024
/* The traced program chooses the size of its lists, and a sparse file costs it nothing. */
#define MAX_READ	(256 * MIB)
/* This much of the code tells apart the functions that had one address in turn. */
#define COMPARED_BYTES	64

struct jitdump_header {
	u32 magic, version, size;
};

struct jitdump_prefix {
	u32 id, size;
	u64 time;
};

/* Followed by the name and the code. */
struct jitdump_load {
	struct jitdump_prefix prefix;
	u32 pid, tid;
	u64 vma, start, size, index;
};

struct jitdump_move {
	struct jitdump_prefix prefix;
	u32 pid, tid;
	u64 vma, old_start, start, size, index;
};

struct jit_symbol {
	u64 start, size;
	u64 latest_end;		/* of this one and those before it */
	const char *name;
	size_t name_len;
	const u8 *code;		/* NULL in a map */
	u64 index;		/* by which a jitdump refers to it */
	size_t order;		/* in which they were written */
};

/* A perf map or a jitdump.  Live, it is read again as it grows. */
struct list {
	char *path;		/* NULL if there is none */
	int fd;			/* live, once the recorder has found it; otherwise -1 */
	u64 parsed;		/* bytes */
};

struct jit_names {
	struct image *image;
	struct jit_names *parent;	/* names the code from before a fork */
	int users;
	struct list map, dump;
	bool read, sorted;
	u64 round;			/* of the image, when the lists were last read */
	DECLARE_VECTOR(struct jit_symbol, symbols);
	DECLARE_VECTOR(void *, buffers);	/* that symbols point into */
};

/* @names may be NULL, here and in the next. */
struct jit_names *jit_names_get(struct jit_names *names)
{
	if (names)
		names->users++;
	return names;
}

static void close_list(struct list *list)
{
	free(list->path);
	if (list->fd >= 0)
		close(list->fd);
}

void jit_names_put(struct jit_names *names)
{
	if (!names || --names->users)
		return;
	jit_names_put(names->parent);
	close_list(&names->map);
	close_list(&names->dump);
	vector_each(buffer, &names->buffers)
		free(*buffer);
	free(names->buffers.at);
	free(names->symbols.at);
	free(names);
}

struct jit_names *jit_names_new(struct image *image, int pid, struct jit_names *parent)
{
	struct jit_names *names = zalloc(sizeof(*names));

	*names = (struct jit_names){
		.image = image,
		.parent = jit_names_get(parent),
		.users = 1,
		.map = { .path = format(PERF_MAP, pid), .fd = -1 },
		.dump.fd = -1,
	};
	return names;
}

static void add(struct jit_names *names, struct jit_symbol symbol)
{
	symbol.order = names->symbols.len;
	if (symbol.start + symbol.size > symbol.start && symbol.name_len)
		*vector_push(&names->symbols) = symbol;
	names->sorted = false;
}

/* The recording's copy, or else the file itself, which anyone could have put in /tmp. */
static struct contents open_list(struct jit_names *names, const char *path)
{
	struct contents list = {};
	struct stat status;
	int fd;

	if (saved_contents(&names->image->saved, path, &list))
		return list;
	fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return list;
	if (!fstat(fd, &status) && (!status.st_uid || status.st_uid == geteuid())) {
		list = fd_contents(fd);
	} else {
		char *shown = printable(path);

		say("%s is another user's, so its names are not used; chown it if you trust it",
		    shown);
		free(shown);
	}
	close(fd);
	return list;
}

/* What @list has that has not been parsed. */
static struct contents read_list(struct jit_names *names, struct list *list)
{
	struct stat status;
	ssize_t size;
	u8 *bytes;

	if (!list->path)
		return (struct contents){};
	if (!names->image->live)
		return open_list(names, list->path);
	if (list->fd < 0)
		list->fd = saved_take_growing(&names->image->saved, list->path);
	if (fstat(list->fd, &status) || (u64)status.st_size <= list->parsed)
		return (struct contents){};
	size = min_u64(status.st_size - list->parsed, MAX_READ);
	bytes = zalloc(size);
	*vector_push(&names->buffers) = bytes;
	size = pread(list->fd, bytes, size, list->parsed);
	return (struct contents){ bytes, size < 0 ? 0 : size };
}

static void read_map(struct jit_names *names)
{
	struct contents file = read_list(names, &names->map);

	/* The last line may be half written. */
	while (names->image->live && file.size && file.bytes[file.size - 1] != '\n')
		file.size--;
	if (!file.size && file.bytes && names->image->live)
		free(names->buffers.at[--names->buffers.len]);
	names->map.parsed += file.size;
	for (u64 at = 0, len; at < file.size; at += len + 1) {
		const char *line = (const char *)file.bytes + at;
		const char *end = memchr(line, '\n', file.size - at);
		struct jit_symbol symbol = {};
		char numbers[64] = "";
		int used = 0;

		len = end ? (u64)(end - line) : file.size - at;
		memcpy(numbers, line, min_u64(len, sizeof(numbers) - 1));
		if (sscanf(numbers, "%llx %llx %n", &symbol.start, &symbol.size, &used) != 2 || !used)
			continue;
		symbol.name = line + used;
		symbol.name_len = strnlen(symbol.name, len - used);
		add(names, symbol);
	}
}

static void read_load(struct jit_names *names, const u8 *bytes, u64 size)
{
	const char *name = (const char *)bytes + sizeof(struct jitdump_load);
	struct jitdump_load load;
	size_t len;

	memcpy(&load, bytes, sizeof(load));
	size -= sizeof(load);
	len = strnlen(name, size);
	add(names, (struct jit_symbol){
		.start = load.start,
		.size = load.size,
		.name = name,
		.name_len = len,
		.code = load.size < size - len ? (const u8 *)name + len + 1 : NULL,
		.index = load.index,
	});
}

static void read_move(struct jit_names *names, const u8 *bytes)
{
	struct jitdump_move move;

	memcpy(&move, bytes, sizeof(move));
	for (size_t i = names->symbols.len; i--;) {
		struct jit_symbol symbol = names->symbols.at[i];

		if (symbol.index == move.index && symbol.start == move.old_start) {
			symbol.start = move.start;
			add(names, symbol);
			return;
		}
	}
}

bool is_jitdump(const struct binary *binary)
{
	return !fnmatch(JITDUMP_PATTERN, binary->name, 0);
}

/* Returns how many bytes made whole records. */
static u64 parse_dump(struct jit_names *names, struct contents file, bool has_header)
{
	struct jitdump_header header = {};
	struct jitdump_prefix prefix;
	u64 at;

	if (has_header && file.size >= sizeof(header))
		memcpy(&header, file.bytes, sizeof(header));
	if (has_header && header.magic != JITDUMP_MAGIC)
		return 0;
	for (at = header.size; at + sizeof(prefix) <= file.size; at += prefix.size) {
		memcpy(&prefix, file.bytes + at, sizeof(prefix));
		if (prefix.size < sizeof(prefix) || prefix.size > file.size - at)
			break;
		if (prefix.id == JIT_CODE_LOAD && prefix.size >= sizeof(struct jitdump_load))
			read_load(names, file.bytes + at, prefix.size);
		else if (prefix.id == JIT_CODE_MOVE && prefix.size >= sizeof(struct jitdump_move))
			read_move(names, file.bytes + at);
	}
	return at;
}

static void read_dump(struct jit_names *names)
{
	struct list *dump = &names->dump;
	struct contents file = read_list(names, dump);
	u64 used = parse_dump(names, file, !dump->parsed);

	dump->parsed += used;
	if (!used && file.bytes && names->image->live)
		free(names->buffers.at[--names->buffers.len]);
}

/* A runtime maps its jitdump just so that the file's name gets into the recording. */
void jit_names_use_dump(struct jit_names *names, struct binary *dump)
{
	if (names->dump.path && !strcmp(names->dump.path, dump->name))
		return;
	close_list(&names->dump);
	names->dump = (struct list){ .path = must(strdup(dump->name)), .fd = -1 };
	read_dump(names);
}

static int compare_symbols(const void *a, const void *b)
{
	return compare_u64(((const struct jit_symbol *)a)->start,
			   ((const struct jit_symbol *)b)->start);
}

static void prepare(struct jit_names *names)
{
	u64 end = 0;

	/* A runtime names its code before it runs it, so once in each round is enough. */
	if (names->image->live && names->round != names->image->round)
		read_dump(names);
	if (!names->read || names->round != names->image->round)
		read_map(names);
	names->read = true;
	names->round = names->image->round;
	if (names->sorted)
		return;
	vector_sort(&names->symbols, compare_symbols);
	vector_each(symbol, &names->symbols) {
		end = max_u64(end, symbol->start + symbol->size);
		symbol->latest_end = end;
	}
	names->sorted = true;
}

/* How many symbols start at @address or before. */
static size_t count_up_to(const struct jit_names *names, u64 address)
{
	size_t low = 0, high = names->symbols.len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (names->symbols.at[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A jitdump's times are of another clock than the trace's, but it has the code to compare. */
static u64 matching_bytes(const struct jit_symbol *symbol, u64 address, struct contents code)
{
	u64 skip = address - symbol->start, same = 0;
	u64 size = min_u64(min_u64(code.size, symbol->size - skip), COMPARED_BYTES);

	while (symbol->code && same < size && symbol->code[skip + same] == code.bytes[same])
		same++;
	return same && same == size ? COMPARED_BYTES : same;
}

/* Names @place, where @code is, if it can.  Lowers @reach to where another name may begin. */
bool jit_names_find(struct jit_names *names, struct place *place, struct contents code, u64 *reach)
{
	struct functions *functions = names->image->functions;
	const struct jit_symbol *best = NULL;
	u64 address = place->address, best_likeness = 0;

	for (; names && !best; names = names->parent) {
		size_t i;

		prepare(names);
		i = count_up_to(names, address);
		if (i < names->symbols.len)
			*reach = min_u64(*reach, names->symbols.at[i].start - address);
		while (i-- && names->symbols.at[i].latest_end > address) {
			const struct jit_symbol *symbol = &names->symbols.at[i];
			u64 like;

			if (address - symbol->start >= symbol->size)
				continue;
			like = matching_bytes(symbol, address, code);
			if (!best || (compare_u64(like, best_likeness) ?:
				      compare_u64(symbol->order, best->order)) > 0) {
				best = symbol;
				best_likeness = like;
			}
		}
	}
	if (!best)
		return false;
	*reach = min_u64(*reach, best->start + best->size - address);
	place->function = function_named(functions, best->name, min_u64(best->name_len, MAX_NAME));
	place->entry = address == best->start;
	return true;
}
