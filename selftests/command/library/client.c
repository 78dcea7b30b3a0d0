// SPDX-License-Identifier: GPL-2.0
/* client CASE: a user of the installed libsoftpt. It prints only what is wrong. */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <intel-pt.h>
#include <pthread.h>
#include <softpt/softpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KIB 1024

#define EXPECT(expected, seen) expect(expected, seen, #seen, __LINE__)

static void expect(long expected, long seen, const char *what, int line)
{
	if (seen != expected)
		errx(1, "line %d: %s is %ld, not %ld", line, what, seen, expected);
}

static __attribute__((__naked__, __used__)) void leaf(void)
{
	asm("ret");
}

/* 4 * turns + 1 instructions, of which turns are calls. */
static __attribute__((__naked__)) void spin(long turns)
{
	asm("1: call leaf; dec %rdi; jnz 1b; ret");
}

static int open_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static void count_spin(struct softpt_counters *counters, long turns, uint64_t *counts)
{
	EXPECT(0, softpt_counters_start(counters));
	spin(turns);
	EXPECT(0, softpt_counters_stop(counters, counts));
}

static void count(void)
{
	enum softpt_event events[] = { SOFTPT_INSTRUCTIONS, SOFTPT_CALLS };
	struct softpt_counters *counters;
	uint64_t first[2], again[2], more[2];

	EXPECT(0, softpt_counters_open(events, 2, NULL, &counters));
	count_spin(counters, 1, first);
	count_spin(counters, 1001, more);
	count_spin(counters, 1, again);
	softpt_counters_close(counters);

	EXPECT(4000, more[0] - first[0]);
	EXPECT(1000, more[1] - first[1]);
	EXPECT(first[0], again[0]);
	EXPECT(1, first[0] < 200);
}

static int read_own_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip,
			 void *context)
{
	memcpy(buffer, (void *)ip, size);
	return size;
}

/* How often libipt finds that leaf() ran. The packets must decode to their end. */
static long calls_in(const uint8_t *packets, size_t size)
{
	struct pt_config config = {
		.size = sizeof(config),
		.begin = (uint8_t *)packets,
		.end = (uint8_t *)packets + size,
	};
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	struct pt_event event;
	struct pt_insn insn;
	long calls = 0;
	int status;

	pt_image_set_callback(pt_insn_get_image(decoder), read_own_code, NULL);
	for (status = pt_insn_sync_forward(decoder); status >= 0;) {
		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			continue;
		}
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		calls += status >= 0 && insn.ip == (uintptr_t)leaf;
	}
	EXPECT(-pte_eos, status);
	pt_insn_free_decoder(decoder);
	return calls;
}

static long trace_spin(struct softpt_trace *trace, long turns, int result)
{
	const uint8_t *packets;
	size_t size;

	EXPECT(0, softpt_trace_start(trace));
	spin(turns);
	EXPECT(result, softpt_trace_stop(trace, &packets, &size));
	return calls_in(packets, size);
}

static void trace(void)
{
	struct softpt_trace *trace, *second;

	EXPECT(0, softpt_trace_open(NULL, &trace));
	EXPECT(-EBUSY, softpt_trace_open(NULL, &second));
	EXPECT(1000, trace_spin(trace, 1000, 0));
	EXPECT(7, trace_spin(trace, 7, 0));
	softpt_trace_close(trace);
}

static void full_buffer(void)
{
	struct softpt_trace_opts opts = { .size = sizeof(opts), .buffer_size = 16 * KIB };
	struct softpt_trace *trace;
	long calls;

	EXPECT(0, softpt_trace_open(&opts, &trace));
	calls = trace_spin(trace, 100000, -ENOBUFS);
	EXPECT(1, calls > 0 && calls < 100000);
	EXPECT(7, trace_spin(trace, 7, 0));
	softpt_trace_close(trace);
}

static void *overflow_in_thread(void *unused)
{
	full_buffer();
	return NULL;
}

/* The driver never stalls the only thread of the opener's process. */
static void full_buffer_in_thread(void)
{
	pthread_t thread;

	alarm(60);
	EXPECT(0, pthread_create(&thread, NULL, overflow_in_thread, NULL));
	EXPECT(0, pthread_join(thread, NULL));
}

/* Loses the pointer to the log, and with it what has run since the last drain. */
static __attribute__((__noinline__)) void wreck_cache(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[256];

	while (fgets(line, sizeof(line), maps) && !strstr(line, " /softpt (deleted)"))
		;
	fclose(maps);
	asm volatile("xor %%r11d, %%r11d; incb 128(%0)" :: "r"(strtoul(line, NULL, 16)) : "r11");
	getppid();
}

