// SPDX-License-Identifier: GPL-2.0
/*
 * perf keeps what it has decoded by file offset, so bytes never change once they are saved.  It
 * reads an instruction that crosses the end of a mapping from that mapping's file, so each chunk
 * is saved with the first bytes of the next.
 */
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "chunks.h"
#include "id_cache.h"
#include "record/save.h"
#include "spaces.h"
#include "util/message.h"
#include "util/text.h"

#define CHUNK_SIZE	SOFTPT_CODE_SIZE
#define SAVED_SIZE	(CHUNK_SIZE + CHUNK_TAIL)
#define INT3		0xcc

struct saved_chunk {
	u64 hash, position;
};

static int compare_hashes(const void *a, const void *b)
{
	return compare_u64(((const struct saved_chunk *)a)->hash,
			   ((const struct saved_chunk *)b)->hash);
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

static bool read_back(const struct chunks *chunks, u8 *bytes, u64 position)
{
	return chunks->sink->ops->get_code(chunks->sink, position, bytes, SAVED_SIZE);
}

/* Returns the position of @bytes, which are stored once: forked processes send the same code. */
static u64 store(struct chunks *chunks, const u8 *bytes)
{
	struct saved_chunk key = { .hash = hash_bytes(bytes) };
	struct saved_chunk **found = tfind(&key, &chunks->index, compare_hashes);
	u8 old[SAVED_SIZE];

	if (found && read_back(chunks, old, (*found)->position) && !memcmp(old, bytes, SAVED_SIZE))
		return (*found)->position;
	if (!chunks->id.size)
		chunks->id = random_build_id(GENERATED_ID);
	key.position = chunks->sink->ops->put_code(chunks->sink, &chunks->id, bytes, SAVED_SIZE);
	*vector_push(&chunks->positions) = key.position;
	if (!found)
		must(tsearch(memcpy(zalloc(sizeof(key)), &key, sizeof(key)), &chunks->index,
			     compare_hashes));
	return key.position;
}

static const char *saved_path(const struct chunks *chunks)
{
	return chunks->sink->path ?: "//recording";
}

static void write_mapping(struct chunks *chunks, const struct chunk *chunk,
			  const struct sample_id *when)
{
	static union record record;
	const char *path = chunk->position ? saved_path(chunks) : WITHHELD_PATH;
	size_t room = ROUND_UP(strlen(path) + 1, 8);

	record.mmap2 = (struct mmap2_record){
		.header = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER,
			    sizeof(record.mmap2) + room + sizeof(*when) },
		.pid = when->pid,
		.tid = when->tid,
		.start = chunk->address,
		.size = CHUNK_SIZE,
		.offset = chunk->position,
		.prot = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};
	if (chunk->position) {
		record.header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		record.mmap2.build_id = chunks->id;
	}
	memset(record.mmap2.path, 0, room);
	memcpy(record.mmap2.path, path, strlen(path));
	memcpy(record.mmap2.path + room, when, sizeof(*when));
	sink_records(chunks->sink, &record, record.header.size);
}

/* Returns false, and leaves zeroes, unless we hold an ELF file that is mapped at @address. */
static bool read_file(const struct code_space *space, u8 *bytes, size_t size, u64 address)
{
	const struct mapping *mapping = mappings_find(&space->mappings, address, address + 1);

	memset(bytes, 0, size);
	return mapping && mapping->file && mapping->file->is_elf &&
	       pread(mapping->file->fd, bytes, size,
		     mapping->offset + address - mapping->start) >= 0;
}

static struct chunk *visible_chunk(const struct code_space *space, u64 address)
{
	struct chunk *chunk = spaces_chunk(space, address);

	return chunk && !chunk->hidden ? chunk : NULL;
}

/* @bytes has room for the tail. */
static void save_chunk(struct chunks *chunks, const struct code_space *space, struct chunk *chunk,
		      u8 *bytes, const struct sample_id *when)
{
	const struct chunk *next = visible_chunk(space, chunk->address + CHUNK_SIZE);

	if (next)
		memcpy(chunk->tail, next->head, CHUNK_TAIL);
	else
		read_file(space, chunk->tail, CHUNK_TAIL, chunk->address + CHUNK_SIZE);
	memcpy(chunk->head, bytes, CHUNK_TAIL);
	memcpy(bytes + CHUNK_SIZE, chunk->tail, CHUNK_TAIL);
	chunk->position = store(chunks, bytes);
	write_mapping(chunks, chunk, when);
}

