// SPDX-License-Identifier: GPL-2.0
/* From the settings to open events, an open sink and a program that is being traced. */
#include <sys/signalfd.h>

#include "advice.h"
#include "recorder.h"
#include "target.h"
#include "util/message.h"
#include "util/text.h"

static void catch_signals(struct recorder *recorder)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2 };

	/* A file size limit is a full disk, and a closed stderr must not end the recording. */
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&recorder->caught);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&recorder->caught, signals[i]);
	sigprocmask(SIG_BLOCK, &recorder->caught, NULL);
	recorder->signals = signalfd(-1, &recorder->caught, SFD_CLOEXEC | SFD_NONBLOCK);
	if (recorder->signals < 0)
		die("cannot catch signals: %m");
}

static void configure_events(struct recorder *recorder)
{
	const struct settings *settings = recorder->settings;
	struct events *events = &recorder->events;

	events->config = SOFTPT_PT | SOFTPT_BRANCH | SOFTPT_TSC | settings->engine;
	if (!settings->lossy) {
		events->config |= SOFTPT_LOSSLESS;
		events->config1 = SOFTPT_WAIT_RECORDS |
				  settings->max_wait_ns / 1000000 << SOFTPT_MAX_WAIT_MS_SHIFT;
	}
	if (settings->compact)
		events->config |= SOFTPT_COMPACT;
	if (settings->fine_time)
		events->config |= SOFTPT_CYC;
	events->aux_size = settings->buffer;
	events->own_clock = recorder->clock.measured;

	events->kernel = settings->all_syscalls || settings->some_syscalls;
	if (!events->kernel)
		return;
	kernel_open(&recorder->kernel, events->pmu);
	recorder->filter.kernel = &recorder->kernel.symbols;
	if (!settings->all_syscalls) {
		events->config |= SOFTPT_SYSCALLS;
		events->syscalls = &settings->syscalls;
	}
}

static void configure_filters(struct recorder *recorder, const char *program, pid_t attached)
{
	struct filter *filter = &recorder->filter;
	uint64_t max_ranges = 0;

	filter->pid = attached;
	softpt_pmu_read(recorder->events.pmu, "nr_addr_filters", &max_ranges);
	vector_each(text, &recorder->settings->filters)
		filter_add(filter, *text, program);
	filter_finish(filter, max_ranges);
	recorder->events.filter = filter->text;
	recorder->events.filter_label = filter->label;
	recorder->stop.wanted = stop_is_among(filter->text);
}

/*
 * A plain snapshot lets the kernel overwrite the AUX buffer.  One that must end at a time that we
 * learn of later, that of a trigger or of a stop filter, is cut from the history instead.
 */
static void configure_snapshots(struct recorder *recorder, const char *program, pid_t attached)
{
	const struct settings *settings = recorder->settings;

	if (!settings->trigger && !(settings->snapshot && recorder->stop.wanted)) {
		recorder->events.snapshot = settings->snapshot;
		return;
	}
	history_init(&recorder->history, settings->buffer ?: DEFAULT_BUFFER, settings->spill_beside,
		     clock_conversion(&recorder->clock));
	if (settings->trigger)
		trigger_prepare(&recorder->trigger, settings, program, attached);
}

/*
 * Returns 0 or an errno, as events_add_thread() does.  The probes go first, so that a thread that
 * inherits the trace events, and that an attach therefore skips, has inherited the probes too.
 */
int recorder_add_thread(struct recorder *recorder, pid_t tid)
{
	int error;

	if (!recorder->trigger.spec)
		return events_add_thread(&recorder->events, tid);
	error = uprobes_add_thread(tid, recorder->workload.pid) ?:
		events_add_thread(&recorder->events, tid);
	if (error)
		uprobes_drop_thread();
	return error;
}

