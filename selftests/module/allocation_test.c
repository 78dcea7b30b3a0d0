// SPDX-License-Identifier: GPL-2.0
// tags: long fault-injection
/*
 * Makes each allocation fail once: the Nth in a task, for N = 1, 2, ... until the task gets by
 * with fewer. It takes a kernel with fault injection, whose own checks find leaks and misuse.
 */
#include <fcntl.h>
#include <sys/param.h>

#include "lib/jit.h"
#include "lib/module.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

#define DEBUGFS	"/sys/kernel/debug/"
#define MODULE	"/sys/module/softpt/"
#define BLOCKS	600
#define CHAIN_COST (3 * BLOCKS + 2)

/* A kernel that can randomize its address has room for that up to the second. */
#define MODULES_START	0xffffffffa0000000ULL
#define MODULES_KASLR	0xffffffffc0000000ULL
#define MODULES_END	0xffffffffff000000ULL
#define NO_INJECTION	"[!debug] no fault injection in this kernel; use KERNEL=debug"

static char module_start[24], module_end[24], spared_start[24], spared_end[24];

/*
 * By default the kernel exempts single pages and allocations that may sleep. The range picks
 * those that have the module on their stack.
 */
static const struct {
	const char *path, *value;
} settings[] = {
	{ DEBUGFS "failslab/verbose", "0" },
	{ DEBUGFS "failslab/require-start", module_start },
	{ DEBUGFS "failslab/require-end", module_end },
	{ DEBUGFS "failslab/reject-start", spared_start },
	{ DEBUGFS "failslab/reject-end", spared_end },
	{ DEBUGFS "fail_page_alloc/verbose", "0" },
	{ DEBUGFS "fail_page_alloc/require-start", module_start },
	{ DEBUGFS "fail_page_alloc/require-end", module_end },
	{ DEBUGFS "fail_page_alloc/reject-start", spared_start },
	{ DEBUGFS "fail_page_alloc/reject-end", spared_end },
	{ DEBUGFS "fail_usercopy/verbose", "0" },
	{ DEBUGFS "fail_usercopy/require-start", module_start },
	{ DEBUGFS "fail_usercopy/require-end", module_end },
	{ DEBUGFS "failslab/ignore-gfp-wait", "0" },
	{ DEBUGFS "fail_page_alloc/ignore-gfp-wait", "0" },
	{ DEBUGFS "fail_page_alloc/ignore-gfp-highmem", "0" },
	{ DEBUGFS "fail_page_alloc/min-order", "0" },
};

struct saved {
	char values[ARRAY_SIZE(settings)][24];
};

/* Leave alone a function of the kernel's that mishandles a failure; see testing.rst. */
static void exempt(const char *function)
{
	FILE *symbols = fopen("/proc/kallsyms", "r");
	char line[1024], name[512];
	__u64 start = 0, next = 0;

	REQUIRE(symbols);
	while (fgets(line, sizeof(line), symbols) && sscanf(line, "%llx %*c %511s", &next, name) == 2) {
		if (start && next > start)
			break;
		if (!strcmp(name, function))
			start = next;
	}
	fclose(symbols);
	snprintf(spared_start, sizeof(spared_start), "%#llx", start);
	snprintf(spared_end, sizeof(spared_end), "%#llx", start ? next : 0);
}

/* Returns false if the kernel cannot inject faults. */
static bool aim_at(struct saved *saved, __u64 start, __u64 end, const char *exempted)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (read_text(settings[i].path, saved->values[i], sizeof(saved->values[i])))
			return false;
	}
	exempt(exempted);
	snprintf(module_start, sizeof(module_start), "%#llx", start);
	snprintf(module_end, sizeof(module_end), "%#llx", end);
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		MUST(write_text(settings[i].path, settings[i].value));
	return true;
}

static void restore(const struct saved *saved)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		write_text(settings[i].path, saved->values[i]);
}

static __u64 module_text(void)
{
	char text[24];

	MUST(read_text(MODULE "sections/.text", text, sizeof(text)));
	return strtoull(text, NULL, 0);
}

FIXTURE(allocation) {
	struct saved saved;
};
ENGINE_VARIANTS(allocation);

FIXTURE_SETUP(allocation)
{
	__u64 start = module_text();

	if (!aim_at(&self->saved, start, start + keyed_number(MODULE "coresize", ""),
		    "kmemleak_scan_area"))
		SKIP(return, NO_INJECTION);
	jit_chain(BLOCKS);
}

