// SPDX-License-Identifier: GPL-2.0
#include "inlined.h"
#include "input.h"
#include "output/pprof.h"
#include "util/message.h"
#include "util/text.h"

static void open_profile(struct input *input)
{
	struct profile *profile = zalloc(sizeof(*profile));
	struct selection *selection = &input->selection;
	const char *problem;

	profile_init(profile);
	/* The file has no more paths than a replay had room for. */
	profile->tree.max_count = 2 * TREE_MAX_NODES;
	problem = pprof_read(profile, input->path);
	if (problem || stat(input->path, &input->status))
		die("%s %s", input->name, problem ?: "has vanished");
	if (!profile->tree.root->total[INSTRUCTIONS])
		die("%s holds no instructions", input->name);
	if (selection_cuts_trace(selection) || input->vmlinux)
		die("%s is a profile, with no trace; %s needs a file from 'softpt record'",
		    input->name,
		    input->vmlinux ? "--vmlinux" : selection->by_time ? "--time" : "--tid");
	if (input->inlined && !profile->inlined)
		die("%s has no inlined functions; build with -g, and profile with --inline",
		    input->name);
	selection->in_tree = selection->function.name;
	if (selection->in_tree)
		wanted_begin_in_profile(&selection->function, &profile->functions);
	input->profile = profile;
}

static void open_recording(struct input *input)
{
	input->recording = recording_open(input->path);
	input->profile = &input->recording->profile;
	input->status = input->recording->reader.status;
	if (input->vmlinux)
		kernel_use_vmlinux(&input->recording->image, input->vmlinux);
	selection_begin(&input->selection, input->recording);
}

/* It ends the command if the file cannot be used. */
void input_open(struct input *input)
{
	input->name = printable(input->path);
	if (pprof_probe(input->path))
		open_profile(input);
	else
		open_recording(input);
	input->profile->functions.full_names = input->full_names;
}

/* Leaves the profile finished.  Two inputs can be replayed at once. */
void input_replay(struct input *input)
{
	struct inlining *inlining = NULL;

	if (!input->recording)
		return;
	if (input->inlined || input->selection.in_tree)
		inlining = inlined_begin(input->recording, input->inlined);
	recording_replay(input->recording);
	if (inlining) {
		inlined_end(inlining);
		profile_finish(input->profile, INSTRUCTIONS);
	}
}
