// SPDX-License-Identifier: GPL-2.0
/* softpt record: options, and the course of a recording. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "commands.h"
#include "cures.h"
#include "fate.h"
#include "filter.h"
#include "kernel.h"
#include "recorder.h"
#include "syscalls.h"
#include "trigger.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/options.h"
#include "util/text.h"
#include "workload.h"

/* As env(1) and timeout(1) do, keep clear of the statuses that commands use. */
#define EXIT_RECORD_FAILED	125
#define ROUND_MS		100
#define PROGRESS_NS		500000000

static struct {
	const char *output;
	pid_t pid;
	char **command;
	DECLARE_VECTOR(const char *, filters);
	u64 engine, buffer;
	struct softpt_syscalls syscalls;
	bool all_syscalls, some_syscalls;
	bool lossless, snapshot, compact, fine_time, bundle, no_code, no_cache, cache_all, quiet;
} options = { .output = PERFDATA_DEFAULT };

static struct recorder recorder;
static struct filter filter;
static struct kernel_copy kernel;
static struct trigger trigger;
static DECLARE_VECTOR(struct pollfd, watched);
static struct process_end end = { .fate = FATE_RUNNING };

static void set_pid(const char *text)
{
	options.pid = parse_number("--pid", text, 1, INT_MAX);
}

static void add_filter(const char *text)
{
	*vector_push(&options.filters) = text;
}

static void add_syscalls(const char *list)
{
	if (list)
		syscalls_add(&options.syscalls, list);
	options.all_syscalls |= !list;
	options.some_syscalls |= !!list;
}

static void set_trigger(const char *text)
{
	if (trigger.spec)
		die_usage("give one --trigger");
	trigger.spec = text;
}

static void set_slower_than(const char *text)
{
	trigger.slower_than_ns = parse_duration("--slower-than", text) ?: 1;
}

static void set_max_snapshots(const char *text)
{
	trigger.max_snapshots = parse_number("--max-snapshots", text, 1, 1000000);
}

static void set_engine(const char *text)
{
	static const char *const names[] = { "step", "translate", NULL };
	static const u64 bits[] = { SOFTPT_ENGINE_STEP, SOFTPT_ENGINE_TRANSLATE };

	options.engine = bits[parse_choice("--engine", text, names)];
}

static const struct option_spec specs[] = {
	OPT_TEXT('o', "output", "FILE", &options.output, "write FILE instead of perf.data"),
	OPT_CALL('p', "pid", "PID", set_pid, "attach to a running process"),
	OPT_CALL('f', "filter", "FILTER", add_filter,
		 "trace only FUNCTION, OFFSET/SIZE or * of the program,\n"
		 "or of the file after an @; 'stop FUNCTION' ends the\n"
		 "trace there; can be repeated"),
	OPT_CALL_OPTIONAL('k', "kernel", "SYSCALL,...", add_syscalls,
			  "trace the kernel's side of all or of those system\n"
			  "calls too (needs root, and the module's kernel=1); a\n"
			  "filter may then name a kernel function"),
	OPT_FLAG('l', "lossless", &options.lossless, "make the program wait rather than lose trace"),
	OPT_FLAG('S', "snapshot", &options.snapshot,
		 "keep only the newest trace; save it on SIGUSR2 and at\nthe end"),
	OPT_CALL('T', "trigger", "FUNCTION", set_trigger,
		 "save a snapshot when FUNCTION is called (needs root)"),
	OPT_CALL('s', "slower-than", "TIME", set_slower_than,
		 "only if the call takes longer than TIME, such as 10ms"),
	OPT_CALL('n', "max-snapshots", "N", set_max_snapshots,
		 "end once the trigger has fired N times (default 1)"),
	OPT_SIZE('b', "buffer", &options.buffer, 16 * KIB, 1024 * MIB,
		 "trace buffer for each CPU, a power of two (default 4M)"),
	OPT_FLAG('c', "compact", &options.compact, "write a trace about half as large (slower)"),
	OPT_FLAG('t', "fine-time", &options.fine_time, "read the time every few branches (slower)"),
	OPT_CALL('e', "engine", "ENGINE", set_engine, "step or translate (default: the module's)"),
	OPT_FLAG('B', "bundle", &options.bundle,
		 "save all binaries and their symbols in the file too"),
	OPT_FLAG('C', "no-code", &options.no_code, "do not save generated code, such as a JIT's"),
	OPT_FLAG('N', "no-buildid-cache", &options.no_cache,
		 "add nothing to perf's cache in ~/.debug"),
	OPT_FLAG(0, "cache-all", &options.cache_all,
		 "add generated, deleted and containers' code to it too"),
	OPT_FLAG('q', "quiet", &options.quiet, "print only warnings and errors"),
	{}
};

