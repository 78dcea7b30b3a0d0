// SPDX-License-Identifier: GPL-2.0
// tags: quick long per-kernel
/* The driver's trace of system calls, as libipt decodes it against /proc/kcore. */
#include <asm/ldt.h>
#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/hw_breakpoint.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "../driver/uapi/softpt.h"
#include "lib/child.h"
#include "lib/decode.h"
#include "lib/kernel_text.h"
#include "lib/unloading.h"
#include "lib/unprivileged.h"

#define CALLS		5
#define PARANOID	"/proc/sys/kernel/perf_event_paranoid"

static struct child child;
static struct recorder rec;
static struct flow flow;

static struct perf_event_attr kernel_attr(const char *engine, const char *terms)
{
	struct perf_event_attr attr = trace_attr(engine, terms);

	attr.exclude_kernel = 0;
	return attr;
}

/* Leaves the event open and enabled: its going would flip static keys under the decoder. */
static void start(const struct perf_event_attr *attr, const struct trace_options *options,
		  child_fn fn)
{
	child_start(&child, fn, NULL);
	recorder_open_attr(&rec, attr, options ?: &(struct trace_options) {}, child.pid, -1);
	event_enable(rec.fd);
}

static void decode(void)
{
	recorder_stop(&rec);
	decode_flow(&flow, &rec.trace, child.pid);
	REQUIRE(!flow.errors);
}

static void trace(const struct perf_event_attr *attr, const struct trace_options *options,
		  child_fn fn)
{
	start(attr, options, fn);
	child_run(&child, CALLS);
	decode();
}

static void trace_all(child_fn fn)
{
	struct perf_event_attr attr = kernel_attr(NULL, "tsc");

	trace(&attr, NULL, fn);
}

static size_t calls_of(const char *function)
{
	return path_visits(&flow.path, kernel_symbol(function, NULL));
}

static size_t instructions_within(__u64 low, __u64 size)
{
	size_t count = 0;

	for (size_t i = 0; i < flow.path.count; i++)
		count += flow.path.at[i] - low < size;
	return count;
}

static long fail_to_remove(void *unused)
{
	REQUIRE(syscall(SYS_rmdir, "") && errno == ENOENT);
	return 0;
}

static long identify(void *unused)
{
	return syscall(SYS_getppid) + syscall(SYS_getuid);
}

FIXTURE(both_modes) { };
ENGINE_VARIANTS(both_modes);
FIXTURE_SETUP(both_modes) { }
FIXTURE_TEARDOWN(both_modes) { }

TEST_F(both_modes, a_call_lies_between_its_user_instructions)
{
	struct perf_event_attr attr = kernel_attr(variant->engine, "tsc,cyc,mtc");
	size_t at = 0;

	trace(&attr, NULL, fail_to_remove);
	for (int i = 0; i < CALLS; i++) {
		at = path_find(&flow.path, at, ADDR(fail_to_remove));
		at = path_find(&flow.path, at, kernel_symbol("__x64_sys_rmdir", NULL));
		at = path_find(&flow.path, at, ADDR(child_returned));
		ASSERT_LT(at, flow.path.count);
	}
	EXPECT_EQ(CALLS, calls_of("__x64_sys_rmdir"));
	EXPECT_EQ(0, rec.truncations + rec.partials);
}

TEST_F(both_modes, the_user_path_is_as_without_the_kernel)
{
	struct perf_event_attr attr = trace_attr(variant->engine, NULL);
	struct path paths[2];

	/* The dynamic linker would be part of the first path. */
	identify(NULL);
	for (int i = 0; i < 2; i++) {
		attr.exclude_kernel = !i;
		trace(&attr, NULL, identify);
		EXPECT_EQ(i * CALLS, calls_of("__x64_sys_getppid"));
		paths[i] = flow.path;
		path_keep_range(&paths[i], 0, KERNEL_BASE);
		path_crop(&paths[i], ADDR(identify), ADDR(child_returned));
	}
	EXPECT_TRUE(path_equal(&paths[0], &paths[1]));
}

