// SPDX-License-Identifier: GPL-2.0
// tags: default latest
/* Who may trace whom, at each perf_event_paranoid level, and what that may cost. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "lib/addresses.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

#define PARANOID	"/proc/sys/kernel/perf_event_paranoid"
#define STEPS		"/sys/kernel/debug/softpt/steps"
#define OWNER		NOBODY
#define STRANGER	(NOBODY - 1)
#define CAP(name)	(1ULL << CAP_##name)
#define MARKER_TURNS	20000

/* The variant in use. */
static const char *engine;
static int paranoid;

FIXTURE(security) {
	char paranoid[8];
};

FIXTURE_VARIANT(security) {
	const char *engine;
	int paranoid;
};

FIXTURE_VARIANT_ADD(security, step_unrestricted) { "step", -1 };
FIXTURE_VARIANT_ADD(security, step_paranoid_0) { "step", 0 };
FIXTURE_VARIANT_ADD(security, step_paranoid_1) { "step", 1 };
FIXTURE_VARIANT_ADD(security, step_paranoid_2) { "step", 2 };
FIXTURE_VARIANT_ADD(security, step_paranoid_3) { "step", 3 };
FIXTURE_VARIANT_ADD(security, translate_unrestricted) { "translate", -1 };
FIXTURE_VARIANT_ADD(security, translate_paranoid_0) { "translate", 0 };
FIXTURE_VARIANT_ADD(security, translate_paranoid_1) { "translate", 1 };
FIXTURE_VARIANT_ADD(security, translate_paranoid_2) { "translate", 2 };
FIXTURE_VARIANT_ADD(security, translate_paranoid_3) { "translate", 3 };

FIXTURE_SETUP(security)
{
	char level[8];

	engine = variant->engine;
	paranoid = variant->paranoid;
	MUST(read_text(PARANOID, self->paranoid, sizeof(self->paranoid)));
	snprintf(level, sizeof(level), "%d", paranoid);
	MUST(write_text(PARANOID, level));
}

/* In the parent, which is still root. */
FIXTURE_TEARDOWN_PARENT(security)
{
	write_text(PARANOID, self->paranoid);
}

struct identity {
	uid_t uid;
	gid_t gid;
	__u64 caps;
	bool undumpable;
};

static const struct identity owner = { OWNER, OWNER };
static const struct identity monitor = { OWNER, OWNER, CAP(PERFMON) };
static const struct identity debugger = { OWNER, OWNER, CAP(PERFMON) | CAP(SYS_PTRACE) };

/* Tasks that the owner may not affect, even with CAP_PERFMON. */
static const struct identity others[] = {
	{ STRANGER, OWNER },
	{ OWNER, STRANGER },
	{ OWNER, OWNER, CAP(NET_ADMIN) },
	{ 0, 0 },
};

static const struct identity undumpable = { OWNER, OWNER, .undumpable = true };

static long become(void *arg)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	const struct identity *id = arg;
	struct __user_cap_data_struct caps[] = {
		{ .effective = id->caps, .permitted = id->caps },
		{ .effective = id->caps >> 32, .permitted = id->caps >> 32 },
	};

	MUST(prctl(PR_SET_KEEPCAPS, 1));
	MUST(setgroups(0, NULL));
	MUST(setresgid(id->gid, id->gid, id->gid));
	MUST(setresuid(id->uid, id->uid, id->uid));
	MUST(syscall(SYS_capset, &header, caps));
	return MUST(prctl(PR_SET_DUMPABLE, !id->undumpable));
}

/* Four bytes of trace each turn, at an address that no other code has. */
ASM_FUNCTION(marker, "lea 2f(%rip), %rdx; 1: jmp *%rdx; 2: dec %rdi; jnz 1b; ret");

static bool has_marker(const struct recorder *rec)
{
	return trace_has_ip(&rec->trace, ADDR(JIT_AREA), ADDR(JIT_AREA + JIT_SIZE));
}

/* The first call takes on the identity; later ones run the marker, and say if it was translated. */
static long tracee(void *identity)
{
	static bool started;
	struct mapping cache;

	if (!started) {
		started = true;
		pin_to_cpu(0, 0);
		jit_install(marker, marker_end);
		return become(identity);
	}
	jit_call(JIT_AREA, MARKER_TURNS);
	return cache_mappings(getpid(), &cache, 1);
}

