// SPDX-License-Identifier: GPL-2.0
/*
 * perf keeps what it has decoded by file offset, so bytes never change once they are saved.  It
 * reads an instruction that crosses the end of a mapping from that mapping's file, so each tile
 * is saved with the first bytes of the next.
 */
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "id_cache.h"
#include "save.h"
#include "spaces.h"
#include "tiles.h"
#include "util/message.h"
#include "util/text.h"

#define TILE_SIZE	SOFTPT_CODE_SIZE
#define SAVED_SIZE	(TILE_SIZE + TILE_TAIL)
#define INT3		0xcc

struct saved_tile {
	u64 hash, position;
};

static int compare_hashes(const void *a, const void *b)
{
	return compare_u64(((const struct saved_tile *)a)->hash, ((const struct saved_tile *)b)->hash);
}

static u64 hash_bytes(const u8 *bytes)
{
	u64 hash = 0, word;

	for (size_t i = 0; i < SAVED_SIZE; i += sizeof(word)) {
		memcpy(&word, bytes + i, sizeof(word));
		hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15ULL;
	}
	return hash;
}

static bool read_back(const struct tiles *tiles, u8 *bytes, u64 position)
{
	return pread(tiles->writer->fd, bytes, SAVED_SIZE, position) == SAVED_SIZE;
}

/* Returns where the recording has @bytes.  Forked processes send the same ones. */
static u64 store(struct tiles *tiles, const u8 *bytes)
{
	struct saved_tile key = { .hash = hash_bytes(bytes) };
	struct saved_tile **found = tfind(&key, &tiles->index, compare_hashes);
	u8 old[SAVED_SIZE];

	if (found && read_back(tiles, old, (*found)->position) && !memcmp(old, bytes, SAVED_SIZE))
		return (*found)->position;
	if (!tiles->path) {
		tiles->id = invent_build_id(GENERATED_ID);
		tiles->path = realpath(tiles->writer->path, NULL) ?: must(strdup("//recording"));
	}
	key.position = save_code(tiles->writer, &tiles->id, bytes, SAVED_SIZE);
	*vector_push(&tiles->positions) = key.position;
	if (!found)
		must(tsearch(memcpy(zalloc(sizeof(key)), &key, sizeof(key)), &tiles->index,
			     compare_hashes));
	return key.position;
}

static void write_mapping(struct tiles *tiles, const struct tile *tile, const struct sample_id *when)
{
	static union record record;
	const char *path = tile->position ? tiles->path : WITHHELD_PATH;
	size_t room = ROUND_UP(strlen(path) + 1, 8);

	record.mmap2 = (struct mmap2_record){
		.header = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER,
			    sizeof(record.mmap2) + room + sizeof(*when) },
		.pid = when->pid,
		.tid = when->tid,
		.start = tile->address,
		.size = TILE_SIZE,
		.offset = tile->position,
		.prot = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};
	if (tile->position) {
		record.header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		record.mmap2.build_id = tiles->id;
	}
	memset(record.mmap2.path, 0, room);
	memcpy(record.mmap2.path, path, strlen(path));
	memcpy(record.mmap2.path + room, when, sizeof(*when));
	writer_append(tiles->writer, &record, record.header.size);
}

/* Returns false, and leaves zeroes, unless we hold an ELF file that is mapped at @address. */
static bool read_file(const struct code_space *space, u8 *bytes, size_t size, u64 address)
{
	struct region region = spaces_region(space, address);

	memset(bytes, 0, size);
	return region.file && region.file->is_elf &&
	       pread(region.file->fd, bytes, size, region.offset + address - region.start) >= 0;
}

static struct tile *visible_tile(const struct code_space *space, u64 address)
{
	struct tile *tile = spaces_tile(space, address);

	return tile && !tile->hidden ? tile : NULL;
}

/* @bytes has room for the tail. */
static void save_tile(struct tiles *tiles, const struct code_space *space, struct tile *tile,
		      u8 *bytes, const struct sample_id *when)
{
	const struct tile *next = visible_tile(space, tile->address + TILE_SIZE);

	if (next)
		memcpy(tile->tail, next->head, TILE_TAIL);
	else
		read_file(space, tile->tail, TILE_TAIL, tile->address + TILE_SIZE);
	memcpy(tile->head, bytes, TILE_TAIL);
	memcpy(bytes + TILE_SIZE, tile->tail, TILE_TAIL);
	tile->position = store(tiles, bytes);
	write_mapping(tiles, tile, when);
}

