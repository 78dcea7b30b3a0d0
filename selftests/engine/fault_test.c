// SPDX-License-Identifier: GPL-2.0
// tags: long pti quick-pti
/* A fault reports the same addresses and registers traced as untraced. */
#include "lib/jit.h"
#include "lib/registers.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

ENGINE_FIXTURE(fault);

static __u64 resume_rsp __attribute__((used));
static __u64 zero __attribute__((used));
static __u64 low_page __attribute__((used)) = 0x1000;
static __u64 wild __attribute__((used)) = 0x4141414141414141;
static const char *jit_area __attribute__((used)) = (char *)JIT_AREA;
static char guarded[PAGE_BYTES] __attribute__((aligned(PAGE_BYTES), used));

/* Where the handler sends the thread. */
ASM_FUNCTION(resume, "mov resume_rsp(%rip), %rsp\n" RESTORE_REGISTERS "ret");

static void observe_fault(int signal, siginfo_t *info, void *context)
{
	greg_t *regs = saved_regs(context);

	OBSERVE(signal);
	OBSERVE(info->si_code);
	OBSERVE(info->si_addr);
	for (int reg = 0; reg <= REG_TRAPNO; reg++)
		OBSERVE(regs[reg]);
	if (regs[REG_TRAPNO] == 14)
		OBSERVE(regs[REG_CR2]);
	regs[REG_RIP] = ADDR(resume);
	/* Mask the x87 exceptions again. */
	((ucontext_t *)context)->uc_mcontext.fpregs->cwd = 0x37f;
	((ucontext_t *)context)->uc_mcontext.fpregs->swd = 0;
}

/* More than once, as the first run of a piece of code differs from the later ones. */
static void provoke(long (*code)(long))
{
	static const int signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE };

	/* Three faults in each traced run: a bad branch, its target, and the handler's start. */
	may_step("instruction", 2 * 3);
	may_step("unreadable", 2 * 3);
	may_step("cold", 2 * 3);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		on_signal(signals[i], observe_fault, 0);
	MUST(mprotect(guarded, sizeof(guarded), PROT_NONE));
	for (int i = 0; i < 3; i++)
		REQUIRE(code(0) != 0);
}

#define FAULTY_FUNCTION(name, text)							\
	ASM_FUNCTION(name, SAVE_REGISTERS "mov %rsp, resume_rsp(%rip)\n" FILL_REGISTERS	\
		     "cmp %rcx, %rax\n" text "\nxor %eax, %eax; jmp resume")

#define FAULT(name, text)								\
	static void name(void);								\
	FAULTY_FUNCTION(name##_code, text);						\
	SCENARIO(fault, name)								\
	{										\
		provoke(name##_code);							\
	}

FAULT(load, "mov (%r11), %rax")
FAULT(rip_relative_load, "add guarded(%rip), %r11")
FAULT(rip_relative_store_of_an_immediate, "movl $1, guarded + 8(%rip)")
FAULT(string_load_part_way, "lea guarded - 3(%rip), %rsi; rep lodsb")
FAULT(invalid_opcode, "ud2")
FAULT(opcode_invalid_in_64_bit_mode, ".byte 0x06")
FAULT(instruction_too_long, ".fill 15, 1, 0x66; nop")
FAULT(privileged_instruction, "hlt")
FAULT(forbidden_interrupt, "int $0x21")
FAULT(division_by_zero, "divq zero(%rip)")
FAULT(x87_exception, "push $0x37b; fldcw (%rsp); fld1; fdivl zero(%rip); fwait")
FAULT(jump_through_a_bad_pointer, "jmp *guarded(%rip)")
FAULT(call_through_a_bad_pointer, "call *8(%r11)")
FAULT(jump_to_an_unmapped_page, "jmp *low_page(%rip)")
FAULT(call_of_data, "call zero")
FAULT(return_to_an_unmapped_page, "push low_page(%rip); ret")
FAULT(return_to_a_wild_address, "push wild(%rip); ret $8")
FAULT(call_of_a_wild_address, "call *wild(%rip)")
FAULT(smashed_return_address, "call 1f; ud2; 1: pop %rax; push wild(%rip); ret")
FAULT(call_with_a_bad_stack, "lea guarded + 64(%rip), %rsp; call resume")
FAULT(indirect_call_with_a_bad_stack, "lea guarded + 64(%rip), %rsp; call *%r11")
FAULT(return_with_a_bad_stack, "lea guarded(%rip), %rsp; ret $8")
FAULT(pushf_with_a_bad_stack, "lea guarded + 64(%rip), %rsp; pushf")
FAULT(popf_with_a_bad_stack, "lea guarded(%rip), %rsp; popf")

FAULTY_FUNCTION(jump_to_end_of_page, "mov jit_area(%rip), %r8; lea 0xffc(%r8), %r8; jmp *%r8");

SCENARIO(fault, instruction_that_runs_into_a_missing_page)
{
	jit_map(PAGE_BYTES, PROT_RW);
	/* Two NOPs, and the start of a MOV with an immediate. */
	memcpy(JIT_AREA + PAGE_BYTES - 4, "\x90\x90\xb8\x01", 4);
	MUST(mprotect(JIT_AREA, PAGE_BYTES, PROT_RX));
	provoke(jump_to_end_of_page);
}

SCENARIO(fault, code_beyond_the_end_of_its_file)
{
	int file = MUST(memfd_create("empty", 0));

	REQUIRE(mmap(JIT_AREA, PAGE_BYTES, PROT_RX, MAP_PRIVATE | MAP_FIXED, file, 0) == JIT_AREA);
	provoke(jump_to_end_of_page);
}

static void repair(int signal, siginfo_t *info, void *context)
{
	OBSERVE(saved_regs(context)[REG_RIP]);
	OBSERVE(saved_regs(context)[REG_RCX]);
	MUST(mprotect(guarded, sizeof(guarded), PROT_RW));
}

ASM_FUNCTION(increment_guarded,
	     SAVE_REGISTERS FILL_REGISTERS "stc; adcq $1, guarded(%rip)\n" CHECK_REGISTERS("1f")
	     "mov guarded(%rip), %rax; 1:" RESTORE_REGISTERS "ret");

SCENARIO(fault, instruction_is_retried_once_the_handler_has_fixed_it)
{
	/* A handler starts cold. */
	may_step("cold", 2 * 3);
	on_signal(SIGSEGV, repair, 0);
	for (int i = 1; i <= 3; i++) {
		MUST(mprotect(guarded, sizeof(guarded), PROT_NONE));
		REQUIRE(increment_guarded(0) == 2 * i);
	}
}

TEST_HARNESS_MAIN