FIXTURE_TEARDOWN(allocation)
{
	restore(&self->saved);
}

/* Returns a descriptor for disarm(). */
static int fail_nth(pid_t pid, unsigned int nth)
{
	char text[32];
	int fd;

	snprintf(text, sizeof(text), "/proc/%d/fail-nth", pid);
	fd = MUST(open(text, O_RDWR));
	MUST(write(fd, text, snprintf(text, sizeof(text), "%u", nth)));
	return fd;
}

/* Returns whether an allocation has failed. */
static bool disarm(int fd)
{
	char left[16] = "";

	MUST(pread(fd, left, sizeof(left) - 1, 0));
	MUST(write(fd, "0", 1));
	close(fd);
	return left[0] == '0';
}

static long run_chain(void *unused)
{
	return jit_call(JIT_AREA, 0);
}

/* Each step of setting up a trace and a counter. Returns 0 or the first negative errno. */
static int set_up(const struct perf_event_attr attrs[2], const char *filter, pid_t pid, int cpu)
{
	int trace = event_open(&attrs[0], pid, cpu, -1);
	int counter = event_open(&attrs[1], pid, cpu, -1);
	int error = MIN(MIN(trace, counter), 0);
	struct recorder rec;

	if (!error && pid >= 0)
		error = event_set_filter(trace, filter);
	if (!error)
		error = recorder_map(&rec, trace, &(struct trace_options) { .aux_size = KIB(16) });
	if (error) {
		close(trace);
	} else {
		event_enable(trace);
		event_enable(counter);
		recorder_close(&rec);
	}
	close(counter);
	return error;
}

static void fail_each_in_the_owner(struct __test_metadata *_metadata, const char *engine,
				   bool per_cpu)
{
	const struct perf_event_attr attrs[] = {
		trace_attr(engine, "lossless"), event_attr(COUNT_PMU, engine, "instructions"),
	};
	struct trace_options options = { .engine = engine };
	const char *filter = filter_for("filter", run_chain, run_chain + 1);
	unsigned int nth = 0;
	struct child child;
	bool failed;

	child_start(&child, run_chain, NULL);
	do {
		int injector = fail_nth(getpid(), ++nth);
		int error = set_up(attrs, filter, per_cpu ? -1 : child.pid, per_cpu ? 0 : -1);

		failed = disarm(injector);
		/* Copies from user space are made to fail too. */
		ASSERT_TRUE(!error || (failed && (error == -ENOMEM || error == -EFAULT)))
			TH_LOG("failing allocation %u gave %s", nth, strerror(-error));
	} while (failed);
	TH_LOG("%u allocations", nth - 1);
	/* Each round gives the child, or all on its CPU, new caches; ours can fail too. */
	may_step_racy("cold", nth * DEFAULT_FALLBACKS);
	may_step_racy("memory", per_cpu ? UNBOUNDED : 0);
	EXPECT_GT(nth, 5);
	EXPECT_EQ(0, child_finish(&child));
	EXPECT_TRUE(traces_as_stepped(&options, run_chain, NULL));
}

TEST_F_TIMEOUT(allocation, failure_in_the_owner_of_a_task_event_is_reported, 1200)
{
	fail_each_in_the_owner(_metadata, variant->engine, false);
}

TEST_F_TIMEOUT(allocation, failure_in_the_owner_of_a_cpu_event_is_reported, 1200)
{
	fail_each_in_the_owner(_metadata, variant->engine, true);
}

static bool *fork_refused;

/* Stops are its only system calls, as they cannot fail. */
static long run_chain_between_stops(void *with_child)
{
	long result;

	raise(SIGSTOP);
	result = run_chain(NULL);
	if (with_child) {
		pid_t pid = vfork();

		if (!pid)
			_exit(run_chain(NULL));
		*fork_refused = pid < 0;
	}
	raise(SIGSTOP);
	return result;
}

static int inherited_counter(const char *engine, const char *event, pid_t pid)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, engine, event);

	attr.inherit = 1;
	attr.disabled = 0;
	return MUST(event_open(&attr, pid, -1, -1));
}

