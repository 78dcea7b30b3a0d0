// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "progress.h"
#include "util/text.h"

#define FIRST_MS	500
#define NEXT_MS		200
#define CLEAR_LINE	"\r\033[K"

bool progress_wanted = true;

static bool shown;

void progress_show(u64 done, u64 total)
{
	static u64 due_ms;
	struct timespec now;
	u64 ms;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	ms = now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
	due_ms = due_ms ?: ms + FIRST_MS;
	if (ms < due_ms || !progress_wanted)
		return;
	due_ms = ms + NEXT_MS;
	/* Only a terminal, and only from its foreground. */
	if (tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	fprintf(stderr, CLEAR_LINE "softpt: decoded %llu%% of %s\r", 100 * done / (total ?: 1),
		bytes_text(total).s);
	shown = true;
}

void progress_hide(void)
{
	if (shown)
		fputs(CLEAR_LINE, stderr);
	shown = false;
}
