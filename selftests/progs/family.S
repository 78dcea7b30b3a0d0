/* SPDX-License-Identifier: GPL-2.0 */
/* Runs enough code to be worth a copy, then again beside two children, and then in two more. */
#include <sys/syscall.h>

#define LINKS	6000
#define SIGKILL	9

	.globl _start
_start:
	call	chain
	call	have_child
	call	have_child
	call	chain
	call	reap
	call	have_child
	call	have_child
	call	reap
	xor	%edi, %edi
finish:
	mov	$SYS_exit, %eax
	syscall

have_child:
	mov	$SYS_fork, %eax
	syscall
	test	%eax, %eax
	jnz	1f
	call	chain
	xor	%edi, %edi
	jmp	finish
1:	ret

/* Waits for all children. The OOM killer may have taken one. */
reap:
	push	$0
	mov	$SYS_wait4, %eax
	mov	$-1, %rdi
	mov	%rsp, %rsi
	xor	%edx, %edx
	xor	%r10d, %r10d
	syscall
	pop	%rdx
	test	%rax, %rax
	js	1f
	test	%edx, %edx
	jz	reap
	cmp	$SIGKILL, %edx
	je	reap
	ud2
1:	ret

chain:
	xor	%eax, %eax
	.rept LINKS
	inc	%eax
	jz	. + 2
	.endr
	cmp	$LINKS, %eax
	jne	1f
	ret
1:	ud2

	.section .note.GNU-stack, "", @progbits
