// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fallbacks.h"

#define MODULE		"/sys/module/softpt"
#define STATISTICS	"/sys/kernel/debug/softpt"

static const char *const reasons[] = {
	"any", "cold", "instruction", "sample", "breakpoint", "flags", "compat", "shstk", "pkey",
	"unreadable", "denied", "memory", "notsc", "signals",
};

#define ANY		0
#define COLD		1
#define NR_REASONS	(sizeof(reasons) / sizeof(*reasons))

struct reading {
	ino_t load;	/* differs for each load of the module, which starts from zero */
	__u64 steps, fallbacks[NR_REASONS];
};

struct allowance {
	__u64 count;
	const char *file;	/* of the call of may_step(); NULL for may_step_racy() */
	int line;
};

static struct reading start;
/* By reason, in memory that all of a case's processes share. */
static struct allowance *allowed;

static __u64 number(const char *folder, const char *name)
{
	char path[PATH_MAX], text[32];

	snprintf(path, sizeof(path), STATISTICS "/%s%s", folder, name);
	return read_text(path, text, sizeof(text)) ? 0 : strtoull(text, NULL, 10);
}

static struct reading take_reading(void)
{
	struct reading now = {};
	struct stat total;

	if (stat(STATISTICS "/fallbacks", &total)) {
		if (!access(MODULE, F_OK))
			die("cannot see " STATISTICS "/fallbacks; mount debugfs and run as root");
		return now;
	}
	now.load = total.st_ino;
	now.steps = number("", "steps");
	now.fallbacks[ANY] = number("", "fallbacks");
	for (size_t i = ANY + 1; i < NR_REASONS; i++)
		now.fallbacks[i] = number("fallback_reasons/", reasons[i]);
	return now;
}

void fallbacks_allow(const char *reason, __u64 count, const char *file, int line)
{
	for (size_t i = 0; i < NR_REASONS; i++) {
		if (strcmp(reason, reasons[i]))
			continue;
		if (allowed)
			allowed[i] = (struct allowance) { count, file, line };
		return;
	}
	die("no fallback reason is called %s; see " STATISTICS "/fallback_reasons", reason);
}

void fallbacks_start(void)
{
	allowed = shared_memory(NR_REASONS * sizeof(*allowed));
	start = take_reading();
}

static bool is_within_bound(const struct reading *used)
{
	__u64 bound = DEFAULT_FALLBACKS + allowed[ANY].count, total = used->fallbacks[ANY];

	if (!used->steps)
		return true;
	fprintf(stderr, "# %llu steps, %llu fallbacks", used->steps, total);
	for (size_t i = ANY + 1; i < NR_REASONS; i++) {
		__u64 count = used->fallbacks[i];

		if (count)
			fprintf(stderr, ", %s %llu", reasons[i], count);
		bound += MIN(count, allowed[i].count + (i == COLD ? DEFAULT_COLD : 0));
	}
	fputc('\n', stderr);
	if (total > bound)
		fprintf(stderr, "# not translated: %llu fallbacks more than may_step() allows\n",
			total - bound);
	return total <= bound;
}

/* For the runner, which judges each call of may_step() over all the cases that make it. */
static void print_bounds(const struct reading *used)
{
	for (size_t i = 0; i < NR_REASONS; i++) {
		const struct allowance *call = &allowed[i];

		if (call->file && call->count < UNBOUNDED)
			fprintf(stderr, "# may_step %s:%d %s bound=%llu count=%llu\n", call->file,
				call->line, reasons[i], call->count, used->fallbacks[i]);
	}
}

bool fallbacks_check(void)
{
	struct reading end = take_reading(), used = end;
	bool within;

	if (end.load == start.load) {
		used.steps -= start.steps;
		for (size_t i = 0; i < NR_REASONS; i++)
			used.fallbacks[i] -= start.fallbacks[i];
	}
	within = is_within_bound(&used);
	print_bounds(&used);

	memset(allowed, 0, NR_REASONS * sizeof(*allowed));
	start = end;
	return within;
}
