// SPDX-License-Identifier: GPL-2.0
// tags: default debug per-kernel
/* A JIT's code runs with no check in its blocks, and yet every kind of write to it is seen. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"

#define VERSIONS	3
#define CALLS		200

FIXTURE(protect) { };

FIXTURE_SETUP(protect)
{
	static char zones[KIB(64)];

	MUST(read_text("/proc/zoneinfo", zones, sizeof(zones)));
	if (!strstr(zones, "Device"))
		SKIP(return, "the kernel lacks CONFIG_DEVICE_MIGRATION");
	/* A page that is still in another CPU's batch for the LRU lists is checked. */
	pin_to_cpu(0, 0);
}

FIXTURE_TEARDOWN(protect)
{
}

/* Where code is checked, a system call is stepped. So this tells the two kinds apart. */
ASM_FUNCTION(call_kernel, "mov $110, %eax; syscall; ret");

static __u64 steps_for_calls(void)
{
	__u64 before = statistic("fallback_reasons/instruction");

	for (int i = 0; i < CALLS; i++)
		jit_call(JIT_AREA, 0);
	return statistic("fallback_reasons/instruction") - before;
}

static void expect_no_checks(struct __test_metadata *_metadata, size_t size, int prot)
{
	__u64 protections = statistic("protections");

	jit_map(size, PROT_RW);
	/* This fails if the kernel has no huge pages. */
	madvise(JIT_AREA, size, MADV_HUGEPAGE);
	memcpy(JIT_AREA, call_kernel, ADDR(call_kernel_end) - ADDR(call_kernel));
	MUST(mprotect(JIT_AREA, size, prot));
	watch(0, "translate", "instructions");
	EXPECT_EQ(0, steps_for_calls());
	EXPECT_LT(protections, statistic("protections"));
}

TEST_F(protect, read_only_code_is_not_checked)
{
	expect_no_checks(_metadata, JIT_SIZE, PROT_RX);
}

TEST_F(protect, writable_code_is_not_checked)
{
	expect_no_checks(_metadata, JIT_SIZE, PROT_RWX);
}

TEST_F(protect, code_in_a_huge_page_is_not_checked)
{
	expect_no_checks(_metadata, MIB(2), PROT_RWX);
}

/* As a breakpoint leaves it. */
TEST_F(protect, a_patched_page_of_a_file_is_not_checked_and_sees_the_next_patch)
{
	int file = MUST(open("/proc/self/exe", O_RDONLY));

	if (!can_force_writes())
		SKIP(return, NO_FORCED_WRITES);
	may_step("instruction", UNBOUNDED);
	REQUIRE(mmap(JIT_AREA, JIT_SIZE, PROT_RX, MAP_PRIVATE | MAP_FIXED, file, 0) == JIT_AREA);
	watch(0, "translate", "instructions");
	for (int version = 1; version <= VERSIONS; version++) {
		force_write(JIT_AREA, call_kernel, ADDR(call_kernel_end) - ADDR(call_kernel));
		ASSERT_TRUE(HOLDS_SOON(!steps_for_calls()));
		force_write(JIT_AREA, jit_version(version), JIT_VERSION_BYTES);
		EXPECT_EQ(version, jit_call(JIT_AREA, 0));
	}
}

TEST_F(protect, a_page_that_is_written_often_is_checked_until_that_stops)
{
	__u64 protections = statistic("protections");

	may_step("instruction", UNBOUNDED);
	jit_install(call_kernel, call_kernel_end);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RWX));
	watch(0, "translate", "instructions");
	for (int i = 0; i < 5 * CALLS; i++) {
		jit_call(JIT_AREA, 0);
		((volatile __u8 *)JIT_AREA)[PAGE_BYTES / 2]++;
	}
	/* The waits double from 10 ms, so this many would take minutes. */
	EXPECT_GT(protections + 15, statistic("protections"));
	EXPECT_TRUE(HOLDS_SOON(!steps_for_calls()));
}

static void run_version(int version)
{
	REQUIRE(jit_call(JIT_AREA, 0) == version);
}

/* Each version runs until its page is protected, so the next write has to fault. */
static void run_versions(int prot, void (*install)(const __u8 *code))
{
	jit_map(JIT_SIZE, prot);
	for (int version = 1; version <= VERSIONS; version++) {
		__u64 protections = statistic("protections");

		install(jit_version(version));
		announce_code(JIT_AREA, jit_version(version), JIT_VERSION_BYTES);
		REQUIRE(HOLDS_SOON((run_version(version),
				    !scenario_is_traced() || statistic("protections") > protections)));
		run_version(version);
	}
}

