// SPDX-License-Identifier: GPL-2.0
// tags: default pti(translate)
// tags: kvm(hits_watchpoints hits_watchpoints_while_stepping perf_counts_watchpoint_hits)
/* Debuggers, breakpoints, uprobes and core dumps see native state, and get their own traps. */
#include <asm/processor-flags.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "lib/cpu.h"
#include "lib/proc.h"
#include "lib/registers.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

static bool stray_rf;

FIXTURE(debugger) { };
ENGINE_VARIANTS(debugger);

FIXTURE_SETUP(debugger)
{
	stray_rf = cpu_interrupts_set_rf();
}

FIXTURE_TEARDOWN(debugger) { }

#define TURNS		5
#define DR(n)		offsetof(struct user, u_debugreg[n])
#define DR7_EXECUTE_0	0x1
#define DR7_WRITE_1	0x100004

/* The instructions between the two INT3s, in both traced runs. */
#define BETWEEN_STOPS	(2 * 43)

static __u64 watched __attribute__((used));
static bool wrong_hits;

/* Stops at its INT3s for the debugger. By the first, the loop has run once already. */
ASM_FUNCTION(debuggee_code,
	     SAVE_REGISTERS FILL_REGISTERS "cmp %eax, %eax; call 2f; int3\n"
	     "mov $5, %edx\n"
	     "1: call 2f; dec %edx; jnz 1b\n"
	     "lea -16(%rsp), %rdi; mov $3, %ecx; rep stosb\n"
	     "mov $0, %edi; mov $146, %eax; syscall; mov $0, %r11d\n"
	     "last_stop: int3; mov %rbx, %rax\n" RESTORE_REGISTERS "ret\n"
	     "2: inc %rbx; probed: add $2, %rbx; mov %rbx, watched(%rip); ret");
ASM_LABEL(probed);
ASM_LABEL(last_stop);

static void debuggee(void)
{
	OBSERVE(debuggee_code(0));
}

static struct user_regs_struct get_regs(pid_t pid)
{
	struct user_regs_struct regs;

	MUST(ptrace(PTRACE_GETREGS, pid, NULL, &regs));
	return regs;
}

/* Resumes the tracee and observes its next stop. Returns whether more stops will follow. */
static bool observe_next_stop(pid_t pid, int request)
{
	struct user_regs_struct regs;
	siginfo_t info;

	MUST(ptrace(request, pid, NULL, NULL));
	OBSERVE(wait_for(pid));
	MUST(ptrace(PTRACE_GETSIGINFO, pid, NULL, &info));
	OBSERVE(info.si_code);
	regs = get_regs(pid);
	if (stray_rf)
		regs.eflags &= ~X86_EFLAGS_RF;
	for (size_t i = 0; i < sizeof(regs) / sizeof(__u64); i++)
		OBSERVE(((__u64 *)&regs)[i]);
	return regs.rip != ADDR(last_stop) + 1;
}

/* Runs the child up to its first INT3. */
static pid_t attach(struct child *child)
{
	MUST(ptrace(PTRACE_SEIZE, child->pid, NULL, PTRACE_O_TRACESYSGOOD));
	child_go(child);
	REQUIRE(WSTOPSIG(wait_for(child->pid)) == SIGTRAP);
	return child->pid;
}

static void observe_stops_and_detach(pid_t pid, int request)
{
	while (observe_next_stop(pid, request))
		;
	MUST(ptrace(PTRACE_DETACH, pid, NULL, NULL));
}

OBSERVER(debugger, reads_native_registers_at_a_signal, debuggee)
{
	observe_stops_and_detach(attach(child), PTRACE_CONT);
}

OBSERVER(debugger, reads_native_registers_at_a_system_call, debuggee)
{
	observe_stops_and_detach(attach(child), PTRACE_SYSCALL);
}

OBSERVER(debugger, gets_exactly_its_own_single_steps, debuggee)
{
	may_step("flags", BETWEEN_STOPS);
	observe_stops_and_detach(attach(child), PTRACE_SINGLESTEP);
}

OBSERVER(debugger, steps_and_then_continues, debuggee)
{
	pid_t pid = attach(child);

	/* In both traced runs, only the debugger's own steps. */
	may_step("flags", 2 * 8);
	for (int i = 0; i < 8; i++)
		observe_next_stop(pid, PTRACE_SINGLESTEP);
	observe_stops_and_detach(pid, PTRACE_CONT);
}

OBSERVER(debugger, writes_registers, debuggee)
{
	pid_t pid = attach(child);
	struct user_regs_struct regs = get_regs(pid);

	regs.rip = ADDR(last_stop);
	regs.rbx = 42;
	regs.r11 = 43;
	regs.eflags = 0x203;
	MUST(ptrace(PTRACE_SETREGS, pid, NULL, &regs));
	observe_stops_and_detach(pid, PTRACE_CONT);
}