static void open_events(struct recorder *recorder)
{
	struct events *events = &recorder->events;
	pid_t child = recorder->workload.pid;

	events_prepare(events, child);
	if (recorder->trigger.spec)
		uprobes_open(events, &recorder->watched);
	if (child) {
		int error = recorder_add_thread(recorder, child);

		if (error)
			events_refused(events, child, error);
	} else {
		attach_open(recorder);
	}
	events_connect(events);
}

static void open_sink(struct recorder *recorder)
{
	const struct settings *settings = recorder->settings;
	struct events *events = &recorder->events;
	struct sink *sink = recorder->sink;
	struct session session = {
		.sets = events->sets,
		.nr_sets = events->kernel ? PATCHES + 1 : PATCHES,
		.last_cpu = events->rings.at[events->rings.len - 1].cpu,
		.online_cpus = events->rings.len,
		.command_line = settings->argv,
	};

	sink->event_id = events->sets[session.nr_sets - 1].ids.at[0];
	sink->ops->open(sink, &session);
	describe_trace(recorder);
	if (events->kernel) {
		events_enable(events, PATCHES, true);
		kernel_save(&recorder->kernel, sink);
	}
	if (sink->ops->ready)
		sink->ops->ready(sink);
	if (!settings->buffer && events->aux_size < DEFAULT_BUFFER &&
	    (events->snapshot || settings->lossy))
		say("each CPU's buffer has only %s; for more, " MEMLOCK_FIX,
		    bytes_text(events->aux_size).s);
}

static void watch_sources(struct recorder *recorder)
{
	const char *cgroup = recorder->attach.targets.cgroup;
	struct poll_set *watched = &recorder->watched;

	poll_set_add(watched, recorder->signals);
	poll_set_add(watched, recorder->code.pipe);
	/* A ring wakes all its events.  A cgroup's never hang up, so they cover newcomers. */
	vector_each(ring, &recorder->events.rings) {
		vector_each(fd, &ring->fds[TRACE])
			poll_set_add(watched, *fd);
		vector_each(fd, &ring->fds[CGROUP_EXITS])
			poll_set_add(watched, *fd);
	}
	if (!cgroup)
		return;
	cgroup_watch_open(&recorder->cgroup, cgroup, &recorder->events);
	poll_set_add(watched, recorder->cgroup.inotify);
	vector_each(fd, &recorder->cgroup.exec_fds)
		poll_set_add(watched, *fd);
}

void recorder_start(struct recorder *recorder)
{
	const struct settings *settings = recorder->settings;
	struct workload *workload = &recorder->workload;
	struct sink *sink = recorder->sink;
	size_t count = 0;
	const char *program;
	pid_t attached = 0;

	if (softpt_pmu_open(SOFTPT_PMU_TRACE, &recorder->events.pmu))
		die("the softpt module is not loaded: sudo modprobe softpt, or see 'softpt doctor'");

	/* Fork first, so that the command inherits none of our signal settings and limits. */
	if (settings->command)
		workload_prepare(workload, settings);
	else
		attached = attach_prepare(&recorder->attach, &settings->targets);
	program = attached ? format("/proc/%d/exe", attached) : workload->path;
	recorder->end = (struct process_end){ PROCESS_RUNNING, .pid = attached ?: workload->pid };
	poll_set_add(&recorder->watched, target_watch(recorder->end.pid));
	catch_signals(recorder);

	clock_init(&recorder->clock);
	configure_events(recorder);
	configure_filters(recorder, program, attached);
	code_open(&recorder->code, &recorder->events, sink, &recorder->clock, settings);
	configure_snapshots(recorder, program, attached);
	open_events(recorder);
	open_sink(recorder);
	watch_sources(recorder);
	slowdown_watch(&recorder->slowdown, &recorder->events, attached);

	if (attached)
		count = attach_start(recorder);
	else
		workload_start(workload);
	if (sink->ops->started)
		sink->ops->started(sink);
	if (attached && !settings->quiet)
		say("attached to %zu process%s; recording", count, count == 1 ? "" : "es");
}
