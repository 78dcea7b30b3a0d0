// SPDX-License-Identifier: GPL-2.0
// tags: quick long latest
/* Newer kernels throttle a whole group from an overflow's NMI, and so stop its trace there. */
#include "lib/selftest.h"
#include "lib/test_module.h"
#include "lib/watch.h"
#include "lib/workloads.h"

#define NMI_MODULE	"softpt_test_nmi"
#define ROUNDS		20
#define TURNS		50

FIXTURE(nmi) { };
ENGINE_VARIANTS(nmi);

FIXTURE_SETUP(nmi)
{
	if (!test_module_load(NMI_MODULE))
		SKIP(return, NO_TEST_MODULES);
}

FIXTURE_TEARDOWN_PARENT(nmi)
{
	test_module_unload(NMI_MODULE);
}

#define STOP	"/sys/kernel/debug/" NMI_MODULE "/stop"
#define START	"/sys/kernel/debug/" NMI_MODULE "/start"

/* Returns false if the event was not on a CPU just then. */
static bool control(const char *file, const char *fd)
{
	int error = write_text(file, fd);

	REQUIRE(!error || error == -EAGAIN);
	return !error;
}

/* The NMI comes in a system call, while the engine still has the thread's last stretch of log. */
TEST_F(nmi, a_stop_in_a_system_call_loses_nothing_from_before_it)
{
	struct recorder rec;
	struct flow flow;
	char fd[16];

	/* The first instruction after each start. */
	may_step_racy("cold", ROUNDS);
	recorder_open(&rec, OPTIONS(), 0);
	snprintf(fd, sizeof(fd), "%d", rec.fd);
	event_enable(rec.fd);
	for (int round = 0; round < ROUNDS; round++) {
		turns(TIMES(TURNS));
		REQUIRE(control(STOP, fd));
		mark(0);
		REQUIRE(control(START, fd));
		mark(1);
	}
	recorder_finish(&rec, &flow, 0);

	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(0, flow_events_of_type(&flow, ptev_overflow));
	EXPECT_EQ(ROUNDS * TURNS, path_visits(&flow.path, ADDR(turn)));
	EXPECT_EQ(ROUNDS, path_visits(&flow.path, ADDR(MARK(1))));
	/* A context switch starts the event again, but there is not one in every round. */
	EXPECT_GT(ROUNDS, path_visits(&flow.path, ADDR(MARK(0))));
}

/* A string is slow and takes no trace, so that decoding is quick. */
static long spin_slowly(void *state)
{
	volatile struct spin *spin = state;
	static char bytes[512];

	while (!spin->stop) {
		size_t count = sizeof(bytes);
		char *at = bytes;

		asm volatile("rep lodsb" : "+S"(at), "+c"(count) : : "rax");
		turn();
		spin->turns++;
	}
	mark(1);
	return 0;
}

/* From another CPU, the NMI lands anywhere: in the cache, in a step, or in the driver. */
TEST_F(nmi, a_stop_at_any_moment_leaves_a_trace_that_decodes)
{
	struct spin *state = shared_memory(sizeof(*state));
	int rounds = ROUNDS * (getenv("LONG") ? 20 : 2);
	struct recorder rec;
	struct child child;
	struct flow flow;
	char fd[16];

	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "[one-cpu] needs two CPUs");
	may_step_racy("cold", rounds);
	pin_to_cpu(0, 0);
	child_start(&child, spin_slowly, state);
	pin_to_cpu(child.pid, 1);
	recorder_open(&rec, OPTIONS(.aux_size = MIB(8)), child.pid);
	snprintf(fd, sizeof(fd), "%d", rec.fd);
	event_enable(rec.fd);
	child_go(&child);
	spin_await_turn(state);
	for (int round = 0; round < rounds; round++) {
		ASSERT_TRUE(HOLDS_SOON(control(STOP, fd)));
		/* If it is off its CPU, it starts when it comes back. */
		control(START, fd);
		recorder_drain(&rec);
	}
	spin_stop(state);
	ASSERT_TRUE(child_wait(&child));
	recorder_finish(&rec, &flow, child.pid);

	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(1, path_visits(&flow.path, ADDR(MARK(1))));
	EXPECT_LT(0, path_visits(&flow.path, ADDR(turn)));
	EXPECT_GE(state->turns, path_visits(&flow.path, ADDR(turn)));
	EXPECT_EQ(0, child_finish(&child));
}

TEST_HARNESS_MAIN
