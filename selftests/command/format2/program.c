// SPDX-License-Identifier: GPL-2.0
/*
 * The program that the recordings beside it ran and contain.  It needs no libc and no vDSO.
 * It deletes itself, so that the recorder saves it; given an argument, it crashes instead.
 */
#include <asm/unistd.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/sched.h>

#define APART __attribute__((__noipa__))
#define THREAD (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)
#define CODE 0x10000000

static volatile int sink, done;

static inline long call(long number, long a, long b, long c, long d)
{
	register long fourth asm("r10") = d;

	asm volatile("xor %%r9d, %%r9d; syscall" : "+a"(number)
		     : "D"(a), "S"(b), "d"(c), "r"(fourth) : "rcx", "r9", "r11", "memory");
	return number;
}

static inline void tick(void)
{
	sink++;
}

APART void leaf(void)
{
	tick();
}

APART int fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

APART void nap(long ms)
{
	long time[] = { 0, ms * 1000000 };

	call(__NR_nanosleep, (long)time, 0, 0, 0);
}

APART void repeat(void (*function)(void), int count)
{
	while (count--)
		function();
}

APART void worker(void)
{
	repeat(leaf, 7);
	done = 1;
	call(__NR_exit, 0, 0, 0, 0);
}

APART void start_worker(void)
{
	static long stack[512];
	long number = __NR_clone;

	asm volatile("syscall; test %%eax, %%eax; jnz 1f; call worker; 1:" : "+a"(number)
		     : "D"(THREAD), "S"(stack + 512) : "rcx", "r11", "memory");
}

APART void write_map(void)
{
	static const char line[] = "10000000 10 made\n";
	static char path[18] = "/tmp/perf-000.map";
	long pid = call(__NR_getpid, 0, 0, 0, 0);

	for (int i = 12; i >= 10; i--, pid /= 10)
		path[i] += pid % 10;
	call(__NR_write, call(__NR_open, (long)path, O_WRONLY | O_CREAT, 0600, 0), (long)line,
	     sizeof(line) - 1, 0);
}

APART void generate(void)
{
	volatile unsigned int *code = (void *)CODE;

	call(__NR_mmap, CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
	     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
	*code = 0xc390;		/* NOP; RET */
	repeat((void *)code, 3);
	*code = 0xc3909090;
	repeat((void *)code, 2);
}

APART void run(long *arguments)
{
	if (!call(__NR_fork, 0, 0, 0, 0)) {
		repeat(leaf, 20);
		call(__NR_exit, 0, 0, 0, 0);
	}
	start_worker();
	fib(8);
	write_map();
	generate();
	call(__NR_wait4, -1, 0, 0, 0);
	do
		nap(900);
	while (!done);
	if (arguments[0] > 1)
		__builtin_trap();
	call(__NR_unlink, arguments[1], 0, 0, 0);
	call(__NR_exit_group, 0, 0, 0, 0);
}

asm(".globl _start; .type _start, @function\n"
	"_start: mov %rsp, %rdi; call run; .size _start, . - _start");