static void print_statuses(void)
{
	puts("\nThe exit status is the command's, or 125 if the recording failed.");
}

static const struct command_line syntax = {
	.usage = "Usage: softpt record [OPTION]... [--] COMMAND [ARGUMENT]...\n"
		 "       softpt record [OPTION]... -p PID\n"
		 "Trace a process, its threads and its children, until it exits or Ctrl-C.\n",
	.options = specs,
	.more_help = print_statuses,
};

static void parse_options(char **argv)
{
	argv = parse_command_line(argv, &syntax);
	options.command = *argv ? argv : NULL;

	if (!options.command == !options.pid)
		die_usage("give either a command or -p PID");
	if (options.buffer & (options.buffer - 1))
		die_usage("--buffer must be a power of two, such as 256K or 8M");
	if (options.lossless && options.snapshot)
		die_usage("--snapshot overwrites old trace, so it cannot be --lossless");
	if (options.no_cache && options.cache_all)
		die_usage("give either --no-buildid-cache or --cache-all");
	if (!trigger.spec && (trigger.slower_than_ns || trigger.max_snapshots))
		die_usage("--slower-than and --max-snapshots need --trigger=FUNCTION");
	trigger.max_snapshots = trigger.max_snapshots ?: 1;
	trigger.quiet = options.quiet;
}

static void configure_kernel(struct events *events)
{
	kernel_open(&kernel, events->pmu);
	filter.kernel = &kernel.symbols;
	events->kernel = true;
	if (!options.all_syscalls) {
		events->config |= SOFTPT_SYSCALLS;
		events->syscalls = &options.syscalls;
	}
}

static void configure(struct events *events, const char *program)
{
	uint64_t max_ranges = 0;

	events->config = SOFTPT_PT | SOFTPT_BRANCH | SOFTPT_TSC | options.engine;
	if (options.lossless || trigger.spec)
		events->config |= SOFTPT_LOSSLESS;
	if (options.compact)
		events->config |= SOFTPT_COMPACT;
	if (options.fine_time)
		events->config |= SOFTPT_CYC;
	if (options.all_syscalls || options.some_syscalls)
		configure_kernel(events);

	filter.pid = options.pid;
	softpt_pmu_read(events->pmu, "nr_addr_filters", &max_ranges);
	vector_each(text, &options.filters)
		filter_add(&filter, *text, program);
	filter_finish(&filter, max_ranges);
	events->filter = filter.text;
	events->filter_label = filter.label;
	events->aux_size = options.buffer;
	recorder.stop.wanted = stop_is_among(filter.text);
	if (trigger.spec || (options.snapshot && recorder.stop.wanted)) {
		recorder.history.size = options.buffer ?: DEFAULT_BUFFER;
		recorder.history.spill.beside = options.output;
		recorder.history.conv = clock_conversion(&recorder.clock);
	}
	events->snapshot = options.snapshot && !recorder.history.size;
	events->own_clock = recorder.clock.measured;
	code_open(&recorder.code, events, &recorder.writer, &recorder.clock, !options.no_code);
	recorder.code.sources.bundle = options.bundle;
	recorder.code.sources.use_cache = !options.no_cache;
	recorder.code.sources.cache_all = options.cache_all;
	recorder.code.tiles.has_probes = trigger.spec;
	if (trigger.spec)
		trigger_prepare(&trigger, program, options.pid);
}