TEST(user_mode_can_be_excluded)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);

	attr.exclude_user = 1;
	trace(&attr, NULL, fail_to_remove);
	EXPECT_EQ(CALLS, calls_of("__x64_sys_rmdir"));
	EXPECT_EQ(0, instructions_within(0, KERNEL_BASE));
}

static long move_and_sleep(void *unused)
{
	pin_to_cpu(0, !sched_getcpu() % sysconf(_SC_NPROCESSORS_ONLN));
	return syscall(SYS_nanosleep, &(struct timespec) { .tv_nsec = 200000000 }, NULL);
}

TEST(a_call_goes_on_after_a_sleep_and_a_move)
{
	trace_all(move_and_sleep);
	EXPECT_EQ(CALLS, calls_of("__x64_sys_sched_setaffinity"));
	/* hrtimer_nanosleep() cancels its timer once it has woken. */
	EXPECT_LE(CALLS, calls_of("hrtimer_active"));
	EXPECT_EQ(0, calls_of("__switch_to"));
}

static long fault_twice(void *unused)
{
	void *page = mmap(NULL, PAGE_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(!syscall(SYS_uname, page));
	REQUIRE(syscall(SYS_uname, 8) && errno == EFAULT);
	return 0;
}

TEST(faults_and_their_fix_ups_are_gaps)
{
	size_t gaps = 0;

	trace_all(fault_twice);
	EXPECT_EQ(2 * CALLS, calls_of("__x64_sys_newuname"));
	EXPECT_EQ(0, calls_of("handle_mm_fault"));
	/* The first fault of each pair comes back to where it was. */
	for (size_t i = 1; i < flow.events.count; i++) {
		const struct pt_event *off = &flow.events.at[i - 1].event;
		const struct pt_event *on = &flow.events.at[i].event;

		gaps += off->type == ptev_async_disabled && on->type == ptev_enabled &&
			off->variant.async_disabled.at >= KERNEL_BASE &&
			off->variant.async_disabled.at == on->variant.enabled.ip;
	}
	EXPECT_LE(CALLS, gaps);
}

static char *kernel_filter(const char *action, const char *function)
{
	__u64 size, start = kernel_symbol(function, &size);
	char *text;

	MUST(asprintf(&text, "%s %#llx/%#llx", action, start, size));
	return text;
}

TEST(a_filter_leaves_one_function)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);
	__u64 size, start = kernel_symbol("__x64_sys_rmdir", &size);

	trace(&attr, &(struct trace_options) { .filter = kernel_filter("filter", "__x64_sys_rmdir") },
	      fail_to_remove);
	EXPECT_EQ(CALLS, calls_of("__x64_sys_rmdir"));
	EXPECT_EQ(flow.path.count, instructions_within(start, size));
}

TEST(a_stop_range_ends_the_trace)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);

	trace(&attr, &(struct trace_options) { .filter = kernel_filter("stop", "__x64_sys_getuid") },
	      identify);
	EXPECT_EQ(1, calls_of("__x64_sys_getppid"));
	EXPECT_EQ(1, flow_events_of_type(&flow, ptev_stop));
}

TEST(calls_that_are_not_chosen_are_not_stepped)
{
	struct perf_event_attr attr = kernel_attr(NULL, "syscalls");
	__u64 steps = statistic("kernel_steps");
	struct softpt_syscalls set = {};

	set.mask[SYS_getuid / 64] = 1ULL << SYS_getuid % 64;
	attr.config2 = ADDR(&set);
	trace(&attr, NULL, identify);
	EXPECT_EQ(CALLS, calls_of("__x64_sys_getuid"));
	EXPECT_EQ(0, calls_of("__x64_sys_getppid"));
	EXPECT_GT(CALLS * 500, statistic("kernel_steps") - steps);

	attr.config2 = 8;
	EXPECT_EQ(EFAULT, event_open_errno(&attr, 0, -1));
	attr.exclude_kernel = 1;
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
}

