// SPDX-License-Identifier: GPL-2.0
/* With noirq, a trace has the same instructions, and breaks only where the thread goes elsewhere. */
#include <sys/mman.h>

#include "lib/selftest.h"
#include "lib/work.h"

#define PAGES	8

ENGINE_FIXTURE(noirq);

static long touch_pages(void *pages)
{
	for (int i = 0; i < PAGES; i++)
		work_store(pages + i * PAGE_BYTES);
	return 0;
}

static void *map_pages(int protection)
{
	void *pages = mmap(NULL, PAGES * PAGE_BYTES, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(pages != MAP_FAILED);
	return pages;
}

/* Inside the function. The event may well be disabled while the child is on its way to sleep. */
static size_t breaks_of(const struct flow *flow)
{
	const struct flow_event *event;
	size_t breaks = 0;

	for (size_t i = 0; (event = flow_event(flow, ptev_async_disabled, i)); i++)
		breaks += !!path_visits(&flow->path, event->event.variant.async_disabled.at);
	return breaks;
}

static size_t breaks_in(const struct trace_options *options, child_fn fn, void *arg)
{
	struct run run;
	size_t breaks;

	trace_function(&run, options, fn, arg);
	REQUIRE(!run.status && !run.flow.errors);
	breaks = breaks_of(&run.flow);
	run_free(&run);
	return breaks;
}

TEST_F(noirq, page_faults_leave_no_mark)
{
	void *pages = map_pages(PROT_READ | PROT_WRITE);

	EXPECT_LE(PAGES, breaks_in(OPTIONS(.terms = "tsc"), touch_pages, pages));
	EXPECT_EQ(0, breaks_in(OPTIONS(.terms = "tsc,noirq"), touch_pages, pages));
	EXPECT_TRUE(traces_as_stepped(OPTIONS(.terms = "tsc,noirq"), touch_pages, pages));
}

TEST_F(noirq, each_signal_handler_leaves_a_mark)
{
	struct sigaction action = { .sa_sigaction = work_unprotect, .sa_flags = SA_SIGINFO };
	void *pages = map_pages(PROT_READ);
	struct run run;

	MUST(sigaction(SIGSEGV, &action, NULL));
	trace_function(&run, OPTIONS(.terms = "noirq"), touch_pages, pages);
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_EQ(PAGES, breaks_of(&run.flow));
	EXPECT_EQ(PAGES, path_visits(&run.flow.path, ADDR(work_unprotect)));
	EXPECT_EQ(PAGES, path_visits(&run.flow.path, ADDR(work_store)));
}

/* The trace is larger than its buffer, whose reader needs the same CPU. */
TEST_F(noirq, context_switches_leave_no_mark_in_a_threads_own_buffer)
{
	const long turns = 6000;
	struct run run;

	pin_to_cpu(0, 0);
	trace_function(&run, OPTIONS(.terms = "tsc,noirq,lossless", .aux_size = KIB(8)),
		       work_indirect, (void *)turns);
	EXPECT_LT(KIB(8), run.rec.trace.count);
	EXPECT_EQ(0, run.flow.errors + run.rec.truncations);
	EXPECT_EQ(0, breaks_of(&run.flow));
	EXPECT_EQ(turns, path_visits(&run.flow.path, ADDR(work_indirect_jump)));
}

TEST_HARNESS_MAIN
