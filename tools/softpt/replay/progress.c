// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "progress.h"
#include "util/text.h"

#define FIRST_MS	500
#define NEXT_MS		200
#define CLEAR_LINE	"\r\033[K"

void progress_show(struct progress_line *line, u64 done, u64 total)
{
	struct timespec now;
	u64 ms;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	ms = now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
	line->due_ms = line->due_ms ?: ms + FIRST_MS;
	if (ms < line->due_ms || line->quiet)
		return;
	line->due_ms = ms + NEXT_MS;
	/* Only a terminal, and only from its foreground. */
	if (tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	fprintf(stderr, CLEAR_LINE "softpt: decoded %llu%% of %s\r", 100 * done / (total ?: 1),
		bytes_text(total).s);
	line->shown = true;
}

void progress_hide(struct progress_line *line)
{
	if (line->shown)
		fputs(CLEAR_LINE, stderr);
	line->shown = false;
}