TEST(gaps_cannot_be_left_out)
{
	struct perf_event_attr attr = kernel_attr(NULL, "noirq");

	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
}

#define MANY 400

static long fail_often(void *unused)
{
	for (int i = 0; i < MANY; i++)
		fail_to_remove(NULL);
	return 0;
}

TEST(a_full_buffer_is_flagged)
{
	struct perf_event_attr attr = kernel_attr(NULL, "tsc");

	start(&attr, &(struct trace_options) { .aux_size = KIB(8) }, fail_often);
	child_run(&child, 1);
	decode();
	EXPECT_EQ(1, rec.truncations);
	EXPECT_LT(0, calls_of("__x64_sys_rmdir"));
}

TEST(a_lossless_trace_waits_between_calls)
{
	struct perf_event_attr attr = kernel_attr(NULL, "tsc,lossless");
	__u64 stalls = statistic("stalls");

	attr.exclude_user = 1;
	start(&attr, &(struct trace_options) { .aux_size = KIB(16) }, fail_often);
	child_go(&child);
	WAIT_UNTIL(statistic("stalls") > stalls);
	while (recv(child.socket, &(char) { 0 }, 1, MSG_PEEK | MSG_DONTWAIT) < 0) {
		recorder_poll(&rec, 10);
		recorder_drain(&rec);
	}
	decode();
	EXPECT_EQ(0, rec.truncations);
	EXPECT_EQ(MANY, calls_of("__x64_sys_rmdir"));
}

TEST(a_snapshot_has_the_last_calls)
{
	struct perf_event_attr attr = kernel_attr(NULL, "tsc");

	start(&attr, &(struct trace_options) { .aux_size = KIB(16), .snapshot = true }, fail_often);
	child_run(&child, 1);
	decode();
	EXPECT_LT(0, calls_of("__x64_sys_rmdir"));
	EXPECT_GT(MANY, calls_of("__x64_sys_rmdir"));
}

static long swap_gs(void *unused)
{
	return MUST(syscall(SYS_arch_prctl, ARCH_SET_GS, PAGE_BYTES));
}

/* Each fork and exec does that too. */
TEST(swapgs_does_not_make_a_trace_partial)
{
	trace_all(swap_gs);
	EXPECT_EQ(0, rec.partials);
	EXPECT_EQ(CALLS, calls_of("__x64_sys_arch_prctl"));
}

static long load_ldt(void *unused)
{
	struct user_desc segment = { .limit = 1, .seg_32bit = 1 };

	return MUST(syscall(SYS_modify_ldt, 1, &segment, sizeof(segment)));
}

TEST(what_cannot_be_stepped_is_left_out_and_flagged)
{
	__u64 cuts = statistic("kernel_cuts");

	trace_all(load_ldt);
	EXPECT_EQ(CALLS, calls_of("__x64_sys_modify_ldt"));
	/* Where the driver hooks cross calls, the LLDT lies in the gap that its hook begins. */
	if (!calls_of("flush_ldt"))
		SKIP(return, "[linux>=6.13] the driver hooks this kernel's cross calls");
	EXPECT_LE(CALLS, statistic("kernel_cuts") - cuts);
	EXPECT_LT(0, rec.partials);
}

static long read_megabytes(void *unused)
{
	static char bytes[MIB(48)];
	static int fd;

	fd = fd ?: MUST(open("/dev/urandom", O_RDONLY));
	return read(fd, bytes, sizeof(bytes));
}

TEST(a_long_call_is_cut_short)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);

	if (!getenv("LONG"))
		SKIP(return, "[!long] slow; set LONG=1");
	start(&attr, &(struct trace_options) { .snapshot = true }, read_megabytes);
	child_run(&child, 1);
	recorder_stop(&rec);
	EXPECT_EQ(MIB(48), child.result);
	EXPECT_LT(0, rec.partials);
}