OBSERVER(debugger, pokes_breakpoints_into_code_that_has_run, debuggee)
{
	pid_t pid = attach(child);
	long code = ptrace(PTRACE_PEEKTEXT, pid, probed, NULL);

	/* In both traced runs, each poke makes the cache stale, and is followed by one step. */
	may_step("cold", 2 * 2 * (TURNS - 2));
	may_step("instruction", 2 * (TURNS - 2));
	may_step("flags", 2 * (TURNS - 2));
	for (int turn = 0; turn < TURNS - 2; turn++) {
		MUST(ptrace(PTRACE_POKETEXT, pid, probed, (code & ~0xffL) | 0xcc));
		observe_next_stop(pid, PTRACE_CONT);
		REQUIRE(get_regs(pid).rip == ADDR(probed) + 1);
		MUST(ptrace(PTRACE_POKETEXT, pid, probed, code));
		MUST(ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, regs.rip), probed));
		observe_next_stop(pid, PTRACE_SINGLESTEP);
	}
	observe_stops_and_detach(pid, PTRACE_CONT);
}

static void observe_debug_registers(pid_t pid, long dr7, int request)
{
	MUST(ptrace(PTRACE_POKEUSER, pid, DR(0), probed));
	MUST(ptrace(PTRACE_POKEUSER, pid, DR(1), &watched));
	MUST(ptrace(PTRACE_POKEUSER, pid, DR(7), dr7));
	while (observe_next_stop(pid, request))
		OBSERVE(ptrace(PTRACE_PEEKUSER, pid, DR(6), NULL));
	MUST(ptrace(PTRACE_POKEUSER, pid, DR(7), 0));
	MUST(ptrace(PTRACE_DETACH, pid, NULL, NULL));
}

/* QEMU raises an exception for each of the two causes, and the second wrecks the first's frame. */
static void watch(struct __test_metadata *_metadata, const char *engine, bool steps,
		  void (*observer)(struct child *))
{
	if ((steps || !strcmp(engine, "step")) && cpu_is_emulated())
		SKIP(return, "[tcg] a watchpoint hit during a step crashes a TCG guest");
	EXPECT_TRUE(looks_as_untraced(engine, debuggee, observer));
}

static void continue_to_watchpoints(struct child *child)
{
	observe_debug_registers(attach(child), DR7_WRITE_1, PTRACE_CONT);
}

TEST_F(debugger, hits_watchpoints)
{
	watch(_metadata, variant->engine, false, continue_to_watchpoints);
}

static void step_to_watchpoints(struct child *child)
{
	may_step("flags", BETWEEN_STOPS);
	observe_debug_registers(attach(child), DR7_WRITE_1, PTRACE_SINGLESTEP);
}

TEST_F(debugger, hits_watchpoints_while_stepping)
{
	watch(_metadata, variant->engine, true, step_to_watchpoints);
}

/* A stray RF hides a hit now and then, traced or not. Only such a CPU gets more tries. */
static bool breaks_as_untraced(const char *engine, void (*observer)(struct child *))
{
	for (int try = 1; try <= (stray_rf ? 20 : 1); try++) {
		may_step_racy("breakpoint", try * 2 * TURNS);
		may_step("cold", try * 5);
		wrong_hits = false;
		if (looks_as_untraced(engine, debuggee, observer) && !wrong_hits)
			return true;
	}
	return false;
}

static void continue_to_breakpoints(struct child *child)
{
	observe_debug_registers(attach(child), DR7_EXECUTE_0, PTRACE_CONT);
}

TEST_F(debugger, hits_hardware_breakpoints)
{
	EXPECT_TRUE(breaks_as_untraced(variant->engine, continue_to_breakpoints));
}

/* Opens an event that needs no debugger once the code has run, and counts its hits. */
static __u64 count_hits(struct child *child, struct perf_event_attr *attr)
{
	pid_t pid = attach(child);
	__u64 hits;
	int fd;

	attr->size = sizeof(*attr);
	fd = MUST(event_open(attr, pid, -1, -1));
	observe_next_stop(pid, PTRACE_CONT);
	hits = event_count(fd);
	close(fd);
	MUST(ptrace(PTRACE_DETACH, pid, NULL, NULL));
	return hits;
}

static void count_watchpoint_hits(struct child *child)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT, .exclude_kernel = 1,
		.bp_type = HW_BREAKPOINT_W, .bp_addr = ADDR(&watched), .bp_len = 8,
	};

	REQUIRE(count_hits(child, &attr) == TURNS);
}

TEST_F(debugger, perf_counts_watchpoint_hits)
{
	watch(_metadata, variant->engine, false, count_watchpoint_hits);
}

static void count_breakpoint_hits(struct child *child)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT, .exclude_kernel = 1,
		.bp_type = HW_BREAKPOINT_X, .bp_addr = ADDR(probed), .bp_len = sizeof(long),
	};

	wrong_hits |= count_hits(child, &attr) != TURNS;
}