static void call(struct child *child)
{
	child_go(child);
	REQUIRE(child_wait(child));
}

static void start_tracee(struct child *child, const struct identity *identity)
{
	child_start(child, tracee, (void *)identity);
	call(child);
}

/* What perf itself answers, for an event that only watches. */
static int passive_errno(pid_t pid, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1, .exclude_hv = 1,
	};

	return event_open_errno(&attr, pid, cpu);
}

#define EXPECT_OPEN(error, pid, cpu) do {						\
	struct perf_event_attr trace = trace_attr(engine, "lossless");			\
	struct perf_event_attr count = event_attr(COUNT_PMU, engine, "instructions");	\
											\
	EXPECT_EQ(error, event_open_errno(&trace, pid, cpu));				\
	EXPECT_EQ(error, event_open_errno(&count, pid, cpu));				\
} while (0)

TEST_F(security, own_tasks_and_cpus_follow_perfs_rules)
{
	struct perf_event_attr both_modes = trace_attr(engine, NULL);
	struct child own, hidden;

	start_tracee(&own, &owner);
	start_tracee(&hidden, &undumpable);
	become((void *)&owner);
	/* Level 3 is Debian's addition; elsewhere it is the same as 2. */
	EXPECT_OPEN(paranoid < 3 ? 0 : passive_errno(0, -1), 0, -1);
	EXPECT_OPEN(paranoid < 3 ? 0 : passive_errno(0, -1), own.pid, -1);
	EXPECT_OPEN(paranoid < 1 ? 0 : EACCES, -1, 0);
	EXPECT_OPEN(EACCES, hidden.pid, -1);
	both_modes.exclude_kernel = 0;
	EXPECT_EQ(paranoid < 2 ? 0 : EACCES, event_open_errno(&both_modes, 0, -1));
}

static void expect_others(struct __test_metadata *_metadata, const struct identity *identity,
			  int error)
{
	struct child children[ARRAY_SIZE(others)];

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		start_tracee(&children[i], &others[i]);
	become((void *)identity);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		EXPECT_OPEN(error ?: passive_errno(children[i].pid, -1), children[i].pid, -1);
		EXPECT_EQ(0, child_finish(&children[i]));
	}
}

TEST_F(security, other_tasks_are_refused)
{
	expect_others(_metadata, &owner, EACCES);
}

TEST_F(security, other_tasks_are_refused_with_cap_perfmon)
{
	expect_others(_metadata, &monitor, EACCES);
}

TEST_F(security, other_tasks_are_open_to_cap_sys_ptrace)
{
	expect_others(_metadata, &debugger, 0);
}

/* Takes the least privilege that the level asks for, or returns false if only root would do. */
static bool become_owner_of(pid_t pid, int cpu)
{
	become((void *)(paranoid > (cpu < 0 ? 2 : 0) ? &monitor : &owner));
	return !passive_errno(pid, cpu);
}

#define ONLY_ROOT "[any] at this level the kernel lets only root open events"

static void record(struct recorder *rec, pid_t pid, int cpu)
{
	struct perf_event_attr attr = trace_attr(engine, "lossless");

	MUST(recorder_map(rec, MUST(event_open(&attr, pid, cpu, -1)),
			  &(struct trace_options) { .aux_size = KIB(16) }));
	event_enable(rec->fd);
}

/* Nobody reads the small buffer, so a task that was traced after all would wait for ever. */
TEST_F(security, per_cpu_event_neither_traces_nor_steps_nor_stalls_other_tasks)
{
	struct child children[ARRAY_SIZE(others) + 1], own;
	/* Opened while we are root, and read later. */
	int steps[] = { MUST(open(STEPS, O_RDONLY)), MUST(open(STEPS, O_RDONLY)) };
	char before[32] = "", after[32] = "";
	struct recorder rec;

	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		start_tracee(&children[i], i < ARRAY_SIZE(others) ? &others[i] : &undumpable);
	start_tracee(&own, &owner);
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "[one-cpu] the owner needs a CPU of its own");
	pin_to_cpu(0, 1);
	if (!become_owner_of(-1, 0))
		SKIP(return, ONLY_ROOT);

	wait_for_state(own.pid, 'S');
	MUST(read(steps[0], before, sizeof(before) - 1));
	record(&rec, -1, 0);
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		call(&children[i]);
		EXPECT_EQ(0, children[i].result);
	}
	recorder_drain(&rec);
	EXPECT_FALSE(trace_has_ip(&rec.trace, 0, -1));
	MUST(read(steps[1], after, sizeof(after) - 1));
	EXPECT_STREQ(before, after);

	EXPECT_TRUE(record_call(&rec, &own));
	recorder_stop(&rec);
	EXPECT_TRUE(has_marker(&rec));
}

