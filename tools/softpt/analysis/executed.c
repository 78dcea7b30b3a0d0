// SPDX-License-Identifier: GPL-2.0
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "elf/debuginfo.h"
#include "elf/vdso.h"
#include "executed.h"
#include "util/message.h"
#include "util/text.h"

#define MAX_NAMED 5

struct instructions {
	struct executed *at;
	size_t len, room;
};

static int compare_executed(const void *left, const void *right)
{
	const struct executed *a = left, *b = right;

	if (a->binary != b->binary)
		return strcmp(a->binary->name, b->binary->name) ?:
		       compare_u64((uintptr_t)a->binary, (uintptr_t)b->binary);
	/* Generated code can give one place to several functions in turn. */
	return compare_u64(a->offset, b->offset) ?:
	       compare_u64((uintptr_t)a->function, (uintptr_t)b->function);
}

static void add_block(struct instructions *instructions, const struct block *block)
{
	u64 offset = block->offset;

	for (int i = 0; i < block->instructions; offset += block->lengths[i++]) {
		bool last = i == block->instructions - 1;

		*vector_push(instructions) = (struct executed){
			block->binary, block->function, offset, block->runs, last ? block->taken : 0
		};
	}
}

/* Blocks overlap. */
static void merge_instructions(struct instructions *instructions)
{
	struct executed *kept = NULL;

	vector_sort(instructions, compare_executed);
	vector_each(next, instructions) {
		if (kept && !compare_executed(kept, next)) {
			kept->runs += next->runs;
			kept->taken += next->taken;
		} else {
			kept = kept ? kept + 1 : next;
			*kept = *next;
		}
	}
	instructions->len = kept ? kept - instructions->at + 1 : 0;
}

/* By name. */
struct executed_files executed_files(const struct image *image)
{
	struct instructions instructions = {};
	struct executed_files files = {};
	struct executed_file *file = NULL;

	for_each_block(block, &image->blocks)
		if (block->runs)
			add_block(&instructions, block);
	merge_instructions(&instructions);
	vector_each(next, &instructions) {
		if (!file || file->binary != next->binary) {
			file = vector_push(&files);
			*file = (struct executed_file){ .binary = next->binary, .at = next };
		}
		file->len++;
		file->runs += next->runs;
		files.runs += next->runs;
	}
	return files;
}

/* All zero if it never ran. */
struct executed executed_at(const struct executed_file *file, u64 offset)
{
	size_t low = 0, high = file->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (file->at[middle].offset == offset)
			return file->at[middle];
		if (file->at[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return (struct executed){};
}

static int heaviest_first(const void *a, const void *b)
{
	return compare_u64(((const struct executed_file *)b)->runs,
			   ((const struct executed_file *)a)->runs);
}

void say_what_has_no_lines(const struct executed_files *files)
{
	DECLARE_VECTOR(struct executed_file, bare) = {};
	char *names = NULL;
	u64 runs = 0;

	vector_each(file, files) {
		struct elf_file *elf = binary_file(file->binary);

		/* No build of the user's would give lines to the vDSO, or to generated code. */
		if (elf ? !source_available(elf) && !source_damaged(elf) &&
			  strcmp(file->binary->name, VDSO_NAME) : file->binary->kernel)
			*vector_push(&bare) = *file;
	}
	vector_sort(&bare, heaviest_first);
	vector_each(file, &bare) {
		char *name = printable(basename(file->binary->name)), *old = names;

		if (file - bare.at <= MAX_NAMED) {
			names = format("%s%s%s", old ?: "", old ? ", " : "",
				       file - bare.at < MAX_NAMED ? name : "...");
			free(old);
		}
		free(name);
		runs += file->runs;
	}
	if (names)
		say("no source lines for %s (%.1f%% of the instructions); %s%s", names,
		    100.0 * runs / files->runs,
		    bare.at->binary->kernel ? "--vmlinux=FILE gives those of the kernel's image" :
					      "build with -g, or install the debug packages",
		    debuginfo_servers_unused() ? "; SOFTPT_DEBUGINFOD=1 asks debuginfod" : "");
	free(names);
	free(bare.at);
}
