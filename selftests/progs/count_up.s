/* SPDX-License-Identifier: GPL-2.0 */
/* A library whose one function returns COUNT, after as many branches. */
	.globl count_up
	.type count_up, @function
count_up:
	xor	%eax, %eax
	.rept COUNT
	inc	%eax
	jz	. + 2
	.endr
	ret
	.org 64, 0xcc

	.section .note.GNU-stack, "", @progbits
