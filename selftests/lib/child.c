// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <signal.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"

/* In assembly, so that the return address has a name. */
long child_call(void *arg, child_fn fn);
asm(".pushsection .text\n"
	".globl child_call, child_returned\n"
	"child_call:	push %rax\n"
	"		call *%rsi\n"
	"child_returned: pop %rcx\n"
	"		ret\n"
	".popsection");

static void serve(int socket, child_fn fn, void *arg)
{
	long result = 0;
	char go;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (write(socket, &result, sizeof(result)) > 0 && read(socket, &go, 1) == 1)
		result = child_call(arg, fn);
	_exit(0);
}

void child_start(struct child *child, child_fn fn, void *arg)
{
	int sockets[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets));
	child->pid = MUST(fork());
	if (!child->pid) {
		close(sockets[0]);
		serve(sockets[1], fn, arg);
	}
	close(sockets[1]);
	child->socket = sockets[0];
	if (!child_wait(child))
		die("the child did not start");
}

void child_go(struct child *child)
{
	MUST(send(child->socket, "", 1, MSG_NOSIGNAL));
}

bool child_wait(struct child *child)
{
	return TEMP_FAILURE_RETRY(read(child->socket, &child->result, sizeof(child->result))) > 0;
}

void child_run(struct child *child, int times)
{
	while (times--) {
		child_go(child);
		if (!child_wait(child))
			die("the child ended with wait status %#x", child_finish(child));
	}
}

int child_finish(struct child *child)
{
	int status;

	/* Children forked later hold this end too, so closing it is not enough. */
	shutdown(child->socket, SHUT_WR);
	MUST(TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)));
	close(child->socket);
	return status;
}

pid_t program_start(char *const argv[])
{
	pid_t pid = MUST(fork());
	int status;

	if (!pid) {
		MUST(personality(ADDR_NO_RANDOMIZE));
		MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		execvp(argv[0], argv);
		die("cannot run %s", argv[0]);
	}
	MUST(waitpid(pid, &status, 0));
	if (!WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP)
		die("%s did not start", argv[0]);
	MUST(ptrace(PTRACE_SETOPTIONS, pid, NULL,
		    PTRACE_O_EXITKILL | PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC));
	return pid;
}

bool program_is_exiting(int status)
{
	return status >> 16 == PTRACE_EVENT_EXIT;
}

int program_finish(pid_t pid)
{
	int status;

	MUST(ptrace(PTRACE_DETACH, pid, NULL, NULL));
	MUST(waitpid(pid, &status, 0));
	return status;
}
