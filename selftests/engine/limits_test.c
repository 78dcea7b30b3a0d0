// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate) per-kernel(translate)
/* What runs within a limit unwatched also runs within it translated, given 2 MiB to spare. */
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "lib/counter.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/test_cgroup.h"
#include "lib/unprivileged.h"
#include "lib/watch.h"
#include "lib/work.h"
#include "lib/workloads.h"

#define MARGIN		MIB(2)
#define CHILDREN	(getenv("LONG") ? 200 : 30)
#define TURNS		10000
/* Their translations need a few chunks of code, and more than MARGIN. */
#define SOME_BLOCKS	2000
#define MANY_BLOCKS	20000

/* In shared memory, whose translations are large because they check their original. */
static void bulky_chain(size_t blocks)
{
	size_t size = blocks * JIT_CHAIN_BLOCK_BYTES + 3;
	void *copy = shared_memory(size);

	jit_chain(blocks);
	memcpy(copy, JIT_AREA, size);
	MUST(mprotect(copy, size, PROT_RX));
	REQUIRE(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, JIT_AREA) == JIT_AREA);
}

FIXTURE(cgroup) { };

FIXTURE_SETUP(cgroup)
{
	if (!test_cgroup_create())
		SKIP(return, NO_TEST_CGROUP);
	WAIT_UNTIL(!statistic("cache_bytes"));
}

FIXTURE_TEARDOWN_PARENT(cgroup)
{
	test_cgroup_remove();
}

static long run_python(void *unused)
{
	return execlp("python3", "python3", "-IS", "-c", "assert sum(range(1000)) == 499500", NULL);
}

static long have_sleeping_children(void *unused)
{
	int ready[2], leave[2];
	char byte = 0;

	MUST(pipe(ready));
	MUST(pipe(leave));
	for (int i = 0; i < CHILDREN; i++) {
		if (!MUST(fork())) {
			close(leave[1]);
			work_loop(TIMES(TURNS));
			MUST(write(ready[1], &byte, 1));
			_exit(read(leave[0], &byte, 1));
		}
		MUST(read(ready[0], &byte, 1));
	}
	close(leave[1]);
	for (int i = 0; i < CHILDREN; i++)
		REQUIRE(wait_for(-1) == 0);
	return 0;
}

static long run_chain(void *blocks)
{
	REQUIRE(jit_call(JIT_AREA, 0) == (long)blocks);
	return 0;
}

