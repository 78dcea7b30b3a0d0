// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <string.h>

#include "run.h"
#include "util/message.h"

void runs_open(struct diff_run runs[SIDES], bool full_names)
{
	for (struct diff_run *run = runs; run < runs + SIDES; run++) {
		run->recording = recording_open(run->path);
		run->recording->profile.functions.full_names = full_names;
		run->profile = run->profile ?: &run->recording->profile;
		selection_begin(&run->selection, run->recording);
	}
}

static void *replay(void *recording)
{
	recording_replay(recording);
	return NULL;
}

/* Replays both at once.  It ends the command if one cannot be decoded. */
void runs_replay(struct diff_run runs[SIDES])
{
	pthread_t helper;
	int error;

	/* There is one line to show progress in. */
	runs[BEFORE].recording->progress.quiet = true;
	error = pthread_create(&helper, NULL, replay, runs[BEFORE].recording);
	if (error)
		die("cannot start a decoder: %s", strerror(error));
	replay(runs[AFTER].recording);
	pthread_join(helper, NULL);

	for (struct diff_run *run = runs; run < runs + SIDES; run++) {
		if (run->profile->tree.root->total[INSTRUCTIONS])
			continue;
		selection_explain_empty(&run->selection);
		vector_each(line, &run->profile->missing)
			say("%s: %s", run->name, *line);
		die("%s holds no instructions that can be decoded", run->name);
	}
}
