// SPDX-License-Identifier: GPL-2.0
// tags: default debug
/* A thread that needs code translated waits for no more than it must, and holds no cache then. */
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "lib/jit.h"
#include "lib/test_module.h"
#include "lib/unloading.h"
#include "lib/watch.h"

#define LOCK_MODULE	"softpt_test_lock"
#define LOCK_FILES	"/sys/kernel/debug/" LOCK_MODULE "/"
#define BLOCKS		100
#define STALLED_PAGE	((__u8 *)0x30000000)

FIXTURE(waits) { };

FIXTURE_SETUP(waits)
{
	if (!test_module_load(LOCK_MODULE))
		SKIP(return, NO_TEST_MODULES);
	WAIT_UNTIL(!statistic("cache_bytes"));
}

FIXTURE_TEARDOWN_PARENT(waits)
{
	test_module_unload(LOCK_MODULE);
}

static bool has_holder(void)
{
	return keyed_number(LOCK_FILES "holders", "");
}

static bool has_returned(const struct child *child)
{
	return poll(&(struct pollfd) { child->socket, POLLIN }, 1, 0) == 1;
}

static int watch_threads(pid_t pid)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, "translate", "instructions");

	attr.inherit = 1;
	attr.disabled = 0;
	return MUST(event_open(&attr, pid, -1, -1));
}

static volatile struct {
	pid_t runner;
	bool go;
} *stage;

static void *run_new_code(void *unused)
{
	pid_t tid = gettid();

	/* Twice, so that the thread needs nothing translated to get through the second wait. */
	for (int round = 0; round < 2; round++) {
		stage->runner = round ? tid : 0;
		do
			usleep(1000);
		while (stage->go < round);
	}
	return (void *)jit_call(JIT_AREA, 0);
}

static void ignore(int signal)
{
}

static long hold_lock_beside_a_thread(void *unused)
{
	pthread_t thread;
	void *result;

	signal(SIGUSR1, ignore);
	REQUIRE(!pthread_create(&thread, NULL, run_new_code, NULL));
	while (!stage->runner)
		usleep(1000);
	write_text(LOCK_FILES "hold", "1");
	REQUIRE(!pthread_join(thread, &result));
	return (long)result;
}

static bool waits_in_the_driver(pid_t tid)
{
	char path[32], stack[KIB(4)];

	snprintf(path, sizeof(path), "/proc/%d/stack", tid);
	MUST(read_text(path, stack, sizeof(stack)));
	return strstr(stack, "[softpt]") && task_state(tid) == 'D';
}

/* Leaves one thread with mmap_lock, and one that has missed a block. Returns the counter. */
static int get_stuck(struct child *child)
{
	int counter;

	stage = shared_memory(sizeof(*stage));
	jit_chain(BLOCKS);
	child_start(child, hold_lock_beside_a_thread, NULL);
	/* So that one context serves both. */
	pin_to_cpu(child->pid, 0);
	counter = watch_threads(child->pid);
	child_go(child);
	WAIT_UNTIL(has_holder());
	stage->go = true;
	WAIT_UNTIL(waits_in_the_driver(stage->runner));
	return counter;
}

TEST_F(waits, reclaim_takes_the_cache_of_a_thread_that_waits_for_mmap_lock)
{
	struct child child;

	/* Threads that lose their cache are stepped until they have another. */
	may_step("cold", 200);
	get_stuck(&child);
	EXPECT_TRUE(HOLDS_SOON((write_text("/proc/sys/vm/drop_caches", "2"),
				!statistic("cache_bytes"))));
	MUST(syscall(SYS_tgkill, child.pid, child.pid, SIGUSR1));
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(BLOCKS, child.result);
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(waits, closing_the_event_frees_the_cache_of_a_waiting_thread_which_can_be_killed)
{
	struct child child;

	may_step("cold", 200);
	close(get_stuck(&child));
	EXPECT_TRUE(HOLDS_SOON(!statistic("cache_bytes")));
	MUST(kill(child.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, child_finish(&child));
	EXPECT_TRUE(HOLDS_SOON(!keyed_number("/sys/module/softpt/refcnt", "")));
}

static int memory_file;

static long map_file_then_run(void *unused)
{
	static bool mapped;
	char address[32];

	if (mapped)
		return jit_call(JIT_AREA, 0);
	mapped = true;
	REQUIRE(mmap(STALLED_PAGE, PAGE_BYTES, PROT_RW, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
		     memory_file, 0) == STALLED_PAGE);
	snprintf(address, sizeof(address), "%llu", ADDR(STALLED_PAGE));
	return write_text(LOCK_FILES "stall", address);
}

static long empty_file(void *unused)
{
	return ftruncate(memory_file, 0);
}

TEST_F(waits, an_invalidation_elsewhere_does_not_hold_up_a_translation)
{
	struct child runner, truncator;

	memory_file = MUST(memfd_create("data", 0));
	MUST(ftruncate(memory_file, PAGE_BYTES));
	jit_chain(BLOCKS);
	child_start(&runner, map_file_then_run, NULL);
	child_start(&truncator, empty_file, NULL);
	watch_threads(runner.pid);
	child_run(&runner, 1);
	ASSERT_EQ(0, runner.result);
	child_go(&truncator);
	WAIT_UNTIL(has_holder());

	child_go(&runner);
	EXPECT_TRUE(HOLDS_SOON(has_returned(&runner)));
	MUST(kill(truncator.pid, SIGKILL));
	child_finish(&truncator);
	ASSERT_TRUE(child_wait(&runner));
	EXPECT_EQ(BLOCKS, runner.result);
	MUST(kill(runner.pid, SIGKILL));
	child_finish(&runner);
}

static __u8 *volatile page_to_write;

static void *write_on_cpu_1(void *unused)
{
	pin_to_cpu(0, 1);
	for (;;) {
		while (!page_to_write)
			usleep(1000);
		*page_to_write = 0xc3;
		page_to_write = NULL;
	}
	return NULL;
}

/* Protecting it would wait for a kworker there. Now and then a page completes its batch. */
TEST(a_page_that_another_cpu_has_yet_to_put_on_the_lru_is_checked)
{
	const int pages = 8;
	__u64 protections = statistic("protections");
	pthread_t thread;

	jit_map(pages * PAGE_BYTES, PROT_RWX);
	REQUIRE(!pthread_create(&thread, NULL, write_on_cpu_1, NULL));
	pin_to_cpu(0, 0);
	watch(0, "translate", "instructions");
	for (int i = 0; i < pages; i++) {
		page_to_write = JIT_AREA + i * PAGE_BYTES;
		while (page_to_write)
			usleep(1000);
		jit_call(JIT_AREA + i * PAGE_BYTES, 0);
	}
	EXPECT_GT(protections + pages / 2, statistic("protections"));
}

TEST_HARNESS_MAIN
