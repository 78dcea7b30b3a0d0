// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate) oldest(translate)
/* Address filters. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "lib/branches.h"
#include "lib/selftest.h"
#include "lib/workloads.h"

ENGINE_FIXTURE(filter);

static char *mark_filter(const char *action, int n)
{
	return filter_for(action, MARK(n), MARK(n + 1));
}

static char *join(const char *first, const char *second)
{
	char *both;

	MUST(asprintf(&both, "%s %s", first, second));
	return both;
}

/* One range for each of the first @count even marks. */
static char *even_marks(int count)
{
	char *filter = mark_filter("filter", 0);

	for (int i = 1; i < count; i++)
		filter = join(filter, mark_filter("filter", 2 * i));
	return filter;
}

static long all_marks(void *unused)
{
	for (int i = 0; i < 16; i++)
		mark(i);
	return 0;
}

/* The numbers of the marks in a path, as hexadecimal digits. */
static char *marks_in(const struct path *path)
{
	struct bytes digits = {};

	for (size_t i = 0; i < path->count; i++) {
		__u64 offset = path->at[i] - ADDR(marks);

		if (offset < 16 * MARK_SIZE && offset % MARK_SIZE == 0)
			APPEND(&digits, "0123456789abcdef"[offset / MARK_SIZE]);
	}
	APPEND(&digits, '\0');
	return (char *)digits.at;
}

/* Whether filtering on a range yields exactly the stepper's path inside it. */
static bool range_is_exact(const char *engine, child_fn fn, void *arg, const void *start,
			   const void *end)
{
	struct trace_options options = { .engine = engine };
	struct path expected;
	struct run run;

	step_function(&expected, fn, arg);
	path_keep_range(&expected, ADDR(start), ADDR(end));
	options.filter = filter_for("filter", start, end);
	trace_function(&run, &options, fn, arg);
	return path_equal(&expected, &run.flow.path) && !run.flow.errors;
}

TEST_F(filter, range_yields_the_callee_only) {
	EXPECT_TRUE(range_is_exact(variant->engine, turns, TIMES(20), turn, turn_end));
}

TEST_F(filter, range_yields_the_caller_only) {
	EXPECT_TRUE(range_is_exact(variant->engine, turns, TIMES(20), turns, turns_end));
}

TEST_F(filter, range_is_left_by_direct_and_indirect_calls) {
	EXPECT_TRUE(range_is_exact(variant->engine, calls, NULL, calls, calls_end));
}

TEST_F(filter, recursion_inside_a_range) {
	EXPECT_TRUE(range_is_exact(variant->engine, deep_recursion, NULL, deep_recursion,
				   deep_recursion_end));
}

TEST_F(filter, system_call_inside_a_range) {
	EXPECT_TRUE(range_is_exact(variant->engine, one_syscall, NULL, one_syscall,
				   one_syscall_end));
}

TEST_F(filter, eight_ranges_work_at_once) {
	char published[8] = "";
	struct run run;

	EXPECT_EQ(0, pmu_read(trace_pmu(), "nr_addr_filters", published, sizeof(published)));
	EXPECT_STREQ("8", published);
	EXPECT_EQ(8, pmu_cap("num_address_ranges"));

	trace_function(&run, OPTIONS(.filter = even_marks(8)), all_marks, NULL);
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_STREQ("02468ace", marks_in(&run.flow.path));
	EXPECT_EQ(16, run.flow.path.count);
}

TEST_F(filter, what_hardware_refuses_is_refused) {
	struct recorder rec;

	recorder_open(&rec, OPTIONS(), 0);
	EXPECT_EQ(-EOPNOTSUPP, event_set_filter(rec.fd, even_marks(9)));
	EXPECT_EQ(-EOPNOTSUPP, event_set_filter(rec.fd, mark_filter("start", 0)));
	EXPECT_EQ(-EOPNOTSUPP, event_set_filter(rec.fd, filter_for("stop", marks, marks)));
}

TEST_F(filter, stop_ends_the_trace) {
	struct run run;

	trace_function(&run, OPTIONS(.filter = mark_filter("stop", 5)), all_marks, NULL);
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_STREQ("01234", marks_in(&run.flow.path));
	EXPECT_EQ(1, flow_events_of_type(&run.flow, ptev_stop));
}