TEST_F(debugger, perf_counts_breakpoint_hits)
{
	EXPECT_TRUE(breaks_as_untraced(variant->engine, count_breakpoint_hits));
}

ASM_LABEL(__executable_start);

/* The kernel steps an ADD out of line. */
OBSERVER(debugger, uprobe_fires_in_code_that_has_run, debuggee)
{
	struct perf_event_attr attr = {
		.type = pmu_type("uprobe"),
		.uprobe_path = ADDR("/proc/self/exe"),
		.probe_offset = probed - __executable_start,
	};

	/* In both traced runs, the probe's INT3 and its step out of line. */
	may_step("instruction", 2 * TURNS);
	may_step("flags", 2 * TURNS);
	may_step("cold", 2 * TURNS);
	REQUIRE(count_hits(child, &attr) == TURNS);
}

static int stop;

static long spin(void *unused)
{
	__u64 turns;

	return spin_checking_registers(&stop, &turns);
}

/* Returns once the child runs its loop, traced and under ptrace. */
static void start_spinning(struct child *child, struct recorder *rec, const char *engine)
{
	struct user_regs_struct regs;

	child_start(child, spin, NULL);
	recorder_open(rec, &(struct trace_options) { .engine = engine, .snapshot = true },
		      child->pid);
	event_enable(rec->fd);
	child_go(child);
	MUST(ptrace(PTRACE_SEIZE, child->pid, NULL, NULL));
	WAIT_UNTIL(({
		MUST(ptrace(PTRACE_INTERRUPT, child->pid, NULL, NULL));
		wait_for(child->pid);
		regs = get_regs(child->pid);
		MUST(ptrace(PTRACE_CONT, child->pid, NULL, NULL));
		regs_are_of_spin(&regs);
	}));
}

TEST_F(debugger, reads_native_registers_wherever_it_interrupts)
{
	struct recorder rec;
	struct child child;

	start_spinning(&child, &rec, variant->engine);
	for (int i = 0; i < 200; i++) {
		struct user_regs_struct regs;

		usleep(i);
		MUST(ptrace(PTRACE_INTERRUPT, child.pid, NULL, NULL));
		wait_for(child.pid);
		regs = get_regs(child.pid);
		ASSERT_TRUE(regs_are_of_spin(&regs))
			TH_LOG("rip %llx r11 %llx flags %llx", regs.rip, regs.r11, regs.eflags);
		MUST(ptrace(PTRACE_CONT, child.pid, NULL, NULL));
	}
	kill(child.pid, SIGKILL);
	EXPECT_EQ(SIGKILL, child_finish(&child));
	recorder_free(&rec);
}

/* The registers in the first note of a core file. */
static struct user_regs_struct regs_in_core(const char *path)
{
	struct {
		Elf64_Nhdr header;
		char name[8];
		struct elf_prstatus status;
	} __attribute__((packed)) note;
	int fd = MUST(open(path, O_RDONLY));
	struct user_regs_struct regs;
	Elf64_Phdr segment;

	MUST(pread(fd, &segment, sizeof(segment), sizeof(Elf64_Ehdr)));
	MUST(pread(fd, &note, sizeof(note), segment.p_offset));
	REQUIRE(segment.p_type == PT_NOTE && note.header.n_type == NT_PRSTATUS);
	memcpy(&regs, (char *)&note + offsetof(typeof(note), status.pr_reg), sizeof(regs));
	close(fd);
	return regs;
}

TEST_F(debugger, core_dump_holds_native_registers)
{
	static const char setting[] = "/proc/sys/kernel/core_pattern";
	char path[] = "/tmp/softpt-core-XXXXXX", pattern[256], core[64];
	struct user_regs_struct regs;
	struct recorder rec;
	struct child child;
	int status;

	close(MUST(mkstemp(path)));
	MUST(setrlimit(RLIMIT_CORE, &(struct rlimit) { RLIM_INFINITY, RLIM_INFINITY }));
	start_spinning(&child, &rec, variant->engine);
	MUST(ptrace(PTRACE_INTERRUPT, child.pid, NULL, NULL));
	wait_for(child.pid);
	MUST(ptrace(PTRACE_DETACH, child.pid, NULL, NULL));
	usleep(20000);

	MUST(read_text(setting, pattern, sizeof(pattern)));
	snprintf(core, sizeof(core), "%s.%%p", path);
	MUST(write_text(setting, core));
	kill(child.pid, SIGQUIT);
	status = child_finish(&child);
	MUST(write_text(setting, pattern));
	unlink(path);

	ASSERT_TRUE(WCOREDUMP(status));
	snprintf(core, sizeof(core), "%s.%d", path, child.pid);
	regs = regs_in_core(core);
	unlink(core);
	EXPECT_TRUE(regs_are_of_spin(&regs));
	recorder_free(&rec);
}

TEST_HARNESS_MAIN
