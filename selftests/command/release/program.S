/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The source of program.gz, which the recording beside it ran. It needs no libc and no vDSO.
 * The recording fits only those bytes, so this is never built again.
 */
#include <asm/unistd.h>

.macro function name
	.type \name, @function
\name:
.endm

.macro end name
	.size \name, . - \name
.endm

	.text
	.globl _start
function _start
	mov $__NR_fork, %eax
	syscall
	test %eax, %eax
	jnz 1f
	call child
	jmp 2f
1:	mov $8, %edi
	call fib
	call reap
2:	mov $__NR_exit, %eax
	xor %edi, %edi
	syscall
end _start

function fib
	cmp $2, %edi
	jb 1f
	dec %edi
	push %rdi
	call fib
	pop %rdi
	dec %edi
	call fib
1:	ret
end fib

function child
	mov $20, %ebx
	mov $leaf, %ebp
1:	call *%rbp
	dec %ebx
	jnz 1b
	call nap
	ret
end child

function leaf
	ret
end leaf

/* Few instructions, and most of the time. */
function nap
	push $20000000
	push $0
	mov $__NR_nanosleep, %eax
	mov %rsp, %rdi
	xor %esi, %esi
	syscall
	add $16, %rsp
	ret
end nap

function reap
	mov $__NR_wait4, %eax
	mov $-1, %edi
	xor %esi, %esi
	xor %edx, %edx
	xor %r10d, %r10d
	syscall
	ret
end reap

	.section .note.GNU-stack, "", @progbits
