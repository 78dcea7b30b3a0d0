// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate)
/* Tracing starts and stops wherever a thread happens to be, and leaves nothing behind in it. */
#include <linux/io_uring.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/addresses.h"
#include "lib/proc.h"
#include "lib/registers.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

ENGINE_FIXTURE(detach);

#define THREADS 8

static struct {
	int stop;
	struct worker {
		pid_t tid;
		__u64 turns;
	} workers[THREADS];
} *shared;

static void *work(void *arg)
{
	struct worker *worker = arg;

	worker->tid = gettid();
	REQUIRE(!spin_checking_registers(&shared->stop, &worker->turns));
	return NULL;
}

static long run_workers(void *unused)
{
	pthread_t threads[THREADS];

	MUST(setpriority(PRIO_PROCESS, 0, 19));
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, work, &shared->workers[i]));
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_join(threads[i], NULL));
	return 0;
}

static void wait_for_a_turn_of_each(void)
{
	for (int i = 0; i < THREADS; i++)
		shared->workers[i].turns = 0;
	for (int i = 0; i < THREADS; i++)
		WAIT_UNTIL(__atomic_load_n(&shared->workers[i].turns, __ATOMIC_RELAXED));
}

/* 1000 attachments to a thread, or with LONG=1, to the whole process. */
TEST_F_TIMEOUT(detach, busy_threads_keep_their_registers, 1200)
{
	int rounds = getenv("LONG") ? 1000 : 1000 / THREADS, traced = 0;
	struct recorder recs[THREADS];
	struct child child;

	/* Each attachment starts cold, and is stepped while other threads are making the caches. */
	may_step_racy("cold", 20 * rounds * THREADS);
	shared = shared_memory(sizeof(*shared));
	child_start(&child, run_workers, NULL);
	child_go(&child);
	wait_for_a_turn_of_each();
	for (int round = 0; round < rounds; round++) {
		for (int i = 0; i < THREADS; i++) {
			recorder_open(&recs[i], OPTIONS(.aux_size = KIB(16)),
				      shared->workers[i].tid);
			event_enable(recs[i].fd);
		}
		usleep(1000);
		for (int i = 0; i < THREADS; i++) {
			recorder_stop(&recs[i]);
			traced += !!recs[i].trace.count;
			recorder_free(&recs[i]);
		}
	}
	EXPECT_GE(traced, rounds);
	wait_for_a_turn_of_each();
	shared->stop = 1;
	EXPECT_TRUE(child_wait(&child));
	EXPECT_EQ(0, child_finish(&child));
}

ASM_FUNCTION(raw_nanosleep, "mov $35, %eax; xor %esi, %esi; syscall; woken: ret");
ASM_LABEL(woken);

static long sleep_for_a_second(void *asleep)
{
	__u64 start = now_ns();

	*(int *)asleep = 1;
	REQUIRE(raw_nanosleep(ADDR(&(struct timespec) { .tv_sec = 1 })) == 0);
	return now_ns() - start >= 1000000000;
}

TEST_F(detach, sleeper_is_not_woken_and_its_trace_starts_at_the_return)
{
	int *asleep = shared_memory(sizeof(*asleep));
	struct recorder rec;
	struct child child;
	struct flow flow;

	child_start(&child, sleep_for_a_second, asleep);
	recorder_open(&rec, OPTIONS(), child.pid);
	child_go(&child);
	WAIT_UNTIL(*asleep && task_state(child.pid) == 'S');
	event_enable(rec.fd);
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(1, child.result);
	recorder_stop(&rec);
	decode_flow(&flow, &rec.trace, child.pid);
	EXPECT_EQ(0, flow.errors);
	ASSERT_NE(0, flow.path.count);
	EXPECT_EQ(ADDR(woken), flow.path.at[0]);
	EXPECT_EQ(0, child_finish(&child));
	flow_free(&flow);
	recorder_free(&rec);
}

static void stop_self(int signal, siginfo_t *info, void *context)
{
	raise(SIGSTOP);
}

static long spin_until_stopped(void *unused)
{
	on_signal(SIGUSR1, stop_self, 0);
	return spin_checking_registers(&shared->stop, &shared->workers[0].turns);
}

TEST_F(detach, signal_frame_outlives_the_event_and_its_cache)
{
	struct mapping cache;
	struct recorder rec;
	struct child child;

	shared = shared_memory(sizeof(*shared));
	child_start(&child, spin_until_stopped, NULL);
	recorder_open(&rec, OPTIONS(.snapshot = true), child.pid);
	event_enable(rec.fd);
	child_go(&child);
	WAIT_UNTIL(shared->workers[0].turns > 100);
	kill(child.pid, SIGUSR1);
	wait_for_state(child.pid, 'T');
	recorder_free(&rec);

	shared->workers[0].turns = 0;
	kill(child.pid, SIGCONT);
	WAIT_UNTIL(shared->workers[0].turns > 100 && !cache_mappings(child.pid, &cache, 1));
	shared->stop = 1;
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(0, child.result);
	EXPECT_EQ(0, child_finish(&child));
}

/* Makes the kernel start an io_uring worker: a thread of ours that never runs user code. */
static void run_nop_in_an_io_worker(int ring, const struct io_uring_params *params)
{
	void *queue = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
	struct io_uring_sqe *entry = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
					  ring, IORING_OFF_SQES);

	REQUIRE(queue != MAP_FAILED && entry != MAP_FAILED);
	*entry = (struct io_uring_sqe) { .opcode = IORING_OP_NOP, .flags = IOSQE_ASYNC };
	*(__u32 *)(queue + params->sq_off.tail) = 1;
	REQUIRE(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
}

TEST_F(detach, per_cpu_event_passes_over_io_workers_and_exiting_tasks)
{
	struct perf_event_attr attr = trace_attr(variant->engine, NULL);
	struct io_uring_params params = {};
	int ring = syscall(SYS_io_uring_setup, 1, &params);
	struct recorder rec;

	if (ring < 0)
		SKIP(return, "io_uring is not available");
	pin_to_cpu(0, 0);
	MUST(recorder_map(&rec, MUST(event_open(&attr, -1, 0, -1)), OPTIONS(.snapshot = true)));
	event_enable(rec.fd);
	run_nop_in_an_io_worker(ring, &params);
	for (int i = 0; i < 10; i++) {
		pid_t pid = MUST(fork());

		if (!pid)
			_exit(i);
		EXPECT_EQ(W_EXITCODE(i, 0), wait_for(pid));
	}
	/* A kernel thread of this CPU does the work of closing it. */
	close(ring);
	usleep(20000);
	recorder_stop(&rec);
	EXPECT_TRUE(trace_has_ip(&rec.trace, 0, USER_END));
	EXPECT_FALSE(trace_has_ip(&rec.trace, 0, PAGE_BYTES));
	EXPECT_FALSE(trace_has_ip(&rec.trace, USER_END, -1));
	recorder_free(&rec);
}

TEST_HARNESS_MAIN
