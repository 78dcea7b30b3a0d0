// SPDX-License-Identifier: GPL-2.0
/* The recorder's main loop, and its end. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "advice.h"
#include "ending.h"
#include "recorder.h"
#include "util/message.h"
#include "util/text.h"

#define ROUND_MS	100
#define PROGRESS_NS	500000000
/* How long children may outlive the command before the user is told what we wait for. */
#define LINGER_NS	1000000000

/* Returns whether the recording should end. */
static bool handle_signal(struct recorder *recorder)
{
	struct signalfd_siginfo info;

	if (read(recorder->signals, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo != SIGUSR2) {
		/* The terminal sends its signals to the command too, so forward only others. */
		if (recorder->workload.pid && info.ssi_code != SI_KERNEL)
			kill(recorder->workload.pid, info.ssi_signo);
		return true;
	}
	if (recorder->history.size)
		history_save_until(recorder, ~0ULL);
	else if (recorder->events.snapshot)
		drain_snapshot(recorder, true);
	return false;
}

/* Returns when the line was last drawn. */
static u64 show_progress(const struct recorder *recorder, u64 started, u64 shown)
{
	u64 now = clock_now();

	if (recorder->settings->quiet || now - shown < PROGRESS_NS || !isatty(STDERR_FILENO))
		return shown;
	fprintf(stderr, "\033[Ksoftpt: recording for %llu s, %s of trace%s\r",
		(now - started) / 1000000000, bytes_text(recorder->trace_bytes).s,
		recorder->losses ? ", some lost" : "");
	return now;
}

/* Returns whether the trigger has taken all its snapshots, or a stop filter was reached. */
static bool is_complete(struct recorder *recorder, bool last)
{
	if (!recorder->trigger.spec)
		history_trim(&recorder->history, ~0ULL);
	else if (trigger_poll(&recorder->trigger, recorder, last))
		return true;
	return recorder->stop.reached;
}

static bool job_has_ended(struct recorder *recorder)
{
	const struct settings *settings = recorder->settings;

	if (recorder->end.state == PROCESS_RUNNING)
		return false;
	/* The trace of the surviving processes would overwrite that of the crash. */
	if (recorder->end.state == PROCESS_KILLED && (settings->snapshot || settings->trigger))
		return true;
	if (events_hung_up(&recorder->events))
		return true;

	if (settings->command && !settings->quiet && clock_now() > recorder->linger_ns) {
		char *names = job_survivors(&recorder->job);

		say("the command has ended; recording what it left running, until Ctrl-C: %s", names);
		free(names);
		recorder->linger_ns = ~0ULL;
	}
	return false;
}

static void wait_for_work(struct recorder *recorder, int timeout_ms)
{
	struct poll_set *watched = &recorder->watched;

	poll(watched->at, watched->len, timeout_ms);
	/* Read the exit status at once, because another process may be about to reap it. */
	if (watched->at[0].revents) {
		recorder->end = process_end_of(recorder->end.pid, recorder->workload.pid);
		recorder->linger_ns = clock_now() + LINGER_NS;
		watched->at[0].fd = -1;
	}
	vector_each(entry, watched)
		if (entry->revents & POLLHUP)
			entry->fd = -1;
}

static void record_until_done(struct recorder *recorder)
{
	const struct settings *settings = recorder->settings;
	u64 started = clock_now(), shown = started;
	u64 deadline = settings->duration_ns ? started + settings->duration_ns : ~0ULL;
	bool done = false;

	for (u64 now = started; !done && now < deadline; now = clock_now()) {
		wait_for_work(recorder, min_u64(ROUND_MS, (deadline - now) / 1000000 + 1));
		/* Before the drain, which can take long, because a newcomer is running untraced. */
		if (recorder->cgroup.path && cgroup_watch_poll(&recorder->cgroup))
			attach_newcomers(recorder);
		if (settings->flush_each_round)
			drain_flushed(recorder);
		else
			drain(recorder);
		crashes_snapshot(recorder);
		slowdown_poll(&recorder->slowdown);
		done = handle_signal(recorder) || job_has_ended(recorder) ||
		       is_complete(recorder, false) ||
		       recorder->sink->full || recorder->sink->error;
		shown = show_progress(recorder, started, shown);
	}
	if (shown != started)
		fputs("\033[K", stderr);
}

/* Notes whatever would let a part of the job pass for all of it. */
static void note_omissions(struct recorder *recorder, bool survivors)
{
	const struct process_end *end = &recorder->end;
	u64 lost = events_lost_records(&recorder->events);

	if (recorder->sink->full) {
		describe_omission(recorder, "the recording was cut short, as %s",
				  recorder->sink->full);
		return;
	}
	job_finish(recorder);
	/* The kernel writes a LOST record only ahead of a later record. */
	if (lost > recorder->lost_records)
		describe_omission(recorder,
				  "%s records of mappings and context switches were lost at the end",
				  count_text(lost - recorder->lost_records).s);
	if (survivors && (end->state == PROCESS_EXITED || end->state == PROCESS_REAPED)) {
		char *names = job_survivors(&recorder->job);

		describe_omission(recorder, "the recording ended after process %d, but before %s",
				  end->pid, names);
		free(names);
	}
	describe_missed_cpus(recorder);
}

static void stop_recording(struct recorder *recorder)
{
	struct process_end *end = &recorder->end;
	struct events *events = &recorder->events;
	bool survivors = !events_hung_up(events);

	/* Disable the trace first, so that the records cover all of it. */
	for (int kind = TRACE; kind < EVENT_KINDS; kind++)
		events_enable(events, kind, false);
	if (events->snapshot)
		drain_snapshot(recorder, false);
	else
		drain(recorder);
	if (recorder->history.size)
		crashes_snapshot(recorder);
	/* The trace ends at the trigger or the stop, and so does not lead to a later exit. */
	if (is_complete(recorder, true))
		*end = (struct process_end){ .state = PROCESS_RUNNING, .pid = end->pid };
	if (recorder->history.size &&
	    (recorder->settings->snapshot || end->state == PROCESS_KILLED))
		history_save_until(recorder, ~0ULL);
	uprobes_close();
	note_omissions(recorder, survivors);
	describe_omissions(recorder);
	process_end_write(recorder, end);
	events_close(events);
	code_finish(&recorder->code);
	if (events->kernel)
		kernel_finish(&recorder->kernel, recorder->sink);
}

/* @recorder is zeroed.  Returns when @sink has had everything; a failure ends the command. */
void recorder_run(struct recorder *recorder, const struct settings *settings, struct sink *sink)
{
	failure_status = EXIT_RECORD_FAILED;
	recorder->settings = settings;
	recorder->sink = sink;
	recorder_start(recorder);
	record_until_done(recorder);
	stop_recording(recorder);
}

static void print_losses(const struct recorder *recorder)
{
	const struct settings *settings = recorder->settings;
	char *cause;

	if (settings->lossy)
		cause = format("the program outran the recorder; leave out --lossy");
	else if (settings->max_wait_ns)
		cause = format("the recorder was stuck for over %s; see --max-wait",
			       duration_text(settings->max_wait_ns).s);
	else
		cause = format("a thread could not wait: it was in the kernel, or is not dumpable");

	if (recorder->losses)
		say("trace was lost when a buffer was full (gaps: %llu), as %s", recorder->losses,
		    cause);
	if (recorder->gaps && recorder->code.delays && (settings->lossy || settings->max_wait_ns))
		say("trace was lost when code came faster than it was saved, as %s", cause);
	else if (recorder->gaps)
		say("%s", recorder->events.kernel ? LEFT_OUT : LOST_SIGHT);
	if (recorder->lost_records)
		say("records of mappings and context switches were lost, as %s", cause);
	free(cause);
}

/* Prints the warnings, and waits for the command.  Returns its status, or 0 after an attach. */
int recorder_finish(struct recorder *recorder)
{
	print_losses(recorder);
	slowdown_finish(&recorder->slowdown);
	if (recorder->trigger.spec)
		trigger_print_summary(&recorder->trigger);

	/* If the command has survived a signal, the next one ends our wait. */
	sigdelset(&recorder->caught, SIGUSR2);
	sigprocmask(SIG_UNBLOCK, &recorder->caught, NULL);
	return recorder->workload.pid ? workload_wait(&recorder->workload) : EXIT_SUCCESS;
}