/* Enough context switches to fill the buffer of records. */
static void wreck_cache_late(void)
{
	for (int i = 0; i < 1100; i++)
		usleep(1);
	wreck_cache();
}

/* Without CAP_SYS_PTRACE, the opener may not observe another user. */
static void change_user(void)
{
	EXPECT(0, seteuid(65534));
	spin(1000);
	EXPECT(0, seteuid(0));
}

static void trace_with_gap(void (*make_gap)(void))
{
	struct softpt_trace_opts opts = { .size = sizeof(opts), .buffer_size = 4096 * KIB };
	struct softpt_trace *trace;
	const uint8_t *packets;
	size_t size;

	EXPECT(0, softpt_trace_open(&opts, &trace));
	EXPECT(0, softpt_trace_start(trace));
	make_gap();
	EXPECT(-ENODATA, softpt_trace_stop(trace, &packets, &size));
	EXPECT(-ENODATA, softpt_trace_stop(trace, &packets, &size));
	EXPECT(1, size > 0);
	EXPECT(7, trace_spin(trace, 7, 0));
	softpt_trace_close(trace);
}

/* Two events, since one alone needs no log. */
static void count_with_gap(void (*make_gap)(void))
{
	enum softpt_event events[] = { SOFTPT_CALLS, SOFTPT_INSTRUCTIONS };
	struct softpt_counters *counters;
	uint64_t counts[2];

	EXPECT(0, softpt_counters_open(events, 2, NULL, &counters));
	EXPECT(0, softpt_counters_start(counters));
	make_gap();
	EXPECT(-ENODATA, softpt_counters_stop(counters, counts));
	count_spin(counters, 1, counts);
	softpt_counters_close(counters);
}

static void gap_in_count(void)
{
	count_with_gap(wreck_cache);
}

static void gap_in_trace(void)
{
	trace_with_gap(wreck_cache);
}

static void gap_with_no_record(void)
{
	trace_with_gap(wreck_cache_late);
}

static void other_user(void)
{
	count_with_gap(change_user);
	trace_with_gap(change_user);
}

/* A CPU has places for two of these groups. */
static void too_many_counters(void)
{
	static const enum softpt_event events[60];
	struct softpt_counters *groups[3];
	uint64_t counts[60];
	int refused = 0;

	for (int i = 0; i < 3; i++)
		EXPECT(0, softpt_counters_open(events, 60, NULL, &groups[i]));
	for (int i = 0; i < 3; i++)
		EXPECT(0, softpt_counters_start(groups[i]));
	spin(1000);
	for (int i = 0; i < 3; i++) {
		int err = softpt_counters_stop(groups[i], counts);

		EXPECT(1, err ? err == -EUSERS && !counts[59] : counts[59] > 4000);
		refused += !!err;
	}
	EXPECT(1, refused);
	for (int i = 0; i < 3; i++) {
		count_spin(groups[i], 1, counts);
		softpt_counters_close(groups[i]);
	}
}

struct region {
	struct softpt_counters *counters;
	struct softpt_trace *trace;
};

static void *intrude(void *opened)
{
	struct region *region = opened;
	const uint8_t *packets;
	uint64_t calls = 1;
	size_t size;

	EXPECT(-EXDEV, softpt_counters_start(region->counters));
	EXPECT(-EXDEV, softpt_counters_stop(region->counters, &calls));
	EXPECT(-EXDEV, softpt_trace_start(region->trace));
	EXPECT(-EXDEV, softpt_trace_stop(region->trace, &packets, &size));
	EXPECT(0, calls + size);
	return NULL;
}

static void other_threads(void)
{
	enum softpt_event event = SOFTPT_CALLS;
	const uint8_t *packets;
	struct region region;
	pthread_t thread;
	uint64_t calls;
	size_t size;
	int status;

	EXPECT(0, softpt_counters_open(&event, 1, NULL, &region.counters));
	EXPECT(0, softpt_trace_open(NULL, &region.trace));
	EXPECT(0, softpt_counters_start(region.counters));
	EXPECT(0, softpt_trace_start(region.trace));
	spin(1000);
	EXPECT(0, pthread_create(&thread, NULL, intrude, &region));
	EXPECT(0, pthread_join(thread, NULL));
	if (!fork())
		_exit(!!intrude(&region));
	EXPECT(1, wait(&status) > 0 && !status);
	spin(1000);
	EXPECT(0, softpt_trace_stop(region.trace, &packets, &size));
	EXPECT(0, softpt_counters_stop(region.counters, &calls));
	EXPECT(2000, calls_in(packets, size));
	EXPECT(1, calls > 2000);
	softpt_trace_close(region.trace);
	softpt_counters_close(region.counters);
}

