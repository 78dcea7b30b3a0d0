/* SPDX-License-Identifier: GPL-2.0 */
/* The two recordings of a comparison.  The model is global, so a child process decodes each. */
#ifndef SOFTPT_RUN_H
#define SOFTPT_RUN_H

#include <stdio.h>

#include "image/binary.h"

enum side { BEFORE, AFTER, SIDES };

struct diff_run {
	const char *path;
	char *name;				/* @path, to be shown */
	DECLARE_VECTOR(char *, missing);	/* as model_missing() */
	char *failure;				/* how the program failed, or "" */
	char *doubt;				/* why it may not be a whole run, or "" */
	char *scope;				/* which code it was to trace */
	FILE *answer;				/* what the child wrote */
};

/* These run in each child, before and after its replay. */
struct question {
	void (*begin)(enum side side);
	void (*answer)(FILE *file);
};

void runs_ask(struct diff_run runs[SIDES], const struct question *question);

void send_number(FILE *file, u64 number);
void send_text(FILE *file, const char *text);
u64 receive_number(FILE *file);
char *receive_text(FILE *file);

char *build_of(const struct binary *binary);

/* functions.c and first.c */
void compare_functions(struct diff_run runs[SIDES], u64 totals[SIDES]);
void find_first_difference(struct diff_run runs[SIDES], bool everywhere);

#endif
