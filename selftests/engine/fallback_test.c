// SPDX-License-Identifier: GPL-2.0
// tags: default per-kernel
/* The translate engine steps only what it has to, and then says why. */
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/user.h>

#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/sampler.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/test_module.h"
#include "lib/unprivileged.h"
#include "lib/watch.h"
#include "lib/work.h"
#include "lib/workloads.h"

#define TURNS	2000
#define FEW	10

/* The steps that a counted call of @fn takes. It has to run TURNS instructions or more. */
static __u64 steps_of(int counter, child_fn fn)
{
	__u64 steps = statistic("steps");

	region_count(counter, 0, fn, TURNS);
	REQUIRE(event_count(counter) >= TURNS);
	return statistic("steps") - steps;
}

static int open_counter(void)
{
	return counter_open("translate", INSTRUCTIONS, -1);
}

static long read_clocks(void *turns)
{
	for (long i = 0; i < (long)turns / 20; i++)
		now_ns();
	return 0;
}

TEST(the_vdso_is_translated)
{
	EXPECT_GT(FEW, steps_of(open_counter(), read_clocks));
}

TEST(a_process_with_a_huge_reservation_is_translated)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

	ASSERT_NE(MAP_FAILED, mmap(NULL, 1UL << 40, PROT_NONE, flags, -1, 0));
	EXPECT_GT(FEW, steps_of(open_counter(), work_loop));
}

static long lock_then_loop(void *unused)
{
	static bool locked;

	if (locked)
		return work_loop(TIMES(TURNS));
	locked = true;
	MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { MIB(8), MIB(8) }));
	drop_privileges(0);
	return MUST(mlockall(MCL_CURRENT | MCL_FUTURE));
}

/* Each new mapping of such a process counts against its RLIMIT_MEMLOCK. */
TEST(an_unprivileged_process_that_locks_future_mappings_is_translated)
{
	__u64 steps = statistic("steps");
	struct child child;
	int counter;

	child_start(&child, lock_then_loop, NULL);
	child_run(&child, 1);
	counter = watch(child.pid, "translate", "instructions");
	child_run(&child, 1);
	EXPECT_LT(2 * TURNS, event_count(counter));
	EXPECT_GT(FEW, statistic("steps") - steps);
	EXPECT_EQ(0, child_finish(&child));
}

#define CODE_MAPPINGS	100
#define CODE(n)		(JIT_AREA + 4 * (n) * PAGE_BYTES)