static int open_trace_event(uint64_t flags, struct softpt_ring **ring)
{
	struct softpt_ring_opts opts = { sizeof(opts), 4 * KIB, 16 * KIB, flags };
	struct perf_event_attr attr;
	struct softpt_pmu *pmu;
	int fd;

	EXPECT(0, softpt_pmu_open(SOFTPT_PMU_TRACE, &pmu));
	softpt_event_init(&attr, sizeof(attr), softpt_pmu_type(pmu), SOFTPT_PT | SOFTPT_BRANCH);
	softpt_pmu_close(pmu);
	fd = softpt_event_open(&attr, 0, -1, -1);
	EXPECT(0, softpt_ring_open(fd, &opts, ring));
	return fd;
}

static void run_traced(int fd, long turns)
{
	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	spin(turns);
	ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
}

static size_t gather(uint8_t *to, const struct iovec parts[2])
{
	memcpy(to, parts[0].iov_base, parts[0].iov_len);
	memcpy(to + parts[0].iov_len, parts[1].iov_base, parts[1].iov_len);
	return parts[0].iov_len + parts[1].iov_len;
}

/* The bytes of trace that the waiting records announce. They are read one or two at a time. */
static size_t announced(struct softpt_ring *ring)
{
	const struct perf_event_header *header;
	uint64_t words[7], bytes = 0;
	ssize_t size;

	EXPECT(-ENOBUFS, softpt_ring_read(ring, words, sizeof(*header)));
	while ((size = softpt_ring_read(ring, words, sizeof(words))) > 0) {
		for (ssize_t at = 0; at < size / 8; at += header->size / 8) {
			header = (const void *)&words[at];
			bytes += header->type == PERF_RECORD_AUX ? words[at + 2] : 0;
		}
	}
	EXPECT(0, size);
	return bytes;
}

/* Both buffers wrap. */
static void ring(void)
{
	static uint8_t all[1024 * KIB];
	struct softpt_ring *ring;
	int fd = open_trace_event(0, &ring);
	size_t total = 0;

	for (int round = 0; round < 150; round++) {
		struct iovec parts[2];
		uint64_t offset;
		size_t size;

		run_traced(fd, 1000);
		size = softpt_ring_peek(ring, parts, &offset);
		EXPECT(total, offset);
		EXPECT(size, announced(ring));
		total += gather(all + total, parts);
		EXPECT(-EINVAL, softpt_ring_consume(ring, size + 1));
		EXPECT(0, softpt_ring_consume(ring, size));
	}
	EXPECT(1, total > 16 * KIB);
	EXPECT(150000, calls_in(all, total));
	softpt_ring_close(ring);
	close(fd);
}

static void snapshot(void)
{
	static uint8_t copy[16 * KIB];
	struct softpt_ring *ring;
	int fd = open_trace_event(SOFTPT_RING_SNAPSHOT, &ring);
	struct iovec parts[2];

	EXPECT(0, softpt_ring_peek(ring, parts, NULL));
	run_traced(fd, 1000);
	softpt_ring_peek(ring, parts, NULL);
	EXPECT(1000, calls_in(copy, gather(copy, parts)));
	run_traced(fd, 100000);
	EXPECT(sizeof(copy), softpt_ring_peek(ring, parts, NULL));
	EXPECT(1, calls_in(copy, gather(copy, parts)) > 1000);
	EXPECT(-EINVAL, softpt_ring_consume(ring, 1));
	softpt_ring_close(ring);
	close(fd);
}

static void conversion(void)
{
	uint64_t tsc, shift, mult, zero, ns;
	struct softpt_clock *clock;
	int64_t drift;

	EXPECT(-EINVAL, softpt_clock_open(12345, &clock));
	EXPECT(0, softpt_clock_open(CLOCK_MONOTONIC_RAW, &clock));
	tsc = __builtin_ia32_rdtsc();
	softpt_clock_formula(clock, &shift, &mult, &zero);
	EXPECT(zero + (uint64_t)((__uint128_t)tsc * mult >> shift), softpt_clock_ns(clock, tsc));
	EXPECT(softpt_clock_ns(clock, tsc), softpt_clock_ns(clock, tsc ^ 0xffULL << 56));
	EXPECT(0, softpt_clock_drift(clock, &ns, &drift));
	EXPECT(1, softpt_clock_ns(clock, tsc) <= ns + drift);
	EXPECT(1, softpt_clock_ns(clock, __builtin_ia32_rdtsc()) >= ns + drift);
	softpt_clock_close(clock);
}

