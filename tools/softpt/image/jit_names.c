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
/* This much of the code tells apart the functions that had one address in turn. */
#define TELLING_BYTES	64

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

struct jit_names {
	struct image *image;
	int pid;
	struct jit_names *parent;	/* names the code from before a fork */
	struct binary *dump;
	bool has_map, sorted;
	DECLARE_VECTOR(struct jit_symbol, symbols);
};

struct jit_names *jit_names_new(struct image *image, int pid, struct jit_names *parent)
{
	struct jit_names *names = zalloc(sizeof(*names));

	names->image = image;
	names->pid = pid;
	names->parent = parent;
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

static void read_map(struct jit_names *names)
{
	char *path = format(PERF_MAP, names->pid);
	struct contents file = open_list(names, path);

	free(path);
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
	names->has_map = true;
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

/* A runtime maps its jitdump just so that the file's name gets into the recording. */
void jit_names_use_dump(struct jit_names *names, struct binary *dump)
{
	struct jitdump_header header;
	struct jitdump_prefix prefix;
	struct contents file;

	if (names->dump == dump)
		return;
	names->dump = dump;
	file = open_list(names, dump->name);
	if (file.size < sizeof(header))
		return;
	memcpy(&header, file.bytes, sizeof(header));
	if (header.magic != JITDUMP_MAGIC)
		return;
	for (u64 at = header.size; at + sizeof(prefix) <= file.size; at += prefix.size) {
		memcpy(&prefix, file.bytes + at, sizeof(prefix));
		if (prefix.size < sizeof(prefix) || prefix.size > file.size - at)
			return;
		if (prefix.id == JIT_CODE_LOAD && prefix.size >= sizeof(struct jitdump_load))
			read_load(names, file.bytes + at, prefix.size);
		else if (prefix.id == JIT_CODE_MOVE && prefix.size >= sizeof(struct jitdump_move))
			read_move(names, file.bytes + at);
	}
}

static int compare_symbols(const void *a, const void *b)
{
	return compare_u64(((const struct jit_symbol *)a)->start,
			   ((const struct jit_symbol *)b)->start);
}

static void prepare(struct jit_names *names)
{
	u64 end = 0;

	if (!names->has_map)
		read_map(names);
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
static u64 likeness(const struct jit_symbol *symbol, u64 address, struct contents code)
{
	u64 skip = address - symbol->start, same = 0;
	u64 size = min_u64(min_u64(code.size, symbol->size - skip), TELLING_BYTES);

	while (symbol->code && same < size && symbol->code[skip + same] == code.bytes[same])
		same++;
	return same && same == size ? TELLING_BYTES : same;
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
			like = likeness(symbol, address, code);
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