static long grow_after_the_cache(void *cache_bytes)
{
	char *memory = mmap(NULL, MIB(24), PROT_RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	run_chain(TIMES(MANY_BLOCKS));
	*(__u64 *)cache_bytes = statistic("cache_bytes");
	for (size_t at = 0; at < MIB(24); at += PAGE_BYTES)
		((volatile char *)memory)[at] = 1;
	return work_loop(TIMES(TURNS));
}

static int run_in_cgroup(child_fn program, void *arg, bool watched)
{
	struct perf_event_attr attr = counter_attr("translate", INSTRUCTIONS);
	struct child child;

	attr.inherit = 1;
	child_start(&child, program, arg);
	test_cgroup_add(child.pid);
	if (watched)
		event_enable(MUST(event_open(&attr, child.pid, -1, -1)));
	child_go(&child);
	return child_finish(&child);
}

/* Whether @program runs translated with MARGIN more than it needs unwatched. */
static bool fits_with_the_margin(child_fn program, void *arg)
{
	char limit[32];
	__u64 need;
	int status;

	/* The first run leaves the program's files charged to a cgroup that is gone. */
	for (int run = 0; run < 2; run++) {
		REQUIRE(run_in_cgroup(program, arg, false) == 0);
		need = keyed_number(TEST_CGROUP "/memory.peak", "");
		REQUIRE(test_cgroup_create());
	}
	snprintf(limit, sizeof(limit), "%llu", need + MARGIN);
	MUST(write_text(TEST_CGROUP "/memory.max", limit));
	write_text(TEST_CGROUP "/memory.swap.max", "0");
	/* So that one death ends the run. */
	MUST(write_text(TEST_CGROUP "/memory.oom.group", "1"));
	status = run_in_cgroup(program, arg, true);
	fprintf(stderr, "# it needs %llu KiB; wait status %#x\n", need >> 10, status);
	return !status && !keyed_number(TEST_CGROUP "/memory.events", "oom ");
}

/* Each cache that is taken away costs a few steps. These programs run millions of instructions. */
static void may_lose_caches(int processes)
{
	may_step_racy("cold", 1000 + 10 * processes);
	may_step_racy("memory", 1000 + 10 * processes);
}

TEST_F(cgroup, python_is_not_killed)
{
	/* Its code does not fit, and is translated many times over. */
	if (!getenv("LONG"))
		SKIP(return, "[!long] slow; set LONG=1");
	may_lose_caches(1);
	/* Its start asks the CPU for its features. */
	may_step("instruction", 200);
	EXPECT_TRUE(fits_with_the_margin(run_python, NULL));
}

TEST_F(cgroup, many_sleeping_children_are_not_killed)
{
	may_lose_caches(CHILDREN);
	/* They all wake at once, and few get a cache for their exit. Each loop is 2 * TURNS long. */
	may_step_racy("memory", CHILDREN * TURNS / 5);
	EXPECT_TRUE(fits_with_the_margin(have_sleeping_children, NULL));
}

TEST_F(cgroup, a_program_that_grows_after_its_cache_is_not_killed)
{
	__u64 *cache_bytes = shared_memory(sizeof(*cache_bytes));

	may_lose_caches(1);
	bulky_chain(MANY_BLOCKS);
	EXPECT_TRUE(fits_with_the_margin(grow_after_the_cache, cache_bytes));
	EXPECT_LT(MARGIN, *cache_bytes);
}

static void expect_to_shrink(struct __test_metadata *_metadata, const char *file, const char *text)
{
	__u64 large, count;
	struct child child;
	int counter;

	bulky_chain(SOME_BLOCKS);
	child_start(&child, run_chain, TIMES(SOME_BLOCKS));
	test_cgroup_add(child.pid);
	counter = watch(child.pid, "translate", "conditional-branches");
	child_run(&child, 1);
	large = statistic("cache_bytes");
	ASSERT_LT(0, large);

	/* memory.reclaim fails when it gets less than it asks for. */
	EXPECT_TRUE(HOLDS_SOON((write_text(file, text), statistic("cache_bytes") < large / 4)));

	count = event_count(counter);
	child_run(&child, 1);
	EXPECT_LE(SOME_BLOCKS, event_count(counter) - count);
	EXPECT_GT(SOME_BLOCKS + 100, event_count(counter) - count);
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(cgroup, a_cache_shrinks_when_its_cgroup_is_reclaimed)
{
	expect_to_shrink(_metadata, TEST_CGROUP "/memory.reclaim", "64M");
}

TEST_F(cgroup, a_cache_shrinks_when_the_machine_drops_its_caches)
{
	expect_to_shrink(_metadata, "/proc/sys/vm/drop_caches", "2");
}

static void set_limit(int resource, size_t size)
{
	MUST(setrlimit(resource, &(struct rlimit) { size, size }));
}

static bool can_allocate(size_t size)
{
	void *volatile memory = malloc(size);

	work_loop(TIMES(TURNS));
	return memory;
}

static bool has_a_cache(void)
{
	struct mapping part;

	work_loop(TIMES(TURNS));
	return cache_mappings(getpid(), &part, 1);
}

TEST(half_of_the_address_space_limit_can_be_allocated)
{
	set_limit(RLIMIT_AS, MIB(100));
	watch(0, "translate", "instructions");
	ASSERT_TRUE(has_a_cache());
	EXPECT_TRUE(can_allocate(MIB(50)));
}

static void limit_address_space_to(size_t more)
{
	set_limit(RLIMIT_AS, KIB(keyed_number("/proc/self/status", "VmSize:")) + more + MARGIN);
}

TEST(all_of_the_address_space_limit_but_the_margin_can_be_allocated)
{
	limit_address_space_to(MIB(50));
	watch(0, "translate", "instructions");
	ASSERT_TRUE(has_a_cache());
	EXPECT_TRUE(can_allocate(MIB(50)));
}

TEST(the_margin_of_address_space_is_enough_however_much_code_has_run)
{
	bulky_chain(2 * MANY_BLOCKS);
	limit_address_space_to(MIB(50));
	watch(0, "translate", "instructions");
	ASSERT_EQ(2 * MANY_BLOCKS, jit_call(JIT_AREA, 0));
	ASSERT_TRUE(has_a_cache());
	EXPECT_TRUE(can_allocate(MIB(50)));
}

TEST(a_large_cache_makes_way_when_the_limit_is_lowered)
{
	size_t own;

	bulky_chain(2 * MANY_BLOCKS);
	own = KIB(keyed_number("/proc/self/status", "VmSize:"));
	watch(0, "translate", "instructions");
	ASSERT_EQ(2 * MANY_BLOCKS, jit_call(JIT_AREA, 0));
	ASSERT_LT(own + MARGIN, KIB(keyed_number("/proc/self/status", "VmSize:")));
	set_limit(RLIMIT_AS, own + MIB(50) + MARGIN);
	EXPECT_TRUE(can_allocate(MIB(50)));
	EXPECT_TRUE(has_a_cache());
}

/* MCL_CURRENT compares the whole address space with the limit. */
TEST(an_unprivileged_process_can_lock_its_memory)
{
	bulky_chain(3 * MANY_BLOCKS);
	ASSERT_GT(MIB(8) - MARGIN, KIB(keyed_number("/proc/self/status", "VmSize:")));
	set_limit(RLIMIT_MEMLOCK, MIB(8));
	watch(0, "translate", "instructions");
	drop_privileges(0);
	ASSERT_EQ(3 * MANY_BLOCKS, jit_call(JIT_AREA, 0));
	ASSERT_TRUE(has_a_cache());
	EXPECT_EQ(0, mlockall(MCL_CURRENT));
	EXPECT_TRUE(has_a_cache());
}

/* As memory scanners do. Returns how many there were. */
static int read_all_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[PATH_MAX], mode[5];
	int count = 0;

	while (maps && fgets(line, sizeof(line), maps)) {
		REQUIRE(sscanf(line, "%lx-%lx %4s", &start, &end, mode) == 3);
		/* Some of the kernel's own pages cannot be read by anybody. */
		if (mode[0] != 'r' || strstr(line, "[vvar"))
			continue;
		count++;
		for (; start < end; start += PAGE_BYTES)
			*(volatile char *)start;
	}
	fclose(maps);
	return count;
}

TEST(every_readable_mapping_can_be_read)
{
	watch(0, "translate", "instructions");
	ASSERT_TRUE(has_a_cache());
	EXPECT_LT(0, read_all_mappings());

	/* Again with a log, and a cache that has grown. */
	watch(0, "translate", "branches");
	bulky_chain(SOME_BLOCKS);
	run_chain(TIMES(SOME_BLOCKS));
	EXPECT_LT(0, read_all_mappings());
}

FIXTURE(freezer) { };
ENGINE_VARIANTS(freezer);

FIXTURE_SETUP(freezer)
{
	if (!test_cgroup_create())
		SKIP(return, NO_TEST_CGROUP);
}

FIXTURE_TEARDOWN_PARENT(freezer)
{
	test_cgroup_remove();
}

TEST_F(freezer, freezes_a_thread_that_waits_for_its_reader_and_loses_no_trace)
{
	__u64 stalls = statistic("stalls");
	struct recorder rec;
	struct child child;

	child_start(&child, turns, TIMES(3000));
	test_cgroup_add(child.pid);
	recorder_open(&rec, OPTIONS(.terms = "lossless", .aux_size = KIB(4)), child.pid);
	event_enable(rec.fd);
	child_go(&child);
	WAIT_UNTIL(statistic("stalls") > stalls);

	MUST(write_text(TEST_CGROUP "/cgroup.freeze", "1"));
	EXPECT_TRUE(HOLDS_SOON(keyed_number(TEST_CGROUP "/cgroup.events", "frozen ")));
	MUST(write_text(TEST_CGROUP "/cgroup.freeze", "0"));

	while (!poll(&(struct pollfd) { child.socket, POLLIN }, 1, 5))
		recorder_drain(&rec);
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(0, rec.truncations);
	EXPECT_EQ(3000, recorded_visits(&rec, turn));
}

#define OWN_FAULTS 50

/* Fills the log some times, and takes OWN_FAULTS page faults of its own. */
static long fault_and_fill_the_log(void *pages)
{
	for (int i = 0; i < OWN_FAULTS; i++)
		work_store(pages + i * PAGE_BYTES);
	return work_indirect(TIMES(200000));
}

TEST(the_faults_of_a_full_log_do_not_count_as_the_programs)
{
	struct perf_event_attr attr = event_attr("software", NULL, NULL);
	int leader = counter_open("translate", LOADS, -1), all, minor, ours;
	struct rusage before, after;

	counter_open("translate", STORES, leader);
	attr.config = PERF_COUNT_SW_PAGE_FAULTS;
	all = MUST(event_open(&attr, 0, -1, leader));
	attr.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
	minor = MUST(event_open(&attr, 0, -1, leader));
	attr = event_attr(COUNT_PMU, NULL, "log-faults");
	ours = MUST(event_open(&attr, 0, -1, leader));

	/* The first round faults in the code and the stack. */
	for (int round = 0; round < 2; round++) {
		void *pages = mmap(NULL, OWN_FAULTS * PAGE_BYTES, PROT_RW,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		madvise(pages, OWN_FAULTS * PAGE_BYTES, MADV_NOHUGEPAGE);
		MUST(ioctl(leader, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP));
		MUST(getrusage(RUSAGE_THREAD, &before));
		region_count(leader, PERF_IOC_FLAG_GROUP, fault_and_fill_the_log, ADDR(pages));
		MUST(getrusage(RUSAGE_THREAD, &after));
	}
	EXPECT_LT(0, event_count(ours));
	EXPECT_EQ(OWN_FAULTS, event_count(all));
	EXPECT_EQ(OWN_FAULTS, event_count(minor));
	EXPECT_EQ(OWN_FAULTS, after.ru_minflt - before.ru_minflt);
}

TEST_HARNESS_MAIN
