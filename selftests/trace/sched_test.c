// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate) latest(translate)
/* When an event traces which thread. */
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "lib/pass_fd.h"
#include "lib/selftest.h"
#include "lib/workloads.h"

#define TURNS 100

FIXTURE(sched) {
	struct perf_event_attr attr;
	struct recorder rec;
	struct child child;
};

ENGINE_VARIANTS(sched);

FIXTURE_SETUP(sched) {
	self->attr = trace_attr(variant->engine, NULL);
}

FIXTURE_TEARDOWN(sched) {
	recorder_free(&self->rec);
	if (self->child.pid)
		EXPECT_EQ(0, child_finish(&self->child));
}

#define START(pid, cpu) ({							\
	recorder_open_attr(&self->rec, &self->attr, OPTIONS(), pid, cpu);	\
	event_enable(self->rec.fd);						\
})

static bool one_cpu(void)
{
	return sysconf(_SC_NPROCESSORS_ONLN) < 2;
}

TEST_F(sched, thread_traces_itself) {
	turns(TIMES(1));
	START(0, -1);
	turns(TIMES(TURNS));
	event_disable(self->rec.fd);
	turns(TIMES(1));
	EXPECT_EQ(TURNS, recorded_visits(&self->rec, turn));
}

TEST_F(sched, second_event_on_a_task_is_busy) {
	recorder_open(&self->rec, OPTIONS(), 0);
	EXPECT_EQ(EBUSY, event_open_errno(&self->attr, 0, -1));
	EXPECT_EQ(EBUSY, event_open_errno(&self->attr, 0, 0));
	recorder_close(&self->rec);
	EXPECT_EQ(0, event_open_errno(&self->attr, 0, -1));
}

TEST_F(sched, second_event_on_a_cpu_is_busy) {
	if (one_cpu())
		SKIP(return, "[one-cpu] needs two CPUs");
	recorder_open_attr(&self->rec, &self->attr, OPTIONS(), -1, 0);
	EXPECT_EQ(EBUSY, event_open_errno(&self->attr, -1, 0));
	EXPECT_EQ(0, event_open_errno(&self->attr, -1, 1));
}

TEST_F(sched, task_and_cpu_events_exclude_each_other) {
	recorder_open(&self->rec, OPTIONS(), 0);
	EXPECT_EQ(EBUSY, event_open_errno(&self->attr, -1, 0));
	recorder_close(&self->rec);

	recorder_open_attr(&self->rec, &self->attr, OPTIONS(), -1, 0);
	EXPECT_EQ(EBUSY, event_open_errno(&self->attr, 0, -1));
}

static long exec_fib(void *path)
{
	turns(TIMES(TURNS));
	return execl(path, path, "5", NULL);
}

static __u64 entry_point(const char *path)
{
	int fd = MUST(open(path, O_RDONLY));
	Elf64_Ehdr header;

	MUST(read(fd, &header, sizeof(header)));
	close(fd);
	return header.e_entry;
}

static __u64 first_enable(const struct bytes *trace)
{
	struct packets packets;

	decode_packets(&packets, trace);
	for (size_t i = 0; i < packets.count; i++) {
		if (packets.at[i].type == ppt_tip_pge)
			return packets.at[i].payload.ip.ip;
	}
	return 0;
}

TEST_F(sched, enable_on_exec_starts_at_the_entry_point) {
	char *path = prog_path("fib_static");

	self->attr.enable_on_exec = 1;
	child_start(&self->child, exec_fib, path);
	recorder_open_attr(&self->rec, &self->attr, OPTIONS(), self->child.pid, -1);
	child_go(&self->child);
	ASSERT_FALSE(child_wait(&self->child));
	ASSERT_EQ(0, waitid(P_PID, self->child.pid, &(siginfo_t) {}, WEXITED | WNOWAIT));
	recorder_stop(&self->rec);
	EXPECT_EQ(entry_point(path), first_enable(&self->rec.trace));
}

static void *turn_in_thread(void *unused)
{
	return (void *)turns(TIMES(10));
}

/* 1 turn of its own, 10 in a thread and 100 in a forked child. */
static long family(void *unused)
{
	pthread_t thread;

	pthread_create(&thread, NULL, turn_in_thread, NULL);
	pthread_join(thread, NULL);
	if (!fork())
		_exit(!turns(TIMES(100)));
	wait(NULL);
	return turns(TIMES(1));
}

TEST_F(sched, inherit_follows_threads_and_children) {
	/* perf maps an inherited event only if it is bound to a CPU. */
	pin_to_cpu(0, 0);
	self->attr.inherit = 1;
	child_start(&self->child, family, NULL);
	START(self->child.pid, 0);
	child_run(&self->child, 1);
	EXPECT_EQ(111, recorded_visits(&self->rec, turn));
}

TEST_F(sched, without_inherit_only_the_thread_is_traced) {
	child_start(&self->child, family, NULL);
	START(self->child.pid, -1);
	child_run(&self->child, 1);
	EXPECT_EQ(1, recorded_visits(&self->rec, turn));
}

