// SPDX-License-Identifier: GPL-2.0
/* pprof files: what is written reads back, Go's pprof agrees, and no file harms the reader. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "analysis/reshape.h"
#include "diff/comparison.h"
#include "made_profile.h"
#include "output/pprof.h"
#include "output/pprof_format.h"
#include "output/protobuf.h"
#include "unit.h"

#define SMALL "10 1 main\n200 4 main;parse\n3000 8 main;parse;lib_alloc\n40000 4 main;parse;>emit"

static char *path;
static u8 bytes[64 * KIB];

static void write_profile(struct profile *profile)
{
	FILE *out = fopen(path, "w");

	if (!out || !pprof_write(out, profile) || fclose(out))
		abort();
}

static void write_bytes(const void *from, size_t size)
{
	FILE *out = fopen(path, "w");

	if (!out || fwrite(from, 1, size, out) != size || fclose(out))
		abort();
}

/* Into "bytes", without the compression, whose checksum would catch all damage. */
static size_t inflate_file(void)
{
	gzFile file = gzopen(path, "r");
	int size = gzread(file, bytes, sizeof(bytes));

	gzclose(file);
	return size;
}

static const char *problem;

static struct profile *read_back(void)
{
	struct profile *profile = zalloc(sizeof(*profile));

	profile_init(profile);
	problem = pprof_read(profile, path) ?: "";
	return profile;
}

static void a_profile_reads_back_the_same(void)
{
	for (unsigned long round = unit_rounds(100); round-- && !unit_failed();) {
		struct profile *written = random_profile(), *read;
		char *want = profile_lines(written), *got;

		write_profile(written);
		expect(pprof_probe(path), "it is not recognised");
		read = read_back();
		got = profile_lines(read);
		expect(!*problem && !strcmp(want, got), "%s:\n%s\nnot\n%s", problem, got, want);
		expect(read->timed &&
		       read->tree.root->total[TIME] == written->tree.root->total[TIME],
		       "the time differs");
	}
}

static void the_state_of_the_run_reads_back(void)
{
	struct profile *written = made_profile(SMALL), *read;
	struct function *parse = function_named(&written->functions, "parse", SIZE_MAX);

	write_profile(written);
	read = read_back();
	expect(!*read->failure && !*read->doubt && !read->missing.len, "it is not whole");

	*vector_push(&written->missing) = "trace was lost";
	written->failure = "exited with status 7";
	written->doubt = "it is a snapshot";
	written->tree.too_deep = true;
	/* As with a PLT entry, which has no node. */
	parse->self[INSTRUCTIONS] -= 5;
	function_named(&written->functions, STUB_NAME, SIZE_MAX)->self[INSTRUCTIONS] = 5;
	parse->file = "/src/p\xff.c";
	parse->line = 12;
	parse->ownership = OWNED_BY_LIBRARY;
	write_profile(written);
	read = read_back();
	parse = function_named(&read->functions, "parse", SIZE_MAX);
	expect(read->missing.len == 1 && !strcmp(read->missing.at[0], "trace was lost") &&
	       !strcmp(read->failure, written->failure) && !strcmp(read->doubt, written->doubt) &&
	       !strcmp(read->scope, written->scope) && read->tree.too_deep, "its state differs");
	expect(parse->self[INSTRUCTIONS] == 195 && parse->calls == 4 && parse->line == 12 &&
	       !strcmp(parse->file, "/src/p\\xff.c") && parse->ownership == OWNED_BY_LIBRARY,
	       "the function differs");
}

/* With spaces squeezed. */
static const char *go_pprof(const char *arguments)
{
	static char text[8 * KIB];
	FILE *pipe = popen(format("go tool pprof %s %s 2>&1 | tr -s ' '", arguments, path), "r");

	text[fread(text, 1, sizeof(text) - 1, pipe)] = '\0';
	pclose(pipe);
	return text;
}

static void expect_in(const char *text, const char *part)
{
	expect(strstr(text, part), "no '%s' in:\n%s", part, text);
}

static void gos_pprof_reads_it_and_writes_it_again(void)
{
	struct profile *profile = made_profile(SMALL);
	struct function *parse = function_named(&profile->functions, "parse", SIZE_MAX);
	const char *text;

	parse->file = "/src/parse.c";
	parse->line = 12;
	write_profile(profile);
	text = go_pprof("-top -lines -nodefraction=0");
	expect_in(text, "File: program\n");
	expect_in(text, COMMENT_WHOLE);
	expect_in(text, "Type: instructions\n");
	expect_in(text, "\n 40000 92.57% 92.57% 40000 92.57% emit");
	expect_in(text, "\n 200 0.46% 100% 43200 100% parse /src/parse.c:12\n");
	expect_in(go_pprof("-top -sample_index=calls"), "\n 8 47.06% 47.06% 8 47.06% lib_alloc\n");

	/* The sum of the file and itself, without our own fields. */
	go_pprof(format("-proto -output=%s %s", path, path));
	profile = read_back();
	expect(!*problem, "it %s", problem);
	expect_in(profile_lines(profile), "6000 16 command;main;parse;lib_alloc\n");
	expect(function_named(&profile->functions, "emit", SIZE_MAX)->self[INSTRUCTIONS] == 80000,
	       "a function has no count");
}

