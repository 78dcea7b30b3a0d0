/* SPDX-License-Identifier: GPL-2.0 */
/* The one header that a test includes: the harness, the library and the engine fixtures. */
#ifndef SELFTESTS_SELFTEST_H
#define SELFTESTS_SELFTEST_H

#include <errno.h>

/* Emulated guests are slow, and the debug kernel makes them ten times slower. */
#include "kselftest_harness.h"
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600

#include "event.h"
#include "fallbacks.h"
#include "run.h"
#include "stepper.h"
#include "sysfs.h"

/* Runs each test of a fixture under both engines; variant->engine names the one in use. */
#define ENGINE_VARIANTS(fixture)						\
	FIXTURE_VARIANT(fixture) { const char *engine; };			\
	FIXTURE_VARIANT_ADD(fixture, step) { .engine = "step" };		\
	FIXTURE_VARIANT_ADD(fixture, translate) { .engine = "translate" };	\
	struct takes_a_semicolon

/* The same for a fixture that has no state. */
#define ENGINE_FIXTURE(fixture)							\
	FIXTURE(fixture) { };							\
	ENGINE_VARIANTS(fixture);						\
	FIXTURE_SETUP(fixture) { }						\
	FIXTURE_TEARDOWN(fixture) { }						\
	struct takes_a_semicolon

/* Trace options for the variant's engine: OPTIONS(.terms = "tsc"). */
#define OPTIONS(...) (&(struct trace_options) { .engine = variant->engine, __VA_ARGS__ })

/* The harness has no hook around a case, so each case's function is swapped for the one below. */
struct bounded_case {
	struct __test_metadata *test;
	void (*run)(struct __test_metadata *test, struct __fixture_variant_metadata *variant);
};

static struct {
	struct bounded_case *at;
	size_t count, capacity;
} bounded_cases;

/* In a child, because a case may drop its privileges or leave events open on itself. */
static inline void run_bounded_case(struct __test_metadata *test,
				    struct __fixture_variant_metadata *variant)
{
	struct bounded_case *found = bounded_cases.at;
	bool translated;
	int status;
	pid_t pid;

	while (found->test != test)
		found++;
	fallbacks_start();
	pid = MUST(fork());
	if (!pid) {
		found->run(test, variant);
		_exit(test->exit_code);
	}
	status = wait_for(pid);
	translated = fallbacks_are_within_bound();
	if (translated && WIFSIGNALED(status))
		raise(WTERMSIG(status));
	test->exit_code = translated && WIFEXITED(status) ? WEXITSTATUS(status) : KSFT_FAIL;
}

static inline int run_bounded_cases(int argc, char **argv)
{
	for (struct __fixture_metadata *f = __fixture_list; f; f = f->next) {
		for (struct __test_metadata *test = f->tests; test; test = test->next) {
			APPEND(&bounded_cases, ((struct bounded_case) { test, test->fn }));
			test->fn = run_bounded_case;
		}
	}
	return test_harness_run(argc, argv);
}

/* TEST_HARNESS_MAIN calls this, so every case fails if it has more fallbacks than it may. */
#define test_harness_run run_bounded_cases

#endif