static void begin_file(char **argv)
{
	struct events *events = &recorder.events;
	struct session session = {
		.sets = events->sets,
		.nr_sets = events->kernel ? EVENT_KINDS : PATCHES,
		.last_cpu = events->rings.at[events->rings.len - 1].cpu,
		.online_cpus = events->rings.len,
		.command_line = argv,
	};

	writer_create(&recorder.writer, options.output, &session);
	describe_trace(&recorder);
	if (events->kernel) {
		events_switch(events, PATCHES, true);
		kernel_save(&kernel, &recorder.writer);
	}
	writer_commit(&recorder.writer);
	if (recorder.writer.error)
		die("cannot write %s: %s", options.output, strerror(recorder.writer.error));
}

/* A descriptor that becomes readable when the process has exited. */
static int watch_process(pid_t pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);

	if (fd < 0 && errno == ESRCH)
		die("there is no process %d", pid);
	if (fd < 0 && (errno == EINVAL || errno == ENOENT))
		die("%d is a thread; give the ID of its process", pid);
	if (fd < 0)
		die("cannot watch process %d: %m", pid);
	return fd;
}

static int catch_signals(sigset_t *caught)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2 };
	int fd;

	/* A file size limit is a full disk, and a closed stderr must not end the recording. */
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(caught);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(caught, signals[i]);
	sigprocmask(SIG_BLOCK, caught, NULL);
	fd = signalfd(-1, caught, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		die("cannot catch signals: %m");
	return fd;
}

/* Returns whether the recording should end. */
static bool handle_signal(int signals, pid_t child)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo != SIGUSR2) {
		/* The terminal's signals reach the command by themselves. */
		if (child && info.ssi_code != SI_KERNEL)
			kill(child, info.ssi_signo);
		return true;
	}
	if (recorder.history.size)
		history_save_until(&recorder, ~0ULL);
	else if (options.snapshot)
		drain_snapshot(&recorder, true);
	return false;
}

/* Returns when the line was last drawn. */
static u64 show_progress(u64 started, u64 shown)
{
	u64 now = clock_now();

	if (options.quiet || now - shown < PROGRESS_NS || !isatty(STDERR_FILENO))
		return shown;
	fprintf(stderr, "\033[Ksoftpt: recording for %llu s, %s of trace%s\r",
		(now - started) / 1000000000, bytes_text(recorder.trace_bytes).s,
		recorder.losses ? ", some lost" : "");
	return now;
}

static void watch(int fd)
{
	*vector_push(&watched) = (struct pollfd){ .fd = fd, .events = POLLIN };
}

/* Returns whether the recording has all that was asked for. */
static bool is_complete(bool last)
{
	if (trigger.spec && trigger_poll(&trigger, &recorder, last))
		return true;
	if (!trigger.spec)
		history_trim(&recorder.history, ~0ULL);
	return recorder.stop.reached;
}

static void record_until_done(int signals, pid_t child)
{
	u64 started = clock_now(), shown = started;
	bool done = false;

	watch(signals);
	watch(recorder.code.pipe);
	vector_each(ring, &recorder.events.rings)
		vector_each(fd, &ring->fds[TRACE])
			watch(*fd);

	while (!done && !recorder.writer.error) {
		poll(watched.at, watched.len, ROUND_MS);
		/* At once, because another process may be about to reap it. */
		if (watched.at[0].revents)
			end = fate_of(end.pid, child);
		vector_each(entry, &watched)
			if (entry->revents & POLLHUP)
				entry->fd = -1;
		drain(&recorder);
		fate_save_crashes(&recorder);
		stepping_poll(&recorder.stepping, &recorder.events);
		done = handle_signal(signals, child) || watched.at[0].revents || is_complete(false);
		shown = show_progress(started, shown);
	}
	if (shown != started)
		fputs("\033[K", stderr);
	free(watched.at);
}

