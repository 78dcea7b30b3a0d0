// SPDX-License-Identifier: GPL-2.0
// tags: quick long kvm pti quick-pti(translate)
/* A traced program never sees our trap flag or traps, cannot clear it, and keeps its own. */
#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>

#include "lib/addresses.h"
#include "lib/jit.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

ENGINE_FIXTURE(trap_flag);

/* The counts for may_step() are of the instructions at issue, in the two traced runs. */

/* The comparison makes every arithmetic flag known. */
#define KNOWN_FLAGS	"cmp %eax, %eax\n"
#define GETPID		"mov $39, %eax; syscall\n"
#define LOAD_SS		"mov %ss, %edx; mov %edx, %ss\n"
#define SET_TRAP_FLAG	"pushf; orl $0x100, (%rsp); popf\n"
#define CLEAR_TRAP_FLAG	"pushf; andl $~0x100, (%rsp); popf\n"

ASM_FUNCTION(flags, KNOWN_FLAGS "pushf; pop %rax; ret");
ASM_FUNCTION(low_flags, "xor %eax, %eax; pushfw; pop %ax; ret");

SCENARIO(trap_flag, is_hidden_from_pushf)
{
	OBSERVE(flags(0));
	OBSERVE(low_flags(0));
}

ASM_FUNCTION(r11_after_syscall, KNOWN_FLAGS GETPID "mov %r11, %rax; ret");
ASM_FUNCTION(rcx_after_syscall, GETPID "mov %rcx, %rax; ret");

SCENARIO(trap_flag, is_hidden_from_syscall)
{
	OBSERVE(r11_after_syscall(0));
	OBSERVE(rcx_after_syscall(0));
}

ASM_FUNCTION(popf, "push %rdi; popf; pushf; pop %rax; push $0x202; popf; ret");
ASM_FUNCTION(iret,
	     "mov %rsp, %rax; push $0x2b; push %rax; push %rdi; push $0x33\n"
	     "lea 1f(%rip), %rax; push %rax; iretq\n"
	     "1: pushf; pop %rax; ret");

SCENARIO(trap_flag, survives_popf_and_iret)
{
	may_step("instruction", 2 * 6);
	OBSERVE(popf(0x202));
	/* ID, NT, DF and the arithmetic flags. */
	OBSERVE(popf(0x204ed7));
	OBSERVE(iret(0x202));
	OBSERVE(iret(0xad7));
}

ASM_FUNCTION(ss_then_pushf, KNOWN_FLAGS LOAD_SS "pushf; pop %rax; ret");
ASM_FUNCTION(ss_then_popf, "push $0x202\n" LOAD_SS "popf; pushf; pop %rax; ret");
ASM_FUNCTION(ss_then_syscall, KNOWN_FLAGS "mov $39, %eax\n" LOAD_SS "syscall; mov %r11, %rax; ret");
ASM_FUNCTION(ss_then_branches,
	     "xor %eax, %eax; test %edi, %edi\n" LOAD_SS "jz 1f; inc %eax\n"
	     "1:" LOAD_SS "call 2f; inc %eax\n"
	     "2:" LOAD_SS "ret");
ASM_FUNCTION(pop_ss_then_pushf,
	     ".code32\n" KNOWN_FLAGS "push %ss; pop %ss; pushf; pop %eax\n"
	     "push %ss; pop %ss; jz 1f; inc %eax; 1: lret\n.code64");

SCENARIO(trap_flag, is_hidden_in_the_shadow_of_mov_ss)
{
	may_step("instruction", 2 * 11);
	OBSERVE(ss_then_pushf(0));
	OBSERVE(ss_then_popf(0));
	OBSERVE(ss_then_syscall(0));
	OBSERVE(ss_then_branches(0));
	OBSERVE(ss_then_branches(1));
}

SCENARIO(trap_flag, is_hidden_in_the_shadow_of_pop_ss)
{
	may_step("instruction", 2);
	may_step("compat", 2 * 9);
	OBSERVE(jit_call32(pop_ss_then_pushf, pop_ss_then_pushf_end));
}

static void observe_frame(int signal, siginfo_t *info, void *context)
{
	OBSERVE(info->si_code);
	OBSERVE(saved_regs(context)[REG_RIP]);
	OBSERVE(saved_regs(context)[REG_EFL]);
	OBSERVE(saved_regs(context)[REG_R11]);
	OBSERVE(flags(0));
}

ASM_FUNCTION(signal_self,
	     "mov %edi, %esi\n" GETPID "mov %eax, %edi\n" KNOWN_FLAGS "mov $62, %eax; syscall\n"
	     "pushf; pop %rax; ret");

SCENARIO(trap_flag, is_hidden_from_signal_frames_and_survives_sigreturn)
{
	on_signal(SIGUSR1, observe_frame, 0);
	OBSERVE(signal_self(SIGUSR1));
	OBSERVE(signal_self(SIGUSR1));
}

SCENARIO(trap_flag, raises_no_sigtrap_while_that_is_blocked_or_ignored)
{
	struct sigaction action;
	sigset_t set;

	/* A forced SIGTRAP would undo both of these. */
	signal(SIGTRAP, SIG_IGN);
	sigfillset(&set);
	sigprocmask(SIG_SETMASK, &set, NULL);
	OBSERVE(flags(0));
	sigpending(&set);
	OBSERVE(sigismember(&set, SIGTRAP));
	sigaction(SIGTRAP, NULL, &action);
	OBSERVE(action.sa_handler);
}

