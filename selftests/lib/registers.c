// SPDX-License-Identifier: GPL-2.0
#include "registers.h"
#include "scenario.h"

ASM_LABEL(spin_loop);
ASM_LABEL(spin_loop_end);

/* The loop has no register to spare, so it reaches its arguments through RAX, briefly. */
asm(".pushsection .text\n"
	".globl spin_checking_registers\n"
	"spin_checking_registers:\n"
	SAVE_REGISTERS "push %rdi; push %rsi; lea 3f(%rip), %rax; push %rax\n"
	FILL_REGISTERS
	"spin_loop:\n"
	"	call 3f; call *(%rsp)\n"
	"	mov 8(%rsp), %rax; incq (%rax)\n"
	"	mov 16(%rsp), %rax; cmpl $0, (%rax); mov $0x1100, %eax; jne 1f\n"
	CHECK_REGISTERS("2f")
	"	jmp spin_loop\n"
	"3:	nopl spin_loop(%rip); cmpb $0, spin_loop(%rip); ret\n"
	"spin_loop_end:\n"
	"1:	xor %eax, %eax; jmp 4f\n"
	"2:	mov $1, %eax\n"
	"4:	add $24, %rsp\n" RESTORE_REGISTERS "ret\n"
	".popsection");

bool regs_are_of_spin(const struct user_regs_struct *r)
{
	const __u64 values[] = {
		r->rcx, r->rdx, r->rbx, r->rbp, r->rsi, r->rdi, r->r8, r->r9, r->r10, r->r11,
		r->r12, r->r13, r->r14, r->r15,
	};

	for (size_t i = 0; i < sizeof(values) / sizeof(*values); i++) {
		if (values[i] != 0x1100 * (i + 2))
			return false;
	}
	return r->rip >= ADDR(spin_loop) && r->rip < ADDR(spin_loop_end) &&
	       !(r->eflags & TRAP_FLAG);
}
