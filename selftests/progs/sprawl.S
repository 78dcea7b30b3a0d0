/* SPDX-License-Identifier: GPL-2.0 */
/* Runs twice through more blocks than a code cache of 1 MiB can hold. */
#include <asm/unistd.h>

	.globl _start
_start:
	mov	$2, %ebx
again:
	.rept	30000
	inc	%eax
	jz	1f
1:
	.endr
	dec	%ebx
	jnz	again
	xor	%edi, %edi
	mov	$__NR_exit_group, %eax
	syscall

	.section .note.GNU-stack, "", @progbits
