// SPDX-License-Identifier: GPL-2.0
// tags: quick long oldest
/* Whom a counter counts: children, other processes, and CPUs. */
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "lib/selftest.h"
#include "lib/pass_fd.h"
#include "lib/sampler.h"
#include "lib/work.h"

#define TURNS 100

ENGINE_FIXTURE(target);

static const long spawn_flags[] = {
	SIGCHLD,
	SIGCHLD | CLONE_VM | CLONE_VFORK,
	CLONE_VM | CLONE_VFORK | CLONE_SIGHAND | CLONE_THREAD,
};

static __u64 count_spawn(const char *engine, bool inherit, long clone_flags)
{
	struct perf_event_attr attr = counter_attr(engine, INSTRUCTIONS);
	__u64 count;
	int fd;

	/* Taking turns on one CPU, parent and child swap their perf contexts. */
	pin_to_cpu(0, sched_getcpu());
	attr.inherit = inherit;
	fd = MUST(event_open(&attr, 0, -1, -1));
	region_count(fd, 0, work_spawn, clone_flags);
	count = event_count(fd);
	close(fd);
	return count;
}

TEST_F(target, children_and_threads_count_with_inherit)
{
	/* Each parent and each child starts cold. */
	may_step("cold", 2 * ARRAY_SIZE(spawn_flags));
	for (size_t i = 0; i < ARRAY_SIZE(spawn_flags); i++) {
		EXPECT_EQ(SPAWN_PARENT_COST + SPAWN_CHILD_COST,
			  count_spawn(variant->engine, true, spawn_flags[i]))
			TH_LOG("clone flags %#lx", spawn_flags[i]);
	}
}

TEST_F(target, children_and_threads_do_not_count_without_inherit)
{
	for (size_t i = 0; i < ARRAY_SIZE(spawn_flags); i++) {
		EXPECT_EQ(SPAWN_PARENT_COST, count_spawn(variant->engine, false, spawn_flags[i]))
			TH_LOG("clone flags %#lx", spawn_flags[i]);
	}
}

static long loop_between_stops(void *turns)
{
	struct region_syscall stop = { SYS_kill, { getpid(), SIGSTOP } };

	return region_run(&(struct region) { stop, stop, work_loop, turns });
}

TEST_F(target, another_process_is_counted_by_its_pid)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);
	struct child child;
	int fd;

	child_start(&child, loop_between_stops, (void *)TURNS);
	child_go(&child);
	wait_for_stop(child.pid);
	attr.disabled = 0;
	fd = MUST(event_open(&attr, child.pid, -1, -1));
	MUST(kill(child.pid, SIGCONT));
	wait_for_stop(child.pid);
	EXPECT_EQ(LOOP_COST(TURNS), event_count(fd));

	close(fd);
	MUST(kill(child.pid, SIGCONT));
	EXPECT_TRUE(child_wait(&child));
	EXPECT_EQ(0, child_finish(&child));
}

/* The child makes no system call, so the reads have to interrupt it. */
TEST_F(target, a_busy_process_is_read_while_it_runs)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INDIRECT_BRANCHES);
	__u64 count, last = 0;
	struct child child;
	int fd;

	child_start(&child, work_indirect, (void *)-1L);
	fd = MUST(event_open(&attr, child.pid, -1, -1));
	event_enable(fd);
	child_go(&child);
	for (int rises = 0; rises < 10; last = count) {
		count = event_count(fd);
		ASSERT_LE(last, count);
		rises += count > last;
	}
	MUST(kill(child.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, child_finish(&child));
	EXPECT_LE(last, event_count(fd));
}

static long count_with_received_event(void *socket)
{
	int fd = receive_fd(*(int *)socket);

	region_count(fd, 0, work_loop, TURNS);
	return event_count(fd);
}

TEST_F(target, a_descriptor_passed_over_a_socket_counts)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);
	struct child child;
	int sockets[2], fd;

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	child_start(&child, count_with_received_event, &sockets[1]);
	fd = MUST(event_open(&attr, child.pid, -1, -1));
	send_fd(sockets[0], fd);
	close(fd);
	child_go(&child);

	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(LOOP_COST(TURNS), child.result);
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(target, a_task_counter_bound_to_a_cpu_counts_only_there)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);
	int fd;

	if (get_nprocs() < 2)
		SKIP(return, "[one-cpu] needs two CPUs");
	fd = MUST(event_open(&attr, 0, 1, -1));
	for (int cpu = 0; cpu < 2; cpu++) {
		pin_to_cpu(0, cpu);
		region_count(fd, 0, work_loop, TURNS);
		EXPECT_EQ(cpu ? LOOP_COST(TURNS) : 0, event_count(fd));
	}
}

/* Other tasks may run on the CPU too, but not during every attempt. */
TEST_F(target, a_cpu_counter_counts_exactly)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);
	int fd = MUST(event_open(&attr, -1, 0, -1));
	__u64 total = 0, count = 0;

	pin_to_cpu(0, 0);
	for (int attempt = 0; attempt < 100 && count != LOOP_COST(TURNS); attempt++) {
		region_count(fd, 0, work_loop, TURNS);
		count = event_count(fd) - total;
		total += count;
		ASSERT_LE(LOOP_COST(TURNS), count);
	}
	EXPECT_EQ(LOOP_COST(TURNS), count);
}

TEST_F(target, a_cpu_counter_sees_each_task_on_its_cpu)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, INDIRECT_BRANCHES, 1);
	struct sampler sampler;
	struct child child;
	size_t of_child = 0;

	/* With a period of 1, all that any task runs on the CPU meanwhile. */
	may_step("sample", UNBOUNDED);
	pin_to_cpu(0, 0);
	child_start(&child, work_indirect, (void *)TURNS);
	sampler_open(&sampler, &attr, -1, 0, 10000);
	event_enable(sampler.fd);
	child_go(&child);
	work_indirect((void *)(2 * TURNS));
	child_wait(&child);
	event_disable(sampler.fd);
	sampler_drain(&sampler);

	for (size_t i = 0; i < sampler.samples.count; i++)
		of_child += sampler.samples.at[i].ip == ADDR(work_indirect_jump) &&
			    sampler.samples.at[i].pid == child.pid;
	EXPECT_EQ(TURNS, of_child);
	EXPECT_EQ(3 * TURNS, path_visits(&sampler.ips, ADDR(work_indirect_jump)));
	EXPECT_EQ(0, child_finish(&child));
}

TEST_HARNESS_MAIN