static int count_hits(struct perf_event_attr *attr)
{
	attr->size = sizeof(*attr);
	return MUST(event_open(attr, child.pid, -1, -1));
}

/* At a function's first byte a kprobe is an ftrace hook; further on, an INT3 or a jump. */
TEST(kprobes_and_breakpoints_still_fire)
{
	struct perf_event_attr attr = kernel_attr(NULL, "tsc");
	__u64 function = kernel_symbol("__x64_sys_rmdir", NULL);
	struct perf_event_attr probe = { .type = pmu_type("kprobe") };
	struct perf_event_attr breakpoint = {
		.type = PERF_TYPE_BREAKPOINT, .bp_type = HW_BREAKPOINT_X, .bp_len = sizeof(long),
		.bp_addr = kernel_symbol("__x64_sys_getuid", NULL),
	};
	size_t at;
	int fds[3];

	trace(&attr, NULL, fail_to_remove);
	at = path_find(&flow.path, 0, function);
	ASSERT_LT(at + 3, flow.path.count);
	probe.kprobe_addr = function;
	fds[0] = count_hits(&probe);
	probe.kprobe_addr = flow.path.at[at + 3];
	fds[1] = count_hits(&probe);
	event_enable(rec.fd);
	child_run(&child, CALLS);
	EXPECT_EQ(CALLS, event_count(fds[0]));
	EXPECT_EQ(CALLS, event_count(fds[1]));

	start(&attr, NULL, identify);
	fds[2] = count_hits(&breakpoint);
	child_run(&child, CALLS);
	decode();
	EXPECT_EQ(CALLS, event_count(fds[2]));
	EXPECT_EQ(CALLS, calls_of("__x64_sys_getuid"));
}

static long send_through_bpf(void *unused)
{
	struct sock_filter keep_two = BPF_STMT(BPF_RET | BPF_K, 2);
	struct sock_fprog program = { 1, &keep_two };
	char bytes[4];
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	MUST(setsockopt(ends[0], SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)));
	MUST(send(ends[1], "four", 4, 0));
	REQUIRE(recv(ends[0], bytes, sizeof(bytes), 0) == 2);
	return 0;
}

/* The call that attaches it also steps through text_poke() and sync_core(). */
TEST(a_bpf_program_runs_and_is_a_gap)
{
	trace_all(send_through_bpf);
	EXPECT_EQ(CALLS, calls_of("sk_filter_trim_cap"));
}

static long flip_a_static_key(void *unused)
{
	MUST(write_text("/proc/sys/kernel/timer_migration", "0"));
	return MUST(write_text("/proc/sys/kernel/timer_migration", "1"));
}

/* Only the packets are checked, because the code changes under them. */
TEST(a_traced_call_can_patch_the_kernel)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);
	struct packets packets;

	start(&attr, NULL, flip_a_static_key);
	child_run(&child, 1);
	recorder_stop(&rec);
	decode_packets(&packets, &rec.trace);
	EXPECT_LT(100, packets_of_type(&packets, ppt_tnt_8) + packets_of_type(&packets, ppt_tnt_64));
}

static long load_ldt_and_later_patch(void *unused)
{
	static bool loaded;

	if (loaded)
		return flip_a_static_key(NULL);
	loaded = true;
	return load_ldt(NULL);
}

/* text_poke() borrows another address space, so it runs LLDT, and in no cross call. */
TEST(a_change_of_ldt_in_the_middle_of_a_call_is_flagged)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);
	__u64 cuts = statistic("kernel_cuts");

	child_start(&child, load_ldt_and_later_patch, NULL);
	child_run(&child, 1);
	recorder_open_attr(&rec, &attr, &(struct trace_options) {}, child.pid, -1);
	event_enable(rec.fd);
	child_run(&child, 1);
	recorder_stop(&rec);
	EXPECT_LT(cuts, statistic("kernel_cuts"));
	EXPECT_LT(0, rec.partials);
}

