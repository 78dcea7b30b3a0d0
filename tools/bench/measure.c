// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a command, perhaps traced or counted, and prints what that cost as
 * key=value words. It stands in for perf, whose start-up would blur short runs.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/event.h"
#include "lib/recorder.h"
#include "lib/sysfs.h"
#include "testbench/report.h"

#define MAX_CPUS	64
#define AUX_SIZE	MIB(4)
#define POLL_MS		100

static const char usage[] =
	"usage: measure [OPTION]... OUTPUT COMMAND...\n"
	"  -t TERMS    trace, with these PT terms\n"
	"  -f FILTER   and this address filter\n"
	"  -s          into a snapshot buffer\n"
	"  -c TERMS    count, with these softcount terms\n"
	"  -a          all threads and children; a trace then has an event for each CPU\n"
	"  -e VAR=VAL  set this for the command only\n";

static const char *trace_terms, *count_terms, *filter;
static bool all_threads, snapshot;

/* What the module did for the run. These carry over to other machines, where times do not. */
#define NR_COSTS	3
static const char *const costs[NR_COSTS] = { "traps", "blocks", "steps" };

static struct recorder recorders[MAX_CPUS];
static int nr_recorders;
static __u64 trace_bytes, cache_bytes;

/* The child execs once *@go is closed. */
static pid_t start(const char *output, char **argv, int *go)
{
	int gate[2];
	char byte;
	pid_t pid;

	MUST(pipe2(gate, O_CLOEXEC));
	pid = MUST(fork());
	if (pid) {
		close(gate[0]);
		*go = gate[1];
		return pid;
	}
	close(gate[1]);
	MUST(dup2(STDOUT_FILENO, BENCH_REPORT_FD));
	MUST(dup2(MUST(creat(output, 0644)), STDOUT_FILENO));
	MUST(read(gate[0], &byte, 1));
	execvp(argv[0], argv);
	die("cannot run %s", argv[0]);
}

static int open_on_exec(struct perf_event_attr attr, pid_t pid, int cpu)
{
	attr.enable_on_exec = 1;
	attr.inherit = all_threads;
	/* perf moves a filter to a new mapping only while some event asks for MMAP records. */
	attr.mmap = !!filter;
	return MUST(event_open(&attr, pid, cpu, -1));
}

static void open_recorders(pid_t pid)
{
	struct trace_options options = { .aux_size = AUX_SIZE, .snapshot = snapshot };

	nr_recorders = all_threads ? MIN(sysconf(_SC_NPROCESSORS_ONLN), MAX_CPUS) : 1;
	for (int i = 0; i < nr_recorders; i++) {
		int fd = open_on_exec(trace_attr(NULL, trace_terms), pid, all_threads ? i : -1);

		MUST(recorder_map(&recorders[i], fd, &options));
		if (filter)
			MUST(event_set_filter(fd, filter));
	}
}

/* Copies the trace out, as a client would, and then forgets it. */
static void consume(void)
{
	for (int i = 0; i < nr_recorders; i++) {
		if (recorder_drain(&recorders[i]))
			die("trace data was lost; add the term lossless");
		trace_bytes += recorders[i].trace.count;
		recorders[i].trace.count = 0;
	}
}

static void consume_until_exit(pid_t pid)
{
	struct pollfd fds[1 + MAX_CPUS] = { { MUST(syscall(SYS_pidfd_open, pid, 0)), POLLIN } };

	for (int i = 0; i < nr_recorders; i++)
		fds[1 + i] = (struct pollfd){ recorders[i].fd, POLLIN };
	while (!fds[0].revents) {
		MUST(poll(fds, 1 + nr_recorders, POLL_MS));
		for (int i = 1; i <= nr_recorders; i++)
			if (fds[i].revents & POLLHUP)
				fds[i].fd = -1;
		if (!snapshot)
			consume();
		if (!fds[0].revents) {
			__u64 now = statistic("cache_bytes");

			cache_bytes = MAX(cache_bytes, now);
		}
	}
}

static void parse_options(int argc, char **argv)
{
	int option;

	while ((option = getopt(argc, argv, "+t:f:sac:e:")) != -1 && option != '?') {
		if (option == 't')
			trace_terms = optarg;
		else if (option == 'f')
			filter = optarg;
		else if (option == 's')
			snapshot = true;
		else if (option == 'a')
			all_threads = true;
		else if (option == 'c')
			count_terms = optarg;
		else
			putenv(optarg);
	}
	if (option == '?' || argc - optind < 2) {
		fputs(usage, stderr);
		exit(2);
	}
}

static double seconds(struct timeval time)
{
	return time.tv_sec + time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	int go, status, counter = -1;
	bool in_guest = getenv("SOFTPT_KO") && !access("/sys/module/softpt", F_OK);
	__u64 begin, before[NR_COSTS];
	struct rusage used;
	pid_t pid;

	parse_options(argc, argv);
	pid = start(argv[optind], argv + optind + 1, &go);
	if (trace_terms)
		open_recorders(pid);
	if (count_terms)
		counter = open_on_exec(event_attr(COUNT_PMU, NULL, count_terms), pid, -1);

	for (size_t i = 0; in_guest && i < NR_COSTS; i++)
		before[i] = statistic(costs[i]);
	begin = now_ns();
	close(go);
	if (trace_terms)
		consume_until_exit(pid);
	MUST(wait4(pid, &status, 0, &used));
	printf("wall=%f cpu=%f rss=%ld\n", (now_ns() - begin) / 1e9,
	       seconds(used.ru_utime) + seconds(used.ru_stime), used.ru_maxrss * 1024);
	for (size_t i = 0; in_guest && i < NR_COSTS; i++)
		printf("%s=%llu\n", costs[i], statistic(costs[i]) - before[i]);

	consume();
	if (trace_terms)
		printf("bytes=%llu cache=%llu\n", trace_bytes, cache_bytes);
	if (count_terms)
		printf("count=%llu\n", event_count(counter));
	if (status)
		fprintf(stderr, "measure: %s ended with wait status %#x\n", argv[optind + 1], status);
	return status != 0;
}
