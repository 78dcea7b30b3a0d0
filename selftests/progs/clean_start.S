/* SPDX-License-Identifier: GPL-2.0 */
/* Exits with 0 if it starts with the flags and registers that exec gives. */
	.globl _start
_start:
	pushf
	.irp reg, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
	or	%\reg, %rdi
	.endr
	pop	%rax
	xor	$0x202, %rax
	or	%rax, %rdi
	setnz	%dil
	mov	$60, %eax		/* exit */
	syscall
