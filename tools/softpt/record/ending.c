// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "ending.h"
#include "util/message.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
#define STAT_STATE	3
#define STAT_FLAGS	9
#define STAT_EXIT_CODE	52

/* The thread that takes a core-dumping signal gets this flag, whether or not a core is written. */
#define PF_DUMPCORE	0x200

static bool dumps_core(int signal)
{
	static const int signals[] = {
		SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS,
	};

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (signals[i] == signal)
			return true;
	return false;
}

/* Returns false unless the process is dead and not yet reaped. */
static bool read_zombie(pid_t pid, u64 *flags, int *status)
{
	char *path = format("/proc/%d/stat", pid), line[2048] = "", *rest;
	FILE *file = fopen(path, "re");

	free(path);
	if (!file)
		return false;
	rest = fread(line, 1, sizeof(line) - 1, file) ? strrchr(line, ')') : NULL;
	fclose(file);
	if (!rest || strncmp(rest, ") Z ", 4))
		return false;

	rest += 2;
	for (int field = STAT_STATE; rest; field++) {
		const char *word = strsep(&rest, " ");

		if (field == STAT_FLAGS)
			*flags = strtoull(word, NULL, 10);
		if (field == STAT_EXIT_CODE) {
			*status = atoi(word);
			return true;
		}
	}
	return false;
}

/* The process has ended.  A child is left for the caller to reap. */
struct process_end process_end_of(pid_t pid, bool is_child)
{
	struct process_end end = { .state = PROCESS_REAPED, .pid = pid };
	siginfo_t child = {};
	u64 flags = 0;
	int status;
	bool seen = read_zombie(pid, &flags, &status);

	/* /proc hides the status of a set-user-ID program. */
	if (is_child && !waitid(P_PID, pid, &child, WEXITED | WNOWAIT)) {
		end.state = child.si_code == CLD_EXITED ? PROCESS_EXITED : PROCESS_KILLED;
		end.code = child.si_status;
	} else if (seen) {
		end.state = WIFEXITED(status) ? PROCESS_EXITED : PROCESS_KILLED;
		end.code = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
	}
	if (seen && end.state == PROCESS_KILLED && dumps_core(end.code))
		end.tid = flags & PF_DUMPCORE ? pid : ENDING_OTHER_THREAD;
	return end;
}

void process_end_write(struct recorder *recorder, const struct process_end *end)
{
	struct ending_record record = {
		.header = { .type = ENDING_RECORD_TYPE, .size = sizeof(record) },
		.update = ENDING_UPDATE,
		.event_id = recorder->events.sets[SIDEBAND].ids.at[0],
		.end = *end,
	};

	sink_records(recorder->sink, &record, sizeof(record));
}

/* Sees each AUX record before it is written. */
void crashes_inspect(struct recorder *recorder, struct aux_record *aux, const struct sample_id *id)
{
	/* The trace does not lead to a crash that comes after a stop. */
	if (recorder->stop.reached && id->time > recorder->stop.ns)
		aux->flags &= _BITULL(SOFTPT_AUX_SIGNAL_SHIFT) - 1;
	crashes_note(&recorder->crashes, aux, id->pid, id->tid, id->time);
}

/* If only the newest trace is kept, save a crash's before other processes overwrite it. */
void crashes_snapshot(struct recorder *recorder)
{
	while (recorder->crashes_saved < min_u64(recorder->crashes.len, MAX_CRASHES_SHOWN)) {
		u64 ns = recorder->crashes.at[recorder->crashes_saved++].ns;

		if (recorder->history.size)
			history_save_until(recorder, ns);
		else if (recorder->events.snapshot)
			drain_snapshot(recorder, true);
	}
}

static void print_ending(int pid, char *text, const char *option, const char *output)
{
	bool named = strcmp(output, PERFDATA_DEFAULT);

	say("process %d %s; 'softpt report%s%s%s' shows how it got there", pid, text, option,
	    named ? " " : "", named ? output : "");
	free(text);
}

void crashes_print(const struct crashes *crashes, const struct process_end *end, const char *output)
{
	vector_each(crash, crashes)
		if (crash < crashes->at + MAX_CRASHES_SHOWN || crash->end.pid == end->pid)
			print_ending(crash->end.pid, crash_text(crash), "", output);
	if (crashes->len > MAX_CRASHES_SHOWN)
		say("%zu processes crashed in all", crashes->len);
	if ((end->state == PROCESS_KILLED || end->state == PROCESS_REAPED) &&
	    !crashes_find(crashes, end->pid))
		print_ending(end->pid, ending_text(end),
			     end->state == PROCESS_REAPED ? " --last=20" : "", output);
}
