/* SPDX-License-Identifier: GPL-2.0 */
/* What to record and how, and the options that softpt record and softpt profile share. */
#ifndef SOFTPT_SETTINGS_H
#define SOFTPT_SETTINGS_H

#include "attach.h"
#include "syscalls.h"
#include "util/options.h"

struct settings {
	/* From the shared options. */
	char **argv;		/* the whole command line */
	char **command;		/* or else @targets */
	struct targets targets;
	DECLARE_VECTOR(const char *, filters);
	u64 engine, buffer;
	u64 duration_ns, max_wait_ns;		/* 0 is no limit */
	bool repeatable, runtime_names, quiet;

	/* The subcommand may set these. */
	bool flush_each_round;	/* keeps sink->complete_ns close to the present */
	bool lossy, snapshot, compact, fine_time, no_code;
	const char *trigger;
	u64 slower_than_ns, max_snapshots;
	const char *spill_beside;	/* a file in the directory for a trigger's long calls */
	struct softpt_syscalls syscalls;
	bool all_syscalls, some_syscalls;
};

/* The option tables point into this. */
extern struct settings record_settings;

struct settings *settings_parse(char **argv, const struct command_line *syntax);

#endif
