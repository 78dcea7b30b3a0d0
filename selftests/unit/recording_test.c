// SPDX-License-Identifier: GPL-2.0
/*
 * "softpt report" and "softpt diff", built with the sanitizers, read the recordings of format 2:
 * as they are, with a part missing, and spoilt at random.  SOFTPT and FORMAT2 say where those are.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perfdata/omission.h"
#include "perfdata/saved.h"
#include "unit.h"

#define MAX_RECORDS	1024
#define CPU_SECONDS	30

static const char *const reports[] = {
	"report", "report -f flat --inline", "report -f timeline", "report -f flame",
	"report -f folded", "report -f callgrind", "report -f lcov --source=/src",
	"report --slowest=leaf", "report --last=20", "report --function=repeat",
	"report --time=1ms,100s", "diff whole", "diff --fail-over=1% whole", "diff --first whole",
};

static union {
	struct file_header header;
	u8 bytes[64 * KIB];
} file;
static size_t file_size;
static union record *records[MAX_RECORDS];
static size_t nr_records;
static char out[256 * KIB], err[64 * KIB];

static size_t read_all(FILE *from, void *to, size_t room)
{
	size_t size = from ? fread(to, 1, room - 1, from) : 0;

	((char *)to)[size] = '\0';
	return size;
}

static void read_text(const char *path, char *to, size_t room)
{
	FILE *from = fopen(path, "r");

	read_all(from, to, room);
	if (from)
		fclose(from);
}

static void write_file(const char *path, const void *bytes, size_t size)
{
	FILE *to = fopen(path, "w");

	if (!to || fwrite(bytes, 1, size, to) != size || fclose(to))
		abort();
}

/* Into the variable "file", and into the file "whole". */
static void load(const char *name)
{
	char command[4096];
	FILE *pipe;

	snprintf(command, sizeof(command), "zcat '%s/%s.data.gz'", FORMAT2, name);
	pipe = popen(command, "r");
	file_size = read_all(pipe, &file, sizeof(file));
	if (pclose(pipe))
		abort();
	write_file("whole", &file, file_size);
	nr_records = 0;
	for (u64 at = 0; at < file.header.data.size; nr_records++) {
		union record *record = (void *)file.bytes + file.header.data.offset + at;

		records[nr_records] = record;
		at += record->header.size;
		at += record->header.type == RECORD_AUXTRACE ? record->auxtrace.size : 0;
	}
}

static union record *first_of(u32 type)
{
	for (size_t i = 0; i < nr_records; i++)
		if (records[i]->header.type == type)
			return records[i];
	abort();
}

static void append(const struct perf_event_header *record)
{
	u8 *end = file.bytes + file.header.data.offset + file.header.data.size;
	struct section *table = memmove(end + record->size, end, file.bytes + file_size - end);

	for (int i = __builtin_popcountll(file.header.features[0]); i--;)
		table[i].offset += record->size;
	memcpy(end, record, record->size);
	file.header.data.size += record->size;
	file_size += record->size;
}

static void run_in_child(const char *arguments)
{
	char *argv[16] = { "softpt" }, *rest = strdup(arguments);
	int argc = 1;

	while (rest)
		argv[argc++] = strsep(&rest, " ");
	argv[argc] = "perf.data";
	setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_SECONDS, CPU_SECONDS });
	dup2(creat("out", 0600), STDOUT_FILENO);
	dup2(creat("err", 0600), STDERR_FILENO);
	execve(SOFTPT, argv, (char *[]){ "ASAN_OPTIONS=detect_leaks=0:exitcode=99",
					 "UBSAN_OPTIONS=exitcode=99:print_stacktrace=1", NULL });
	_exit(127);
}

