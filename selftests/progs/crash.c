// SPDX-License-Identifier: GPL-2.0
/* crash HOW [thread]: dies in a known way.  The tests find the lines by their comments. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOINLINE __attribute__((__noinline__, __no_stack_protector__))

static volatile int sink;
static int *volatile nowhere = (int *)0x40;
static void (*volatile wild)(void) = (void *)0x12345678;
static pthread_barrier_t started;

static NOINLINE void detour(void)
{
	__builtin_trap();				/* the trap */
}

static NOINLINE void give_up(int signal)
{
	abort();					/* the abort */
}

static NOINLINE void copy_name(unsigned long word)
{
	volatile unsigned long name[2], *volatile start = name, *to = start;

	for (int i = 0; i < 32; i++)
		to[i] = word;
}							/* the smashed return */

/* NOP and UD2, in a page that has moved since the kernel told of it. */
static NOINLINE void run_generated(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, "\x90\x0f\x0b", 3);
	page = mremap(page, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, 0x10000000L);
	((void (*)(void))page)();			/* the call of new code */
	sink++;
}

static NOINLINE void parse(const char *how)
{
	unsigned long word = !strcmp(how, "smash") ? 0x4141414141414141 :
			     !strcmp(how, "detour") ? (unsigned long)detour : 0;

	if (!strcmp(how, "handled"))
		signal(SIGSEGV, give_up);
	if (!strcmp(how, "null") || !strcmp(how, "handled"))
		sink = *nowhere;			/* the bad load */
	else if (!strcmp(how, "wild"))
		wild();					/* the wild call */
	else if (!strcmp(how, "generated"))
		run_generated();			/* the call of run_generated */
	else if (word || !strcmp(how, "zero"))
		copy_name(word);			/* the call of copy_name */
	sink++;
}

static NOINLINE void *serve(void *how)
{
	parse(how);					/* the call of parse */
	sink++;
	return NULL;
}

static NOINLINE void *spin(void *unused)
{
	pthread_barrier_wait(&started);
	for (;;)
		__builtin_ia32_pause();
	return NULL;
}

static NOINLINE void *doze(void *unused)
{
	pthread_barrier_wait(&started);
	for (;;)
		pause();
	return NULL;
}

static NOINLINE void *pass(void *unused)
{
	return NULL;
}

static NOINLINE void *serve_later(void *how)
{
	pthread_barrier_wait(&started);
	serve(how);					/* the later call */
	sink++;
	return NULL;
}

/* Among threads that run, sleep and have left. */
static void serve_in_a_thread(char *how)
{
	pthread_t thread;

	pthread_create(&thread, NULL, pass, NULL);
	pthread_join(thread, NULL);
	pthread_barrier_init(&started, NULL, 4);
	pthread_create(&thread, NULL, doze, NULL);
	pthread_create(&thread, NULL, serve_later, how);
	pthread_create(&thread, NULL, spin, NULL);
	doze(NULL);
}

int main(int argc, char **argv)
{
	if (argc > 2)
		serve_in_a_thread(argv[1]);
	serve(argv[1]);					/* the call of serve */
	return 7;
}
