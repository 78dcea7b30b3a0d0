// SPDX-License-Identifier: GPL-2.0
// tags: slow per-kernel
// tags: quick(a_child_gets_what_an_earlier_one_translated a_changed_file_is_translated_again)
// tags: debug(a_child_gets_what_an_earlier_one_translated a_changed_file_is_translated_again)
/* A new process gets what others have translated: only its peers', and only what is still valid. */
#include <fcntl.h>
#include <grp.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "lib/counter.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/test_cgroup.h"
#include "lib/unprivileged.h"
#include "lib/watch.h"

#define FILE_NAME	"/var/tmp/softpt-reuse-test"
#define LINKS		1000
#define LINK_BYTES	8
#define CODE_SIZE	(2 * PAGE_BYTES)
#define LAST_LINK	(JIT_AREA + 2 + (LINKS - 1) * LINK_BYTES)

/* inc %eax; jz .+2; push %rax; pop %rax; jnz .+2 */
static const __u8 link_code[LINK_BYTES] = { 0xff, 0xc0, 0x74, 0, 0x50, 0x58, 0x75, 0 };

/* A function that returns @links, but for its RET. */
static void write_chain(__u8 *at, int links)
{
	at = mempcpy(at, "\x31\xc0", 2);
	while (links--)
		at = mempcpy(at, link_code, LINK_BYTES);
}

/* The file keeps its inode, its size and its times. */
static void write_code(int links)
{
	int file = MUST(open(FILE_NAME, O_WRONLY | O_CREAT, 0755));
	static __u8 code[CODE_SIZE];

	memset(code, 0xc3, CODE_SIZE);
	write_chain(code, links);
	REQUIRE(write(file, code, CODE_SIZE) == CODE_SIZE);
	MUST(futimens(file, (struct timespec[2]) {}));
	close(file);
}

/* What the watched process does next: @before itself, and then @work in a child. */
static struct order {
	void (*before)(void);
	long (*work)(void);
	long result;
	volatile pid_t pid;
} *order;

static long obey(void *unused)
{
	pid_t pid;

	if (order->before)
		order->before();
	pid = MUST(fork());
	if (!pid) {
		order->result = order->work();
		_exit(0);
	}
	return wait_for(pid);
}

FIXTURE(reuse) {
	struct child parent;
};

FIXTURE_SETUP(reuse)
{
	int file;

	/* Each process starts cold. */
	may_step("cold", 20);
	write_code(LINKS);
	file = MUST(open(FILE_NAME, O_RDONLY));
	REQUIRE(mmap(JIT_AREA, CODE_SIZE, PROT_RX, MAP_PRIVATE | MAP_FIXED, file, 0) == JIT_AREA);
	MUST(setrlimit(RLIMIT_CORE, &(struct rlimit) {}));
	order = shared_memory(sizeof(*order));
	pin_to_cpu(0, 0);
	child_start(&self->parent, obey, NULL);
}

FIXTURE_TEARDOWN(reuse)
{
	unlink(FILE_NAME);
	test_cgroup_remove();
}

static int watch_family(pid_t pid)
{
	struct perf_event_attr attr = counter_attr("translate", CONDITIONAL_BRANCHES);

	attr.inherit = 1;
	attr.disabled = 0;
	return MUST(event_open(&attr, pid, -1, -1));
}

struct outcome {
	long result;
	int status;
	__u64 blocks, reuses;
};

static struct outcome have_child(struct child *parent, void (*before)(void), long (*work)(void))
{
	__u64 blocks = statistic("blocks"), reuses = statistic("reuses");

	*order = (struct order) { before, work };
	child_run(parent, 1);
	return (struct outcome) {
		order->result, parent->result,
		statistic("blocks") - blocks, statistic("reuses") - reuses,
	};
}

static long run_code(void)
{
	return jit_call(JIT_AREA, 0);
}

