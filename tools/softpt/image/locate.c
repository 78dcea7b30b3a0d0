// SPDX-License-Identifier: GPL-2.0
/*
 * Like gdb, this tries the ends of a path in the current directory.  But a library's src/lib.rs
 * must not be taken for the user's, so it judges each way to replace a prefix by all the files that
 * have the prefix.
 */
#include <libgen.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "elf/paths.h"
#include "image.h"
#include "locate.h"

struct recorded {
	const char *path;
	u32 last_line;
	const char *found;
	char *real;	/* of @found */
};

/* Puts @root in the place of the first @len bytes of @example. */
struct move {
	const char *example, *root;
	size_t len, hits;
};

/* The source files of one binary. */
struct source_survey {
	struct binary *binary;
	void *by_path;
	DECLARE_VECTOR(struct recorded *, files);
	DECLARE_VECTOR(struct move, moves);
};

bool path_is_under(const char *path, const char *directory)
{
	size_t len = strlen(directory);

	return len && starts(path, directory) &&
	       (directory[len - 1] == '/' || path[len] == '/' || !path[len]);
}

bool is_of_distribution(const struct binary *binary)
{
	return starts(binary->name, "/usr/lib") || starts(binary->name, "/lib");
}

static bool is_regular(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode);
}

/* A struct recorded starts with the pointer that identifies it. */
static int compare_keys(const void *a, const void *b)
{
	return compare_u64((uintptr_t)*(void *const *)a, (uintptr_t)*(void *const *)b);
}

static void note_row(const struct source_row *row, void *context)
{
	struct source_survey *survey = context;
	struct recorded **file = must(tsearch(&row->at.file, &survey->by_path, compare_keys));

	if ((void *)*file == &row->at.file) {
		*file = zalloc(sizeof(**file));
		(*file)->path = row->at.file;
		*vector_push(&survey->files) = *file;
	}
	(*file)->last_line = max_u64((*file)->last_line, row->at.line);
}

/* Where @move puts @file, if there is a file that is long enough. */
static const char *try_move(const struct move *move, const struct recorded *file)
{
	char *path = format("%s/%s", move->root, file->path + move->len);
	FILE *text = is_regular(path) ? fopen(path, "re") : NULL;
	const char *found = NULL;
	u32 line = 1;

	for (int c; text && line < file->last_line && (c = getc_unlocked(text)) != EOF;)
		line += c == '\n';
	if (text && line >= file->last_line)
		found = source_path(NULL, path);
	if (text)
		fclose(text);
	free(path);
	return found;
}

static bool applies(const struct move *move, const struct recorded *file)
{
	return !file->found && (move->len ? !strncmp(file->path, move->example, move->len) :
					    *file->path != '/');
}

/* Keeps @move if it finds at least half of the files that it applies to. */
static void score_move(struct source_survey *survey, struct move move)
{
	size_t tries = 0;

	vector_each(known, &survey->moves)
		if (known->root == move.root && known->len == move.len &&
		    !strncmp(known->example, move.example, move.len))
			return;
	vector_each(file, &survey->files) {
		tries += applies(&move, *file);
		move.hits += applies(&move, *file) && try_move(&move, *file);
	}
	if (2 * move.hits < tries)
		move.hits = 0;
	*vector_push(&survey->moves) = move;
}

static void find_moves(struct source_survey *survey, const char *root)
{
	vector_each(entry, &survey->files) {
		const struct recorded *file = *entry;

		for (size_t len = 0; !file->found && file->path[len]; len++) {
			struct move move = { file->path, root, len, 0 };

			if ((len ? file->path[len - 1] == '/' : *file->path != '/') &&
			    try_move(&move, file))
				score_move(survey, move);
		}
	}
}

static void claim(struct source_survey *survey, struct recorded *file, const char *found)
{
	char *real = found ? realpath(found, NULL) : NULL;

	for (size_t i = 0; real && found != file->path && i < survey->files.len; i++) {
		if (!strcmp(survey->files.at[i]->real ?: "", real)) {
			free(real);
			return;
		}
	}
	file->found = real ? found : NULL;
	file->real = real;
}

/* The move that finds the most, and then the one that keeps the most of each path. */
static struct move *best_move(struct source_survey *survey)
{
	struct move *best = NULL;

	vector_each(move, &survey->moves)
		if (move->hits && (!best || (compare_u64(move->hits, best->hits) ?:
					     compare_u64(best->len, move->len)) > 0))
			best = move;
	return best;
}

static void survey_sources(struct source_survey *survey)
{
	source_each_row(binary_file(survey->binary), note_row, survey);
	vector_each(file, &survey->files)
		claim(survey, *file, is_regular((*file)->path) ? (*file)->path : NULL);
	vector_each(directory, &survey->binary->image->source_roots)
		find_moves(survey, *directory);
	find_moves(survey, ".");
	for (char *above = dirname(strdupa(survey->binary->name)); *above == '/' && above[1];
	     above = dirname(above))
		find_moves(survey, source_path(NULL, above));

	for (struct move *move; (move = best_move(survey)); move->hits = 0)
		vector_each(file, &survey->files)
			if (applies(move, *file))
				claim(survey, *file, try_move(move, *file));
	free(survey->moves.at);
}

/* @path is that of a source_line in @binary.  So is the result, or NULL if there is no file. */
const char *locate_source(struct binary *binary, const char *path)
{
	struct recorded **file;

	if (is_regular(path))
		return path;
	/* Its sources are not the user's, whatever they are called. */
	if (is_of_distribution(binary))
		return NULL;
	if (!binary->sources) {
		binary->sources = zalloc(sizeof(*binary->sources));
		binary->sources->binary = binary;
		survey_sources(binary->sources);
	}
	file = tfind(&path, &binary->sources->by_path, compare_keys);
	return file ? (*file)->found : NULL;
}