/* A function in a mapping of its own, which loops a little and returns @value. */
static void map_code(int n, __u8 value)
{
	/* mov $20, %ecx; 1: loop 1b; mov $value, %eax; ret */
	const __u8 code[] = { 0xb9, 20, 0, 0, 0, 0xe2, 0xfe, 0xb8, value, 0, 0, 0, 0xc3 };

	REQUIRE(mmap(CODE(n), PAGE_BYTES, PROT_RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
		CODE(n));
	memcpy(CODE(n), code, sizeof(code));
	MUST(mprotect(CODE(n), PAGE_BYTES, PROT_RX));
}

/* Data comes and goes between the mappings of code, which is then replaced. */
static long run_many_mappings(void *unused)
{
	for (int round = 0; round < 2; round++) {
		for (int n = 0; n < CODE_MAPPINGS; n++)
			map_code(n, n + round);
		for (int n = 0; n < CODE_MAPPINGS; n++) {
			void *data = mmap(CODE(n) + 2 * PAGE_BYTES, PAGE_BYTES, PROT_RW,
					  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);

			work_store(data);
			MUST(munmap(data, PAGE_BYTES));
			REQUIRE(jit_call(CODE(n), 0) == n + round);
		}
	}
	return 0;
}

TEST(a_process_with_many_code_mappings_is_translated)
{
	EXPECT_GT(FEW, steps_of(open_counter(), run_many_mappings));
}

static void resume(pid_t pid, enum __ptrace_request request)
{
	int status;

	MUST(ptrace(request, pid, NULL, NULL));
	status = wait_for(pid);
	REQUIRE(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
}

/* Stops at a breakpoint in a hot loop @hits times, as a debugger does, and then removes it. */
static __u64 steps_after_a_breakpoint(int hits, bool step_last)
{
	struct user_regs_struct regs;
	struct child child;
	long original;
	__u64 steps;
	int counter;

	child_start(&child, work_loop, TIMES(TURNS));
	counter = watch(child.pid, "translate", "instructions");
	MUST(ptrace(PTRACE_SEIZE, child.pid, NULL, NULL));
	MUST(ptrace(PTRACE_INTERRUPT, child.pid, NULL, NULL));
	wait_for(child.pid);
	child_go(&child);
	original = ptrace(PTRACE_PEEKTEXT, child.pid, work_loop, NULL);
	while (hits--) {
		MUST(ptrace(PTRACE_POKETEXT, child.pid, work_loop, (original & ~0xffL) | 0xcc));
		resume(child.pid, PTRACE_CONT);
		MUST(ptrace(PTRACE_GETREGS, child.pid, NULL, &regs));
		REQUIRE(--regs.rip == ADDR(work_loop));
		MUST(ptrace(PTRACE_SETREGS, child.pid, NULL, &regs));
		MUST(ptrace(PTRACE_POKETEXT, child.pid, work_loop, original));
		if (hits || step_last)
			resume(child.pid, PTRACE_SINGLESTEP);
	}

	steps = statistic("steps");
	MUST(ptrace(PTRACE_DETACH, child.pid, NULL, NULL));
	REQUIRE(child_finish(&child) == 0 && event_count(counter) > 2 * TURNS);
	close(counter);
	return statistic("steps") - steps;
}

TEST(code_is_translated_again_once_a_breakpoint_is_removed)
{
	/* The breakpoints themselves, and the debugger's steps. */
	may_step("instruction", 10);
	may_step("flags", 10);
	EXPECT_GT(FEW, steps_after_a_breakpoint(1, false));
	EXPECT_GT(FEW, steps_after_a_breakpoint(1, true));
	EXPECT_GT(FEW, steps_after_a_breakpoint(3, false));
}

static const char *const reasons[] = {
	"cold", "instruction", "sample", "breakpoint", "flags", "compat", "shstk", "pkey",
	"unreadable", "denied", "memory", "notsc", "signals",
};

#define NR_REASONS	ARRAY_SIZE(reasons)
#define PROVOKED	100

/* Each of these runs in a counted child, and is stepped PROVOKED times or more. */
ASM_FUNCTION(loop32, ".code32; mov $100, %ecx; 1: loop 1b; lret; .code64");

static long run_32_bit_code(void *unused)
{
	return jit_call32(loop32, loop32_end);
}

static int set_breakpoint(const void *address)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT, .size = sizeof(attr), .exclude_kernel = 1,
		.bp_type = HW_BREAKPOINT_X, .bp_addr = ADDR(address), .bp_len = sizeof(long),
	};

	return MUST(event_open(&attr, 0, -1, -1));
}

static long run_into_a_hardware_breakpoint(void *unused)
{
	int fd = set_breakpoint(turn);

	turns(TIMES(PROVOKED));
	return close(fd);
}

ASM_FUNCTION(loop_then_nop, "mov %edi, %ecx; 1: loop 1b; nop; the_nop: nop; ret");
ASM_LABEL(the_nop);

TEST(only_the_instruction_at_a_hardware_breakpoint_is_stepped)
{
	__u64 stepped = statistic("fallback_reasons/breakpoint");
	int counter = open_counter();

	/* Translated before the breakpoint is set, and after. */
	EXPECT_GT(FEW, steps_of(counter, (child_fn)loop_then_nop));
	set_breakpoint(the_nop);
	EXPECT_GT(FEW, steps_of(counter, (child_fn)loop_then_nop));
	EXPECT_EQ(1, statistic("fallback_reasons/breakpoint") - stepped);
	EXPECT_EQ(2 * (REGION_COST + TURNS + 4), event_count(counter));
}