static void any_cut_is_refused(void)
{
	size_t size;
	FILE *file;

	write_profile(made_profile(SMALL));
	file = fopen(path, "r");
	size = fread(bytes, 1, sizeof(bytes), file);
	fclose(file);
	for (int inflated = 0; inflated < 2; inflated++) {
		for (size_t cut = 0; cut < size && !unit_failed(); cut++) {
			write_bytes(bytes, cut);
			read_back();
			expect(*problem, "%zu bytes of %zu pass for a profile", cut, size);
		}
		write_bytes(bytes, size);
		size = inflate_file();
	}
}

/* Appends a sample to a valid file, whose values are calls and instructions. */
static void expect_sample(bool valid, const u64 *locations, int depth, const u64 *values, int count)
{
	struct pb_message file = {}, sample = {};

	write_profile(made_profile(SMALL));
	for (size_t i = 0, size = inflate_file(); i < size; i++)
		*vector_push(&file) = bytes[i];
	for (int i = 0; i < depth; i++)
		pb_put_number(&sample, SAMPLE_LOCATION, locations[i % 2]);
	for (int i = 0; i < count; i++)
		pb_put_number(&sample, SAMPLE_VALUE, values[i]);
	pb_put_bytes(&file, PROFILE_SAMPLE, sample.at, sample.len);
	write_bytes(file.at, file.len);
	read_back();
	expect(valid == !*problem, "%d locations and %d values: '%s'", depth, count, problem);
}

static void wrong_samples_are_refused(void)
{
	const u64 known[] = { 3, 5 }, jumps[] = { 4, 6 }, unknown[] = { 3, 99 };

	expect_sample(true, known, 2, (u64[]){ 1, 1 }, 2);
	expect_sample(true, known, 200000, (u64[]){ 1, 1 }, 2);
	expect_sample(true, jumps, 200000, (u64[]){ 1, 1 }, 2);
	expect_sample(false, known, 0, (u64[]){ 1, 1 }, 2);
	expect_sample(false, unknown, 2, (u64[]){ 1, 1 }, 2);
	expect_sample(false, known, 2, (u64[]){ 1 }, 1);
	expect_sample(false, known, 2, (u64[]){ 1, 1, 1 }, 3);
	expect_sample(false, known, 2, (u64[]){ 1, -1 }, 2);
	expect_sample(true, known, 2, (u64[]){ 1, INT64_MAX - 43210 }, 2);
	expect_sample(false, known, 2, (u64[]){ 1, INT64_MAX - 43209 }, 2);
}

/* What is accepted must be fit to compare and to write again. */
static void exercise(struct profile *profile)
{
	struct profile *both[SIDES] = {
		made_profile(SMALL),
		profile_reshape(profile, &(struct shape){ .my_code = one_in(2), .jumps = true }),
	};
	struct comparison comparison;

	compare_profiles(&comparison, both);
	write_profile(both[AFTER]);
}

static void damage_does_no_harm(void)
{
	unsigned long accepted = 0, rounds = unit_rounds(2000);

	for (unsigned long round = 0; round < rounds && !unit_failed(); round++) {
		static u8 spoilt[sizeof(bytes)];
		static size_t size;
		struct profile *profile;

		if (round % 50 == 0) {
			write_profile(random_profile());
			size = inflate_file();
		}
		memcpy(spoilt, bytes, size);
		for (int i = 1 + random_below(3); i--;) {
			size_t at = random_below(size), from = random_below(size);

			if (one_in(4))
				memmove(spoilt + at, spoilt + from,
					random_below(size - max_u64(at, from)) % 32);
			else
				spoilt[at] = one_in(2) ? random_u64() : spoilt[at] + 1;
		}
		write_bytes(spoilt, size);
		profile = read_back();
		if (*problem)
			continue;
		accepted++;
		vector_each(function, &profile->functions)
			for (const char *c = (*function)->symbol; *c; c++)
				expect((u8)*c >= ' ', "a name has a control character");
		exercise(profile);
	}
	expect(accepted > rounds / 20 && accepted < rounds, "%lu were accepted", accepted);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_profile_reads_back_the_same),
		UNIT_TEST(the_state_of_the_run_reads_back),
		UNIT_TEST(gos_pprof_reads_it_and_writes_it_again),
		UNIT_TEST(any_cut_is_refused),
		UNIT_TEST(wrong_samples_are_refused),
		UNIT_TEST(damage_does_no_harm),
	};
	int result;

	path = strdupa("/tmp/softpt-pprof-XXXXXX");
	if (close(mkstemp(path)))
		abort();
	result = unit_run(tests, ARRAY_SIZE(tests));
	unlink(path);
	return result;
}
