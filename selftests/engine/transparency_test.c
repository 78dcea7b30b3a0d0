// SPDX-License-Identifier: GPL-2.0
// tags: default pti(translate)
/* What a program asks of the kernel and the C library works the same while it is traced. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

#include "lib/proc.h"
#include "lib/randprog.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/work.h"

ENGINE_FIXTURE(transparency);

ASM_FUNCTION(marked_syscall, "mov %edi, %eax; syscall; after_marked_syscall: ret");
ASM_LABEL(after_marked_syscall);

static void answer_syscall(int signal, siginfo_t *info, void *context)
{
	/* This handler starts cold, three times in each traced run. */
	may_step("cold", 2 * 3);
	OBSERVE(info->si_call_addr);
	OBSERVE(info->si_syscall);
	OBSERVE(saved_regs(context)[REG_RIP]);
	OBSERVE(saved_regs(context)[REG_RCX]);
	OBSERVE(saved_regs(context)[REG_R11] & TRAP_FLAG);
	OBSERVE(saved_regs(context)[REG_EFL] & TRAP_FLAG);
	saved_regs(context)[REG_RAX] = 42;
}

static void filter_marked_syscall(__u32 action)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, instruction_pointer)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ADDR(after_marked_syscall), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = ARRAY_SIZE(code), .filter = code };

	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

SCENARIO(transparency, seccomp_filter_sees_the_native_address)
{
	filter_marked_syscall(SECCOMP_RET_ERRNO | EDOM);
	for (int i = 0; i < 3; i++)
		REQUIRE(marked_syscall(SYS_getpid) == -EDOM);
}

SCENARIO(transparency, seccomp_trap_reports_native_state)
{
	on_signal(SIGSYS, answer_syscall, 0);
	filter_marked_syscall(SECCOMP_RET_TRAP);
	for (int i = 0; i < 3; i++)
		REQUIRE(marked_syscall(SYS_getpid) == 42);
}

SCENARIO(transparency, syscall_user_dispatch_sees_the_native_address)
{
	/* Only the libraries, which lie above the program, may make system calls. */
	on_signal(SIGSYS, answer_syscall, 0);
	MUST(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, ADDR(marked_syscall_end) + 1,
		   1UL << 62, NULL));
	for (int i = 0; i < 3; i++)
		REQUIRE(marked_syscall(SYS_getpid) == 42);
	MUST(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, NULL));
}

/* Forks a process that signals us once we sleep. */
static pid_t signal_when_asleep(int signal)
{
	pid_t pid = MUST(fork());

	if (pid)
		return pid;
	wait_for_state(getppid(), 'S');
	kill(getppid(), signal);
	if (signal == SIGSTOP) {
		wait_for_state(getppid(), 'T');
		kill(getppid(), SIGCONT);
	}
	_exit(0);
}

static int pipe_ends[2];

static void fill_pipe(int signal, siginfo_t *info, void *context)
{
	OBSERVE(saved_regs(context)[REG_RIP]);
	OBSERVE(saved_regs(context)[REG_RAX]);
	MUST(write(pipe_ends[1], "x", 1));
}

static void interrupt_read(int flags)
{
	char byte;

	MUST(pipe(pipe_ends));
	on_signal(SIGUSR1, fill_pipe, flags);
	signal_when_asleep(SIGUSR1);
	OBSERVE(read(pipe_ends[0], &byte, 1));
}

SCENARIO(transparency, system_call_is_restarted_after_a_handler)
{
	interrupt_read(SA_RESTART);
}

SCENARIO(transparency, system_call_is_interrupted_by_a_handler)
{
	interrupt_read(0);
}

SCENARIO(transparency, system_call_is_restarted_after_a_stop)
{
	OBSERVE(wait_for(signal_when_asleep(SIGSTOP)));
}

static void observe_stack(int signal, siginfo_t *info, void *context)
{
	stack_t stack;

	MUST(sigaltstack(NULL, &stack));
	OBSERVE(stack.ss_flags);
	OBSERVE(context);
	OBSERVE(saved_regs(context)[REG_RSP]);
	OBSERVE(__builtin_return_address(0));
	if (signal == SIGUSR1)
		raise(SIGUSR2);
}

SCENARIO(transparency, nested_handlers_run_on_the_alternate_stack)
{
	on_signal(SIGUSR1, observe_stack, 0);
	on_signal(SIGUSR2, observe_stack, 0);
	raise(SIGUSR1);
}

static jmp_buf top;

static __attribute__((noipa)) int descend(int depth, bool jump)
{
	OBSERVE(__builtin_return_address(0));
	if (depth)
		OBSERVE(descend(depth - 1, jump));
	else if (jump)
		longjmp(top, 1);
	return depth;
}

