/* SPDX-License-Identifier: GPL-2.0 */
/* Whole scenarios: run something under trace, and decode it. */
#ifndef SELFTESTS_RUN_H
#define SELFTESTS_RUN_H

#include "child.h"
#include "decode.h"

struct run {
	struct recorder rec;	/* closed; holds the trace and the counts of records */
	struct flow flow;
	long result;		/* what the function returned */
	int status;		/* the wait status: 0 if all went well */
};

/*
 * Lets @child call its function, and drains @rec until that returns, enabling
 * the event again after each loss. Returns what child_wait() does.
 */
bool record_call(struct recorder *rec, struct child *child);

/* Stops and closes @rec, and decodes its trace against the code of @pid, or the caller's if 0. */
void recorder_finish(struct recorder *rec, struct flow *flow, pid_t pid);

/* Finishes @rec and returns how often @ip ran. Dies if the trace has an error. */
size_t recorded_visits(struct recorder *rec, const void *ip);

/*
 * Traces @fn in a new child. Without a filter or a snapshot buffer, @run->flow.path
 * goes from its first instruction to its return.
 */
void trace_function(struct run *run, const struct trace_options *options, child_fn fn, void *arg);

/* Traces a program's first thread from start to exit, as step_program() steps it. */
void trace_program(struct run *run, const struct trace_options *options, char *const argv[]);

/* Whether @fn has the same result and path, without errors, traced and under the stepper. */
bool traces_as_stepped(const struct trace_options *options, child_fn fn, void *arg);

/* The same for a program, which must exit with 0, under each engine: stepping it is slow. */
bool program_traces_as_stepped(char *const argv[]);

void run_free(struct run *run);

#endif
