/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The code of program.h. Each instruction that runs while the event is enabled also goes into a
 * table of struct instruction. The table is cut into pieces that run straight through.
 */
#include <asm/unistd.h>
#include <cet.h>

#define EVENT_ENABLE	0x2400	/* PERF_EVENT_IOC_ENABLE */
#define EVENT_DISABLE	0x2401
#define SIGUSR1		10

/* The bits of enum softpt_event. */
#define PLAIN		0x001
#define LOAD		(PLAIN | 0x080)
#define STORE		(PLAIN | 0x100)
#define NOT_TAKEN	(PLAIN | 0x002 | 0x008)
#define TAKEN		(NOT_TAKEN | 0x004)
#define CALL		(STORE | 0x002 | 0x004 | 0x010)
#define INDIRECT_CALL	(CALL | 0x040)
#define RETURN		(LOAD | 0x002 | 0x004 | 0x020)

.macro list words:vararg
	.pushsection .data.rel.ro, "aw"
	.quad \words
	.popsection
.endm

.macro runs events, instruction:vararg
9:	\instruction
	list 9b, \events
.endm

/* Ends the last piece with an address of 0, and starts another. */
.macro piece name
	list 0, 0
	.pushsection .data.rel.ro, "aw"
	.globl program_\name
program_\name:
	.popsection
.endm

	.section .data.rel.ro, "aw"
	.balign 8

/* The two versions of the generated code. They have four bytes each. */
	.section .rodata
piece add_two
first:	runs (PLAIN),		add $2, %ebx
	runs (RETURN),		ret
piece add_one
second:	runs (PLAIN),		nop
	runs (PLAIN),		inc %ebx
	runs (RETURN),		ret

	.text
	.globl program_text, program_text_end, program_enter, program_handler, program_restorer
program_text:

/* u32 program_enter(int fd, u64 turns, u8 *page, pid_t pid, pid_t tid) */
program_enter:
	_CET_ENDBR
	push %rbx
	push %r12
	push %r13
	push %rdi
	mov %rsi, %r12
	mov %rdx, %r13
	mov %ecx, %r9d
	xor %ebx, %ebx
	mov $EVENT_ENABLE, %esi
	xor %edx, %edx
	mov $__NR_ioctl, %eax
	syscall
piece start
	runs (LOAD),		mov first(%rip), %eax
	runs (CALL),		call repeat
piece raise
	runs (PLAIN),		mov %r9d, %edi
	runs (PLAIN),		mov %r8d, %esi
	runs (PLAIN),		mov $SIGUSR1, %edx
	runs (PLAIN),		mov $__NR_tgkill, %eax
	runs (PLAIN),		syscall
piece restart
	runs (LOAD),		mov second(%rip), %eax
	runs (CALL),		call repeat
piece finish
	runs (LOAD),		pop %rdi
	runs (PLAIN),		mov $EVENT_DISABLE, %esi
	runs (PLAIN),		xor %edx, %edx
	runs (PLAIN),		mov $__NR_ioctl, %eax
	runs (PLAIN),		syscall
	mov %ebx, %eax
	pop %r13
	pop %r12
	pop %rbx
	ret

/* Makes EAX the generated code, and calls that and leaf in a loop. */
piece generate
repeat:	runs (STORE),		mov %eax, (%r13)
	runs (PLAIN),		mov %r12, %rcx
piece call_generated
1:	runs (INDIRECT_CALL),	call *%r13
piece call_leaf
	runs (CALL),		call leaf
	.subsection 1
leaf:	runs (RETURN),		ret
	.subsection 0
	runs (PLAIN),		dec %rcx
piece loop
2:	runs (TAKEN),		jnz 1b
piece leave
	list 2b, NOT_TAKEN
	runs (RETURN),		ret

piece handle
program_handler:
	runs (RETURN),		ret
program_restorer:
	runs (PLAIN),		mov $__NR_rt_sigreturn, %eax
	runs (PLAIN),		syscall
	list 0, 0

	.subsection 1
program_text_end:

	.section .note.GNU-stack, "", @progbits
