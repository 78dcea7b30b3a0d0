/* SPDX-License-Identifier: GPL-2.0 */
/* The command line of softpt record. */
#ifndef SOFTPT_SETTINGS_H
#define SOFTPT_SETTINGS_H

#include "attach.h"
#include "syscalls.h"

struct settings {
	const char *output;
	char **command;		/* or else @targets */
	struct targets targets;
	DECLARE_VECTOR(const char *, filters);
	u64 engine, buffer;
	u64 duration_ns, max_size, max_wait_ns;		/* 0 is no limit */
	const char *trigger;
	u64 slower_than_ns, max_snapshots;
	struct softpt_syscalls syscalls;
	bool all_syscalls, some_syscalls;
	bool lossy, lossless, snapshot, compact, fine_time, quiet;
	bool bundle, no_code, no_cache, cache_all;
};

extern struct settings options;

void settings_parse(char **argv);

#endif