TEST_F(reuse, a_child_gets_what_an_earlier_one_translated)
{
	int counter = watch_family(self->parent.pid);
	struct outcome first = have_child(&self->parent, NULL, run_code), later;
	__u64 counts[3];

	for (int i = 0; i < 3; i++) {
		counts[i] = event_count(counter);
		later = have_child(&self->parent, NULL, run_code);
		counts[i] = event_count(counter) - counts[i];
		EXPECT_EQ(LINKS, later.result);
		EXPECT_EQ(1, later.reuses);
	}
	EXPECT_GT(first.blocks / 10, later.blocks);
	/* The parent may not be back in its read() yet. */
	EXPECT_LT(2 * LINKS, counts[2]);
	EXPECT_GT(2 * LINKS + 200, counts[2]);
}

static void trace_family(struct recorder *rec, pid_t pid, const char *terms)
{
	struct perf_event_attr attr = trace_attr("translate", terms);

	attr.inherit = 1;
	recorder_open_attr(rec, &attr, &(struct trace_options) {}, pid, 0);
	event_enable(rec->fd);
}

TEST_F(reuse, the_trace_of_a_child_that_starts_warm_is_whole)
{
	struct recorder rec;
	__u64 reuses = 0;

	trace_family(&rec, self->parent.pid, NULL);
	for (int i = 0; i < 3; i++)
		reuses += have_child(&self->parent, NULL, run_code).reuses;
	EXPECT_LE(2, reuses);
	EXPECT_EQ(3, recorded_visits(&rec, LAST_LINK));
}

/* Runs the file's code in a child, then @before and @work with the cache that it has left. */
static struct outcome after_a_change(struct child *parent, void (*before)(void), long (*work)(void))
{
	struct outcome outcome;

	watch_family(parent->pid);
	REQUIRE(have_child(parent, NULL, run_code).result == LINKS);
	outcome = have_child(parent, before, work);
	REQUIRE(outcome.reuses == 1);
	return outcome;
}

static void rewrite_the_file(void)
{
	write_code(LINKS - 1);
}

TEST_F(reuse, a_changed_file_is_translated_again)
{
	EXPECT_EQ(LINKS - 1, after_a_change(&self->parent, rewrite_the_file, run_code).result);
}

static void forbid_last_page(void)
{
	MUST(mprotect(JIT_AREA + PAGE_BYTES, PAGE_BYTES, PROT_READ));
}

TEST_F(reuse, code_that_may_no_longer_run_faults)
{
	EXPECT_EQ(SIGSEGV, WTERMSIG(after_a_change(&self->parent, forbid_last_page, run_code).status));
}

/* Neither this process nor its parent has touched the page. */
static long force_a_write_and_run(void)
{
	force_write(LAST_LINK, "\xc3", 1);
	return run_code();
}

TEST_F(reuse, a_forced_write_is_seen)
{
	if (!can_force_writes())
		SKIP(return, NO_FORCED_WRITES);
	EXPECT_EQ(LINKS - 1, after_a_change(&self->parent, NULL, force_a_write_and_run).result);
}

static long patch_and_run(void)
{
	MUST(mprotect(JIT_AREA, CODE_SIZE, PROT_RWX));
	*LAST_LINK = 0xc3;
	return run_code();
}

TEST_F(reuse, a_patch_is_seen_but_not_by_the_next_child)
{
	EXPECT_EQ(LINKS - 1, after_a_change(&self->parent, NULL, patch_and_run).result);
	EXPECT_EQ(LINKS, have_child(&self->parent, NULL, run_code).result);
}

static void set_groups(void)
{
	MUST(setgroups(1, &(gid_t) { 12345 }));
}

static void drop_a_capability(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[2];

	MUST(syscall(SYS_capget, &header, caps));
	caps[0].effective &= ~(1U << CAP_NET_RAW);
	caps[0].permitted &= ~(1U << CAP_NET_RAW);
	MUST(syscall(SYS_capset, &header, caps));
}

/* A change of IDs alone would also make it undumpable. */
static void set_group(void)
{
	MUST(setgid(12345));
	MUST(prctl(PR_SET_DUMPABLE, 1));
}

