/* SPDX-License-Identifier: GPL-2.0 */
/* A forked child that runs a function when told to, and waits in between. */
#ifndef SELFTESTS_CHILD_H
#define SELFTESTS_CHILD_H

#include "util.h"

typedef long (*child_fn)(void *arg);

struct child {
	pid_t pid;
	int socket;		/* readable once the function has returned or the child has died */
	long result;		/* what the function last returned */
};

/* Returns once the child waits for child_go(). It dies with the calling thread. */
void child_start(struct child *child, child_fn fn, void *arg);

/* Lets the child call the function once. */
void child_go(struct child *child);

/* Waits for the function to return. Returns false if the child exited or exec'd instead. */
bool child_wait(struct child *child);

/* Has the child call the function @times times, and waits for that. Dies if the child does. */
void child_run(struct child *child, int times);

/* Lets the child exit, with status 0 if nothing went wrong, and returns its wait status. */
int child_finish(struct child *child);

/* The address that the function returns to: where a path of it ends. */
extern const char child_returned[];

/* Starts a program without ASLR, stopped under ptrace before its first instruction. */
pid_t program_start(char *const argv[]);

/* Whether a wait status is the stop of such a program just before it exits. */
bool program_is_exiting(int status);

/* Lets a program that is about to exit do so, and returns its wait status. */
int program_finish(pid_t pid);

#endif