static void finish(void)
{
	events_switch(&recorder.events, TRACE, false);
	if (recorder.events.snapshot)
		drain_snapshot(&recorder, false);
	else
		drain(&recorder);
	if (recorder.history.size)
		fate_save_crashes(&recorder);
	/* Whatever became of the process afterwards, the trace does not lead there. */
	if (is_complete(true))
		end = (struct process_end){ .fate = FATE_RUNNING, .pid = end.pid };
	if (recorder.history.size && (options.snapshot || end.fate == FATE_KILLED))
		history_save_until(&recorder, ~0ULL);
	uprobes_close();
	fate_save(&recorder, &end);
	describe_missed_cpus(&recorder);
	events_close(&recorder.events);
	code_finish(&recorder.code);
	if (recorder.events.kernel)
		kernel_finish(&kernel, &recorder.writer);
	writer_close(&recorder.writer);

	if (recorder.writer.error)
		say("cannot write %s: %s; tracing has stopped, and the file holds the first %s",
		    options.output, strerror(recorder.writer.error),
		    bytes_text(recorder.trace_bytes).s);
	else if (!options.quiet)
		say("wrote %s of trace to %s", bytes_text(recorder.trace_bytes).s, options.output);
	if (filter.may_miss && !recorder.trace_bytes)
		say("nothing was traced, and older kernels match no filter on overlayfs; %s",
		    "name the file in its layer (see /proc/PID/mountinfo), as FUNCTION@FILE");
	if (recorder.losses)
		say("trace was lost when a buffer was full (gaps: %llu); use --lossless",
		    recorder.losses);
	if (recorder.gaps && recorder.code.delays)
		say("trace was lost when code came faster than it was saved; use --lossless");
	else if (recorder.gaps)
		say("%s", recorder.events.kernel ? LEFT_OUT : LOST_SIGHT);
	if (recorder.sideband_losses)
		say("records of mappings and context switches were lost; parts may not decode");
	stepping_finish(&recorder.stepping);
	if (trigger.spec)
		trigger_tell(&trigger);
	if (!options.quiet)
		fate_tell(&recorder.crashes, &end, options.output);
}

int record_main(int argc, char **argv)
{
	struct events *events = &recorder.events;
	struct workload workload = {};
	int signals, status;
	sigset_t caught;

	parse_options(argv);
	failure_status = EXIT_RECORD_FAILED;
	if (softpt_pmu_open(SOFTPT_PMU_TRACE, &events->pmu))
		die("the softpt module is not loaded: sudo modprobe softpt, or see 'softpt doctor'");

	/* First, so that the command inherits none of our signal settings and limits. */
	if (options.command)
		workload_prepare(&workload, options.command);
	end.pid = options.pid ?: workload.pid;
	watch(watch_process(end.pid));
	signals = catch_signals(&caught);
	clock_init(&recorder.clock);
	configure(events, workload.path ?: format("/proc/%d/exe", options.pid));

	if (options.pid)
		events_attach(events, options.pid);
	else
		events_open_on_exec(events, workload.pid);
	if (trigger.spec)
		uprobes_open(events, !options.pid, watch);
	begin_file(argv);
	stepping_watch(&recorder.stepping, events);

	if (options.pid) {
		events_switch(events, SIDEBAND, true);
		describe_process(&recorder, options.pid);
		events_switch(events, TRACE, true);
		uprobes_enable();
	} else {
		workload_start(&workload);
	}
	writer_publish(&recorder.writer);
	record_until_done(signals, workload.pid);
	finish();

	/* Should the command outlive a signal, the next one ends our wait. */
	sigdelset(&caught, SIGUSR2);
	sigprocmask(SIG_UNBLOCK, &caught, NULL);
	status = options.command ? workload_wait(&workload) : EXIT_SUCCESS;
	return recorder.writer.error ? EXIT_RECORD_FAILED : status;
}
