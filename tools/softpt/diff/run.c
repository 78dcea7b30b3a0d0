// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/selection.h"
#include "replay/model.h"
#include "replay/progress.h"
#include "replay/recording.h"
#include "run.h"
#include "util/message.h"

static struct recording recording;
static bool saw_exec;

void send_number(FILE *file, u64 number)
{
	fwrite(&number, sizeof(number), 1, file);
}

void send_text(FILE *file, const char *text)
{
	fwrite(text, strlen(text) + 1, 1, file);
}

u64 receive_number(FILE *file)
{
	u64 number;

	if (fread(&number, sizeof(number), 1, file) != 1)
		die("a decoder's answer is cut off");
	return number;
}

char *receive_text(FILE *file)
{
	char *text = NULL;
	size_t room = 0;

	if (getdelim(&text, &room, '\0', file) < 0)
		die("a decoder's answer is cut off");
	return text;
}

/* Text that is the same for two binaries if their code is, wherever they were. */
char *build_of(const struct binary *binary)
{
	return binary->build_id.size ? build_id_path("", &binary->build_id, "") :
	       must(strdup(binary->name));
}

static void note_exec(const union record *record, const struct origin *origin)
{
	saw_exec |= record->header.type == PERF_RECORD_COMM &&
		    record->header.misc & PERF_RECORD_MISC_COMM_EXEC && !tree_root.children;
}

static const char *doubt_about(const struct process_end *end)
{
	if (recording.decoding.snapshots)
		return "it is a snapshot; record without --snapshot";
	if (end->fate == FATE_RUNNING)
		return "the recording ended before the program did";
	if (end->fate != FATE_EXITED && end->fate != FATE_KILLED)
		return "it does not say how the program ended; use 'softpt record COMMAND'";
	if (!saw_exec)
		return "the recording began after the program did; use 'softpt record COMMAND'";
	return "";
}

static const char *failure_text(void)
{
	if (ending_failed(&recording.end))
		return ending_text(&recording.end);
	return recording.crashes.len ?
	       format("had a process that %s", crash_text(recording.crashes.at)) : "";
}

/* A rebuild moves the ranges of a filter, so they cannot be compared. */
static char *scope_text(void)
{
	return format("%s%s", *recording.filter ? "through filters" : "the whole program",
		      recording.has_kernel ? ", and the kernel" : "");
}

static __noreturn void decode(const struct diff_run *run, enum side side,
			      const struct question *question)
{
	static const struct observer observer = { .record = note_exec };
	FILE *file = run->answer;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* The two run at once, and there is one line to show it in. */
	progress_wanted = side == AFTER;
	recording_open(&recording, run->path);
	model_observe(&observer);
	selection_begin(recording.decoding.timed);
	question->begin(side);
	recording_replay(&recording);
	tree_finish(INSTRUCTIONS);
	if (!tree_root.total[INSTRUCTIONS]) {
		selection_explain_empty();
		for (const char *const *line = model_missing(); *line; line++)
			say("%s: %s", run->name, *line);
		die("%s holds no instructions that can be decoded", run->name);
	}

	for (const char *const *line = model_missing(); *line; line++)
		send_text(file, *line);
	send_text(file, "");
	send_text(file, failure_text());
	send_text(file, doubt_about(&recording.end));
	send_text(file, scope_text());
	question->answer(file);
	if (fflush(file) || ferror(file))
		die("cannot keep what %s holds: %m", run->name);
	exit(EXIT_SUCCESS);
}

/* The first question has the whole recording decoded, so its list is the one that counts. */
static void receive_state(struct diff_run *run)
{
	bool first = !run->failure;

	rewind(run->answer);
	for (char *line; *(line = receive_text(run->answer));)
		if (first)
			*vector_push(&run->missing) = line;
	run->failure = receive_text(run->answer);
	run->doubt = receive_text(run->answer);
	run->scope = receive_text(run->answer);
}

/* Leaves the answers ready to be read.  It ends the command if a recording cannot be decoded. */
void runs_ask(struct diff_run runs[SIDES], const struct question *question)
{
	pid_t children[SIDES];
	bool failed = false;

	/* If our parent ignored it, the children's statuses would be lost. */
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	for (int side = BEFORE; side < SIDES; side++) {
		if (runs[side].answer)
			fclose(runs[side].answer);
		runs[side].answer = fdopen(memfd_create("softpt", MFD_CLOEXEC), "w+");
		children[side] = runs[side].answer ? fork() : -1;
		if (children[side] < 0)
			die("cannot start a decoder: %m");
		if (!children[side])
			decode(&runs[side], side, question);
	}
	for (int side = BEFORE; side < SIDES; side++) {
		int status = -1;

		if (waitpid(children[side], &status, 0) > 0 && WIFSIGNALED(status))
			say("decoding %s was ended by a signal: %s", runs[side].name,
			    strsignal(WTERMSIG(status)));
		failed |= !!status;
	}
	if (failed)
		exit(EXIT_FAILURE);
	for (int side = BEFORE; side < SIDES; side++)
		receive_state(&runs[side]);
}