/* Programs that were built for an older or a newer library. */
static void other_versions(void)
{
	struct {
		struct softpt_trace_opts known;
		uint64_t unknown;
	} opts = { .known.size = sizeof(opts), .unknown = 1 };
	struct softpt_trace *trace;

	EXPECT(-E2BIG, softpt_trace_open(&opts.known, &trace));
	/* The module lacks kernel=1. */
	EXPECT(-EOPNOTSUPP, softpt_trace_open(&(struct softpt_trace_opts){
		.size = sizeof(opts.known), .flags = SOFTPT_TRACE_KERNEL }, &trace));
	opts.unknown = 0;
	EXPECT(0, softpt_trace_open(&opts.known, &trace));
	softpt_trace_close(trace);

	opts.known.buffer_size = 1;
	EXPECT(-EINVAL, softpt_trace_open(&opts.known, &trace));
	opts.known.size = offsetof(struct softpt_trace_opts, buffer_size);
	EXPECT(0, softpt_trace_open(&opts.known, &trace));
	softpt_trace_close(trace);
}

static void mistakes(void)
{
	enum softpt_event events[] = { SOFTPT_LOADS, 0xff };
	struct softpt_counters *counters;
	struct softpt_trace *trace;
	struct softpt_ring *ring;
	struct softpt_pmu *pmu;
	const uint8_t *packets;
	uint64_t value;
	size_t size;

	EXPECT(-EINVAL, softpt_counters_open(events, 0, NULL, &counters));
	EXPECT(-EINVAL, softpt_counters_open(events, 2, NULL, &counters));
	EXPECT(1, !counters);
	softpt_counters_close(counters);
	EXPECT(0, softpt_counters_open(events, 1, NULL, &counters));
	EXPECT(-EINVAL, softpt_counters_stop(counters, &value));
	softpt_counters_close(counters);

	EXPECT(-EINVAL, softpt_trace_open(&(struct softpt_trace_opts){ 0 }, &trace));
	EXPECT(-EINVAL, softpt_trace_open(&(struct softpt_trace_opts){ 16, SOFTPT_NOTNT }, &trace));
	EXPECT(-EINVAL, softpt_trace_open(&(struct softpt_trace_opts){ 24, 0, 24 * KIB }, &trace));
	EXPECT(0, softpt_trace_open(NULL, &trace));
	EXPECT(-EINVAL, softpt_trace_stop(trace, &packets, &size));
	softpt_trace_close(trace);

	EXPECT(-EBADF, softpt_ring_open(-1, NULL, &ring));
	EXPECT(-EINVAL, softpt_pmu_open(2, &pmu));
	EXPECT(0, softpt_pmu_open(SOFTPT_PMU_TRACE, &pmu));
	EXPECT(-ENOENT, softpt_pmu_read(pmu, "caps/none", &value));
	EXPECT(-EINVAL, softpt_pmu_read(pmu, "format/cyc", &value));
	EXPECT(0, softpt_pmu_read(pmu, "caps/psb_periods", &value));
	EXPECT(0x3f, value);
	softpt_pmu_close(pmu);
}

static void no_module(void)
{
	enum softpt_event event = SOFTPT_INSTRUCTIONS;
	struct softpt_counters *counters;
	struct softpt_trace *trace;

	EXPECT(-ENODEV, softpt_counters_open(&event, 1, NULL, &counters));
	EXPECT(-ENODEV, softpt_trace_open(NULL, &trace));
	EXPECT(1, !!strstr(softpt_strerror(-ENODEV), "modprobe softpt"));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "count", count }, { "trace", trace }, { "full_buffer", full_buffer },
		{ "ring", ring }, { "snapshot", snapshot }, { "conversion", conversion },
		{ "other_versions", other_versions }, { "mistakes", mistakes },
		{ "no_module", no_module }, { "gap_in_count", gap_in_count },
		{ "gap_in_trace", gap_in_trace }, { "gap_with_no_record", gap_with_no_record },
		{ "other_user", other_user }, { "too_many_counters", too_many_counters },
		{ "other_threads", other_threads },
		{ "full_buffer_in_thread", full_buffer_in_thread },
	};
	int descriptors = open_descriptors();

	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			EXPECT(descriptors, open_descriptors());
			return 0;
		}
	}
	errx(2, "name a case");
}
