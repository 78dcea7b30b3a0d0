// SPDX-License-Identifier: GPL-2.0
/*
 * For rr. What each action prints depends on the very instruction at which a thread was preempted
 * or a signal came, so only an exact replay prints it again.
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define NR_THREADS	3
#define NR_SWITCHES	8
#define NR_SIGNALS	5
#define LONG_WAY	1000000

static volatile unsigned long state = 1;
static volatile int switches, signals;
static void *volatile running;
int watched;

static void stir(unsigned long with)
{
	state = state * 6364136223846793005UL + with;
}

/* A system call now and then, of a kind that rr's buffer takes. */
static void work(void)
{
	struct rusage usage;

	stir(1);
	if (!(state >> 46) && !getrusage(RUSAGE_SELF, &usage))
		stir(usage.ru_utime.tv_usec);
}

/* No thread blocks, so only the counter's interrupt lets another one run. */
static void *race(void *self)
{
	while (switches < NR_SWITCHES) {
		if (running != self) {
			running = self;
			switches++;
		}
		work();
	}
	return NULL;
}

static void run_threads(void)
{
	pthread_t thread[NR_THREADS];
	char names[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++)
		if (pthread_create(&thread[i], NULL, race, &names[i]))
			errx(1, "pthread_create");
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(thread[i], NULL);
	printf("threads %lx\n", state);
}

static void on_alarm(int signal, siginfo_t *info, void *context)
{
	stir(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
	signals++;
}

/* One at a time, so that a slow machine gets back to the loop too. */
static void take_alarms(void)
{
	const struct sigaction action = { .sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO };
	const struct itimerval soon = { .it_value.tv_usec = 20000 };

	sigaction(SIGALRM, &action, NULL);
	for (int i = 0; i < NR_SIGNALS; i++) {
		setitimer(ITIMER_REAL, &soon, NULL);
		while (signals == i)
			work();
	}
	printf("alarms %lx\n", state);
}

/* A child that goes on in its parent's code, and then in another program, beside its parent. */
static void family(const char *self)
{
	pid_t child = fork();
	int status;

	if (child < 0)
		err(1, "fork");
	take_alarms();
	if (!child) {
		execl(self, self, "threads", NULL);
		err(1, "exec");
	}
	if (waitpid(child, &status, 0) != child || status)
		errx(1, "the child failed");
}

__attribute__((__noipa__)) void milestone(int number)
{
	printf("milestone %d\n", number);
}

static void go_a_long_way(void)
{
	for (int i = 0; i < LONG_WAY; i++)
		stir(i);
}

static void journey(void)
{
	for (int i = 1; i <= 3; i++) {
		go_a_long_way();
		watched = 11 * i;
		go_a_long_way();
		milestone(i);
	}
}

int main(int argc, char **argv)
{
	const char *action = argc == 2 ? argv[1] : "";

	setlinebuf(stdout);
	if (!strcmp(action, "threads"))
		run_threads();
	else if (!strcmp(action, "family"))
		family(argv[0]);
	else if (!strcmp(action, "journey"))
		journey();
	else
		errx(2, "expected threads, family or journey");
	return 0;
}
