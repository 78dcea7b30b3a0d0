// SPDX-License-Identifier: GPL-2.0
/*
 * requests [COUNT [PAUSE_MS]]: serves equal requests, except that number 10 parses 1,000 times
 * as much, and that numbers 20, 40 and so on up to 100 sleep.  It never reads a clock.
 * With "cold" in the environment, number 5 runs new code: between system calls, if it is "calls".
 * With "wait" in the environment, it makes the file "ready" and waits for the file "go".
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOINLINE __attribute__((__noipa__))

static volatile int sink;
static int pause_ms;

static NOINLINE void parse(int size)
{
	for (int i = 0; i < size; i++)
		sink++;
}

static NOINLINE void flush_log(void)
{
	usleep(pause_ms * 1000);
	sink++;
}

/* 2,000 blocks, for few instructions and much translating. */
static NOINLINE void cold(void)
{
	asm volatile(".rept 2000; lea 1f(%%rip), %%rax; call *%%rax; jmp 2f; 1: ret; 2:; .endr"
		     ::: "rax", "memory");
}

/* Each returns to code that is new. */
static NOINLINE void cold_calls(void)
{
	asm volatile(".rept 100; mov %0, %%eax; syscall; lea 1f(%%rip), %%rax; jmp *%%rax; 1:; .endr"
		     :: "i"(SYS_getppid) : "rax", "rcx", "r11", "memory");
}

static NOINLINE void respond(int number)
{
	if (number % 20 == 0 && number <= 100)
		flush_log();
	sink++;
}

/* Ends in a tail call. */
static NOINLINE __attribute__((__optimize__("O2"))) void request(int number)
{
	parse(number == 10 ? 100000 : 100);
	if (number == 5 && getenv("cold"))
		*getenv("cold") == 'c' ? cold_calls() : cold();
	respond(number);
}

static NOINLINE void shut_down(void)
{
	sink++;
}

int main(int argc, char **argv)
{
	int count = argc > 1 ? atoi(argv[1]) : 30;

	pause_ms = argc > 2 ? atoi(argv[2]) : 50;
	if (getenv("wait")) {
		close(creat("ready", 0644));
		while (access("go", F_OK))
			usleep(50000);
	}
	for (int number = 1; number <= count; number++)
		request(number);
	shut_down();
	return 0;
}
