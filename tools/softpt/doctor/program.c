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

bool program_run(int fd, u64 iterations, u8 *page)
{
	u32 sum = iterations * (2 + 1);

	return program_enter(fd, iterations, page, getpid(), gettid()) == sum;
}

static void add_moved(struct expected_path *path, const struct instruction *piece, u64 distance)
{
	for (; piece->address; piece++)
		*vector_push(&path->steps) =
			(struct instruction){ piece->address + distance, piece->events };
}

static void add(struct expected_path *path, const struct instruction *piece)
{
	add_moved(path, piece, 0);
}

static void add_repeat(struct expected_path *path, u64 iterations,
		       const struct instruction *code, const u8 *page)
{
	add(path, program_generate);
	while (iterations--) {
		add(path, program_call_generated);
		add_moved(path, code, (u64)page - code->address);
		add(path, program_call_leaf);
		add(path, iterations ? program_loop : program_leave);
	}
}

struct expected_path program_path(u64 iterations, const u8 *page)
{
	struct expected_path path = {};

	add(&path, program_start);
	add_repeat(&path, iterations, program_add_two, page);
	add(&path, program_raise);
	add(&path, program_handle);
	add(&path, program_restart);
	add_repeat(&path, iterations, program_add_one, page);
	add(&path, program_finish);
	return path;
}

/* For runs whose path is too long to list. */
u64 program_length(u64 iterations)
{
	struct expected_path one = program_path(1, NULL), two = program_path(2, NULL);

	free(one.steps.at);
	free(two.steps.at);
	return one.steps.len + (iterations - 1) * (two.steps.len - one.steps.len);
}
