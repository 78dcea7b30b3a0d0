// SPDX-License-Identifier: GPL-2.0
/* The reader of perf.data, on files that the writer has made, whole and damaged. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perfdata/reader.h"
#include "perfdata/writer.h"
#include "unit.h"

#define RECORDS		20
#define TRACE_SIZE	24
#define SAMPLE_TYPE	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | \
			 PERF_SAMPLE_IDENTIFIER)

struct comm {
	struct perf_event_header header;
	u32 pid, tid;
	char name[8];
	struct sample_id id;
};

static struct reader reader;
static u64 ends[RECORDS + 1];	/* of the header, and of each record, in the file */

/* Even records are the kernel's, and odd ones have trace. */
static void append_record(struct writer *writer, int i)
{
	struct comm comm = {
		{ PERF_RECORD_COMM, 0, sizeof(comm) }, 10, 11, "name",
		{ .pid = 10, .tid = 11 + i, .time = 1000 + i, .cpu = i % 3, .id = 5 },
	};
	struct {
		struct auxtrace_record record;
		u8 bytes[TRACE_SIZE];
	} trace = { { { RECORD_AUXTRACE, 0, sizeof(trace.record) }, TRACE_SIZE }, { i } };

	if (i % 2)
		writer_append(writer, &trace, sizeof(trace));
	else
		writer_append(writer, &comm, sizeof(comm));
}

static void write_recording(void)
{
	static const struct build_id id = { .size = 3, .bytes = { 1, 2, 3 } };
	struct event_set set = {
		.name = "event",
		.attr = { .sample_type = SAMPLE_TYPE, .sample_id_all = 1 },
		.ids = { &(u64){ 5 }, 1, 1 },
	};
	struct writer writer;

	writer_create(&writer, "perf.data",
		      &(struct session){ &set, 1, .command_line = (char *[]){ "test", NULL } });
	ends[0] = writer_position(&writer);
	for (int i = 0; i < RECORDS; i++) {
		append_record(&writer, i);
		ends[i + 1] = writer_position(&writer);
	}
	writer_list_build_id(&writer, "/bin/program", &id);
	unlink("perf.data");
	writer_publish(&writer);
	writer_close(&writer);
}

static void patch(u64 offset, const void *bytes, size_t size)
{
	int fd = open("perf.data", O_WRONLY);

	expect(pwrite(fd, bytes, size, offset) == size, "cannot write");
	close(fd);
}

static void reopen(void)
{
	if (reader.file)
		fclose(reader.file);
	free(reader.attrs.at);
	free(reader.ids.at);
	free(reader.damage);
	memset(&reader, 0, sizeof(reader));
	reader_open(&reader, "perf.data");
}

static int count_records(void)
{
	int count = 0;

	while (reader_next(&reader))
		count++;
	return count;
}

static void check_record(int i)
{
	const struct origin *origin = &reader.origin;
	u8 first;

	if (i % 2) {
		expect(reader.record.header.type == RECORD_AUXTRACE && !origin->time &&
		       reader.trace.size == TRACE_SIZE &&
		       pread(fileno(reader.file), &first, 1, reader.trace.offset) == 1 &&
		       first == i,
		       "record %d does not lead to its trace", i);
		return;
	}
	expect(!strcmp(reader.record.comm.name, "name") && origin->pid == 10 &&
	       origin->tid == 11 + i && origin->time == 1000 + i && origin->cpu == i % 3,
	       "record %d is of thread %d at %llu on CPU %d", i, origin->tid, origin->time,
	       origin->cpu);
}

static void records_come_with_their_origins_and_trace(void)
{
	write_recording();
	reopen();
	for (int pass = 0; pass < 2; pass++, reader_rewind(&reader)) {
		for (int i = 0; i < RECORDS && expect(reader_next(&reader), "only %d", i); i++)
			check_record(i);
		expect(!reader_next(&reader) && !reader.damage, "it does not end there");
	}
}

static void take_build_id(void *count, const char *name, const struct build_id *id)
{
	expect(!strcmp(name, "/bin/program") && id->size == 3 && id->bytes[2] == 3, "%s", name);
	++*(int *)count;
}