TEST_F(filter, stop_combines_with_ranges) {
	struct run run;

	trace_function(&run, OPTIONS(.filter = join(even_marks(7), mark_filter("stop", 7))),
		       all_marks, NULL);
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_STREQ("0246", marks_in(&run.flow.path));
}

TEST_F(filter, enabling_again_undoes_a_stop) {
	struct recorder rec;

	recorder_open(&rec, OPTIONS(.filter = mark_filter("stop", 0)), 0);
	for (int i = 0; i < 2; i++) {
		event_enable(rec.fd);
		turns(TIMES(1));
		mark(0);
		turns(TIMES(10));
		event_disable(rec.fd);
	}
	EXPECT_EQ(2, recorded_visits(&rec, turn));
}

TEST_F(filter, new_filter_replaces_the_old_while_enabled) {
	struct recorder rec;
	struct child child;
	struct flow flow;

	child_start(&child, all_marks, NULL);
	recorder_open(&rec, OPTIONS(.filter = mark_filter("filter", 3)), child.pid);
	event_enable(rec.fd);
	child_run(&child, 1);
	ASSERT_EQ(0, event_set_filter(rec.fd, mark_filter("filter", 9)));
	child_run(&child, 1);
	recorder_finish(&rec, &flow, child.pid);
	EXPECT_EQ(0, flow.errors);
	EXPECT_STREQ("39", marks_in(&flow.path));
}

static long all_marks_in_a_child(void *unused)
{
	if (!fork())
		_exit(all_marks(NULL));
	return wait(NULL);
}

TEST_F(filter, inherited_events_copy_the_filter) {
	struct perf_event_attr attr = trace_attr(variant->engine, NULL);
	struct recorder rec;
	struct child child;
	struct flow flow;

	pin_to_cpu(0, 0);
	attr.inherit = 1;
	child_start(&child, all_marks_in_a_child, NULL);
	recorder_open_attr(&rec, &attr, OPTIONS(.filter = even_marks(2)), child.pid, 0);
	event_enable(rec.fd);
	child_run(&child, 1);
	recorder_finish(&rec, &flow, child.pid);
	EXPECT_EQ(0, flow.errors);
	EXPECT_STREQ("02", marks_in(&flow.path));
	EXPECT_EQ(4, flow.path.count);
}

/* More than the plugin's one function takes. */
#define PLUGIN_CODE 32

static void *load_plugin(void **function)
{
	void *plugin = dlopen(prog_path("plugin.so"), RTLD_NOW);

	if (!plugin)
		die("%s", dlerror());
	*function = dlsym(plugin, "plugin_function");
	return plugin;
}

/* Each call loads the plugin at a new address, runs it, and returns its function's address. */
static long reload_plugin(void *unused)
{
	char code[PLUGIN_CODE];
	void *function;
	void *plugin = load_plugin(&function);

	((void (*)(void))function)();
	memcpy(code, function, sizeof(code));
	dlclose(plugin);

	/* A copy keeps the old address occupied, and lets the decoder read the code. */
	mmap((void *)(ADDR(function) & -PAGE_BYTES), PAGE_BYTES, PROT_READ | PROT_WRITE,
	     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	return (long)memcpy(function, code, sizeof(code));
}

TEST_F(filter, follows_a_library_that_is_loaded_twice) {
	void *function, *plugin = load_plugin(&function);
	char *filter = filter_for("filter", function, function + PLUGIN_CODE);
	struct perf_event_attr attr = trace_attr(variant->engine, NULL);
	struct recorder rec;
	struct child child;
	struct flow flow;
	__u64 first;

	dlclose(plugin);
	child_start(&child, reload_plugin, NULL);

	/* The core looks at new mappings only while some event asks to hear of them. */
	attr.mmap = 1;
	recorder_open_attr(&rec, &attr, OPTIONS(.filter = filter), child.pid, -1);
	event_enable(rec.fd);
	child_run(&child, 1);
	first = child.result;
	child_run(&child, 1);
	recorder_finish(&rec, &flow, child.pid);

	ASSERT_NE(first, child.result);
	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(0, path_find(&flow.path, 0, first));
	EXPECT_EQ(flow.path.count / 2, path_find(&flow.path, 0, child.result));
	EXPECT_LT(0, flow.path.count);
}

TEST_HARNESS_MAIN
