// SPDX-License-Identifier: GPL-2.0
// tags: default latest
/* Restartable sequences stay atomic, abort when they must, and still finish. */
#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"

FIXTURE(rseq) { };
ENGINE_VARIANTS(rseq);

FIXTURE_SETUP(rseq)
{
	if (!__rseq_size)
		SKIP(return, "this C library registers no rseq area");
}

FIXTURE_TEARDOWN(rseq) { }

/* Runs @section as a critical section. After an abort it runs @abort, and tries again. */
#define CRITICAL_SECTION(name, section, abort)						\
	ASM_FUNCTION(name,								\
		     ".pushsection .data; .balign 32\n"					\
		     "0: .quad 0, 1f, 2f - 1f, 3f\n"					\
		     ".popsection\n"							\
		     "4: mov __rseq_offset@GOTPCREL(%rip), %rax; mov (%rax), %rax\n"	\
		     "lea 0b(%rip), %rdx; mov %rdx, %fs:8(%rax)\n"			\
		     #name "_start: 1:" section "\n"					\
		     #name "_committed: 2: ret\n"					\
		     ".long 0x53053053\n"						\
		     "3:" abort "; jmp 4b")

/* Slow on purpose, so that being preempted in the middle is likely. */
CRITICAL_SECTION(increment,
		 "mov (%rdi), %rax; mov $20, %ecx; 5: loop 5b; inc %rax; mov %rax, (%rdi)", "");
ASM_LABEL(increment_committed);

static long counter;

SCENARIO(rseq, critical_sections_finish)
{
	for (int i = 0; i < 200; i++)
		increment(ADDR(&counter));
	REQUIRE(counter == 200);
}

static int rivals_stop;

static void *compete(void *increments)
{
	while (!__atomic_load_n(&rivals_stop, __ATOMIC_RELAXED)) {
		usleep(200);
		increment(ADDR(&counter));
		++*(long *)increments;
	}
	return NULL;
}

/* A thread that wakes on the same CPU preempts this one, 50 times or more. */
static long increment_against_a_rival(void *unused)
{
	long own = 0, rivals = 0;
	pthread_t rival;

	pin_to_cpu(0, sched_getcpu());
	REQUIRE(!pthread_create(&rival, NULL, compete, &rivals));
	for (; __atomic_load_n(&rivals, __ATOMIC_RELAXED) < 50; own++)
		increment(ADDR(&counter));
	__atomic_store_n(&rivals_stop, 1, __ATOMIC_RELAXED);
	REQUIRE(!pthread_join(rival, NULL));
	return own + rivals - counter;
}

TEST_F(rseq, preemption_loses_no_increment)
{
	struct run run;

	trace_function(&run, OPTIONS(.snapshot = true, .aux_size = KIB(16)),
		       increment_against_a_rival, NULL);
	EXPECT_EQ(0, run.status);
	EXPECT_EQ(0, run.result);
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_NE(0, path_visits(&run.flow.path, ADDR(increment_committed)));
	run_free(&run);
}

static struct {
	__u64 turns, aborts, signals, signals_inside;
	int stop;
} volatile *shared;

CRITICAL_SECTION(spin, "5: incq (%rdi); cmpl $0, 32(%rdi); jz 5b", "incq 8(%rdi)");
ASM_LABEL(spin_start);
ASM_LABEL(spin_committed);

static void note_signal(int signal, siginfo_t *info, void *context)
{
	__u64 ip = saved_regs(context)[REG_RIP];

	/* Native and not in the section: in the abort handler, or on the way back in. */
	if (ip < ADDR(spin) || ip >= ADDR(spin_end) ||
	    (ip >= ADDR(spin_start) && ip < ADDR(spin_committed)))
		shared->signals_inside++;
	shared->signals++;
}

static long spin_in_section(void *unused)
{
	on_signal(SIGUSR1, note_signal, 0);
	return spin(ADDR(shared));
}

static void signal_aborts_the_section(pid_t pid)
{
	for (int i = 0; i < 5; i++) {
		__u64 turns = shared->turns, signals = shared->signals, aborts;

		WAIT_UNTIL(shared->turns != turns);
		aborts = shared->aborts;
		kill(pid, SIGUSR1);
		WAIT_UNTIL(shared->signals != signals);
		turns = shared->turns;
		WAIT_UNTIL(shared->turns != turns);
		/* A preemption may have had it in the abort handler, past the count, already. */
		if (shared->aborts == aborts)
			i--;
	}
}

TEST_F(rseq, spinning_thread_aborts_as_tracing_starts_and_stops)
{
	struct recorder rec;
	struct child child;

	shared = shared_memory(sizeof(*shared));
	child_start(&child, spin_in_section, NULL);
	child_go(&child);
	signal_aborts_the_section(child.pid);
	recorder_open(&rec, OPTIONS(.snapshot = true), child.pid);
	for (int i = 0; i < 3; i++) {
		event_enable(rec.fd);
		signal_aborts_the_section(child.pid);
		event_disable(rec.fd);
		signal_aborts_the_section(child.pid);
	}
	event_enable(rec.fd);
	recorder_free(&rec);
	signal_aborts_the_section(child.pid);
	shared->stop = 1;
	EXPECT_TRUE(child_wait(&child));
	EXPECT_EQ(0, child_finish(&child));
	EXPECT_EQ(0, shared->signals_inside);
}

static void *spin_watched(void *engine)
{
	int counter = watch(0, engine, "instructions");

	pin_to_cpu(0, 1);
	spin(ADDR(shared));
	close(counter);
	return NULL;
}

static void await_turns(void)
{
	__u64 turns = shared->turns;

	/* The thread may have been between the load and the store of one. */
	WAIT_UNTIL(shared->turns > turns + 1);
}

TEST_F(rseq, a_membarrier_aborts_the_section_of_a_running_thread)
{
	pthread_t spinner;

	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "[one-cpu] needs two CPUs");
	shared = shared_memory(sizeof(*shared));
	MUST(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ, 0, 0));
	pin_to_cpu(0, 0);
	ASSERT_EQ(0, pthread_create(&spinner, NULL, spin_watched, (void *)variant->engine));
	for (int i = 0; i < 5; i++) {
		__u64 aborts = shared->aborts;

		await_turns();
		MUST(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, 0, 0));
		await_turns();
		EXPECT_NE(aborts, shared->aborts);
	}
	shared->stop = 1;
	pthread_join(spinner, NULL);
}

TEST_HARNESS_MAIN
