// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <string.h>

#include "run.h"
#include "util/message.h"

static void *replay(void *input)
{
	input_replay(input);
	return NULL;
}

/* Replays both at once.  It ends the command if one cannot be decoded. */
void runs_replay(struct input runs[SIDES])
{
	pthread_t thread;
	int error;

	/* There is one line to show progress in. */
	if (runs[BEFORE].recording && runs[AFTER].recording)
		runs[BEFORE].recording->progress.quiet = true;
	error = pthread_create(&thread, NULL, replay, &runs[BEFORE]);
	if (error)
		die("cannot start a decoder: %s", strerror(error));
	replay(&runs[AFTER]);
	pthread_join(thread, NULL);

	for (struct input *run = runs; run < runs + SIDES; run++) {
		if (run->profile->tree.root->total[INSTRUCTIONS])
			continue;
		selection_explain_empty(&run->selection);
		vector_each(line, &run->profile->missing)
			say("%s: %s", run->name, *line);
		die("%s holds no instructions that can be decoded", run->name);
	}
}
