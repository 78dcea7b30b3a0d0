// SPDX-License-Identifier: GPL-2.0
/*
 * generate SCENARIO...: runs code that is in no file.  Each piece of it calls one() or two(), so a
 * decoder that has the wrong bytes finds the wrong calls.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define noipa	__attribute__((noipa))
#define PAGE	4096
#define RW	(PROT_READ | PROT_WRITE)
#define RX	(PROT_READ | PROT_EXEC)
/* A direct call reaches the program from here. */
#define AREA	((unsigned char *)0x20000000)

static noipa void one(void)
{
}

static noipa void two(void)
{
}

/* At @to, which is run at @at: call @target; ret. */
static void emit(unsigned char *to, const unsigned char *at, void (*target)(void))
{
	int distance = (unsigned char *)target - (at + 5);

	to[0] = 0xe8;
	memcpy(to + 1, &distance, sizeof(distance));
	to[5] = 0xc3;
}

static void run(const unsigned char *code)
{
	((void (*)(void))code)();
}

static void map(int prot, int flags, int fd)
{
	if (mmap(AREA, 2 * PAGE, prot, flags | MAP_FIXED, fd, 0) != AREA)
		exit(1);
}

static void map_anonymous(int prot)
{
	map(prot, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void alternate(unsigned char *to, unsigned char *at)
{
	for (int i = 0; i < 5; i++) {
		emit(to, at, i % 2 ? two : one);
		run(at);
	}
}

/* 3 and 2 calls, by an instruction whose last bytes are in the next page. */
static noipa void rewrite(void)
{
	map_anonymous(RW | RX);
	alternate(AREA + PAGE - 1, AREA + PAGE - 1);
}

/* 3 and 2 calls.  The kernel reports both pages as new each time that one is protected. */
static noipa void flip(void)
{
	map_anonymous(RW);
	emit(AREA, AREA, one);
	mprotect(AREA, 2 * PAGE, RX);
	run(AREA);
	for (int i = 0; i < 2; i++) {
		mprotect(AREA + PAGE, PAGE, RW);
		emit(AREA + PAGE + 8 * i, AREA + PAGE + 8 * i, two);
		mprotect(AREA + PAGE, PAGE, RX);
		run(AREA + PAGE + 8 * i);
		run(AREA);
	}
}

/* 3 and 2 calls, written through another mapping. */
static noipa void alias(void)
{
	int fd = memfd_create("code", 0);

	if (ftruncate(fd, 2 * PAGE))
		exit(1);
	map(RX, MAP_SHARED, fd);
	alternate(mmap(NULL, PAGE, RW, MAP_SHARED, fd, 0), AREA);
}

void patched(void);
/* In a page of its own, since perf has no names for code that was saved. */
asm(".pushsection .text; .balign 4096; .type patched, @function\n"
	"patched: call one; ret; .size patched, . - patched; .balign 4096; .popsection");

/* 3 and 2 calls, from the program's own text. */
static noipa void patch(void)
{
	unsigned char *code = (unsigned char *)patched;

	mprotect(code, PAGE, RW | RX);
	alternate(code, code);
}

/* Moves patched() onto anonymous memory, as programs do with their text to get huge pages. */
static noipa void copy(void)
{
	static unsigned char text[PAGE];
	void *code = (void *)patched;

	memcpy(text, code, PAGE);
	if (mmap(code, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != code)
		exit(1);
	memcpy(code, text, PAGE);
	mprotect(code, PAGE, RX);
}

/* One call, from other code in the place of patched(). */
static noipa void usurp(void)
{
	unsigned char *code = (unsigned char *)patched;

	if (mmap(code, PAGE, RW | RX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != code)
		exit(1);
	emit(code, code, two);
	run(code);
}

/* One call, from the file "code.bin", which is not ELF. */
static noipa void raw(void)
{
	static unsigned char code[2 * PAGE];
	int fd = creat("code.bin", 0700);

	emit(code, AREA, one);
	if (write(fd, code, sizeof(code)) != sizeof(code) || close(fd))
		exit(1);
	map(RX, MAP_PRIVATE, open("code.bin", O_RDONLY));
	run(AREA);
}

/* Maps the file "/unused", and runs none of it. */
static noipa void idle(void)
{
	if (mmap(NULL, PAGE, RX, MAP_PRIVATE, open("/unused", O_RDONLY), 0) == MAP_FAILED)
		exit(1);
}

/* 3 and 2 calls; the child's change is not the parent's. */
static noipa void family(void)
{
	map_anonymous(RW | RX);
	emit(AREA, AREA, one);
	run(AREA);
	if (!fork()) {
		run(AREA);
		emit(AREA, AREA, two);
		run(AREA);
		run(AREA);
		_exit(0);
	}
	wait(NULL);
	run(AREA);
}

static int turn;

/* Spinning keeps each thread in a cache of its own, where the other's change goes unseen. */
static void *take_turns(void *second)
{
	cpu_set_t cpus = {};

	CPU_SET(!!second, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	for (int mine = !!second; mine < 5; mine += 2) {
		while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != mine)
			sched_yield();
		emit(AREA, AREA, second ? two : one);
		run(AREA);
		__atomic_store_n(&turn, mine + 1, __ATOMIC_RELEASE);
	}
	return NULL;
}

/* 3 and 2 calls. */
static noipa void threads(void)
{
	pthread_t other;

	map_anonymous(RW | RX);
	pthread_create(&other, NULL, take_turns, &turn);
	take_turns(NULL);
	pthread_join(other, NULL);
}

static pthread_barrier_t christened;

static void *name_itself(void *unused)
{
	one();
	pthread_setname_np(pthread_self(), "itself");
	two();
	return NULL;
}

static void *await_name(void *unused)
{
	pthread_barrier_wait(&christened);
	two();
	return NULL;
}

/* One call of one() under the program's name, and one of two() under each of two others. */
static noipa void christen(void)
{
	pthread_t first, second;

	pthread_barrier_init(&christened, NULL, 2);
	pthread_create(&first, NULL, name_itself, NULL);
	pthread_create(&second, NULL, await_name, NULL);
	pthread_setname_np(second, "given");
	pthread_barrier_wait(&christened);
	pthread_join(first, NULL);
	pthread_join(second, NULL);
}

static noipa void secret(void)
{
	map_anonymous(RW);
	emit(AREA, AREA, one);
	mprotect(AREA, PAGE, PROT_EXEC);
	run(AREA);
}

/* One call, from a function that perf's map file names. */
static noipa void named(void)
{
	char path[32];
	FILE *file;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	file = fopen(path, "w");
	fprintf(file, "%lx 6 generated\n", (unsigned long)AREA);
	fclose(file);
	puts(path);
	map_anonymous(RW | RX);
	emit(AREA, AREA, one);
	run(AREA);
}

static noipa void vdso(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
}

/* Makes the file "ready", and waits for the file "go". */
static noipa void await(void)
{
	fclose(fopen("ready", "w"));
	while (access("go", F_OK))
		usleep(20000);
}

int main(int argc, char **argv)
{
#define SCENARIO(name) { #name, name }
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		SCENARIO(rewrite), SCENARIO(flip), SCENARIO(alias), SCENARIO(patch), SCENARIO(family),
		SCENARIO(threads), SCENARIO(secret), SCENARIO(named), SCENARIO(vdso), SCENARIO(await),
		SCENARIO(one), SCENARIO(copy), SCENARIO(patched), SCENARIO(usurp), SCENARIO(raw),
		SCENARIO(idle), SCENARIO(christen),
	};

	while (*++argv)
		for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++)
			if (!strcmp(*argv, scenarios[i].name))
				scenarios[i].run();
	return 0;
}