/* Makes system call @arg. The child's exit status is the trap flag, in R11 or in the flags. */
ASM_FUNCTION(spawn,
	     "mov %edi, %eax; mov $17, %edi; xor %esi, %esi; syscall\n"
	     "test %eax, %eax; jz 1f; ret\n"
	     "1: pushf; pop %rdi; or %r11, %rdi; shr $8, %edi; and $1, %edi\n"
	     "mov $60, %eax; syscall");

static int exit_with_trap_flag(void *unused)
{
	return !!(flags(0) & TRAP_FLAG);
}

SCENARIO(trap_flag, is_hidden_from_children)
{
	static char stack[KIB(16)];

	OBSERVE(wait_for(spawn(SYS_fork)));
	OBSERVE(wait_for(spawn(SYS_vfork)));
	OBSERVE(wait_for(spawn(SYS_clone)));
	OBSERVE(wait_for(clone(exit_with_trap_flag, stack + sizeof(stack), CLONE_VM, NULL)));
	OBSERVE(flags(0));
}

SCENARIO(trap_flag, is_hidden_from_a_program_that_a_child_executes)
{
	char *path = prog_path("clean_start");
	pid_t pid;

	REQUIRE(!posix_spawn(&pid, path, NULL, NULL, (char *[]) { path, NULL }, NULL));
	REQUIRE(wait_for(pid) == 0);
}

static long execute(void *path)
{
	return execl(path, path, NULL);
}

TEST_F(trap_flag, is_hidden_from_a_program_that_the_thread_executes)
{
	struct recorder rec;
	struct child child;

	child_start(&child, execute, prog_path("clean_start"));
	recorder_open(&rec, OPTIONS(), child.pid);
	event_enable(rec.fd);
	EXPECT_FALSE(record_call(&rec, &child));
	EXPECT_EQ(0, child_finish(&child));
	recorder_drain(&rec);
	EXPECT_TRUE(trace_has_ip(&rec.trace, CLEAN_START_ENTRY, CLEAN_START_ENTRY + 1));
	recorder_free(&rec);
}

static void observe_trap(int signal, siginfo_t *info, void *context)
{
	OBSERVE(info->si_code);
	OBSERVE(info->si_addr);
	OBSERVE(saved_regs(context)[REG_RIP]);
	OBSERVE(saved_regs(context)[REG_EFL] & TRAP_FLAG);
	OBSERVE(saved_regs(context)[REG_TRAPNO]);
}

ASM_FUNCTION(step_self,
	     SET_TRAP_FLAG
	     "mov $2, %ecx; 1: loop 1b\n"
	     "call 2f; jmp 3f; 2: ret\n"
	     "3: lea -8(%rsp), %rdi; mov $3, %ecx; rep stosb\n"
	     GETPID "nop\n" LOAD_SS "nop; pushf; pop %rax; and %r11, %rax; and $0x100, %eax\n"
	     CLEAR_TRAP_FLAG "nop; ret");

SCENARIO(trap_flag, set_with_popf_gives_the_program_its_own_traps)
{
	/* The handler of each trap starts cold. */
	may_step("cold", 2 * 2 * 24);
	may_step("flags", 2 * 2 * 21);
	may_step("instruction", 2 * 2);
	on_signal(SIGTRAP, observe_trap, 0);
	OBSERVE(step_self(0));
	OBSERVE(flags(0));
	OBSERVE(step_self(0));
}

static void step_five_times(int signal, siginfo_t *info, void *context)
{
	static int traps;

	observe_trap(signal, info, context);
	if (traps++ < 5)
		saved_regs(context)[REG_EFL] |= TRAP_FLAG;
	else
		saved_regs(context)[REG_EFL] &= ~TRAP_FLAG;
}

ASM_FUNCTION(trap_then_loop, "int3; mov $9, %ecx; 1: loop 1b; ret");

SCENARIO(trap_flag, set_with_sigreturn_gives_the_program_its_own_traps)
{
	may_step("cold", 2 * 6);
	may_step("flags", 2 * 5);
	may_step("instruction", 2);
	on_signal(SIGTRAP, step_five_times, 0);
	trap_then_loop(0);
	OBSERVE(flags(0));
}

/* INT3, its two-byte form, INT1, and INT3 in the shadow of MOV SS. */
ASM_FUNCTION(trap_instructions,
	     "int3; nop; .byte 0xcd, 3; nop; .byte 0xf1; nop\n" LOAD_SS "int3; nop; ret");

/* Old versions of QEMU lack INT1. */
static void skip_one_byte(int signal, siginfo_t *info, void *context)
{
	saved_regs(context)[REG_RIP]++;
}

SCENARIO(trap_flag, does_not_swallow_trap_instructions)
{
	may_step("cold", 2 * 4);
	may_step("instruction", 2 * 4);
	on_signal(SIGILL, skip_one_byte, 0);
	on_signal(SIGTRAP, observe_trap, 0);
	trap_instructions(0);
}

TEST_HARNESS_MAIN
