// SPDX-License-Identifier: GPL-2.0
/*
 * Generates two functions, one after the other at the same address, and calls each ten times.
 * Describes them in jit-PID.dump, in the format of perf's jitdump-specification.txt.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <x86intrin.h>

#define MAGIC		0x4a695444
#define EM_X86_64	62
#define TIMES_ARE_TSC	1
#define CODE_LOAD	0

struct file_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

/* The function's name follows, with its NUL, and then its code. */
struct code_load {
	uint32_t id, size;
	uint64_t time;
	uint32_t pid, tid;
	uint64_t vma, address, code_size, index;
};

static int dump;

static void append(const void *bytes, size_t size)
{
	if (write(dump, bytes, size) != size)
		err(1, "cannot write the dump");
}

/* Returns the sum of what the calls return. */
static int generate_and_call(void *page, const char *name, const char *code, size_t size)
{
	static uint64_t index;
	struct code_load load = {
		.id = CODE_LOAD, .size = sizeof(load) + strlen(name) + 1 + size, .time = __rdtsc(),
		.pid = getpid(), .tid = gettid(), .vma = (uintptr_t)page,
		.address = (uintptr_t)page, .code_size = size, .index = ++index,
	};
	int sum = 0;

	memcpy(page, code, size);
	append(&load, sizeof(load));
	append(name, strlen(name) + 1);
	append(code, size);
	for (int i = 0; i < 10; i++)
		sum += ((int (*)(void))page)();
	/* perf orders the next record among the calls by time, and tracing stamps a sleep. */
	usleep(1000);
	return sum;
}

int main(void)
{
	/* xor %eax, %eax; inc %eax; ret. The second has a jz .+2 and another inc before its ret. */
	static const char one[] = "\x31\xc0\xff\xc0\xc3";
	static const char two[] = "\x31\xc0\xff\xc0\x74\x00\xff\xc0\xc3";
	struct file_header header = {
		.magic = MAGIC, .version = 1, .size = sizeof(header), .machine = EM_X86_64,
		.pid = getpid(), .time = __rdtsc(), .flags = TIMES_ARE_TSC,
	};
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32];

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	/* perf finds the file by this mapping. */
	if (page == MAP_FAILED ||
	    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED)
		err(1, "cannot map the code or %s", path);
	append(&header, sizeof(header));
	return generate_and_call(page, "generated_one", one, sizeof(one) - 1) != 10 ||
	       generate_and_call(page, "generated_two", two, sizeof(two) - 1) != 20;
}
