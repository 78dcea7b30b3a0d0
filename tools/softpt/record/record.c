// SPDX-License-Identifier: GPL-2.0
/* softpt record: the course of a recording. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "commands.h"
#include "cures.h"
#include "fate.h"
#include "filter.h"
#include "kernel.h"
#include "recorder.h"
#include "settings.h"
#include "target.h"
#include "trigger.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/text.h"
#include "workload.h"

/* As env(1) and timeout(1) do, keep clear of the statuses that commands use. */
#define EXIT_RECORD_FAILED	125
#define ROUND_MS		100
#define PROGRESS_NS		500000000
/* How long children may outlive the command before the user is told what we wait for. */
#define LINGER_NS		1000000000

static struct recorder recorder;
static struct filter filter;
static struct kernel_copy kernel;
static struct trigger trigger;
/* The first is the descriptor of end.pid. */
static DECLARE_VECTOR(struct pollfd, watched);
/* Of the command, or of the first process that was attached to. */
static struct process_end end = { .fate = FATE_RUNNING };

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

static void configure_trigger(const char *program, pid_t attached)
{
	trigger.spec = options.trigger;
	trigger.slower_than_ns = options.slower_than_ns;
	trigger.max_snapshots = options.max_snapshots;
	trigger.quiet = options.quiet;
	trigger_prepare(&trigger, program, attached);
}

