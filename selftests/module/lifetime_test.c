// SPDX-License-Identifier: GPL-2.0
// tags: quick long debug per-kernel
/* What a user keeps open or mapped must not outlive the module, nor hold up anybody else. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "lib/counter.h"
#include "lib/foster_ring.h"
#include "lib/jit.h"
#include "lib/test_module.h"
#include "lib/unloading.h"
#include "lib/watch.h"
#include "lib/work.h"
#include "lib/workloads.h"

#define CPU1_ONLINE	"/sys/devices/system/cpu/cpu1/online"
#define LOCK_MODULE	"softpt_test_lock"
#define MAX_MAPPINGS	16

#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC (1 << 15)
#endif

/* Tries for longer than any reference lasts that is merely on its way out. */
static bool module_stays(void)
{
	for (int i = 0; i < 10; i++) {
		if (module_unload() != -EWOULDBLOCK)
			return false;
		usleep(50000);
	}
	return true;
}

/* Before 6.12 the counters are a software PMU, so a member has nothing of theirs. */
static bool members_use_the_leaders_pmu(void)
{
	struct utsname kernel;

	MUST(uname(&kernel));
	return strverscmp(kernel.release, "6.12") >= 0;
}

/* The core takes such an event off its context's lists, but leaves it the counter's pmu_ctx. */
UNLOADING_FIXTURE(detached_member, write_text(CPU1_ONLINE, "1"));

FIXTURE_VARIANT(detached_member) {
	enum { BY_EXEC, BY_HOTPLUG, BY_EXIT } how;
};

FIXTURE_VARIANT_ADD(detached_member, by_exec) { BY_EXEC };
FIXTURE_VARIANT_ADD(detached_member, by_hotplug) { BY_HOTPLUG };
FIXTURE_VARIANT_ADD(detached_member, by_exit) { BY_EXIT };

struct group {
	int how, counter, member;
	struct child task;
};

static long exec_sleep(void *unused)
{
	return execlp("sleep", "sleep", "600", NULL);
}

static void open_group(struct group *group, int how)
{
	struct perf_event_attr ours = counter_attr(NULL, INSTRUCTIONS);
	struct perf_event_attr theirs = event_attr("software", NULL, NULL);
	int cpu = how == BY_HOTPLUG ? 1 : -1;
	pid_t pid;

	/* A per-CPU counter watches whatever runs there. */
	may_step("any", how == BY_HOTPLUG ? UNBOUNDED : 0);
	group->how = how;
	child_start(&group->task, exec_sleep, NULL);
	pid = how == BY_HOTPLUG ? -1 : group->task.pid;
	theirs.config = PERF_COUNT_SW_CPU_CLOCK;
	theirs.remove_on_exec = how == BY_EXEC;
	theirs.disabled = 0;
	group->counter = MUST(event_open(&ours, pid, cpu, -1));
	group->member = MUST(event_open(&theirs, pid, cpu, group->counter));
	event_enable(group->counter);
}

static void detach(struct group *group)
{
	char path[32], name[32];

	switch (group->how) {
	case BY_EXEC:
		/* An exec sets the name after it has removed the events. */
		snprintf(path, sizeof(path), "/proc/%d/comm", group->task.pid);
		child_go(&group->task);
		WAIT_UNTIL(!read_text(path, name, sizeof(name)) && !strcmp(name, "sleep"));
		break;
	case BY_HOTPLUG:
		MUST(write_text(CPU1_ONLINE, "0"));
		MUST(write_text(CPU1_ONLINE, "1"));
		break;
	case BY_EXIT:
		REQUIRE(child_finish(&group->task) == 0);
		break;
	}
}

/* Has the core walk the member's context, as it does at each switch and each new event. */
static void use_member(struct group *group)
{
	struct perf_event_attr clock = event_attr("software", NULL, NULL);

	event_enable(group->member);
	event_count(group->member);
	event_disable(group->member);
	clock.disabled = 0;
	if (group->how == BY_HOTPLUG) {
		REQUIRE(!event_open_errno(&clock, -1, 1));
	} else if (group->how == BY_EXEC) {
		REQUIRE(!event_open_errno(&clock, group->task.pid, -1));
		MUST(kill(group->task.pid, SIGSTOP));
		wait_for_stop(group->task.pid);
		MUST(kill(group->task.pid, SIGCONT));
	}
}

static void expect_member_to_hold_the_module(struct __test_metadata *_metadata, struct group *group)
{
	EXPECT_TRUE(module_stays() || !members_use_the_leaders_pmu());
	use_member(group);
	close(group->member);
	module_unload_when_free();
}

TEST_F(detached_member, holds_the_module_if_the_counter_goes_afterwards)
{
	struct group group;

	if (variant->how == BY_HOTPLUG && access(CPU1_ONLINE, W_OK))
		SKIP(return, "[one-cpu] CPU 1 cannot go offline");
	open_group(&group, variant->how);
	detach(&group);
	close(group.counter);
	expect_member_to_hold_the_module(_metadata, &group);
}

TEST_F(detached_member, holds_the_module_if_the_counter_went_before)
{
	struct group group;

	if (variant->how == BY_HOTPLUG && access(CPU1_ONLINE, W_OK))
		SKIP(return, "[one-cpu] CPU 1 cannot go offline");
	open_group(&group, variant->how);
	close(group.counter);
	detach(&group);
	expect_member_to_hold_the_module(_metadata, &group);
}

UNLOADING_FIXTURE(aux_area, (void)0);

