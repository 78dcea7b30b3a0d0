// SPDX-License-Identifier: GPL-2.0
/* Coverage, as a tracefile for lcov's genhtml. */
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "coverage.h"
#include "model.h"
#include "output.h"
#include "util/message.h"
#include "util/text.h"

#define FILTERED "the recording has filters, and code outside them counts as never run"

struct sums {
	u64 found, hit;
};

static DECLARE_VECTOR(char *, directories);
static void *own_files, *foreign_files;
static const char *a_foreign_file;
static u64 foreign_count;
static bool filtered;

/* For a struct flag.  The directory need not be on this machine. */
void lcov_add_directory(const char *path)
{
	char *directory = realpath(path, NULL) ?: must(strdup(path));
	size_t len = strlen(directory);

	while (len && directory[len - 1] == '/')
		directory[--len] = '\0';
	*vector_push(&directories) = directory;
}

static int compare_pointers(const void *a, const void *b)
{
	return compare_u64((uintptr_t)a, (uintptr_t)b);
}

static bool is_under(const char *path, const char *directory)
{
	size_t len = strlen(directory);

	return !strncmp(path, directory, len) && (path[len] == '/' || !path[len]);
}

/* genhtml stops at a file that it cannot read, and nobody's tests are for the system's headers. */
static bool is_own(const char *path)
{
	struct stat status;

	if (tfind(path, &own_files, compare_pointers))
		return true;
	if (tfind(path, &foreign_files, compare_pointers))
		return false;
	if (!is_under(path, "/usr/include") && !is_under(path, "/usr/lib") &&
	    !stat(path, &status) && S_ISREG(status.st_mode))
		return must(tsearch(path, &own_files, compare_pointers));
	must(tsearch(path, &foreign_files, compare_pointers));
	a_foreign_file = a_foreign_file ?: path;
	foreign_count++;
	return false;
}

static bool is_wanted(const char *path)
{
	vector_each(directory, &directories)
		if (is_under(path, *directory))
			return true;
	return !directories.len && is_own(path);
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

static void note_filter(struct thread *thread, enum pause why)
{
	filtered |= why == PAUSE_FILTER;
}

void lcov_begin(const struct view *view)
{
	static const struct observer observer = { .counts = true, .pause = note_filter };

	model_observe(&observer);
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
	struct executed_files files = executed_files();
	struct facts facts = {};

	vector_each(file, &files)
		coverage_add(&facts, file, is_wanted);
	coverage_merge(&facts);
	explain_omissions(&files);
	if (!facts.len)
		die("no source line to report%s",
		    directories.len ? "; give --source a directory as the compiler knew it" : "");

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
