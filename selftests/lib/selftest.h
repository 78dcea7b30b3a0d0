/* SPDX-License-Identifier: GPL-2.0 */
/* The one header that a test includes: the harness, the library and the engine fixtures. */
#ifndef SELFTESTS_SELFTEST_H
#define SELFTESTS_SELFTEST_H

#include <errno.h>

#include "fallbacks.h"
#include "kselftest.h"

/*
 * The harness has no hook around a case, but it calls these two functions of kselftest.h before
 * the first and after each, in a process that stays root whatever the case does. So every case
 * fails if it has more fallbacks than it may. fallbacks_test.sh checks that this works.
 */
#define ksft_set_plan(count) (fallbacks_start(), ksft_set_plan(count))
#define ksft_test_result_code(code, ...) \
	ksft_test_result_code(code = fallbacks_check() ? code : KSFT_FAIL, __VA_ARGS__)
#include "kselftest_harness.h"

/* Emulated guests are slow, and the debug kernel makes them ten times slower. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600

#include "event.h"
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

#endif