/* A file that has the same bytes is better, for its symbols.  The driver cannot know that we do. */
static bool file_has(const struct chunks *chunks, const struct code_space *space,
		     const struct softpt_code *code)
{
	u8 bytes[CHUNK_SIZE];

	if (!read_file(space, bytes, CHUNK_SIZE, code->address))
		return false;
	for (size_t i = 0; i < CHUNK_SIZE && !code->withheld; i++)
		if (bytes[i] != code->bytes[i] && !(chunks->has_probes && code->bytes[i] == INT3))
			return false;
	return true;
}

static void note_generator(struct chunks *chunks, struct code_space *space)
{
	if (!space->generates)
		perf_maps_note(&chunks->perf_maps, space->pid);
	space->generates = true;
	perf_maps_deliver(&chunks->perf_maps, space->pid, chunks->sink);
}

/* Call this and chunks_map() in order of time. */
void chunks_add(struct chunks *chunks, const struct softpt_code *code, const struct sample_id *when)
{
	struct code_space *space = spaces_get(&chunks->spaces, code->pid);
	struct chunk *chunk = spaces_chunk(space, code->address), *before;
	struct code_file *file = spaces_file(space, code->address);
	u8 bytes[SAVED_SIZE];

	if (file)
		file->needed = true;
	if (!chunk && file_has(chunks, space, code))
		return;
	chunk = chunk ?: spaces_add_chunk(space, code->address);
	chunk->over = file;
	chunk->hidden = false;
	note_generator(chunks, space);

	if (code->withheld) {
		chunks->withheld[code->withheld == SOFTPT_CODE_DENIED ? SOFTPT_CODE_DENIED :
								       SOFTPT_CODE_UNREADABLE]++;
		chunk->position = 0;
		write_mapping(chunks, chunk, when);
		return;
	}
	save_chunk(chunks, space, chunk, memcpy(bytes, code->bytes, CHUNK_SIZE), when);
	before = visible_chunk(space, code->address - CHUNK_SIZE);
	if (before && before->position && memcmp(before->tail, chunk->head, CHUNK_TAIL) &&
	    read_back(chunks, bytes, before->position))
		save_chunk(chunks, space, before, bytes, when);
}

/*
 * Writes one of the kernel's mappings.  It reports a whole VMA at each mprotect(), which would
 * hide chunks that the driver does not send again.
 */
void chunks_map(struct chunks *chunks, const struct mmap2_record *mapping,
	       struct code_file *file)
{
	const struct sample_id *when = (void *)mapping + mapping->header.size - sizeof(*when);
	struct mapping range = { mapping->start, mapping->size, mapping->offset, .file = file };
	struct code_space *space = spaces_get(&chunks->spaces, mapping->pid);
	size_t first = spaces_first_chunk(space, range.start);
	size_t end = spaces_first_chunk(space, range.start + range.size);

	if (file && !file->is_elf)
		note_generator(chunks, space);
	if (first < end && spaces_has(space, &range))
		return;
	if (file && file->fd >= 0 && chunks->sink->ops->mapped_file)
		chunks->sink->ops->mapped_file(chunks->sink, mapping, file->fd);
	sink_records(chunks->sink, mapping, mapping->header.size);
	spaces_map(space, &range);
	for (size_t i = first; i < end; i++) {
		struct chunk *chunk = space->chunks.at[i];

		chunk->hidden = chunk->over != file;
		if (!chunk->hidden)
			write_mapping(chunks, chunk, when);
	}
}

/* A sparse file that has the code where the recording has it. */
static bool copy_code(int fd, void *context)
{
	struct chunks *chunks = context;
	u8 bytes[SAVED_SIZE];

	vector_each(position, &chunks->positions)
		if (!read_back(chunks, bytes, *position) ||
		    pwrite(fd, bytes, SAVED_SIZE, *position) != SAVED_SIZE)
			return false;
	return true;
}

/* With a copy in its build-ID cache, perf finds the code even after the recording has moved. */
void chunks_add_to_cache(struct chunks *chunks, struct writer *writer)
{
	if (chunks->id.size && id_cache_make(&chunks->id, "/[generated]", "elf", copy_code, chunks))
		writer_list_build_id(writer, saved_path(chunks), &chunks->id);
}

void chunks_finish(struct chunks *chunks)
{
	perf_maps_save(&chunks->perf_maps, chunks->sink);
	if (chunks->withheld[SOFTPT_CODE_UNREADABLE])
		say("%s of execute-only code cannot be saved, and will not decode",
		    bytes_text(chunks->withheld[SOFTPT_CODE_UNREADABLE] * CHUNK_SIZE).s);
	if (chunks->withheld[SOFTPT_CODE_DENIED])
		say("%s of code will not decode, as its process is not dumpable; record as root",
		    bytes_text(chunks->withheld[SOFTPT_CODE_DENIED] * CHUNK_SIZE).s);
}