static void build_ids_are_listed(void)
{
	int count = 0;

	write_recording();
	reopen();
	reader_build_ids(&reader, take_build_id, &count);
	expect(count == 1, "%d are", count);
}

/* Trace that is cut short is still of use. */
static void a_cut_file_has_the_records_before_the_cut(void)
{
	write_recording();
	reopen();
	for (u64 size = reader.status.st_size - 1; size >= ends[0] && !unit_failed(); size--) {
		int whole = 0;

		while (whole < RECORDS && ends[whole + 1] - (whole % 2 ? TRACE_SIZE : 0) <= size)
			whole++;
		expect(!truncate("perf.data", size), "cannot cut it");
		reopen();
		expect(count_records() == whole && strstr(reader.damage ?: "", "is cut off"),
		       "with %llu bytes: %s", size, reader.damage ?: "no damage");
	}
}

static void reading_stops_at_a_record_that_makes_no_sense(void)
{
	static const struct perf_event_header headers[] = {
		{ 0, 0, 8 }, { 0x100, 0, 8 }, { PERF_RECORD_COMM, 0, 0 },
		{ PERF_RECORD_MMAP2, 0, sizeof(struct mmap2_record) - 1 },
		{ PERF_RECORD_COMM, 0, 0xfff8 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		write_recording();
		patch(ends[6], &headers[i], sizeof(*headers));
		reopen();
		expect(count_records() == 6 && strstr(reader.damage ?: "", "is corrupt at byte"),
		       "header %zu: %s", i, reader.damage ?: "no damage");
	}
}

/* The sanitizers judge the rest. */
static void no_damage_leads_outside_the_file(void)
{
	for (unsigned long left = unit_rounds(300); left && !unit_failed(); left--) {
		u64 noise = random_u64() >> random_below(64);

		write_recording();
		patch(ends[0] + random_below(ends[RECORDS] - ends[0] - 8), &noise,
		      1 + random_below(8));
		reopen();
		while (reader_next(&reader))
			expect(reader.next <= ends[RECORDS] &&
			       reader.trace.offset + reader.trace.size <= ends[RECORDS], "it does");
	}
}

/* A bad header ends the command, so a child opens it. */
static void expect_refusal(u64 offset, u64 value, const char *message)
{
	char text[256] = "";
	int pipes[2], status;

	write_recording();
	patch(offset, &value, sizeof(value));
	fflush(stdout);
	if (pipe(pipes) || !fork()) {
		dup2(pipes[1], STDERR_FILENO);
		reopen();
		_exit(0);
	}
	close(pipes[1]);
	wait(&status);
	expect(read(pipes[0], text, sizeof(text) - 1) > 0 && strstr(text, message) &&
	       WEXITSTATUS(status) == 1, "status %#x and '%s', not '%s'", status, text, message);
	close(pipes[0]);
}

static void a_bad_header_is_refused_with_the_cause(void)
{
	expect_refusal(offsetof(struct file_header, magic), 0, "is not a perf.data file");
	expect_refusal(offsetof(struct file_header, size), 16, "was written to a pipe");
	expect_refusal(offsetof(struct file_header, attr_size), 0, "corrupt in its header");
	expect_refusal(offsetof(struct file_header, attrs.size), ~0ULL, "corrupt in its header");
	expect_refusal(offsetof(struct file_header, data.offset), ~0ULL, "corrupt in its header");
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(records_come_with_their_origins_and_trace),
		UNIT_TEST(build_ids_are_listed),
		UNIT_TEST(a_cut_file_has_the_records_before_the_cut),
		UNIT_TEST(reading_stops_at_a_record_that_makes_no_sense),
		UNIT_TEST(no_damage_leads_outside_the_file),
		UNIT_TEST(a_bad_header_is_refused_with_the_cause),
	};
	char folder[] = "/tmp/reader_test.XXXXXX";
	int status;

	if (!mkdtemp(folder) || chdir(folder))
		return EXIT_FAILURE;
	status = unit_run(tests, ARRAY_SIZE(tests));
	unlink("perf.data");
	rmdir(folder);
	return status;
}
