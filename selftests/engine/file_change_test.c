// SPDX-License-Identifier: GPL-2.0
// tags: default per-kernel
/* A file that changes after its code has run, through a mapping that nothing has touched. */
#include <fcntl.h>

#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"

#define VERSIONS	3
#define CALLS		100

FIXTURE(file_change) { };

/* In a guest, /var/tmp is on overlayfs. */
FIXTURE_VARIANT(file_change) {
	const char *path;
	int flags;
};

FIXTURE_VARIANT_ADD(file_change, private) { "/var/tmp/softpt-file-test", MAP_PRIVATE };
FIXTURE_VARIANT_ADD(file_change, private_tmpfs) { "/dev/shm/softpt-file-test", MAP_PRIVATE };
FIXTURE_VARIANT_ADD(file_change, shared_tmpfs) { "/dev/shm/softpt-file-test", MAP_SHARED };

static const char *path;

/* mov $number, %eax; ret */
static void write_number(int number)
{
	__u8 code[] = { 0xb8, number, 0, 0, 0, 0xc3 };
	int file = MUST(open(path, O_WRONLY | O_CREAT, 0755));

	MUST(write(file, code, sizeof(code)));
	close(file);
}

FIXTURE_SETUP(file_change)
{
	path = variant->path;
	unlink(path);
	write_number(0);
	MUST(truncate(path, PAGE_BYTES));
	REQUIRE(mmap(JIT_AREA, PAGE_BYTES, PROT_RX, variant->flags | MAP_FIXED | MAP_POPULATE,
		     MUST(open(path, O_RDONLY)), 0) == JIT_AREA);
}

FIXTURE_TEARDOWN(file_change)
{
	unlink(variant->path);
}

static void expect_each_version(struct __test_metadata *_metadata, void (*change)(int number))
{
	watch(0, "translate", "instructions");
	EXPECT_EQ(0, jit_call(JIT_AREA, 0));
	for (int version = 1; version <= VERSIONS; version++) {
		change(version);
		EXPECT_EQ(version, jit_call(JIT_AREA, 0));
	}
}

TEST_F(file_change, by_write)
{
	expect_each_version(_metadata, write_number);
}

static void pwrite_and_keep_open(int number)
{
	static int file;

	file = file ?: MUST(open(path, O_WRONLY));
	MUST(pwrite(file, &number, 1, 1));
}

TEST_F(file_change, by_pwrite_to_a_file_that_stays_open)
{
	expect_each_version(_metadata, pwrite_and_keep_open);
}

static volatile __u8 *map_to_write(void)
{
	int file = MUST(open(path, O_RDWR));
	__u8 *alias = mmap(NULL, PAGE_BYTES, PROT_RW, MAP_SHARED, file, 0);

	REQUIRE(alias != MAP_FAILED);
	close(file);
	return alias;
}

/* On tmpfs the load maps the page writable, so the store changes none of the file's times. */
static void store_number(int number)
{
	volatile __u8 *alias = map_to_write();

	REQUIRE(alias[0] == 0xb8);
	alias[1] = number;
	MUST(munmap((void *)alias, PAGE_BYTES));
}

TEST_F(file_change, by_a_store)
{
	expect_each_version(_metadata, store_number);
}

static void store_in_a_child(int number)
{
	pid_t pid = MUST(fork());

	if (!pid) {
		store_number(number);
		_exit(0);
	}
	REQUIRE(!wait_for(pid));
}

TEST_F(file_change, by_another_process)
{
	expect_each_version(_metadata, store_in_a_child);
}

/* The page stays mapped, and the new zeroes are add %al, (%rax), which has no valid address. */
TEST_F(file_change, by_truncate)
{
	int status;
	pid_t pid = MUST(fork());

	if (!pid) {
		signal(SIGSEGV, _exit);
		watch(0, "translate", "instructions");
		jit_call(JIT_AREA, 0);
		MUST(truncate(path, 5));
		_exit(jit_call(JIT_AREA, 0));
	}
	status = wait_for(pid);
	EXPECT_EQ(SIGSEGV, WEXITSTATUS(status));
}

static volatile int *published;

static long run_until_published(void *unused)
{
	jit_call(JIT_AREA, 0);
	*published = 1;
	while (*published == 1)
		;
	/* Before running what another CPU has written, a thread has to serialize. */
	asm volatile("cpuid" : : : "rax", "rbx", "rcx", "rdx", "memory");
	return jit_call(JIT_AREA, 0);
}

TEST_F(file_change, while_a_thread_makes_no_system_call)
{
	struct child child;

	published = shared_memory(sizeof(*published));
	child_start(&child, run_until_published, NULL);
	watch(child.pid, "translate", "instructions");
	child_go(&child);
	WAIT_UNTIL(*published);
	map_to_write()[1] = 7;
	*published = 2;
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(7, child.result);
	EXPECT_EQ(0, child_finish(&child));
}

/* Where code is checked, a system call is stepped. */
ASM_FUNCTION(call_kernel, "mov $110, %eax; syscall; ret");

TEST_F(file_change, costs_a_private_mapping_nothing_once_it_is_over)
{
	bool checked = variant->flags == MAP_SHARED;
	__u64 steps, blocks;
	int file;

	may_step("instruction", checked * CALLS);
	watch(0, "translate", "instructions");
	jit_call(JIT_AREA, 0);
	file = MUST(open(path, O_WRONLY));
	MUST(write(file, call_kernel, ADDR(call_kernel_end) - ADDR(call_kernel)));
	close(file);

	steps = statistic("fallback_reasons/instruction");
	blocks = statistic("blocks");
	for (int i = 0; i < CALLS; i++) {
		/* A reader is no reason to translate it again. */
		close(MUST(open(path, O_RDONLY)));
		REQUIRE(jit_call(JIT_AREA, 0) == getppid());
	}
	EXPECT_GT(CALLS, statistic("blocks") - blocks);
	EXPECT_EQ(checked * CALLS, statistic("fallback_reasons/instruction") - steps);
}

TEST_HARNESS_MAIN