TEST_F(sched, attaches_to_a_running_thread) {
	struct spin *state = shared_memory(sizeof(*state));

	child_start(&self->child, spin, state);
	child_go(&self->child);
	spin_await_turn(state);
	START(self->child.pid, -1);
	spin_await_turn(state);
	recorder_stop(&self->rec);
	recorder_close(&self->rec);

	spin_await_turn(state);
	spin_stop(state);
	EXPECT_LE(1, recorded_visits(&self->rec, turn));
}

static long turns_on_each_cpu(void *unused)
{
	for (int i = 0; i < 4; i++) {
		pin_to_cpu(0, i % 2);
		turns(TIMES(i % 2 ? TURNS : 1));
	}
	return 0;
}

TEST_F(sched, trace_follows_a_thread_between_cpus) {
	if (one_cpu())
		SKIP(return, "[one-cpu] needs two CPUs");
	child_start(&self->child, turns_on_each_cpu, NULL);
	START(self->child.pid, -1);
	child_run(&self->child, 1);
	EXPECT_EQ(2 * TURNS + 2, recorded_visits(&self->rec, turn));
}

TEST_F(sched, event_bound_to_a_cpu_sees_only_that_cpu) {
	if (one_cpu())
		SKIP(return, "[one-cpu] needs two CPUs");
	child_start(&self->child, turns_on_each_cpu, NULL);
	START(self->child.pid, 1);
	child_run(&self->child, 1);
	EXPECT_EQ(2 * TURNS, recorded_visits(&self->rec, turn));
}

/* Other processes may run there too, and their code is not ours to decode. */
static size_t cpu_wide_turns(struct recorder *rec)
{
	struct flow flow;

	recorder_finish(rec, &flow, 0);
	return path_visits(&flow.path, ADDR(turn));
}

TEST_F(sched, cpu_event_sees_every_task_on_its_cpu) {
	struct child other;

	if (one_cpu())
		SKIP(return, "[one-cpu] needs two CPUs");
	child_start(&self->child, turns_on_each_cpu, NULL);
	child_start(&other, turns_on_each_cpu, NULL);
	START(-1, 1);
	child_run(&self->child, 1);
	child_run(&other, 1);
	EXPECT_EQ(4 * TURNS, cpu_wide_turns(&self->rec));
	EXPECT_EQ(0, child_finish(&other));
}

TEST_F(sched, prctl_enables_and_disables) {
	recorder_open(&self->rec, OPTIONS(), 0);
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, prctl(PR_TASK_PERF_EVENTS_ENABLE));
		turns(TIMES(TURNS));
		ASSERT_EQ(0, prctl(PR_TASK_PERF_EVENTS_DISABLE));
		turns(TIMES(1));
	}
	EXPECT_EQ(2 * TURNS, recorded_visits(&self->rec, turn));
}

TEST_F(sched, event_passed_over_a_socket_outlives_its_opener) {
	int sockets[2];

	child_start(&self->child, turns, TIMES(TURNS));
	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
	if (!fork()) {
		send_fd(sockets[0], MUST(event_open(&self->attr, self->child.pid, -1, -1)));
		_exit(0);
	}
	wait(NULL);

	ASSERT_EQ(0, recorder_map(&self->rec, receive_fd(sockets[1]), OPTIONS()));
	event_enable(self->rec.fd);
	child_run(&self->child, 1);
	EXPECT_EQ(TURNS, recorded_visits(&self->rec, turn));
}

#define CPU1_ONLINE "/sys/devices/system/cpu/cpu1/online"

TEST_F(sched, thread_is_traced_while_its_cpu_goes_offline) {
	if (access(CPU1_ONLINE, W_OK))
		SKIP(return, "[one-cpu] CPU 1 cannot go offline");
	child_start(&self->child, turns, TIMES(TURNS));
	pin_to_cpu(self->child.pid, 1);
	START(self->child.pid, -1);
	child_run(&self->child, 1);
	child_go(&self->child);
	ASSERT_EQ(0, write_text(CPU1_ONLINE, "0"));
	EXPECT_TRUE(child_wait(&self->child));
	child_run(&self->child, 1);
	ASSERT_EQ(0, write_text(CPU1_ONLINE, "1"));
	pin_to_cpu(self->child.pid, 1);
	child_run(&self->child, 1);
	EXPECT_EQ(4 * TURNS, recorded_visits(&self->rec, turn));
}

TEST_F(sched, cpu_event_ends_with_its_cpu_and_a_new_one_works) {
	if (access(CPU1_ONLINE, W_OK))
		SKIP(return, "[one-cpu] CPU 1 cannot go offline");
	child_start(&self->child, turns, TIMES(TURNS));
	for (int i = 0; i < 2; i++) {
		pin_to_cpu(self->child.pid, 1);
		START(-1, 1);
		child_run(&self->child, 1);
		ASSERT_EQ(0, write_text(CPU1_ONLINE, "0"));
		child_run(&self->child, 1);
		EXPECT_EQ(TURNS, cpu_wide_turns(&self->rec));
		EXPECT_EQ(ENODEV, event_open_errno(&self->attr, -1, 1));
		ASSERT_EQ(0, write_text(CPU1_ONLINE, "1"));
	}
}

TEST_HARNESS_MAIN
