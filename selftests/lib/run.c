// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "event.h"
#include "run.h"
#include "stepper.h"

static void keep_up(struct recorder *rec)
{
	if (!rec->snapshot && recorder_drain(rec))
		event_enable(rec->fd);
}

bool record_call(struct recorder *rec, struct child *child)
{
	struct pollfd fds[] = {
		{ .fd = child->socket, .events = POLLIN },
		{ .fd = rec->fd, .events = POLLIN },
	};

	child_go(child);
	while (!fds[0].revents) {
		poll(fds, 2, -1);
		keep_up(rec);
	}
	return child_wait(child);
}

void recorder_finish(struct recorder *rec, struct flow *flow, pid_t pid)
{
	recorder_stop(rec);
	recorder_close(rec);
	decode_flow(flow, &rec->trace, pid);
}

size_t recorded_visits(struct recorder *rec, const void *ip)
{
	struct flow flow;
	size_t visits;

	recorder_finish(rec, &flow, 0);
	if (flow.errors)
		die("the trace has %zu errors", flow.errors);
	visits = path_visits(&flow.path, ADDR(ip));
	flow_free(&flow);
	return visits;
}

/* Keeps the events' positions in step with the path. */
static void crop_to_call(struct flow *flow, child_fn fn)
{
	size_t dropped = path_find(&flow->path, 0, ADDR(fn));

	path_crop(&flow->path, ADDR(fn), ADDR(child_returned));
	for (size_t i = 0; i < flow->events.count; i++) {
		size_t *position = &flow->events.at[i].position;

		*position = *position > dropped ? *position - dropped : 0;
	}
}

void trace_function(struct run *run, const struct trace_options *options, child_fn fn, void *arg)
{
	struct child child;
	bool alive;

	*run = (struct run) {};
	child_start(&child, fn, arg);
	recorder_open(&run->rec, options, child.pid);
	event_enable(run->rec.fd);
	alive = record_call(&run->rec, &child);

	/* A dead child's code is gone, but it began as a copy of ours. */
	recorder_finish(&run->rec, &run->flow, alive ? child.pid : 0);
	if (!options->filter && !options->snapshot)
		crop_to_call(&run->flow, fn);
	run->result = child.result;
	run->status = child_finish(&child);
}

void trace_program(struct run *run, const struct trace_options *options, char *const argv[])
{
	pid_t pid = program_start(argv);
	int status = 0;

	*run = (struct run) {};
	recorder_open(&run->rec, options, pid);
	event_enable(run->rec.fd);
	while (!program_is_exiting(status)) {
		long signal = status >> 16 ? 0 : WSTOPSIG(status);

		MUST(ptrace(PTRACE_CONT, pid, NULL, signal));
		while (!MUST(waitpid(pid, &status, WNOHANG))) {
			recorder_poll(&run->rec, 5);
			keep_up(&run->rec);
		}
	}
	recorder_finish(&run->rec, &run->flow, pid);
	run->status = program_finish(pid);
}

/* Frees @run. */
static bool agree(const struct path *expected, long result, struct run *run)
{
	bool same = path_equal(expected, &run->flow.path) && run->result == result &&
		    !run->status && !run->flow.errors;

	if (!same)
		fprintf(stderr, "# result %#lx, stepped %#lx; wait status %#x; %zu errors\n",
			run->result, result, run->status, run->flow.errors);
	run_free(run);
	return same;
}

bool traces_as_stepped(const struct trace_options *options, child_fn fn, void *arg)
{
	struct path expected;
	long result = step_function(&expected, fn, arg);
	struct run run;
	bool same;

	trace_function(&run, options, fn, arg);
	same = agree(&expected, result, &run);
	path_free(&expected);
	return same;
}

bool program_traces_as_stepped(char *const argv[])
{
	struct path expected;
	int status = step_program(&expected, argv);
	struct run step, translate;
	bool same;

	trace_program(&step, &(struct trace_options) { .engine = "step" }, argv);
	same = agree(&expected, status, &step);
	trace_program(&translate, &(struct trace_options) { .engine = "translate" }, argv);
	same &= agree(&expected, status, &translate);
	path_free(&expected);
	return same;
}

void run_free(struct run *run)
{
	recorder_free(&run->rec);
	flow_free(&run->flow);
}