static long hide_and_run_marker(void *unused)
{
	MUST(prctl(PR_SET_DUMPABLE, 0));
	return marker(MARKER_TURNS);
}

TEST_F(security, task_that_becomes_undumpable_is_not_stalled)
{
	struct recorder rec;
	struct child child;

	if (!become_owner_of(0, -1))
		SKIP(return, ONLY_ROOT);
	child_start(&child, hide_and_run_marker, NULL);
	record(&rec, child.pid, -1);
	call(&child);
	EXPECT_EQ(0, child_finish(&child));
}

/* A copy of progs/clean_start that root owns, and that has no name. */
static int program_with_mode(mode_t mode)
{
	int original = MUST(open(prog_path("clean_start"), O_RDONLY));
	int copy = MUST(open("/tmp", O_TMPFILE | O_WRONLY, 0));
	char path[32];

	MUST(sendfile(copy, original, NULL, MIB(1)));
	MUST(fchmod(copy, mode));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
	original = MUST(open(path, O_PATH));
	close(copy);
	return original;
}

static long execute(void *fd)
{
	pin_to_cpu(0, 0);
	return fexecve(*(int *)fd, (char *[]) { "program", NULL }, (char *[]) { NULL });
}

static bool exec_is_traced(int program, int cpu)
{
	struct recorder rec;
	struct child child;
	bool traced;

	child_start(&child, execute, &program);
	record(&rec, cpu < 0 ? child.pid : -1, cpu);
	REQUIRE(!record_call(&rec, &child) && !child_finish(&child));
	recorder_stop(&rec);
	traced = trace_has_ip(&rec.trace, CLEAN_START_ENTRY, CLEAN_START_ENTRY + PAGE_BYTES);
	recorder_free(&rec);
	return traced;
}

static void expect_privileged_execs_untraced(struct __test_metadata *_metadata, int cpu)
{
	int plain = program_with_mode(0755), unreadable = program_with_mode(0711);
	int setuid = program_with_mode(04755), setgid = program_with_mode(02755);
	struct statvfs tmp;

	/* Each of four children starts cold, before and after its exec. */
	may_step("cold", 4 * 2);
	MUST(fstatvfs(plain, &tmp));
	if (tmp.f_flag & (ST_NOSUID | ST_NOEXEC))
		SKIP(return, "/tmp does not allow setuid programs");
	if (!become_owner_of(cpu < 0 ? 0 : -1, cpu))
		SKIP(return, ONLY_ROOT);
	EXPECT_TRUE(exec_is_traced(plain, cpu));
	EXPECT_FALSE(exec_is_traced(setuid, cpu));
	EXPECT_FALSE(exec_is_traced(setgid, cpu));
	EXPECT_FALSE(exec_is_traced(unreadable, cpu));
}

TEST_F(security, privileged_exec_ends_a_per_task_trace)
{
	expect_privileged_execs_untraced(_metadata, -1);
}

TEST_F(security, privileged_exec_is_passed_over_by_a_per_cpu_trace)
{
	expect_privileged_execs_untraced(_metadata, 0);
}

TEST_F(security, buffer_counts_against_the_locked_memory_limit)
{
	struct perf_event_attr attr = trace_attr(engine, NULL);
	/* Beyond the limit, a user may lock this much for each CPU. */
	size_t allowed = KIB(keyed_number("/proc/sys/kernel/perf_event_mlock_kb", "")) *
			 sysconf(_SC_NPROCESSORS_ONLN);
	struct trace_options options = { .aux_size = MIB(1) };
	struct recorder rec;

	while (options.aux_size <= allowed)
		options.aux_size *= 2;
	MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) {}));
	if (!become_owner_of(0, -1))
		SKIP(return, ONLY_ROOT);
	EXPECT_EQ(paranoid < 0 ? 0 : -EPERM,
		  recorder_map(&rec, MUST(event_open(&attr, 0, -1, -1)), &options));
}

TEST_HARNESS_MAIN