/* Then the file serves, and it has symbols.  The driver cannot know which files we have. */
static bool file_has(const struct tiles *tiles, const struct code_space *space,
		     const struct softpt_code *code)
{
	u8 bytes[TILE_SIZE];

	if (!read_file(space, bytes, TILE_SIZE, code->address))
		return false;
	for (size_t i = 0; i < TILE_SIZE && !code->withheld; i++)
		if (bytes[i] != code->bytes[i] && !(tiles->has_probes && code->bytes[i] == INT3))
			return false;
	return true;
}

static void note_generator(struct tiles *tiles, struct code_space *space)
{
	if (!space->generates)
		perf_maps_note(&tiles->sources->perf_maps, space->pid);
	space->generates = true;
}

/* Call this and tiles_map() in order of time. */
void tiles_add(struct tiles *tiles, const struct softpt_code *code, const struct sample_id *when)
{
	struct code_space *space = spaces_get(code->pid);
	struct tile *tile = spaces_tile(space, code->address), *before;
	struct source_file *file = spaces_region(space, code->address).file;
	u8 bytes[SAVED_SIZE];

	if (file)
		file->needed = true;
	if (!tile && file_has(tiles, space, code))
		return;
	tile = tile ?: spaces_add_tile(space, code->address);
	tile->over = file;
	tile->hidden = false;
	note_generator(tiles, space);

	if (code->withheld) {
		tiles->withheld[code->withheld == SOFTPT_CODE_DENIED ? SOFTPT_CODE_DENIED :
								       SOFTPT_CODE_UNREADABLE]++;
		tile->position = 0;
		write_mapping(tiles, tile, when);
		return;
	}
	save_tile(tiles, space, tile, memcpy(bytes, code->bytes, TILE_SIZE), when);
	before = visible_tile(space, code->address - TILE_SIZE);
	if (before && before->position && memcmp(before->tail, tile->head, TILE_TAIL) &&
	    read_back(tiles, bytes, before->position))
		save_tile(tiles, space, before, bytes, when);
}

/*
 * Writes one of the kernel's mappings.  It reports a whole VMA at each mprotect(), which would
 * hide tiles that the driver does not send again.
 */
void tiles_map(struct tiles *tiles, const struct mmap2_record *mapping,
	       struct source_file *file)
{
	const struct sample_id *when = (void *)mapping + mapping->header.size - sizeof(*when);
	struct region region = { mapping->start, mapping->start + mapping->size, mapping->offset, file };
	struct code_space *space = spaces_get(mapping->pid);
	size_t first = spaces_first_tile(space, region.start);
	size_t end = spaces_first_tile(space, region.end);

	if (file && !file->is_elf)
		note_generator(tiles, space);
	if (first < end && spaces_has(space, region))
		return;
	writer_append(tiles->writer, mapping, mapping->header.size);
	spaces_map(space, region);
	for (size_t i = first; i < end; i++) {
		struct tile *tile = space->tiles.at[i];

		tile->hidden = tile->over != file;
		if (!tile->hidden)
			write_mapping(tiles, tile, when);
	}
}

/* A sparse file that has the code where the recording has it. */
static bool copy_code(int fd, void *context)
{
	struct tiles *tiles = context;
	u8 bytes[SAVED_SIZE];

	vector_each(position, &tiles->positions)
		if (!read_back(tiles, bytes, *position) ||
		    pwrite(fd, bytes, SAVED_SIZE, *position) != SAVED_SIZE)
			return false;
	return true;
}

void tiles_finish(struct tiles *tiles)
{
	/* With that copy perf finds the code even after the recording has been moved. */
	if (tiles->path && tiles->sources->cache_all &&
	    id_cache_make(&tiles->id, "/[generated]", "elf", copy_code, tiles))
		writer_list_build_id(tiles->writer, tiles->path, &tiles->id);
	if (tiles->withheld[SOFTPT_CODE_UNREADABLE])
		say("%s of execute-only code cannot be saved, and will not decode",
		    bytes_text(tiles->withheld[SOFTPT_CODE_UNREADABLE] * TILE_SIZE).s);
	if (tiles->withheld[SOFTPT_CODE_DENIED])
		say("%s of code will not decode, as its process is not dumpable; record as root",
		    bytes_text(tiles->withheld[SOFTPT_CODE_DENIED] * TILE_SIZE).s);
}