static long open_without_admin(void *attr)
{
	drop_privileges(1ULL << CAP_PERFMON | 1ULL << CAP_SYS_PTRACE);
	return event_open_errno(attr, 0, -1);
}

TEST(kernel_mode_needs_cap_sys_admin)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);
	char level[8];

	EXPECT_EQ(0, pmu_cap("user_only"));
	/* Debian's default would refuse every event. */
	MUST(read_text(PARANOID, level, sizeof(level)));
	MUST(write_text(PARANOID, "-1"));
	child_start(&child, open_without_admin, &attr);
	child_run(&child, 1);
	EXPECT_EQ(EACCES, child.result);
	attr.exclude_kernel = 1;
	child_start(&child, open_without_admin, &attr);
	child_run(&child, 1);
	EXPECT_EQ(0, child.result);
	MUST(write_text(PARANOID, level));
}

static void *absent_page;

static long wait_in_a_fault(void *unused)
{
	struct uffdio_register range = { { ADDR(absent_page), PAGE_BYTES },
					 UFFDIO_REGISTER_MODE_MISSING };
	int fd = MUST(syscall(SYS_userfaultfd, 0));

	MUST(ioctl(fd, UFFDIO_API, &(struct uffdio_api) { .api = UFFD_API }));
	MUST(ioctl(fd, UFFDIO_REGISTER, &range));
	return syscall(SYS_uname, absent_page);
}

static bool waits_in(const char *function)
{
	char path[32], name[64];

	snprintf(path, sizeof(path), "/proc/%d/wchan", child.pid);
	return !read_text(path, name, sizeof(name)) && !strcmp(name, function);
}

UNLOADING_FIXTURE(reloaded, module_unload_when_free());

/* A trap flag in the fault's frame would make the kernel warn, which fails the run. */
TEST_F(reloaded, a_call_that_sleeps_in_a_fault_outlasts_the_module)
{
	struct perf_event_attr attr = kernel_attr(NULL, NULL);

	absent_page = mmap(NULL, PAGE_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	attr.exclude_user = 1;
	start(&attr, NULL, wait_in_a_fault);
	child_go(&child);
	WAIT_UNTIL(waits_in("handle_userfault"));
	recorder_close(&rec);
	module_unload_when_free();
	MUST(kill(child.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, wait_for(child.pid));
}

TEST_F(reloaded, without_the_parameter_nothing_is_stepped)
{
	struct perf_event_attr attr;

	module_unload_when_free();
	ASSERT_EQ(0, module_load(""));
	EXPECT_EQ(1, pmu_cap("user_only"));
	trace_all(identify);
	EXPECT_EQ(CALLS, path_visits(&flow.path, ADDR(identify)));
	EXPECT_EQ(0, statistic("kernel_steps"));
	attr = kernel_attr(NULL, NULL);
	attr.exclude_user = 1;
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
}

static char *first_options;
static pid_t first_pid;

/* test_harness_run() does not return, and the cases inherit this handler. */
static void restore_module(void)
{
	if (getpid() != first_pid)
		return;
	module_unload_when_free();
	MUST(module_load(first_options));
}

int main(int argc, char **argv)
{
	if (access("/proc/kcore", R_OK))
		ksft_exit_skip("[debug] the kernel has no /proc/kcore\n");
	if (strcmp(param_get("kernel"), "Y")) {
		if (!MODULE_FILE)
			ksft_exit_skip("load the module with kernel=1, or set SOFTPT_KO\n");
		first_options = module_options();
		first_pid = getpid();
		atexit(restore_module);
		module_unload_when_free();
		MUST(module_load("kernel=1"));
	}
	kernel_symbol("_stext", NULL);
	return test_harness_run(argc, argv);
}
