// SPDX-License-Identifier: GPL-2.0
// tags: default no-fsgsbase
/* Translated code has the GS base for itself, and the program has to see only its own. */
#include <asm/prctl.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/work.h"

ENGINE_FIXTURE(gs);

static __u64 words[4] = { 11, 22, 33, 44 };

static bool has_fsgsbase(void)
{
	return getauxval(AT_HWCAP2) & 2;
}

/* Without WRGSBASE, each system call is stepped. */
static void may_step_for_gs(void)
{
	may_step("instruction", has_fsgsbase() ? 20 : 400);
	may_step("cold", 20);
}

static void set_base(const void *base)
{
	MUST(syscall(SYS_arch_prctl, ARCH_SET_GS, base));
}

static __u64 get_base(void)
{
	__u64 base;

	MUST(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
	return base;
}

ASM_FUNCTION(load_word, "mov %gs:(,%rdi,8), %rax; ret");
ASM_FUNCTION(add_to_first_word, "add %rdi, %gs:0; ret");
ASM_FUNCTION(read_base, "rdgsbase %rax; ret");
ASM_FUNCTION(write_base, "wrgsbase %rdi; ret");

static void observe_in_handler(int signal, siginfo_t *info, void *context)
{
	OBSERVE(get_base());
	OBSERVE(load_word(0));
	set_base(words + 2);
}

static void use_gs(void)
{
	pid_t pid;

	OBSERVE(get_base());
	set_base(words);
	add_to_first_word(100);
	OBSERVE(words[0]);
	OBSERVE(load_word(1));
	OBSERVE(get_base());

	/* A signal frame has no GS base, so the handler's stays. */
	on_signal(SIGUSR1, observe_in_handler, 0);
	raise(SIGUSR1);
	OBSERVE(load_word(0));
	usleep(1000);
	OBSERVE(load_word(1));

	pid = MUST(fork());
	if (!pid)
		_exit(load_word(0));
	OBSERVE(wait_for(pid));

	if (has_fsgsbase()) {
		OBSERVE(read_base(0));
		write_base(ADDR(words + 1));
		OBSERVE(load_word(0));
		OBSERVE(get_base());
	}
}

TEST_F(gs, a_program_has_its_own_base_in_operands_system_calls_handlers_and_children)
{
	may_step_for_gs();
	EXPECT_TRUE(behaves_as_untraced(variant->engine, use_gs));
}

static volatile int *stage;

static void spin_with_a_base(void)
{
	set_base(words);
	*stage = 1;
	while (*stage == 1)
		;
	OBSERVE(load_word(0));
}

static void change_the_base(struct child *child)
{
	struct user_regs_struct regs;

	*stage = 0;
	child_go(child);
	WAIT_UNTIL(*stage == 1);
	MUST(ptrace(PTRACE_SEIZE, child->pid, NULL, NULL));
	MUST(ptrace(PTRACE_INTERRUPT, child->pid, NULL, NULL));
	wait_for_stop(child->pid);
	MUST(ptrace(PTRACE_GETREGS, child->pid, NULL, &regs));
	OBSERVE(regs.gs_base);
	regs.gs_base = ADDR(words + 3);
	MUST(ptrace(PTRACE_SETREGS, child->pid, NULL, &regs));
	*stage = 2;
	MUST(ptrace(PTRACE_DETACH, child->pid, NULL, NULL));
}

TEST_F(gs, a_debugger_reads_and_sets_the_programs_base)
{
	may_step_for_gs();
	stage = shared_memory(sizeof(*stage));
	EXPECT_TRUE(looks_as_untraced(variant->engine, spin_with_a_base, change_the_base));
}

TEST_HARNESS_MAIN