/* In the first round nothing fails, which gives the count for the others. */
static void fail_each_in_the_traced_task(struct __test_metadata *_metadata, const char *engine,
					 bool with_child)
{
	struct trace_options options = { .engine = engine, .aux_size = KIB(64) };
	unsigned int nth = 0;
	__u64 whole = 0;
	bool failed;

	fork_refused = shared_memory(sizeof(*fork_refused));
	do {
		int injector, counter, gaps;
		struct recorder rec;
		struct child child;
		struct flow flow;
		__u64 count;

		child_start(&child, run_chain_between_stops, (void *)with_child);
		child_go(&child);
		wait_for_stop(child.pid);
		recorder_open(&rec, &options, child.pid);
		counter = inherited_counter(engine, "instructions", child.pid);
		gaps = inherited_counter(NULL, "gaps", child.pid);
		event_enable(rec.fd);
		injector = fail_nth(child.pid, nth);
		kill(child.pid, SIGCONT);
		wait_for_stop(child.pid);
		failed = disarm(injector);
		count = event_count(counter);
		whole = whole ?: count;
		kill(child.pid, SIGCONT);

		ASSERT_TRUE(child_wait(&child));
		EXPECT_EQ(BLOCKS, child.result);
		recorder_stop(&rec);
		decode_flow(&flow, &rec.trace, child.pid);
		path_keep_range(&flow.path, ADDR(JIT_AREA), ADDR(JIT_AREA) + MIB(1));
		/* The trace and the count may have a gap, but not a silent one. */
		ASSERT_TRUE(!flow.errors && (flow.path.count == CHAIN_COST || rec.truncations ||
					     flow_events_of_type(&flow, ptev_overflow)))
			TH_LOG("failing allocation %u left %zu instructions", nth, flow.path.count);
		ASSERT_LT((1 + with_child) * CHAIN_COST, whole);
		ASSERT_TRUE(count == whole || (count < whole && event_count(gaps)) ||
			    (count < whole && count > CHAIN_COST && *fork_refused))
			TH_LOG("failing allocation %u counted %llu of %llu", nth, count, whole);
		EXPECT_EQ(0, child_finish(&child));
		close(counter);
		close(gaps);
		flow_free(&flow);
		recorder_free(&rec);
	} while (!nth++ || failed);
	TH_LOG("%u allocations", nth - 2);
	/* A failure can leave its round without a cache until the next try. */
	may_step_racy("memory", nth * whole);
	may_step_racy("cold", nth * DEFAULT_FALLBACKS);
	WAIT_UNTIL(!statistic("cache_bytes"));
}

TEST_F_TIMEOUT(allocation, failure_in_a_traced_task_leaves_it_running, 1200)
{
	fail_each_in_the_traced_task(_metadata, variant->engine, false);
}

TEST_F_TIMEOUT(allocation, failure_in_a_traced_task_that_forks_leaves_it_running, 1200)
{
	/* The step engine's run has fork's allocations, and the case above has the cache's. */
	if (!strcmp(variant->engine, "translate") && !getenv("LONG"))
		SKIP(return, "[!long] slow; set LONG=1");
	fail_each_in_the_traced_task(_metadata, variant->engine, true);
}

FIXTURE(loading) {
	struct saved saved;
	char *options;
};

FIXTURE_SETUP(loading)
{
	if (!MODULE_FILE)
		SKIP(return, "set SOFTPT_KO to softpt.ko to test loading");
	self->options = module_options();
	if (!aim_at(&self->saved, module_text() < MODULES_KASLR ? MODULES_START : MODULES_KASLR,
		    MODULES_END, "sysfs_slab_add"))
		SKIP(return, NO_INJECTION);
}

FIXTURE_TEARDOWN(loading)
{
	restore(&self->saved);
	module_load(self->options);
}

TEST_F_TIMEOUT(loading, failure_is_reported_and_leaves_nothing_behind, 1200)
{
	unsigned int nth = 0, refusals = 0;
	bool failed;

	WAIT_UNTIL(!module_unload());
	do {
		int injector, error;

		/* The later ones are those of sysfs and debugfs, some for each file. */
		nth += nth < 64 ? 1 : 8;
		injector = fail_nth(getpid(), nth);
		error = module_load(self->options);
		failed = disarm(injector);
		ASSERT_TRUE(!error || (failed && error == -ENOMEM))
			TH_LOG("failing allocation %u gave %s", nth, strerror(-error));
		refusals += !!error;
		ASSERT_EQ(error ? -ENOENT : 0, module_unload());
		ASSERT_EQ(-1, access("/sys/bus/event_source/devices/" COUNT_PMU, F_OK));
	} while (failed);
	TH_LOG("about %u allocations", nth);
	EXPECT_GT(refusals, 5);
}

TEST_HARNESS_MAIN
