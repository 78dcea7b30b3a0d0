// SPDX-License-Identifier: GPL-2.0
/* Programs with known call trees: callgraph SCENARIO [NUMBER] */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define noipa __attribute__((__noipa__))

static int number;
static char *self;

static noipa void leaf(void)
{
}

static noipa int fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static noipa void run_fib(void)
{
	fib(number);
}

/* 2 * turns + 1 instructions. */
static noipa __attribute__((__naked__, __regparm__(3))) void spin(long turns)
{
#ifdef __x86_64__
	asm("1: dec %rdi; jnz 1b; ret");
#else
	asm("1: dec %eax; jnz 1b; ret");
#endif
}

static noipa void run_spin(void)
{
	spin(number);
	leaf();
}

/* Calls that are far apart make the most trace for the fewest instructions. */
static noipa void run_bounce(void)
{
	int (*volatile near)(int) = fib, (*volatile far)(int) = abs;

	while (number--) {
		near(0);
		far(0);
	}
}

static noipa void *worker(void *unused)
{
	fib(number);
	return NULL;
}

static noipa void run_threads(void)
{
	pthread_t threads[4];

	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, worker, NULL);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static noipa void in_child(void)
{
	fib(number);
	execl(self, self, "fib", "5", NULL);
}

static noipa void run_fork(void)
{
	if (!fork())
		in_child();
	wait(NULL);
}

static noipa void tick(void)
{
	fib(5);
	usleep(10000);
}

static noipa void *ticker(void *unused)
{
	for (;;)
		tick();
	return NULL;
}

/* Makes the file "ready", and waits for the file "go". */
static noipa void wait_for_go(void)
{
	close(creat("ready", 0600));
	while (access("go", F_OK))
		usleep(10000);
}

static noipa void run_server(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, ticker, NULL);
	wait_for_go();
	pthread_create(&thread, NULL, worker, NULL);
	pthread_join(thread, NULL);
	usleep(100000);
}

static noipa void early(void)
{
	spin(1);
}

static noipa void middle(void)
{
	kill(getppid(), SIGUSR2);
	wait_for_go();
}

/* Asks the recorder for a snapshot between two stretches that overwrite its buffer. */
static noipa void run_phases(void)
{
	early();
	spin(number);
	middle();
	spin(number);
	leaf();
}

/* Stops the recorder, so that its buffer fills. */
static noipa void run_unread(void)
{
	kill(getppid(), SIGSTOP);
	spin(number);
	wait_for_go();
	leaf();
}

static noipa void nap(void)
{
	usleep(300000);
}

static noipa void run_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	nap();
	spin(1000);
}

static jmp_buf outermost;

/* The innermost call jumps to the outermost, over and over. */
static noipa void dive(int depth)
{
	if (depth == 3)
		longjmp(outermost, 1);
	if (!depth && setjmp(outermost))
		leaf();
	if (depth || number--)
		dive(depth + 1);
}

static noipa void run_longjmp(void)
{
	dive(0);
}

static noipa void handler(int sig)
{
	leaf();
}

static noipa void run_signal(void)
{
	signal(SIGUSR1, handler);
	while (number--) {
		kill(getpid(), SIGUSR1);
		fib(1);
	}
}

static ucontext_t contexts[3];

static noipa void pass(int from)
{
	swapcontext(&contexts[from], &contexts[(from + 1) % 3]);
}

static noipa void ping(void)
{
	for (;; pass(1))
		leaf();
}

static noipa void pong(void)
{
	for (;; pass(2))
		fib(1);
}

static noipa void run_coroutines(void)
{
	static char stacks[3][1 << 16];

	for (int i = 1; i < 3; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = sizeof(*stacks) };
		makecontext(&contexts[i], i == 1 ? ping : pong, 0);
	}
	while (number--) {
		pass(0);
		spin(1);
	}
}

static noipa void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
}

static noipa void run_deep(void)
{
	recurse(number);
	leaf();
}

static noipa void run_jit(void)
{
	int prot = PROT_READ | PROT_WRITE | PROT_EXEC;
	char *code = mmap(NULL, 1, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	*code = 0xc3;
	((void (*)(void))code)();
	spin(number);
	leaf();
}

#ifdef __x86_64__
/* While the program has R11, the log's pointer lies in the cache, behind the 16 registers. */
static noipa void run_wreck(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[256];

	while (fgets(line, sizeof(line), maps) && !strstr(line, " /softpt (deleted)"))
		;
	asm volatile("xor %%r11d, %%r11d; incb 128(%0)" :: "r"(strtoul(line, NULL, 16)) : "r11");
	getppid();
	leaf();
}
#endif

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		{ "fib", run_fib }, { "spin", run_spin }, { "threads", run_threads },
		{ "fork", run_fork }, { "server", run_server }, { "phases", run_phases },
		{ "unread", run_unread }, { "clock", run_clock }, { "longjmp", run_longjmp },
		{ "signal", run_signal }, { "coroutines", run_coroutines }, { "deep", run_deep },
		{ "jit", run_jit }, { "bounce", run_bounce },
#ifdef __x86_64__
		{ "wreck", run_wreck },
#endif
	};

	self = argv[0];
	number = argc > 2 ? atoi(argv[2]) : 0;
	for (size_t i = 0; argc > 1 && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (!strcmp(argv[1], scenarios[i].name)) {
			scenarios[i].run();
			return 0;
		}
	}
	return 2;
}
