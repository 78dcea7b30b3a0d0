// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "program_text.h"
#include "util/message.h"

/* The C library's headers leave it out. */
#define SA_RESTORER 0x04000000

/* Not sigaction(), whose restorer is the C library's code. */
void program_prepare(void)
{
	struct {
		const void *handler;
		u64 flags;
		const void *restorer;
		u64 mask;
	} action = { program_handler, SA_RESTORER, program_restorer, 0 };
	sigset_t none;

	sigemptyset(&none);
	if (syscall(SYS_rt_sigaction, SIGUSR1, &action, NULL, sizeof(action.mask)) ||
	    sigprocmask(SIG_SETMASK, &none, NULL))
		die("cannot handle a signal: %m");
}

bool program_run(int fd, u64 turns, u8 *page)
{
	return program_enter(fd, turns, page, getpid(), gettid()) == (u32)(turns * (2 + 1));
}

static void add_moved(struct path *path, const struct instruction *piece, u64 distance)
{
	for (; piece->address; piece++)
		*vector_push(&path->steps) =
			(struct instruction){ piece->address + distance, piece->events };
}

static void add(struct path *path, const struct instruction *piece)
{
	add_moved(path, piece, 0);
}

static void add_repeat(struct path *path, u64 turns, const struct instruction *code, const u8 *page)
{
	add(path, program_generate);
	while (turns--) {
		add(path, program_call_generated);
		add_moved(path, code, (u64)page - code->address);
		add(path, program_call_leaf);
		add(path, turns ? program_loop : program_leave);
	}
}

struct path program_path(u64 turns, const u8 *page)
{
	struct path path = {};

	add(&path, program_start);
	add_repeat(&path, turns, program_add_two, page);
	add(&path, program_raise);
	add(&path, program_handle);
	add(&path, program_restart);
	add_repeat(&path, turns, program_add_one, page);
	add(&path, program_finish);
	return path;
}

/* For runs whose path is too long to list. */
u64 program_length(u64 turns)
{
	struct path one = program_path(1, NULL), two = program_path(2, NULL);

	free(one.steps.at);
	free(two.steps.at);
	return one.steps.len + (turns - 1) * (two.steps.len - one.steps.len);
}
