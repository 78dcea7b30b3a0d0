// SPDX-License-Identifier: GPL-2.0
/* Jobs of several processes, with known counts of calls: job SCENARIO [NUMBER] */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define noipa __attribute__((__noipa__))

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
		{ "pingpong", run_pingpong }, { "drop", run_drop },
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