/* @attached is the process whose files are meant, or 0 for a command. */
static void configure(struct events *events, const char *program, pid_t attached)
{
	uint64_t max_ranges = 0;

	events->config = SOFTPT_PT | SOFTPT_BRANCH | SOFTPT_TSC | options.engine;
	if (!options.lossy) {
		events->config |= SOFTPT_LOSSLESS;
		events->config1 = SOFTPT_WAIT_RECORDS |
				  options.max_wait_ns / 1000000 << SOFTPT_MAX_WAIT_MS_SHIFT;
	}
	if (options.compact)
		events->config |= SOFTPT_COMPACT;
	if (options.fine_time)
		events->config |= SOFTPT_CYC;
	if (options.all_syscalls || options.some_syscalls)
		configure_kernel(events);

	filter.pid = attached;
	softpt_pmu_read(events->pmu, "nr_addr_filters", &max_ranges);
	vector_each(text, &options.filters)
		filter_add(&filter, *text, program);
	filter_finish(&filter, max_ranges);
	events->filter = filter.text;
	events->filter_label = filter.label;
	events->aux_size = options.buffer;
	recorder.stop.wanted = stop_is_among(filter.text);
	if (options.trigger || (options.snapshot && recorder.stop.wanted)) {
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
	recorder.code.tiles.has_probes = options.trigger;
	if (options.trigger)
		configure_trigger(program, attached);
}

static void begin_file(char **argv)
{
	struct events *events = &recorder.events;
	struct session session = {
		.sets = events->sets,
		.nr_sets = events->kernel ? PATCHES + 1 : PATCHES,
		.last_cpu = events->rings.at[events->rings.len - 1].cpu,
		.online_cpus = events->rings.len,
		.command_line = argv,
	};

	writer_create(&recorder.writer, options.output, &session);
	room_init(&recorder.room, &recorder.writer, options.max_size);
	describe_trace(&recorder);
	if (events->kernel) {
		events_switch(events, PATCHES, true);
		kernel_save(&kernel, &recorder.writer);
	}
	writer_commit(&recorder.writer);
	if (recorder.writer.error)
		die("cannot write %s: %s", options.output, strerror(recorder.writer.error));
	if (!options.buffer && events->aux_size < DEFAULT_BUFFER &&
	    (events->snapshot || options.lossy))
		say("each CPU's buffer has only %s; for more, " MEMLOCK_CURE,
		    bytes_text(events->aux_size).s);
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

/* An event hangs up once its thread, and all that have inherited it, are gone. */
static bool job_has_ended(void)
{
	static u64 first_ended;
	static bool told;

	if (end.fate == FATE_RUNNING)
		return false;
	/* The survivors' trace would take the place of the crash's. */
	if (end.fate == FATE_KILLED && (options.snapshot || trigger.spec))
		return true;
	if (events_hung_up(&recorder.events))
		return true;

	first_ended = first_ended ?: clock_now();
	if (options.command && !options.quiet && !told && clock_now() - first_ended > LINGER_NS) {
		char *names = job_survivors(&recorder.job);

		say("the command has ended; recording what it left running, until Ctrl-C: %s", names);
		free(names);
		told = true;
	}
	return false;
}

static void record_until_done(int signals, pid_t child)
{
	u64 started = clock_now(), shown = started;
	u64 deadline = options.duration_ns ? started + options.duration_ns : ~0ULL;
	bool done = false;

	watch(signals);
	watch(recorder.code.pipe);
	/* A ring wakes all of its events, and a visitor's never hangs up: it serves for newcomers. */
	vector_each(ring, &recorder.events.rings) {
		vector_each(fd, &ring->fds[TRACE])
			watch(*fd);
		vector_each(fd, &ring->fds[VISITORS])
			watch(*fd);
	}

	for (u64 now = started; !done && now < deadline; now = clock_now()) {
		poll(watched.at, watched.len, min_u64(ROUND_MS, (deadline - now) / 1000000 + 1));
		/* At once, because another process may be about to reap it. */
		if (watched.at[0].revents) {
			end = fate_of(end.pid, child);
			watched.at[0].fd = -1;
		}
		vector_each(entry, &watched)
			if (entry->revents & POLLHUP)
				entry->fd = -1;
		drain(&recorder);
		fate_save_crashes(&recorder);
		attach_newcomers(&recorder, &options.targets);
		if (trigger.spec && options.targets.cgroup) {
			uprobes_open(&recorder.events, false, watch);
			uprobes_enable();
		}
		stepping_poll(&recorder.stepping, &recorder.events);
		done = handle_signal(signals, child) || job_has_ended() || is_complete(false) ||
		       recorder.room.spent || recorder.writer.error;
		shown = show_progress(started, shown);
	}
	if (shown != started)
		fputs("\033[K", stderr);
	free(watched.at);
}

/* Whatever would let a part of the job pass for all of it. */
static void note_omissions(bool survivors)
{
	u64 lost = events_lost_records(&recorder.events);

	if (recorder.room.spent) {
		describe_omission(&recorder, "the recording was cut short, as %s",
				  recorder.room.disk_is_limit ? "the disk is nearly full" :
								"it has reached --max-size");
		return;
	}
	job_finish(&recorder);
	/* The kernel tells of a loss only ahead of a later record. */
	if (lost > recorder.lost_records)
		describe_omission(&recorder,
				  "%s records of mappings and context switches were lost at the end",
				  count_text(lost - recorder.lost_records).s);
	if (survivors && (end.fate == FATE_EXITED || end.fate == FATE_REAPED)) {
		char *names = job_survivors(&recorder.job);

		describe_omission(&recorder, "the recording ended after process %d, but before %s",
				  end.pid, names);
		free(names);
	}
	describe_missed_cpus(&recorder);
}

static void tell_losses(void)
{
	char *cause = options.lossy ? format("the program outran the recorder; leave out --lossy") :
		      options.max_wait_ns ? format("the recorder was stuck for over %s; see --max-wait",
						   duration_text(options.max_wait_ns).s) :
		      format("a thread could not wait: it was in the kernel, or is not dumpable");

	if (recorder.losses)
		say("trace was lost when a buffer was full (gaps: %llu), as %s", recorder.losses,
		    cause);
	if (recorder.gaps && recorder.code.delays && (options.lossy || options.max_wait_ns))
		say("trace was lost when code came faster than it was saved, as %s", cause);
	else if (recorder.gaps)
		say("%s", recorder.events.kernel ? LEFT_OUT : LOST_SIGHT);
	if (recorder.lost_records)
		say("records of mappings and context switches were lost, as %s", cause);
	free(cause);
}

static void finish(void)
{
	bool survivors = !events_hung_up(&recorder.events);

	/* The trace first, so that the records cover all of it. */
	for (int kind = TRACE; kind < EVENT_KINDS; kind++)
		events_switch(&recorder.events, kind, false);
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
	note_omissions(survivors);
	describe_omissions(&recorder);
	fate_save(&recorder, &end);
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
	tell_losses();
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

	settings_parse(argv);
	failure_status = EXIT_RECORD_FAILED;
	if (softpt_pmu_open(SOFTPT_PMU_TRACE, &events->pmu))
		die("the softpt module is not loaded: sudo modprobe softpt, or see 'softpt doctor'");

	/* First, so that the command inherits none of our signal settings and limits. */
	if (options.command)
		workload_prepare(&workload, options.command);
	end.pid = workload.pid ?: attach_prepare(&options.targets);
	watch(target_watch(end.pid));
	signals = catch_signals(&caught);
	clock_init(&recorder.clock);
	if (options.command) {
		configure(events, workload.path, 0);
		events_open_on_exec(events, workload.pid);
	} else {
		configure(events, format("/proc/%d/exe", end.pid), end.pid);
		attach_open(&recorder, &options.targets);
	}
	if (trigger.spec)
		uprobes_open(events, options.command, watch);
	begin_file(argv);
	stepping_watch(&recorder.stepping, events);

	if (options.command) {
		workload_start(&workload);
		writer_publish(&recorder.writer);
	} else {
		size_t count = attach_start(&recorder, &options.targets);

		uprobes_enable();
		writer_publish(&recorder.writer);
		if (!options.quiet)
			say("attached to %zu process%s; recording", count, count == 1 ? "" : "es");
	}
	record_until_done(signals, workload.pid);
	finish();

	/* Should the command outlive a signal, the next one ends our wait. */
	sigdelset(&caught, SIGUSR2);
	sigprocmask(SIG_UNBLOCK, &caught, NULL);
	status = options.command ? workload_wait(&workload) : EXIT_SUCCESS;
	if (recorder.writer.error || (recorder.room.spent && recorder.room.disk_is_limit))
		return EXIT_RECORD_FAILED;
	return status;
}