ASM_FUNCTION(check_alignment,
	     "pushf; orl $0x40000, (%rsp); popf\n"
	     "mov $100, %ecx; 1: loop 1b\n"
	     "pushf; andl $~0x40000, (%rsp); popf; ret");

ASM_FUNCTION(load_flags, "mov $100, %ecx; 1: pushf; popf; loop 1b; ret");

static long take_samples(void *unused)
{
	struct perf_event_attr attr = sampler_attr("translate", INSTRUCTIONS, 1);
	struct sampler sampler;

	sampler_open(&sampler, &attr, 0, -1, 1);
	region_count(sampler.fd, 0, work_loop, PROVOKED);
	sampler_close(&sampler);
	return 0;
}

ASM_FUNCTION(loop64, "mov $100, %ecx; 1: loop 1b; ret");

static long run_execute_only_code(void *unused)
{
	jit_install(loop64, loop64_end);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_EXEC));
	return jit_call(JIT_AREA, 0);
}

static long read_no_tsc_while_timed(void *unused)
{
	struct recorder rec;

	recorder_open(&rec, &(struct trace_options) { "translate", "tsc" }, 0);
	MUST(prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
	region_count(rec.fd, 0, work_loop, PROVOKED);
	MUST(prctl(PR_SET_TSC, PR_TSC_ENABLE));
	recorder_free(&rec);
	return 0;
}

ASM_FUNCTION(loop_with_key_0_read_only,
	     "xor %ecx, %ecx; rdpkru; or $2, %eax; wrpkru\n"
	     "mov $100, %ecx; 1: loop 1b\n"
	     "and $~2, %eax; wrpkru; ret");

#define SHSTK_MODULE	"softpt_test_shstk"
#define SHSTK_ENABLED	"/sys/kernel/debug/" SHSTK_MODULE "/enabled"

static long run_with_a_shadow_stack(void *unused)
{
	int fd = MUST(open(SHSTK_ENABLED, O_WRONLY));

	MUST(write(fd, "1", 1));
	loop64(0);
	MUST(write(fd, "0", 1));
	return close(fd);
}

FIXTURE(reason) { };

FIXTURE_VARIANT(reason) {
	const char *name;
	void *provoke;
	bool needs_keys;
};

FIXTURE_VARIANT_ADD(reason, compat) { "compat", run_32_bit_code };
FIXTURE_VARIANT_ADD(reason, breakpoint) { "breakpoint", run_into_a_hardware_breakpoint };
FIXTURE_VARIANT_ADD(reason, flags) { "flags", check_alignment };
FIXTURE_VARIANT_ADD(reason, instruction) { "instruction", load_flags };
FIXTURE_VARIANT_ADD(reason, sample) { "sample", take_samples };
FIXTURE_VARIANT_ADD(reason, unreadable) { "unreadable", run_execute_only_code, true };
FIXTURE_VARIANT_ADD(reason, memory) { "memory", loop64 };
FIXTURE_VARIANT_ADD(reason, notsc) { "notsc", read_no_tsc_while_timed };
FIXTURE_VARIANT_ADD(reason, shstk) { "shstk", run_with_a_shadow_stack };
FIXTURE_VARIANT_ADD(reason, pkey) { "pkey", loop_with_key_0_read_only, true };

FIXTURE_SETUP(reason)
{
	if (variant->needs_keys && pkey_alloc(0, 0) < 0)
		SKIP(return, "[kvm] no protection keys");
	if (variant->provoke != run_with_a_shadow_stack)
		return;
	if (!test_module_load(SHSTK_MODULE))
		SKIP(return, NO_TEST_MODULES);
	if (access(SHSTK_ENABLED, F_OK)) {
		test_module_unload(SHSTK_MODULE);
		SKIP(return, "[any] this kernel is built without user shadow stacks");
	}
}

FIXTURE_TEARDOWN(reason)
{
	test_module_unload(SHSTK_MODULE);
}

static const char *joined(const char *prefix, const char *name)
{
	static char text[64];

	snprintf(text, sizeof(text), "%s%s", prefix, name);
	return text;
}

TEST_F(reason, is_counted_under_its_name)
{
	__u64 before[NR_REASONS], total_before = statistic("fallbacks"), sum = 0;
	bool no_memory = !strcmp(variant->name, "memory");
	int events[NR_REASONS], total, counter;
	struct child child;

	/* With no cache, the child's way to its function and back is stepped too. */
	may_step(variant->name, (no_memory ? 20 : 5) * PROVOKED);
	child_start(&child, variant->provoke, NULL);
	if (no_memory)
		MUST(prlimit(child.pid, RLIMIT_AS, &(struct rlimit) { PAGE_BYTES, PAGE_BYTES }, NULL));
	for (size_t i = 0; i < NR_REASONS; i++) {
		before[i] = statistic(joined("fallback_reasons/", reasons[i]));
		events[i] = watch(child.pid, NULL, joined("fallbacks-", reasons[i]));
	}
	total = watch(child.pid, NULL, "fallbacks");
	counter = watch(child.pid, "translate", "instructions");
	child_run(&child, 1);
	EXPECT_EQ(0, child_finish(&child));
	close(counter);

	for (size_t i = 0; i < NR_REASONS; i++) {
		__u64 count = event_count(events[i]);

		EXPECT_EQ(count, statistic(joined("fallback_reasons/", reasons[i])) - before[i])
			TH_LOG("%s", reasons[i]);
		EXPECT_TRUE(strcmp(reasons[i], variant->name) ? count < FEW : count >= PROVOKED)
			TH_LOG("%llu for %s", count, reasons[i]);
		sum += count;
	}
	EXPECT_EQ(sum, event_count(total));
	EXPECT_EQ(sum, statistic("fallbacks") - total_before);
}

/* The events that count what the driver does. */
static const char *driver_event(size_t i)
{
	static const char *const others[] = { "gaps", "log-faults", "fallbacks", NULL };

	return i < NR_REASONS ? joined("fallbacks-", reasons[i]) : others[i - NR_REASONS];
}

TEST(the_drivers_own_events_refuse_to_sample)
{
	for (size_t i = 0; driver_event(i); i++) {
		struct perf_event_attr attr = event_attr(COUNT_PMU, NULL, driver_event(i));

		EXPECT_EQ(0, event_open_errno(&attr, 0, -1)) TH_LOG("%s", driver_event(i));
		attr.sample_period = 1000;
		EXPECT_EQ(EOPNOTSUPP, event_open_errno(&attr, 0, -1)) TH_LOG("%s", driver_event(i));
	}
}

ENGINE_FIXTURE(driver_events);

TEST_F(driver_events, make_no_engine_run)
{
	__u64 steps = statistic("steps"), blocks = statistic("blocks");
	int events[NR_REASONS + 3];
	struct mapping part;

	for (size_t i = 0; driver_event(i); i++)
		events[i] = watch(0, variant->engine, driver_event(i));
	work_loop(TIMES(TURNS));
	run_32_bit_code(NULL);

	EXPECT_EQ(0, cache_mappings(getpid(), &part, 1));
	EXPECT_EQ(steps, statistic("steps"));
	EXPECT_EQ(blocks, statistic("blocks"));
	for (size_t i = 0; driver_event(i); i++) {
		EXPECT_EQ(0, event_count(events[i]))
			TH_LOG("%s", driver_event(i));
	}
}

TEST_HARNESS_MAIN