/* Deeper than the decoder's stack of 64 return addresses. */
SCENARIO(transparency, longjmp_and_returns_leave_deep_recursion)
{
	for (int depth = 1; depth < 100; depth += 33) {
		if (!setjmp(top))
			descend(depth, true);
		descend(depth, false);
	}
}

static ucontext_t main_context, coroutine_context;

static void coroutine(void)
{
	for (int i = 0; i < 10; i++) {
		OBSERVE(descend(i, false));
		MUST(swapcontext(&coroutine_context, &main_context));
	}
}

SCENARIO(transparency, swapcontext_switches_stacks)
{
	static char stack[KIB(64)];

	MUST(getcontext(&coroutine_context));
	coroutine_context.uc_stack = (stack_t) { .ss_sp = stack, .ss_size = sizeof(stack) };
	coroutine_context.uc_link = &main_context;
	makecontext(&coroutine_context, coroutine, 0);
	for (int i = 0; i <= 10; i++)
		OBSERVE(swapcontext(&main_context, &coroutine_context));
}

SCENARIO(transparency, vdso_clock_makes_progress)
{
	__u64 last = 0;

	for (int i = 0; i < 300; i++) {
		__u64 now = now_ns();

		REQUIRE(now >= last);
		last = now;
	}
}

static int ticks;

static void tick(int signal, siginfo_t *info, void *context)
{
	ticks++;
}

SCENARIO(transparency, interval_timer_does_not_starve_the_thread)
{
	struct itimerval every_2_ms = { .it_interval.tv_usec = 2000, .it_value.tv_usec = 2000 };

	/* Of 80,000 instructions. A slow machine steps some, to get past the signals. */
	may_step_racy("signals", 20000);
	may_step("cold", 100);
	on_signal(SIGALRM, tick, SA_RESTART);
	MUST(setitimer(ITIMER_REAL, &every_2_ms, NULL));
	work_loop((void *)20000);
	while (__atomic_load_n(&ticks, __ATOMIC_RELAXED) < 10)
		pause();
	MUST(setitimer(ITIMER_REAL, &(struct itimerval) {}, NULL));
}

static void long_tick(int signal, siginfo_t *info, void *context)
{
	work_loop((void *)2000);
	tick(signal, info, context);
}

/* Stepped, the handler takes longer than the interval on any machine. */
SCENARIO(transparency, timer_faster_than_its_traced_handler_lets_the_thread_finish)
{
	struct itimerval every_ms = { .it_interval.tv_usec = 1000, .it_value.tv_usec = 1000 };
	sigset_t mask;

	/* Of 160,000 instructions or more. Some are stepped to get past the signals. */
	may_step_racy("signals", 20000);
	may_step("cold", 100);
	on_signal(SIGALRM, long_tick, SA_RESTART);
	MUST(setitimer(ITIMER_REAL, &every_ms, NULL));
	while (__atomic_load_n(&ticks, __ATOMIC_RELAXED) < 20) {
		work_loop((void *)20);
		MUST(sigprocmask(SIG_BLOCK, NULL, &mask));
		REQUIRE(!sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGTERM));
	}
	MUST(setitimer(ITIMER_REAL, &(struct itimerval) {}, NULL));
}

/* Between such children, perf swaps contexts and does not tell the PMU. */
SCENARIO(transparency, children_with_cloned_contexts_share_a_cpu)
{
	struct randprog_state expected;
	struct randprog prog;
	pid_t pids[3];

	/* 14 of the program's instructions run in place, and it runs 17 times under trace. */
	may_step("instruction", 17 * 14);
	MUST(randprog_create(&prog, 1));
	randprog_run(&prog);
	expected = *prog.state;
	pin_to_cpu(0, sched_getcpu());
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++) {
		pids[i] = MUST(fork());
		if (pids[i])
			continue;
		for (int turn = 0; turn < 5; turn++) {
			sched_yield();
			randprog_run(&prog);
			REQUIRE(!memcmp(&expected, prog.state, sizeof(expected)));
		}
		_exit(0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		REQUIRE(wait_for(pids[i]) == 0);
}

static void count_fault(int signal, siginfo_t *info, void *context)
{
	OBSERVE(saved_regs(context)[REG_RIP]);
	saved_regs(context)[REG_RIP] += 2;
}

ASM_FUNCTION(read_time_stamp, "rdtsc; ret");

SCENARIO(transparency, only_the_programs_own_rdtsc_traps_when_it_asks_for_that)
{
	/* All that follows the prctl(), because translated code would read the TSC. */
	may_step("notsc", 250);
	on_signal(SIGSEGV, count_fault, 0);
	MUST(prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
	marked_syscall(SYS_getpid);
	read_time_stamp(0);
}

TEST_HARNESS_MAIN
