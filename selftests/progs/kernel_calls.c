// SPDX-License-Identifier: GPL-2.0
/* Makes a few system calls, each from a function of its own.  kernel_calls SCENARIO... */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SCENARIO static __attribute__((__noipa__)) void
#define MUST(condition) do { if (!(condition)) err(1, "%s", #condition); } while (0)

static char *self;

SCENARIO fail_to_remove(void)
{
	MUST(rmdir("full") && errno == ENOTEMPTY);
}

/* Five calls of vfs_rmdir(), of which three fail. */
SCENARIO removes(void)
{
	MUST(!mkdir("full", 0700) && !mkdir("full/inner", 0700));
	for (int i = 0; i < 3; i++)
		fail_to_remove();
	MUST(!rmdir("full/inner") && !rmdir("full"));
}

/* Several times what a small buffer holds. */
SCENARIO floods(void)
{
	for (int i = 0; i < 100; i++)
		MUST(rmdir("missing"));
}

SCENARIO sleeps(void)
{
	for (int i = 0; i < 3; i++)
		MUST(!syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 100000000 }, NULL));
}

/* Each call but the first begins on one CPU and ends on another, if there are two. */
SCENARIO moves(void)
{
	for (int i = 0; i < 4; i++) {
		unsigned long mask = 1 << i % 2;

		MUST(!syscall(SYS_sched_setaffinity, 0, sizeof(mask), &mask));
	}
}

SCENARIO handler(int signal)
{
	syscall(SYS_getppid);
}

SCENARIO signals(void)
{
	signal(SIGUSR1, handler);
	MUST(!kill(getpid(), SIGUSR1));
	syscall(SYS_getuid);
}

SCENARIO child(void)
{
	syscall(SYS_getgid);
	execl(self, self, "identifies", NULL);
	_exit(1);
}

SCENARIO forks(void)
{
	int status;

	if (!fork())
		child();
	MUST(wait(&status) > 0 && !status);
}

SCENARIO identifies(void)
{
	struct utsname name;

	MUST(!uname(&name));
}

static void set(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY);

	MUST(fd >= 0 && write(fd, value, strlen(value)) > 0 && !close(fd));
}

/* The kernel rewrites a jump in rmdir()'s way twice. */
SCENARIO patches(void)
{
	static const char path[] = "/sys/kernel/tracing/events/kmem/kmem_cache_alloc/enable";

	MUST(rmdir("missing"));
	set(path, "1");
	MUST(rmdir("missing"));
	set(path, "0");
	MUST(rmdir("missing"));
}

/* No call takes a page fault, whose handler would be a gap. */
SCENARIO varies(void)
{
	char bytes[64] = "";
	int fd, ends[2];
	void *page;

	MUST(!mlockall(MCL_CURRENT));
	MUST(!mkdir("empty", 0700) && !rmdir("empty"));
	identifies();
	fd = open("file", O_CREAT | O_RDWR, 0600);
	MUST(write(fd, bytes, sizeof(bytes)) > 0 && pread(fd, bytes, sizeof(bytes), 0) > 0);
	MUST(!close(fd) && !unlink("file"));
	MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	MUST(send(ends[0], bytes, 1, 0) == 1 && recv(ends[1], bytes, 1, 0) == 1);
	page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(!munmap(page, 4096));
	MUST(!syscall(SYS_nanosleep, &(struct timespec){ .tv_sec = 2 }, NULL));
}

/* Until the file "go" is there. */
SCENARIO waits(void)
{
	MUST(!close(creat("ready", 0600)));
	while (access("go", F_OK))
		usleep(50000);
}

SCENARIO holds(void)
{
	set("/sys/kernel/debug/softpt_test_lock/hold", "1");
}

SCENARIO aborts(void)
{
	abort();
}

int main(int argc, char **argv)
{
#define NAMED(scenario) { #scenario, scenario }
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		NAMED(removes), NAMED(floods), NAMED(sleeps), NAMED(moves), NAMED(signals),
		NAMED(forks), NAMED(identifies), NAMED(patches), NAMED(varies), NAMED(waits),
		NAMED(holds), NAMED(aborts), {}
	}, *scenario;

	self = argv[0];
	while (*++argv) {
		for (scenario = scenarios; scenario->name && strcmp(scenario->name, *argv);)
			scenario++;
		if (!scenario->name)
			errx(2, "no scenario is named %s", *argv);
		scenario->run();
	}
	return 0;
}