/* On what "file" holds now.  Returns the status as a shell does, and fills "out" and "err". */
static int softpt(const char *arguments)
{
	int status;

	write_file("perf.data", &file, file_size);
	if (!fork())
		run_in_child(arguments);
	wait(&status);
	read_text("out", out, sizeof(out));
	read_text("err", err, sizeof(err));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void expect_output(const char *arguments, int status, const char *text)
{
	int seen = softpt(arguments);

	if (expect(seen == status, "%s: status %d, not %d: %s", arguments, seen, status, err))
		expect(strstr(out, text), "%s: no '%s' in:\n%.2000s", arguments, text, out);
}

static void expect_released_tree(const char *name)
{
	char path[4096], tree[4096];

	load(name);
	snprintf(path, sizeof(path), "%s/%s.txt", FORMAT2, name);
	read_text(path, tree, sizeof(tree));
	expect(*tree, "%s is missing", path);
	expect_output("report -m 0", 0, tree);
	expect(!*err, "%s", err);
}

static void format_2_opens_whole(void)
{
	expect_released_tree("plain");
	expect_output("diff --fail-over=0% whole", 0, "1,403          1,403");
	expect_output("report -m 0", 0, "To name [generated] code");

	expect_released_tree("bundle");
	expect_output("report", 0, "died of SIGILL");
	expect_output("report", 0, "#0  run at /src/program.c:109");
	expect_output("report -f lcov --source=/src", 0, "FNDA:67,fib\n");
	expect_output("report -f lcov --source=/src", 0, "FNDA:27,tick\n");
}

static void an_omission_shows_in_every_output(void)
{
	static const char text[] = "su was not seen";
	static union record record;
	struct omission_record *omission = (void *)&record;

	*omission = (struct omission_record){
		{ OMISSION_RECORD_TYPE, 0, sizeof(*omission) + sizeof(text) }, OMISSION_UPDATE };
	memcpy(omission->text, text, sizeof(text));
	load("bundle");
	append(&record.header);
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
		expect_output(reports[i], 3, "perf.data is partial: su was not seen");
}

static void expect_partial(const char *text)
{
	expect_output("report", 3, text);
	expect_output("diff --fail-over=1% whole", 3, text);
}

static void lost_records_make_it_partial(void)
{
	struct lost_record lost = { { PERF_RECORD_LOST, 0, sizeof(lost) }, .count = 7 };
	struct lost_samples_record all = { { PERF_RECORD_LOST_SAMPLES, 0, sizeof(all) }, 12 };

	load("plain");
	append(&lost.header);
	expect_partial("7 records of mappings and context switches were lost");

	/* perf's count at the end includes those. */
	append(&all.header);
	expect_partial("12 records of mappings and context switches were lost");
}

static void a_damaged_start_makes_it_partial(void)
{
	load("plain");
	first_of(RECORD_AUXTRACE)->bytes[sizeof(struct auxtrace_record) + 3] ^= 1;
	expect_partial("the trace is corrupt");
}

static void any_cut_makes_it_partial(void)
{
	size_t whole;

	load("plain");
	whole = file_size;
	for (size_t cut = 1; cut < whole && !unit_failed(); cut += 1 + cut / 4) {
		int status;

		file_size = whole - cut;
		status = softpt("diff --fail-over=1% whole");
		expect((status == 3 || status == 1) && strstr(err, "perf.data"),
		       "without %zu bytes, status %d: %s", cut, status, err);
	}
}

/* What the program did before could be any amount of work. */
static void the_gate_refuses_a_run_without_its_start(void)
{
	load("plain");
	first_of(PERF_RECORD_COMM)->header.misc &= ~PERF_RECORD_MISC_COMM_EXEC;
	expect_output("diff whole", 0, "+0.00%");
	expect_output("diff --fail-over=1% whole", 3, "began after the program did");
}

/* The kernel does not report mremap(). */
static void generated_code_needs_no_mapping(void)
{
	load("bundle");
	for (size_t i = 0; i < nr_records; i++)
		if (records[i]->header.type == PERF_RECORD_MMAP2 &&
		    !strcmp(records[i]->mmap2.path, "//anon"))
			records[i]->mmap2.start += 4 * KIB;
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
		if (!strncmp(reports[i], "report", 6))
			expect_output(reports[i], 0, "");
	expect_output("report", 0, "-> made");
}

static void only_a_finished_report_replaces_a_file(void)
{
	struct stat status;
	char text[64];
	glob_t drafts;

	load("plain");
	write_file("old", "precious", 8);
	expect(!chmod("old", 0640) && !symlink("old", "link.svg"), "%m");
	expect_output("report -o link.svg --function=absent", 1, "");
	expect_output("report -o old -f timeline --tid=1", 1, "");
	read_text("old", text, sizeof(text));
	expect(!strcmp(text, "precious"), "the old file has '%s'", text);

	expect_output("report -o link.svg", 0, "");
	read_text("old", text, sizeof(text));
	expect(!strncmp(text, "<?xml", 5), "the new file has '%s'", text);
	expect(!stat("old", &status) && (status.st_mode & 0777) == 0640, "its mode has changed");
	expect(glob(".softpt*", 0, NULL, &drafts) == GLOB_NOMATCH, "a draft is left");
	expect_output("report -o /dev/stdout", 0, "Share");
	unlink("link.svg");
	unlink("old");
}

/* The saved files are left as they are, since it is libelf and libdw that read them. */
static size_t spoilable_size(const union record *record)
{
	if (record->header.type == RECORD_AUXTRACE)
		return sizeof(record->auxtrace);
	if (record->header.type == SAVED_RECORD_TYPE)
		return min_u64(record->header.size, sizeof(struct saved_record));
	return record->header.size;
}

/* Most are context switches and the like, so a type is chosen first. */
static union record *any_record(void)
{
	static const u32 types[] = {
		PERF_RECORD_MMAP2, PERF_RECORD_MMAP2, PERF_RECORD_COMM, PERF_RECORD_FORK,
		PERF_RECORD_EXIT, PERF_RECORD_SWITCH, PERF_RECORD_ITRACE_START, PERF_RECORD_AUX,
		RECORD_AUXTRACE_INFO, RECORD_AUXTRACE, SAVED_RECORD_TYPE,
	};
	u32 type = random_of(types);
	union record *record;

	for (int tries = 0; tries < MAX_RECORDS; tries++) {
		record = records[random_below(nr_records)];
		if (record->header.type == type)
			break;
	}
	return record;
}

/* A process ID, an address or a time makes sense only if it is like another. */
static void spoil_field(u8 *bytes, size_t size, const u8 *other, size_t other_size)
{
	static const u64 edges[] = { 0, 1, ~0ULL, 1ULL << 63, ~0ULL >> 1, 1ULL << 31, -4096ULL };
	size_t width = one_in(2) ? 4 : 8, at = random_below(size / width) * width;
	u64 value = 0;

	memcpy(&value, bytes + at, width);
	if (one_in(4))
		value = random_of(edges);
	else if (one_in(3))
		value ^= 1ULL << random_below(8 * width);
	else if (one_in(2))
		value += random_below(16) - 8;
	else
		memcpy(&value, other + (at + width <= other_size ? at : 0), width);
	memcpy(bytes + at, &value, width);
}

static void spoil(size_t *sizes)
{
	union record *record = any_record(), *other = any_record();
	size_t size = 0, other_size = 0;

	for (size_t i = 0; i < nr_records; i++) {
		size = records[i] == record ? sizes[i] : size;
		other_size = records[i] == other ? sizes[i] : other_size;
	}
	if (one_in(20))
		spoil_field(file.bytes, records[0]->bytes - file.bytes, file.bytes, 8);
	else if (one_in(8))
		record->header.type = one_in(2) ? other->header.type : 1 + random_below(21);
	else if (one_in(12))
		record->header.misc ^= 1 << (13 + random_below(3));
	else if (one_in(2) && record->header.type == RECORD_AUXTRACE)
		record->bytes[size + random_below(64)] = random_u64();
	else if (size > 8 && other_size > 8)
		spoil_field(record->bytes + 8, size - 8, other->bytes + 8, other_size - 8);
}

static void damage_does_no_harm(void)
{
	unsigned long rounds = unit_rounds(400), shown = 0;
	size_t sizes[MAX_RECORDS];
	static typeof(file) original;

	for (unsigned long round = 0; round < rounds && !unit_failed(); round++) {
		const char *report = random_of(reports);
		int status;

		if (round % 100 == 0) {
			load(round % 200 ? "plain" : "bundle");
			original = file;
			for (size_t i = 0; i < nr_records; i++)
				sizes[i] = spoilable_size(records[i]);
		}
		file = original;
		for (int left = 1 << random_below(5); left; left--)
			spoil(sizes);
		status = softpt(report);
		shown += status == 0 || status == 3;
		if (!expect(!status || (status <= 4 && status != 2 && *err),
			    "round %lu, %s: status %d: %.3000s", round, report, status, err))
			rename("perf.data", SOFTPT "-failed.data");
	}
	expect(unit_failed() || shown > rounds / 2, "only %lu of %lu gave a report", shown, rounds);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(format_2_opens_whole),
		UNIT_TEST(an_omission_shows_in_every_output),
		UNIT_TEST(lost_records_make_it_partial),
		UNIT_TEST(a_damaged_start_makes_it_partial),
		UNIT_TEST(any_cut_makes_it_partial),
		UNIT_TEST(the_gate_refuses_a_run_without_its_start),
		UNIT_TEST(generated_code_needs_no_mapping),
		UNIT_TEST(only_a_finished_report_replaces_a_file),
		UNIT_TEST(damage_does_no_harm),
	};
	static const char *const made[] = { "whole", "perf.data", "out", "err" };
	char directory[] = "/tmp/softpt-recording-XXXXXX";
	int result;

	if (!getenv("LONG"))
		setenv("SEED", "1", 0);
	if (!mkdtemp(directory) || chdir(directory))
		abort();
	result = unit_run(tests, ARRAY_SIZE(tests));
	for (size_t i = 0; i < ARRAY_SIZE(made); i++)
		unlink(made[i]);
	return rmdir(directory) ? 1 : result;
}
