// SPDX-License-Identifier: GPL-2.0
#include <asm/processor-flags.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "stepper.h"

#define REGISTER(name) offsetof(struct user_regs_struct, name)

static __u64 current_ip(pid_t pid)
{
	return ptrace(PTRACE_PEEKUSER, pid, REGISTER(rip), NULL);
}

/* After stepping over POPF or IRET, the kernel takes its own trap flag for the tracee's. */
static void detach(pid_t pid)
{
	long flags = ptrace(PTRACE_PEEKUSER, pid, REGISTER(eflags), NULL);

	MUST(ptrace(PTRACE_POKEUSER, pid, REGISTER(eflags), flags & ~X86_EFLAGS_TF));
	MUST(ptrace(PTRACE_DETACH, pid, NULL, NULL));
}

/* Only a string instruction or a branch to itself can be seen twice in a row. */
static bool is_string_instruction(pid_t pid, __u64 ip)
{
	static const char prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3";

	for (;; ip++) {
		__u64 word = ptrace(PTRACE_PEEKTEXT, pid, ip & ~7ULL, NULL);
		__u8 byte = word >> 8 * (ip & 7);

		if ((byte & 0xf0) != 0x40 && !memchr(prefixes, byte, strlen(prefixes)))
			return byte >= 0xa4 && byte <= 0xaf;
	}
}

/* The tracee's own signal, or 0 for a stop that stepping caused. */
static int own_signal(const siginfo_t *stop)
{
	if (stop->si_signo == SIGTRAP && stop->si_code > 0 && stop->si_code != SI_KERNEL)
		return 0;
	return stop->si_signo;
}

/* Whether the instruction at @before completed in a step that ended at @after. */
static bool completed(pid_t pid, __u64 before, __u64 after, const siginfo_t *stop)
{
	/* The kernel reports the entry to a signal handler as a step, with this code. */
	if (stop->si_signo == SIGTRAP && stop->si_code == SIGTRAP)
		return false;
	return after != before || !(own_signal(stop) || is_string_instruction(pid, before));
}

/* Steps a stopped tracee until it is about to execute @end or to exit. */
static void step_until(struct path *path, pid_t pid, __u64 end)
{
	__u64 ip = current_ip(pid);
	int cpu = sched_getcpu();
	cpu_set_t allowed;
	long signal = 0;
	int status = 0;

	/* Waking another CPU for each step would cost more than the step. */
	MUST(sched_getaffinity(0, sizeof(allowed), &allowed));
	pin_to_cpu(0, cpu);
	pin_to_cpu(pid, cpu);

	*path = (struct path) {};
	while (ip != end && !program_is_exiting(status)) {
		__u64 before = ip;
		siginfo_t stop;

		MUST(ptrace(PTRACE_SINGLESTEP, pid, NULL, signal));
		MUST(waitpid(pid, &status, 0));
		if (!WIFSTOPPED(status))
			die("the stepped child ended with wait status %#x", status);
		ip = current_ip(pid);
		MUST(ptrace(PTRACE_GETSIGINFO, pid, NULL, &stop));
		signal = own_signal(&stop);
		if (completed(pid, before, ip, &stop))
			APPEND(path, before);
	}
	MUST(sched_setaffinity(0, sizeof(allowed), &allowed));
}

long step_function(struct path *path, child_fn fn, void *arg)
{
	struct child child;

	child_start(&child, fn, arg);
	MUST(ptrace(PTRACE_ATTACH, child.pid, NULL, NULL));
	MUST(waitpid(child.pid, NULL, 0));
	child_go(&child);
	step_until(path, child.pid, ADDR(child_returned));
	path_crop(path, ADDR(fn), ADDR(child_returned));
	detach(child.pid);
	if (!child_wait(&child) || child_finish(&child))
		die("the stepped child failed");
	return child.result;
}

int step_program(struct path *path, char *const argv[])
{
	pid_t pid = program_start(argv);

	step_until(path, pid, 0);
	return program_finish(pid);
}
