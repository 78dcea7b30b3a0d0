// SPDX-License-Identifier: GPL-2.0
/* profiled [MODE [DIGIT]]: work of known size.  With -DGROWN, it is a later version of itself. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define __apart		__attribute__((noipa))
#define NOPS(count)	({ asm volatile(".rept " #count "\nnop\n.endr"); })

#define ROUNDS		1000
#define THREADS		3

static volatile int sink;

#ifdef GROWN
__apart void added(void)
{
	NOPS(99);
}
#endif

/* 2 instructions. */
static __apart void leaf(void)
{
	NOPS(1);
}

/* 5 instructions, or 21. */
static __apart void grows(void)
{
	NOPS(4);
#ifdef GROWN
	NOPS(16);
#endif
}

static __always_inline void inner(void)
{
	NOPS(7);	/* inner's line */
}

/* 4 instructions of its own, with the call. */
static __always_inline void outer(void)
{
	NOPS(2);
	inner();
	leaf();		/* outer's call */
	NOPS(1);
}

static __apart void odd(int n);

/* These two call each other by jumps. */
static __apart void even(int n)
{
	if (n)
		odd(n - 1);
}

static __apart void odd(int n)
{
	even(n - 1);
}

static __apart void dive(int depth)
{
	if (depth)
		dive(depth - 1);
	else
		leaf();
	NOPS(1);
}

static __apart void *work(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		outer();
		grows();
	}
	even(100);
	dive(9);
#ifdef GROWN
	added();
#endif
	return NULL;
}

static __apart void choose(int round, int chosen)
{
	if (round == chosen)	/* the runs differ here */
		leaf();
	sink++;
}

/* strlen() branches on where its text is, and so differs between any two runs. */
static __apart void *search(void *digit)
{
	int chosen = (*(char *)digit - '0') * ROUNDS;
	char text[4096 + 64] = {};

	sink = strlen(memset(text + getpid() % 4096, 'x', 63));
	for (int i = 0; i < 10 * ROUNDS; i++)
		choose(i, chosen);
	return NULL;
}

static void in_threads(void *(*function)(void *), int count, void *arg)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, function, arg);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (!strcmp(mode, "threads"))
		in_threads(work, THREADS, NULL);
	else if (!strcmp(mode, "search"))
		in_threads(search, 1, argv[2]);
	else if (!strcmp(mode, "deep"))
		dive(2000);
	else if (!strcmp(mode, "crash"))
		raise(SIGSEGV);
	else if (!strcmp(mode, "fail"))
		_exit(7);
	else
		work(NULL);
	return 0;
}
