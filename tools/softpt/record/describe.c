// SPDX-License-Identifier: GPL-2.0
/* What a decoder needs to know and the kernel does not report. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "elf/maps.h"
#include "perfdata/omission.h"
#include "procs.h"
#include "recorder.h"
#include "util/alloc.h"
#include "util/message.h"

#define OMISSION_SIZE	512
#define MAX_OMISSIONS	20

static union record record;

void describe_trace(struct recorder *recorder)
{
	const struct events *events = &recorder->events;
	const char *filter = events->filter_label ?: "";
	size_t len = strlen(filter), size = sizeof(record.pt_info) + ROUND_UP(len + !!len, 8);
	uint64_t ratio = 0;

	softpt_pmu_read(events->pmu, "max_nonturbo_ratio", &ratio);
	memset(&record, 0, sizeof(record));
	record.pt_info = (struct pt_info_record){
		.header = { .type = RECORD_AUXTRACE_INFO, .size = size },
		.kind = AUXTRACE_INTEL_PT,
		.pmu_type = softpt_pmu_type(events->pmu),
		.conv = clock_conversion(&recorder->clock),
		.has_conv = true,
		.tsc_bit = SOFTPT_TSC,
		.noretcomp_bit = SOFTPT_NORETCOMP,
		.switches = SWITCHES_PER_TASK,
		.snapshot = events->snapshot || recorder->history.size,
		.per_cpu = true,
		.mtc_bit = SOFTPT_MTC,
		.mtc_period_bits = SOFTPT_MTC_PERIOD_MASK,
		.cyc_bit = SOFTPT_CYC,
		.nonturbo_ratio = ratio,
		.filter_len = len,
	};
	memcpy(record.pt_info.filter, filter, len);
	sink_records(recorder->sink, &record, size);
}

/* Ends the record with @text and an empty sample_id, whose time sorts before the kernel's. */
static void finish_record(char *field, const char *text)
{
	size_t size = ROUND_UP(strlen(text) + 1, 8) + sizeof(struct sample_id);

	memset(field, 0, size);
	memcpy(field, text, strlen(text));
	record.header.size = (u8 *)field - record.bytes + size;
}

static void describe_thread(struct recorder *recorder, pid_t pid, pid_t tid)
{
	char *name = procs_name(tid);

	if (name) {
		record.comm = (struct comm_record){ { .type = PERF_RECORD_COMM }, pid, tid };
		finish_record(record.comm.name, name);
		sink_records(recorder->sink, &record, record.header.size);
	}
	free(name);
}

/* /proc/PID/maps writes a newline as "\012", which a path can also hold.  map_files is exact. */
static void restore_newlines(struct code_mapping *mapping, pid_t tid)
{
	char *link;
	ssize_t len;

	if (!strstr(mapping->path, "\\012"))
		return;
	link = format("/proc/%d/map_files/%llx-%llx", tid, mapping->start, mapping->end);
	len = readlink(link, mapping->path, sizeof(mapping->path) - 1);
	if (len > 0)
		mapping->path[len] = '\0';
	free(link);
}

/* Returns whether @tid showed any; a thread that has exited does not. */
static bool describe_mappings(struct recorder *recorder, pid_t pid, pid_t tid)
{
	struct code_mapping mapping;
	FILE *maps = maps_open(tid);
	bool found = false;

	if (!maps)
		return false;
	while (maps_next(maps, &mapping)) {
		record.mmap2 = (struct mmap2_record){
			.header = { .type = PERF_RECORD_MMAP2, .misc = PERF_RECORD_MISC_USER },
			.pid = pid,
			.tid = pid,
			.start = mapping.start,
			.size = mapping.end - mapping.start,
			.offset = mapping.offset,
			.major = mapping.major,
			.minor = mapping.minor,
			.inode = mapping.inode,
			.prot = PROT_READ | PROT_EXEC,
			.flags = MAP_PRIVATE,
		};
		restore_newlines(&mapping, tid);
		finish_record(record.mmap2.path, *mapping.path ? mapping.path : "//anon");
		code_add_existing(&recorder->code, &record.mmap2, tid);
		found = true;
	}
	fclose(maps);
	return found;
}

/* The threads and mappings that a process had before we attached.  See code_add_existing(). */
void describe_process(struct recorder *recorder, pid_t pid)
{
	struct pids threads = procs_threads(pid);

	vector_each(tid, &threads)
		describe_thread(recorder, pid, *tid);
	vector_each(tid, &threads)
		if (describe_mappings(recorder, pid, *tid))
			break;
	free(threads.at);
}

/* Tells the user, and later the report, of something that was not traced. */
void describe_omission(struct recorder *recorder, const char *fmt, ...)
{
	char text[OMISSION_SIZE];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	if (recorder->omissions.len >= MAX_OMISSIONS)
		strcpy(text, "more was not traced than is listed here");
	vector_each(known, &recorder->omissions)
		if (!strcmp(*known, text))
			return;
	*vector_push(&recorder->omissions) = must(strdup(text));
	say("%s", text);
}

/* It is safe to write these last: a file that is cut off before them is partial anyway. */
void describe_omissions(struct recorder *recorder)
{
	struct omission_record *omission = (void *)&record;

	vector_each(text, &recorder->omissions) {
		size_t size = sizeof(*omission) + ROUND_UP(strlen(*text) + 1, 8);

		memset(omission, 0, size);
		omission->header.type = OMISSION_RECORD_TYPE;
		omission->header.size = size;
		omission->update = OMISSION_UPDATE;
		omission->event_id = recorder->sink->event_id;
		memcpy(omission->text, *text, strlen(*text));
		sink_records(recorder->sink, omission, size);
	}
}

/* A loss of no records, on a CPU, tells the report that this CPU had no events. */
void describe_missed_cpus(struct recorder *recorder)
{
	struct {
		struct perf_event_header header;
		u64 id, lost;
		struct sample_id where;
	} loss = { .header = { .type = PERF_RECORD_LOST, .size = sizeof(loss) } };

	loss.id = recorder->sink->event_id;
	for (int cpu = -1; (cpu = events_missed_cpu(&recorder->events, cpu)) >= 0;) {
		loss.where = (struct sample_id){ .cpu = cpu, .id = loss.id };
		sink_records(recorder->sink, &loss, sizeof(loss));
		say("CPU %d was plugged in after the start, so nothing was recorded there", cpu);
	}
}