#define WRITER(name, prot)							\
	static void name(const __u8 *code);					\
	static void name##_scenario(void)					\
	{									\
		run_versions(prot, name);					\
	}									\
	TEST_F(protect, name)							\
	{									\
		if (!((prot) & PROT_WRITE) && !can_force_writes())		\
			SKIP(return, NO_FORCED_WRITES);				\
		EXPECT_TRUE(behaves_as_untraced("translate", name##_scenario));	\
	}									\
	static void name(const __u8 *code)

WRITER(sees_a_store, PROT_RWX)
{
	memcpy(JIT_AREA, code, JIT_VERSION_BYTES);
}

WRITER(sees_a_system_call_write, PROT_RWX)
{
	int ends[2];

	MUST(pipe(ends));
	MUST(write(ends[1], code, JIT_VERSION_BYTES));
	MUST(read(ends[0], JIT_AREA, JIT_VERSION_BYTES));
}

WRITER(sees_process_vm_writev, PROT_RWX)
{
	MUST(process_vm_writev(getpid(), &(struct iovec) { (void *)code, JIT_VERSION_BYTES }, 1,
			       &(struct iovec) { JIT_AREA, JIT_VERSION_BYTES }, 1, 0));
}

WRITER(sees_a_forced_write, PROT_RX)
{
	force_write(JIT_AREA, code, JIT_VERSION_BYTES);
}

static long call_jit_area(void *unused)
{
	return jit_call(JIT_AREA, 0);
}

TEST_F(protect, sees_a_debugger_write)
{
	struct child child;

	jit_install(jit_version(0), jit_version(0) + JIT_VERSION_BYTES);
	child_start(&child, call_jit_area, NULL);
	watch(child.pid, "translate", "instructions");
	MUST(ptrace(PTRACE_SEIZE, child.pid, NULL, NULL));
	for (int version = 1; version <= VERSIONS; version++) {
		__u64 protections = statistic("protections");
		long words[JIT_VERSION_BYTES / sizeof(long)];

		memcpy(words, jit_version(version), JIT_VERSION_BYTES);
		MUST(ptrace(PTRACE_INTERRUPT, child.pid, NULL, NULL));
		wait_for(child.pid);
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			MUST(ptrace(PTRACE_POKETEXT, child.pid, (long *)JIT_AREA + i, words[i]));
		MUST(ptrace(PTRACE_CONT, child.pid, NULL, NULL));
		ASSERT_TRUE(HOLDS_SOON((child_run(&child, 1), REQUIRE(child.result == version),
					statistic("protections") > protections)));
	}
	EXPECT_EQ(0, child_finish(&child));
}

/* Has the kernel write to the page that @ring has pinned, which takes no page table. */
static void write_pinned(int ring, const struct io_uring_params *params, const __u8 *code)
{
	void *queue = mmap(NULL, PAGE_BYTES, PROT_RW, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = mmap(NULL, PAGE_BYTES, PROT_RW, MAP_SHARED, ring,
					  IORING_OFF_SQES);
	int ends[2];

	MUST(pipe(ends));
	MUST(write(ends[1], code, JIT_VERSION_BYTES));
	*entry = (struct io_uring_sqe) {
		.opcode = IORING_OP_READ_FIXED, .fd = ends[0],
		.addr = ADDR(JIT_AREA), .len = JIT_VERSION_BYTES,
	};
	++*(volatile __u32 *)(queue + params->sq_off.tail);
	REQUIRE(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0) == 1);
	WAIT_UNTIL(!memcmp(JIT_AREA, code, JIT_VERSION_BYTES));
}

TEST_F(protect, sees_writes_to_a_pinned_page)
{
	struct io_uring_params params = {};
	int ring = syscall(SYS_io_uring_setup, VERSIONS, &params);
	__u64 protections = statistic("protections");

	if (ring < 0)
		SKIP(return, "[debug] the kernel has no io_uring");
	jit_map(JIT_SIZE, PROT_RWX);
	memcpy(JIT_AREA, jit_version(0), JIT_VERSION_BYTES);
	watch(0, "translate", "instructions");
	run_version(0);
	EXPECT_LT(protections, statistic("protections"));

	MUST(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
		     &(struct iovec) { JIT_AREA, PAGE_BYTES }, 1));
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RX));
	protections = statistic("protections");
	for (int version = 1; version <= VERSIONS; version++) {
		/* Long enough for another try. */
		usleep(30000 << version);
		run_version(version - 1);
		write_pinned(ring, &params, jit_version(version));
		run_version(version);
	}
	EXPECT_EQ(protections, statistic("protections"));
}

/* The immediate is aligned, so that one store changes it. */
ASM_FUNCTION(return_number, "nopl (%rax); mov $0, %eax; ret");
#define NUMBER		(*(volatile __u32 *)(JIT_AREA + 4))
#define PATCHES		40

static volatile __u32 published;

static void *run_what_is_published(void *tally)
{
	__u32 least, runs = 0;

	if (tally)
		pin_to_cpu(0, 1);
	do {
		least = published;
		/* Before running what another CPU has written, a thread has to serialize. */
		asm volatile("cpuid" : : : "rax", "rbx", "rcx", "rdx", "memory");
		REQUIRE(jit_call(JIT_AREA, 0) >= least);
		if (tally && least % 8 == 1) {
			++*(volatile __u32 *)tally;
			runs++;
		}
	} while (least < PATCHES);
	REQUIRE(!tally || *(__u32 *)tally == runs);
	return NULL;
}

/* One of them also keeps data in the page, of which no store may be lost. */
TEST_F(protect, threads_see_patches_while_they_run)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, "translate", "instructions");
	__u64 protections = statistic("protections");
	pthread_t threads[2];

	/* A thread can find its cache stale again before it is back in it. */
	may_step("cold", UNBOUNDED);
	jit_install(return_number, return_number_end);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RWX));
	attr.inherit = 1;
	event_enable(MUST(event_open(&attr, 0, -1, -1)));
	REQUIRE(!pthread_create(&threads[0], NULL, run_what_is_published, NULL));
	REQUIRE(!pthread_create(&threads[1], NULL, run_what_is_published, JIT_AREA + KIB(2)));
	while (published < PATCHES) {
		usleep(10000);
		NUMBER = published + 1;
		published = NUMBER;
	}
	REQUIRE(!pthread_join(threads[0], NULL) && !pthread_join(threads[1], NULL));
	EXPECT_LT(protections, statistic("protections"));
}

TEST_HARNESS_MAIN
