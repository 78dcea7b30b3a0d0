// SPDX-License-Identifier: GPL-2.0
// tags: slow per-kernel(translate) pti(translate) quick-pti(translate)
/* The decoded trace equals what a ptrace single-stepper sees, address for address. */
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "lib/branches.h"
#include "lib/selftest.h"
#include "lib/workloads.h"

#define FAULTING_PAGES 3

ENGINE_FIXTURE(flow);

/* @in_place of its instructions have to run at their own address. */
#define FLOW_TEST_IN_PLACE(fn, in_place)						\
	TEST_F(flow, fn) {								\
		may_step("instruction", 2 * (in_place));				\
		EXPECT_TRUE(traces_as_stepped(OPTIONS(), fn, NULL));			\
		EXPECT_TRUE(traces_as_stepped(OPTIONS(.terms = "noretcomp,tsc"), fn, NULL)); \
	}										\
	struct takes_a_semicolon
#define FLOW_TEST(fn) FLOW_TEST_IN_PLACE(fn, 0)

static char *fresh_pages(int prot)
{
	return mmap(NULL, FAULTING_PAGES * PAGE_BYTES, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static long page_faults(void *unused)
{
	char *pages = fresh_pages(PROT_READ | PROT_WRITE);

	for (int i = 0; i < FAULTING_PAGES; i++)
		__atomic_store_n(pages + i * PAGE_BYTES, 1, __ATOMIC_RELAXED);
	return *pages;
}

static long page_fault_inside_rep_string(void *unused)
{
	char *to = fresh_pages(PROT_READ | PROT_WRITE) + PAGE_BYTES - 8;
	long count = 16;

	asm volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(7) : "memory");
	return to[-1];
}

static void catch(int signal, void (*handler)(int, siginfo_t *, void *))
{
	/* Stepping a handler that has SIGTRAP blocked would make the kernel reset it. */
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_NODEFER };

	sigaction(signal, &action, NULL);
}

static long handled;

static void count_signal(int signal, siginfo_t *info, void *context)
{
	handled += turns(TIMES(2));
}

static void skip_two_bytes(int signal, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
	handled++;
}

static void unprotect(int signal, siginfo_t *info, void *context)
{
	handled += !mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static long signal_handler(void *unused)
{
	catch(SIGUSR1, count_signal);
	raise(SIGUSR1);
	raise(SIGUSR1);
	return handled;
}

static long breakpoints(void *unused)
{
	catch(SIGTRAP, count_signal);
	asm volatile("int3; nop; .byte 0xcd, 3" ::: "memory");
	return handled;
}

static long invalid_instruction_skipped(void *unused)
{
	catch(SIGILL, skip_two_bytes);
	asm volatile("nop; ud2; nop" ::: "memory");
	return handled;
}

static long segfault_repaired(void *unused)
{
	catch(SIGSEGV, unprotect);
	asm volatile("movb $1, %0" : "=m"(*fresh_pages(PROT_NONE)) :: "memory");
	return handled;
}

FLOW_TEST(short_jcc);
FLOW_TEST(near_jcc);
FLOW_TEST(jcc_to_next);
FLOW_TEST(loops);
FLOW_TEST(jrcxz_and_jecxz);
FLOW_TEST(direct_jumps);
FLOW_TEST(indirect_jumps);
FLOW_TEST(calls);
FLOW_TEST(call_to_next);
FLOW_TEST(ret_n);
FLOW_TEST(deep_recursion);
FLOW_TEST(unpaired_returns);
FLOW_TEST(prefixed_branches);
FLOW_TEST_IN_PLACE(far_returns, 3);
FLOW_TEST(system_calls);
FLOW_TEST(int_0x80);
FLOW_TEST(rep_strings);
FLOW_TEST(page_faults);
FLOW_TEST(page_fault_inside_rep_string);
FLOW_TEST(signal_handler);
FLOW_TEST_IN_PLACE(breakpoints, 2);
FLOW_TEST(invalid_instruction_skipped);
FLOW_TEST(segfault_repaired);

TEST_F(flow, across_psbs) {
	EXPECT_TRUE(traces_as_stepped(OPTIONS(.terms = "psb_period=0"), turns, TIMES(700)));
}

TEST_F(flow, preemption) {
	struct spin *state = shared_memory(sizeof(*state));
	const int preemptions = 8;
	struct recorder rec;
	struct child child;
	struct flow flow;

	/* On one CPU, each time that we wake up we preempt the child. */
	pin_to_cpu(0, 0);
	child_start(&child, spin, state);
	recorder_open(&rec, OPTIONS(), child.pid);
	event_enable(rec.fd);
	child_go(&child);
	for (int i = 0; i < preemptions; i++)
		spin_await_turn(state);
	spin_stop(state);
	ASSERT_TRUE(child_wait(&child));
	recorder_stop(&rec);

	decode_flow(&flow, &rec.trace, child.pid);
	path_crop(&flow.path, ADDR(spin), ADDR(child_returned));
	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(child.result, path_visits(&flow.path, ADDR(turn)));
	EXPECT_EQ(SPIN_INSTRUCTIONS(child.result), flow.path.count);
	EXPECT_LE(preemptions, flow_events_of_type(&flow, ptev_async_disabled));
	EXPECT_EQ(0, child_finish(&child));
}

TEST(whole_program_under_both_engines) {
	char *const argv[] = { prog_path(getenv("LONG") ? "fib" : "fib_static"), "8", NULL };

	clearenv();
	EXPECT_TRUE(program_traces_as_stepped(argv));
}

TEST_HARNESS_MAIN
