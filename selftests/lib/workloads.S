/* SPDX-License-Identifier: GPL-2.0 */
#include <asm/unistd.h>

#include "asm.inc"

FUNCTION turns
	mov	%rdi, %rax
	lea	turn(%rip), %rsi
1:	call	*%rsi
	dec	%rdi
	jnz	1b
	ret
END turns

FUNCTION turn
	ret
END turn

FUNCTION spin
	xor	%eax, %eax
1:	fld1			/* slow, to keep the trace short */
	fsin
	fstp	%st(0)
	call	turn
	inc	%rax
LABEL spin_store
	mov	%rax, 8(%rdi)
	cmpq	$0, (%rdi)
	je	1b
	ret
END spin

FUNCTION one_syscall
	mov	$__NR_getppid, %eax
	syscall
LABEL after_syscall
	ret
END one_syscall

	.balign	16
FUNCTION marks
	.rept	16
	nop
	ret
	.balign	16, 0xcc
	.endr
END marks
