// SPDX-License-Identifier: GPL-2.0
/* Coverage, as a tracefile for lcov's genhtml. */
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/coverage.h"
#include "elf/paths.h"
#include "image/locate.h"
#include "image/ownership.h"
#include "output.h"
#include "util/message.h"
#include "util/text.h"

#define FILTERED "the recording has filters, and code outside them counts as never run"

struct sums {
	u64 found, hit;
};

/* A source file of one binary. */
struct choice {
	struct binary *binary;
	const char *path, *listed_as;
};

/* A source file on this machine, which binaries may reach by different paths. */
struct local_file {
	char *real;
	const char *listed_as;
};

static DECLARE_VECTOR(const char *, directories);
static DECLARE_VECTOR(const char *, roots);
static void *choices, *local_files, *foreign_files;
static const char *a_foreign_file;
static u64 foreign_count;
static bool filtered, my_code;

/* For --source.  The directory need not be on this machine. */
void lcov_add_directory(const char *path)
{
	char *real = realpath(path, NULL);

	*vector_push(&directories) = source_path(NULL, path);
	if (real) {
		*vector_push(&directories) = real;
		*vector_push(&roots) = real;
	}
}

static int compare_pointers(const void *a, const void *b)
{
	return compare_u64((uintptr_t)a, (uintptr_t)b);
}

static int compare_choices(const void *left, const void *right)
{
	const struct choice *a = left, *b = right;

	return compare_pointers(a->binary, b->binary) ?: compare_pointers(a->path, b->path);
}

static int compare_local_files(const void *a, const void *b)
{
	return strcmp(((const struct local_file *)a)->real, ((const struct local_file *)b)->real);
}

static const struct local_file *local_file(const char *path)
{
	struct local_file key = { path ? realpath(path, NULL) : NULL, path }, **found;

	if (!key.real)
		return NULL;
	found = must(tsearch(&key, &local_files, compare_local_files));
	if (*found == &key)
		*found = memcpy(zalloc(sizeof(key)), &key, sizeof(key));
	else
		free(key.real);
	return *found;
}

static const char *name_to_list(struct binary *binary, const char *path)
{
	const struct local_file *local = local_file(locate_source(binary, path));

	if (my_code && source_is_library(path))
		return NULL;
	vector_each(directory, &directories)
		if (path_is_under(path, *directory) ||
		    (local && path_is_under(local->real, *directory)))
			return local ? local->listed_as : path;
	if (directories.len)
		return NULL;
	/* genhtml stops at a file that it cannot read, and nobody's tests are for the system's. */
	if (local && !path_is_under(path, "/usr/include") && !path_is_under(path, "/usr/lib"))
		return local->listed_as;
	foreign_count += !tfind(path, &foreign_files, compare_pointers);
	must(tsearch(path, &foreign_files, compare_pointers));
	a_foreign_file = a_foreign_file ?: path;
	return NULL;
}

static const char *choose_source(struct binary *binary, const char *path)
{
	struct choice key = { binary, path, NULL };
	struct choice **found = must(tsearch(&key, &choices, compare_choices));

	if (*found == &key) {
		key.listed_as = name_to_list(binary, path);
		*found = memcpy(zalloc(sizeof(key)), &key, sizeof(key));
	}
	return (*found)->listed_as;
}

static void put_text(FILE *out, const char *raw, const char *separators)
{
	char *text = printable(raw);

	put_escaped(out, text, separators);
	fputc('\n', out);
	free(text);
}

/* Branch 0 falls through, and branch 1 jumps. */
static void put_branch(FILE *out, const struct fact *fact, u32 number, struct sums *sums)
{
	for (int jumps = 0; jumps < 2; jumps++) {
		u64 count = jumps ? fact->taken : fact->runs - fact->taken;

		fprintf(out, "BRDA:%u,%u,%d,", fact->at.line, number, jumps);
		if (fact->runs)
			fprintf(out, "%llu\n", count);
		else
			fputs("-\n", out);
		sums->found++;
		sums->hit += !!count;
	}
}

/* Writes the facts of one kind in @file, and returns the first that is left. */
static const struct fact *put_facts(FILE *out, const char *file, enum fact_kind kind,
				    const struct fact *fact, const struct fact *end)
{
	static const char *const prefixes[] = { "FN", "BR", "L" };
	struct sums sums = {};
	u32 number = 0;

	for (; fact < end && fact->at.file == file && fact->kind == kind; fact++) {
		if (kind == FACT_BRANCH) {
			number = sums.found && fact[-1].at.line == fact->at.line ? number + 1 : 0;
			put_branch(out, fact, number, &sums);
			continue;
		}
		if (kind == FACT_FUNCTION) {
			fprintf(out, "FN:%u,", fact->at.line);
			put_text(out, fact->symbol, ",");
			fprintf(out, "FNDA:%llu,", fact->runs);
			put_text(out, fact->symbol, ",");
		} else {
			fprintf(out, "DA:%u,%llu\n", fact->at.line, fact->runs);
		}
		sums.found++;
		sums.hit += !!fact->runs;
	}
	fprintf(out, "%sF:%llu\n%sH:%llu\n", prefixes[kind], sums.found, prefixes[kind], sums.hit);
	return fact;
}

static void note_filter(struct observer *self, struct thread *thread, enum pause why)
{
	filtered |= why == PAUSE_FILTER;
}

void lcov_begin(const struct view *view)
{
	static struct observer observer = { .counts = true, .pause = note_filter };

	vector_each(root, &roots)
		*vector_push(&view->recording->image.source_roots) = *root;
	recording_observe(view->recording, &observer);
}

static void explain_omissions(const struct executed_files *files)
{
	say_what_has_no_lines(files);
	if (foreign_count) {
		char *name = printable(a_foreign_file);

		say("left out sources that are the system's or are not here (%s, such as %s); %s",
		    count_text(foreign_count).s, name, "--source=DIR keeps those under DIR");
		free(name);
	}
	if (filtered)
		say(FILTERED);
}

void print_lcov(const struct view *view)
{
	struct executed_files files = executed_files(&view->recording->image);
	struct facts facts = {};
	u64 unknown;

	my_code = view->my_code;
	vector_each(file, &files)
		coverage_add(&facts, file, choose_source);
	unknown = facts_merge(&facts);
	explain_omissions(&files);
	if (unknown)
		say("left out %s of the lines, as optimised code does not tell if they ran; %s",
		    count_text(unknown).s, "a build with -O0 has them all");
	if (!facts.len)
		die("no source line to report%s",
		    directories.len ? " under --source; leave that out to see the files" : "");

	print_missing(view, "# Incomplete: ", "");
	if (filtered)
		fputs("# Incomplete: " FILTERED "\n", view->out);
	for (const struct fact *fact = facts.at, *end = fact + facts.len; fact < end;) {
		const char *file = fact->at.file;

		fputs("TN:\nSF:", view->out);
		put_text(view->out, file, "");
		for (int kind = FACT_FUNCTION; kind <= FACT_LINE; kind++)
			fact = put_facts(view->out, file, kind, fact, end);
		fputs("end_of_record\n", view->out);
	}
}