/* A child that does @deed before it runs the code leaves its cache to no ordinary sibling. */
#define KEEPS_ITS_CACHE(name, deed)						\
	static long name(void)							\
	{									\
		deed;								\
		return run_code();						\
	}									\
	TEST_F(reuse, nothing_passes_from_a_child_that_##name)			\
	{									\
		watch_family(self->parent.pid);					\
		ASSERT_EQ(LINKS, have_child(&self->parent, NULL, name).result);	\
		EXPECT_EQ(0, have_child(&self->parent, NULL, run_code).reuses);	\
	}									\
	struct takes_a_semicolon

KEEPS_ITS_CACHE(changed_its_user, drop_privileges(0));
KEEPS_ITS_CACHE(changed_its_group, set_group());
KEEPS_ITS_CACHE(changed_its_other_groups, set_groups());
KEEPS_ITS_CACHE(dropped_a_capability, drop_a_capability());
KEEPS_ITS_CACHE(is_not_dumpable, MUST(prctl(PR_SET_DUMPABLE, 0)));
KEEPS_ITS_CACHE(confined_itself, MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
KEEPS_ITS_CACHE(changed_its_root, MUST(chroot("/var")));
KEEPS_ITS_CACHE(has_its_own_mounts, MUST(unshare(CLONE_NEWNS)));
KEEPS_ITS_CACHE(has_its_own_users, MUST(unshare(CLONE_NEWUSER)));
KEEPS_ITS_CACHE(generated_code, jit_chain(LINKS));

/* prctl(PR_SET_DUMPABLE, @arg); exit_group(0) */
ASM_FUNCTION(set_dumpable_and_exit,
	     "mov %rdi, %rsi; mov $4, %edi; mov $157, %eax; syscall\n"
	     "xor %edi, %edi; mov $231, %eax; syscall");

static long exit_dumpable(void)
{
	return jit_call(set_dumpable_and_exit, 1);
}

static long exit_undumpable(void)
{
	return jit_call(set_dumpable_and_exit, 0);
}

/* The earlier children have left nothing to translate after the change. */
TEST_F(reuse, nothing_passes_from_a_child_that_changed_just_before_its_end)
{
	watch_family(self->parent.pid);
	for (int i = 0; i < 3; i++)
		have_child(&self->parent, NULL, exit_dumpable);
	EXPECT_EQ(1, have_child(&self->parent, NULL, exit_undumpable).reuses);
	EXPECT_EQ(0, have_child(&self->parent, NULL, run_code).reuses);
}

static long run_code_and_wait(void)
{
	run_code();
	order->pid = getpid();
	WAIT_UNTIL(!order->pid);
	return 0;
}

/* process_vm_readv() holds the other process's address space while it waits for this page. */
static long read_into_a_stalled_page(void *pid)
{
	void *page = mmap(NULL, PAGE_BYTES, PROT_RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { ADDR(page), PAGE_BYTES }, UFFDIO_REGISTER_MODE_MISSING };
	int fd = MUST(syscall(SYS_userfaultfd, 0));

	MUST(ioctl(fd, UFFDIO_API, &(struct uffdio_api) { UFFD_API }));
	MUST(ioctl(fd, UFFDIO_REGISTER, &range));
	return process_vm_readv(*(pid_t *)pid, &(struct iovec) { page, 1 }, 1,
				&(struct iovec) { &order, 1 }, 1, 0);
}

static bool waits_for_a_page(pid_t pid)
{
	char path[32], stack[KIB(4)];

	snprintf(path, sizeof(path), "/proc/%d/stack", pid);
	MUST(read_text(path, stack, sizeof(stack)));
	return strstr(stack, "handle_userfault");
}

/* That task cannot tell what credentials the child had at its end. */
TEST_F(reuse, nothing_passes_from_a_child_whose_memory_another_task_frees)
{
	struct child reader;

	watch_family(self->parent.pid);
	child_start(&reader, read_into_a_stalled_page, (void *)&order->pid);
	*order = (struct order) { .work = run_code_and_wait };
	child_go(&self->parent);
	WAIT_UNTIL(order->pid);
	child_go(&reader);
	WAIT_UNTIL(waits_for_a_page(reader.pid));
	order->pid = 0;
	ASSERT_TRUE(child_wait(&self->parent));
	MUST(kill(reader.pid, SIGKILL));
	child_finish(&reader);
	EXPECT_EQ(0, have_child(&self->parent, NULL, run_code).reuses);
	EXPECT_EQ(1, have_child(&self->parent, NULL, run_code).reuses);
}

static void leave_the_mounts(void)
{
	MUST(unshare(CLONE_NEWNS));
}

/* Each is freed before the one after the next is made, which is likely to get its address. */
TEST_F(reuse, nothing_passes_between_mount_namespaces_that_follow_each_other)
{
	watch_family(self->parent.pid);
	for (int i = 0; i < 6; i++)
		EXPECT_EQ(0, have_child(&self->parent, leave_the_mounts, run_code).reuses);
}

/* A namespace ends with its first process, so the parent has to go back to its own first. */
static void use_new_pids(void)
{
	MUST(setns(MUST(open("/proc/self/ns/pid", O_RDONLY)), CLONE_NEWPID));
	MUST(unshare(CLONE_NEWPID));
}

TEST_F(reuse, nothing_passes_between_pid_namespaces_that_follow_each_other)
{
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	for (int i = 0; i < 4; i++)
		EXPECT_EQ(0, have_child(&self->parent, use_new_pids, run_code).reuses);
}

TEST_F(reuse, nothing_passes_to_another_memory_cgroup)
{
	if (!test_cgroup_create())
		SKIP(return, NO_TEST_CGROUP);
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	test_cgroup_add(self->parent.pid);
	EXPECT_EQ(0, have_child(&self->parent, NULL, run_code).reuses);
	EXPECT_EQ(1, have_child(&self->parent, NULL, run_code).reuses);
}

static void confine(void)
{
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

TEST_F(reuse, nothing_passes_into_a_sandbox)
{
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_EQ(0, have_child(&self->parent, confine, run_code).reuses);
	EXPECT_EQ(1, have_child(&self->parent, NULL, run_code).reuses);
}

static void become_nobody(void)
{
	drop_privileges(0);
}

TEST_F(reuse, nothing_passes_to_another_user)
{
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_EQ(0, have_child(&self->parent, become_nobody, run_code).reuses);
	EXPECT_EQ(1, have_child(&self->parent, NULL, run_code).reuses);
}

static void change_label(void)
{
	MUST(write_text("/proc/self/attr/apparmor/current", "changeprofile :softpt:unconfined"));
}

/* Each of AppArmor's namespaces has its own profile that allows everything. */
TEST_F(reuse, nothing_passes_to_another_security_label)
{
	/* Both fail if an earlier run has done them. */
	mount("securityfs", "/sys/kernel/security", "securityfs", 0, NULL);
	mkdir("/sys/kernel/security/apparmor/policy/namespaces/softpt", 0755);
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_EQ(0, have_child(&self->parent, change_label, run_code).reuses);
	EXPECT_EQ(1, have_child(&self->parent, NULL, run_code).reuses);
}

static long open_an_event(void *pid)
{
	return watch_family(*(pid_t *)pid);
}

TEST_F(reuse, nothing_passes_to_the_event_of_another_process)
{
	struct child other_parent, other_opener;

	child_start(&other_parent, obey, NULL);
	child_start(&other_opener, open_an_event, &other_parent.pid);
	child_run(&other_opener, 1);
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_EQ(0, have_child(&other_parent, NULL, run_code).reuses);
	EXPECT_EQ(1, have_child(&other_parent, NULL, run_code).reuses);
}

TEST_F(reuse, what_is_left_goes_under_pressure_and_with_the_event)
{
	int counter;

	WAIT_UNTIL(!statistic("cache_bytes"));
	counter = watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_TRUE(HOLDS_SOON((write_text("/proc/sys/vm/drop_caches", "2"),
				!statistic("cache_bytes"))));
	EXPECT_EQ(LINKS, have_child(&self->parent, NULL, run_code).result);
	EXPECT_EQ(0, child_finish(&self->parent));
	EXPECT_LT(0, statistic("cache_bytes"));
	close(counter);
	EXPECT_TRUE(HOLDS_SOON(!statistic("cache_bytes")));
}

TEST_HARNESS_MAIN