/* Its last munmap() calls the free_aux of the PMU that made it. */
TEST_F(aux_area, holds_the_module_after_its_event_has_gone)
{
	struct perf_event_attr attr = trace_attr(NULL, NULL);
	struct recorder rec;
	int fd;

	if (!foster_ring_is_possible())
		SKIP(return, NO_FOSTER_RING);
	foster_ring_open(&rec, &attr, 0, -1);
	EXPECT_TRUE(module_stays()) {
		/* This is what would crash. */
		recorder_free(&rec);
		return;
	}

	fd = foster_ring_join(&rec, &attr, 0, -1);
	region_count(fd, 0, turns, 100);
	close(fd);
	/* The mapping alone is left. */
	recorder_drain(&rec);
	ring_unmap(&rec.ring);
	close(rec.fd);
	EXPECT_TRUE(module_stays());
	EXPECT_EQ(100, recorded_visits(&rec, turn));

	MUST(munmap(rec.aux, rec.aux_size));
	module_unload_when_free();
}

/* Each of these runs in a watched process, and leaves it in the way of its cache's teardown. */
static long hold_mmap_lock(void *unused)
{
	return write_text("/sys/kernel/debug/" LOCK_MODULE "/hold", "1");
}

/* Nobody ever reads it, so each fault and each munmap() in its ranges waits for good. */
static int open_userfaultfd(void)
{
	static const __u64 features[] = { UFFD_FEATURE_WP_ASYNC, 0 };

	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		struct uffdio_api api = { UFFD_API, UFFD_FEATURE_EVENT_UNMAP | features[i] };
		int fd = MUST(syscall(SYS_userfaultfd, 0));

		if (!ioctl(fd, UFFDIO_API, &api))
			return fd;
		close(fd);
	}
	die("userfaultfd has no UFFD_FEATURE_EVENT_UNMAP");
}

static int register_range(int fd, const void *start, size_t size, __u64 mode)
{
	struct uffdio_register range = { { ADDR(start), size }, mode };

	return ioctl(fd, UFFDIO_REGISTER, &range);
}

/* A kernel may refuse some or all of these, which is as good. */
static long register_the_cache(void *unused)
{
	struct mapping parts[MAX_MAPPINGS];
	size_t count = cache_mappings(getpid(), parts, MAX_MAPPINGS);
	int fd = open_userfaultfd();

	REQUIRE(count);
	for (size_t i = 0; i < count; i++) {
		if (register_range(fd, parts[i].start, parts[i].size, UFFDIO_REGISTER_MODE_WP))
			register_range(fd, parts[i].start, parts[i].size,
				       UFFDIO_REGISTER_MODE_MISSING);
	}
	return pause();
}

static long wait_for_code(void *unused)
{
	jit_map(PAGE_BYTES, PROT_RX);
	MUST(register_range(open_userfaultfd(), JIT_AREA, PAGE_BYTES,
			    UFFDIO_REGISTER_MODE_MISSING));
	return jit_call(JIT_AREA, 0);
}

UNLOADING_FIXTURE(teardown, test_module_unload(LOCK_MODULE));

FIXTURE_VARIANT(teardown) {
	child_fn obstruct;
	const char *sleeps_in;	/* part of a line of /proc/PID/stack */
};

FIXTURE_VARIANT_ADD(teardown, mmap_lock_held) { hold_mmap_lock, "hold_write" };
FIXTURE_VARIANT_ADD(teardown, cache_in_a_userfaultfd) { register_the_cache, "sys_pause" };
FIXTURE_VARIANT_ADD(teardown, code_in_a_userfaultfd) { wait_for_code, "handle_userfault" };

static bool sleeps_in(pid_t pid, const char *function)
{
	char path[32], stack[KIB(4)];

	snprintf(path, sizeof(path), "/proc/%d/stack", pid);
	MUST(read_text(path, stack, sizeof(stack)));
	return strstr(stack, function);
}

static bool has_cache_after_a_run(struct child *child)
{
	struct mapping part;

	child_run(child, 1);
	return cache_mappings(child->pid, &part, 1);
}

static long try_to_unload(void *unused)
{
	return module_stays();
}

TEST_F(teardown, is_not_blocked_by_a_process)
{
	/* A workqueue runs 256 items at a time. */
	int nr_obstacles = getenv("LONG") ? 300 : 3, counter;
	struct child obstacles[nr_obstacles], bystander, rmmod;

	if (variant->obstruct == hold_mmap_lock && !test_module_load(LOCK_MODULE))
		SKIP(return, NO_TEST_MODULES);
	may_step_racy("cold", 4 * nr_obstacles);
	may_step("unreadable", nr_obstacles);
	child_start(&rmmod, try_to_unload, NULL);
	child_start(&bystander, work_loop, TIMES(1000));
	for (int i = 0; i < nr_obstacles; i++) {
		child_start(&obstacles[i], variant->obstruct, NULL);
		counter = watch(obstacles[i].pid, "translate", "instructions");
		child_go(&obstacles[i]);
		WAIT_UNTIL(sleeps_in(obstacles[i].pid, variant->sleeps_in));
		close(counter);
	}

	counter = watch(bystander.pid, "translate", "instructions");
	ASSERT_TRUE(has_cache_after_a_run(&bystander));
	close(counter);
	EXPECT_TRUE(HOLDS_SOON(!has_cache_after_a_run(&bystander)));

	/* Refused or done: either is an answer. */
	child_go(&rmmod);
	EXPECT_TRUE(HOLDS_SOON(poll(&(struct pollfd) { rmmod.socket, POLLIN }, 1, 0) == 1));

	for (int i = 0; i < nr_obstacles; i++) {
		MUST(kill(obstacles[i].pid, SIGKILL));
		EXPECT_EQ(SIGKILL, child_finish(&obstacles[i]));
	}
	EXPECT_EQ(0, child_finish(&rmmod));
	module_unload_when_free();
}

TEST_HARNESS_MAIN
