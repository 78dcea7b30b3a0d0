// SPDX-License-Identifier: GPL-2.0
/* Jobs of several processes, with known counts of calls: job SCENARIO [NUMBER] */
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define noipa __attribute__((__noipa__))
#define MAX_BIRTHS 200

static int number;

static noipa void work(void)
{
}

static noipa void ping(void)
{
}

static noipa void pong(void)
{
}

static void announce(const char *name)
{
	close(creat(name, 0600));
}

static void await(const char *name)
{
	while (access(name, F_OK))
		usleep(50000);
}

static noipa void serve(void)
{
	await("go");
	for (int i = 0; i < number; i++)
		work();
}

/* A master that does nothing, its worker, and two workers of that. */
static void run_master(void)
{
	if (!fork()) {
		if (fork() && fork())
			announce("ready");
		serve();
	}
	while (wait(NULL) > 0)
		;
}

static void run_worker(void)
{
	announce("ready");
	serve();
	announce("done");
}

static void run_daemon(void)
{
	if (!fork())
		run_worker();
}

/* Stops the recorder, and makes many context switches with little trace. */
static noipa void run_pingpong(void)
{
	int there[2], back[2];
	char ball = 0;

	if (pipe(there) || pipe(back))
		exit(1);
	kill(getppid(), SIGSTOP);
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1)
			pong();
		return;
	}
	for (int i = 0; i < number && write(there[1], &ball, 1) == 1 && read(back[0], &ball, 1) == 1; i++)
		ping();
	close(there[1]);
	wait(NULL);
	announce("done");
}

static void *work_once(void *released)
{
	char byte;

	if (!read(*(int *)released, &byte, 1))
		work();
	return NULL;
}

/* Makes a thread every NUMBER ms until "go", and prints how many.  Then each calls work(). */
static void run_births(void)
{
	pthread_t threads[MAX_BIRTHS];
	int release[2], count = 0;

	if (pipe(release))
		exit(1);
	announce("ready");
	for (; access("go", F_OK); usleep(number * 1000))
		if (count < MAX_BIRTHS && !pthread_create(&threads[count], NULL, work_once, release))
			count++;
	close(release[1]);
	printf("%d\n", count);
	while (count--)
		pthread_join(threads[count], NULL);
}

/* Starts "job once" in the cgroup whose directory is the standard input, as systemd would. */
static void run_clone(void)
{
	struct clone_args args = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD };
	int status = -1;

	if (!syscall(SYS_clone3, &args, sizeof(args)))
		_exit(execl("/proc/self/exe", "job", "once", NULL));
	wait(&status);
	exit(!!status);
}

static noipa void run_once(void)
{
	work();
}

/* As a hash table does, it works for as long as its seed and its address say. */
static void run_seeded(void)
{
	unsigned char seed[16], key[16], *heap = malloc(1);

	if (getrandom(seed, sizeof(seed), GRND_INSECURE) != sizeof(seed) ||
	    getrandom(key, sizeof(key), 0) != sizeof(key))
		exit(1);
	for (int i = 0; i < seed[0] + seed[15] + (unsigned char)((long)heap >> 12); i++)
		work();
	if (write(STDOUT_FILENO, key, sizeof(key)) < 0)
		exit(1);
}

static void run_drop(void)
{
	if (setuid(65534))
		exit(1);
	work();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		{ "master", run_master }, { "worker", run_worker }, { "daemon", run_daemon },
		{ "pingpong", run_pingpong }, { "drop", run_drop }, { "births", run_births },
		{ "clone", run_clone }, { "once", run_once }, { "seeded", run_seeded },
	};

	number = argc > 2 ? atoi(argv[2]) : 0;
	for (size_t i = 0; argc > 1 && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (!strcmp(argv[1], scenarios[i].name)) {
			scenarios[i].run();
			return 0;
		}
	}
	return 2;
}
