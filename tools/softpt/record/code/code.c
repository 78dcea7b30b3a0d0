// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

#include "code.h"
#include "elf/maps.h"
#include "elf/symbols.h"
#include "spaces.h"
#include "record/target.h"
#include "util/message.h"

/* Only what is in the pipe takes memory.  Without root, the kernel allows 1 MiB by default. */
#define PIPE_SIZE	(16 * MIB)
#define BATCH		64

/* Call this before the events are opened, as they take the pipe. */
void code_open(struct code *code, struct events *events, struct sink *sink,
	       const struct record_clock *clock, const struct settings *settings)
{
	int ends[2];

	code->chunks.sink = sink;
	code->conv = clock_conversion(clock);
	code->files.has_feed = !settings->no_code;
	code->chunks.has_probes = settings->trigger;
	code->pipe = -1;
	if (settings->no_code)
		return;
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		die("cannot make a pipe: %m");
	for (int size = PIPE_SIZE; size > PIPE_BUF && fcntl(ends[0], F_SETPIPE_SZ, size) < 0;)
		size /= 2;
	code->pipe = ends[0];
	events->config |= SOFTPT_CODE;
	events->code_fd = ends[1];
}

static void *copy_of(const void *bytes, size_t size)
{
	return memcpy(must(malloc(size)), bytes, size);
}

static void enqueue(struct code *code, struct code_event event)
{
	event.serial = code->serial++;
	*vector_push(&code->queue) = event;
}

/* Returns whether there may be more. */
static bool read_pipe(struct code *code, u64 earliest)
{
	static struct softpt_code batch[BATCH];
	ssize_t size = read(code->pipe, batch, sizeof(batch));

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*batch); i++) {
		const struct softpt_code *sent = &batch[i];
		/* The code did not run before it was in the pipe, and perf wants records in order. */
		u64 time = max_u64(tsc_to_ns(&code->conv, sent->tsc), earliest);

		code->delays += sent->delays;
		enqueue(code, (struct code_event){
			.when = { sent->pid, sent->tid, time, .id = code->chunks.sink->event_id },
			.sent = copy_of(sent, sizeof(*sent)),
		});
	}
	return size == sizeof(batch) && tsc_to_ns(&code->conv, batch[BATCH - 1].tsc) <= code->horizon;
}

/* Call this after noting each AUX head and before reading records, so that no trace lacks code. */
void code_begin_round(struct code *code)
{
	u64 earliest = code->horizon;

	code->horizon = tsc_to_ns(&code->conv, __rdtsc());
	_mm_lfence();
	while (code->pipe >= 0 && read_pipe(code, earliest))
		;
}

static u64 age_of(const struct code *code, const struct sample_id *when)
{
	u64 now = tsc_to_ns(&code->conv, __rdtsc());

	return now - min_u64(now, when->time);
}

/* Sees each of the kernel's records.  Returns true for one that it will write itself. */
bool code_take(struct code *code, union record *record)
{
	const struct sample_id *when = (void *)record + record->header.size - sizeof(*when);
	struct code_file *file = NULL;
	u32 type = record->header.type;

	/* Open the file at once, while /proc may still have the process. */
	if (type == PERF_RECORD_MMAP2)
		file = code_files_add(&code->files, &record->mmap2, when->tid, age_of(code, when));
	else if (type != PERF_RECORD_COMM && type != PERF_RECORD_FORK && type != PERF_RECORD_EXIT)
		return false;
	enqueue(code, (struct code_event){
		.when = *when,
		.record = copy_of(record, record->header.size),
		.file = file,
	});
	return type == PERF_RECORD_MMAP2;
}

static int compare_events(const void *left, const void *right)
{
	const struct code_event *a = left, *b = right;

	return compare_u64(a->when.time, b->when.time) ?: compare_u64(a->serial, b->serial);
}

/* Before the round's trace is written.  Returns whether anything was due. */
bool code_end_round(struct code *code)
{
	size_t kept = 0, before = code->queue.len;

	vector_sort(&code->queue, compare_events);
	vector_each(event, &code->queue) {
		if (event->when.time > code->horizon) {
			code->queue.at[kept++] = *event;
			continue;
		}
		if (event->sent)
			chunks_add(&code->chunks, event->sent, &event->when);
		else if (event->record->header.type == PERF_RECORD_MMAP2)
			chunks_map(&code->chunks, &event->record->mmap2, event->file);
		else
			spaces_follow(&code->chunks.spaces, event->record);
		free(event->sent);
		free(event->record);
	}
	code->queue.len = kept;
	return kept < before;
}

/* NULL unless a file's mapping ends at @address.  For one thread, addresses must ascend. */
static const struct code_mapping *file_ending_at(pid_t tid, u64 address)
{
	static struct code_mapping mapping;
	static FILE *maps;
	static pid_t owner;

	if (owner != tid) {
		if (maps)
			fclose(maps);
		maps = maps_open(tid);
		owner = tid;
		mapping.end = 0;
	}
	while (maps && mapping.end < address && maps_next_of_any_kind(maps, &mapping))
		;
	return mapping.end == address && mapping.inode ? &mapping : NULL;
}

/* Whether the file of @mapping is an ELF file that loads something from there. */
static bool is_loadable(const struct mmap2_record *mapping, pid_t tid)
{
	bool ours, loadable;
	int fd = target_open_mapped(tid, mapping, &ours);
	char *path = target_fd_path(fd);
	struct elf_file *elf = elf_file_open(path);
	u64 address;

	loadable = elf && elf_file_address(elf, mapping->offset, &address);
	elf_file_close(elf);
	free(path);
	if (fd >= 0)
		close(fd);
	return loadable;
}

/*
 * Anonymous code right behind a part of an ELF file may be a copy of the text that was mapped there
 * before.  So map that text first; the report names code by it only where the bytes are the same.
 */
static void describe_covered(struct code *code, const struct mmap2_record *anonymous, pid_t tid)
{
	static union record record;
	struct mmap2_record *text = &record.mmap2;
	const struct code_mapping *before = file_ending_at(tid, anonymous->start);
	size_t room;

	if (!before)
		return;
	room = ROUND_UP(strlen(before->path) + 1, 8) + sizeof(struct sample_id);
	*text = *anonymous;
	text->header.size = sizeof(*text) + room;
	text->offset = before->offset + before->end - before->start;
	text->major = before->major;
	text->minor = before->minor;
	text->inode = before->inode;
	memset(text->path, 0, room);
	memcpy(text->path, before->path, strlen(before->path));
	if (is_loadable(text, tid))
		chunks_map(&code->chunks, text, code_files_add(&code->files, text, tid, 0));
}

/*
 * Notes a mapping that a process had before we attached.  This is quick, so that tracing can start
 * before code_write_existing() waits for the disk.
 */
void code_add_existing(struct code *code, const struct mmap2_record *mapping, pid_t tid)
{
	*vector_push(&code->existing) =
		(struct existing_mapping){ copy_of(mapping, mapping->header.size), tid };
}

/* Call this before the next round. */
void code_write_existing(struct code *code)
{
	vector_each(old, &code->existing) {
		struct code_file *file = code_files_add(&code->files, old->mapping, old->tid, 0);

		if (!file)
			describe_covered(code, old->mapping, old->tid);
		chunks_map(&code->chunks, old->mapping, file);
		free(old->mapping);
	}
	code->existing.len = 0;
}

/* Call this after the last round. */
void code_finish(struct code *code)
{
	code->horizon = ~0ULL;
	code_end_round(code);
	chunks_finish(&code->chunks);
}

/* After code_finish(), if the sink is a file: adds what a later report cannot find elsewhere. */
void code_save(struct code *code, struct file_sink *output)
{
	code_files_save(&code->files, output);
	if (code->files.cache_all)
		chunks_add_to_cache(&code->chunks, &output->writer);
}
