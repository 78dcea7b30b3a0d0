/* SPDX-License-Identifier: GPL-2.0 */
/* Every kind of branch. Each function returns a value that depends on the way that it went. */
#include <asm/unistd.h>

#include "asm.inc"

#define USER_CS		0x33
#define USER_DS		0x2b

/* Tries all 16 conditions after each of six comparisons, which set and clear every flag. */
.macro all_conditions size
	xor	%eax, %eax
	.irp	left, 0, 1, 2, 4, -1, 0x80000000
	mov	$\left, %edx
	cmp	$1, %edx
	.irp	cc, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g
	\size j\cc 1f
	lea	1(%rax, %rax, 2), %rax
1:
	.endr
	.endr
	ret
.endm

FUNCTION short_jcc
	all_conditions {disp8}
END short_jcc

FUNCTION near_jcc
	all_conditions {disp32}
END near_jcc

/* Taken, not taken, not taken, taken, taken, not taken. */
FUNCTION jcc_to_next
	xor	%eax, %eax
	jz	1f
1:	jnz	1f
1:	{disp32} jc 1f
1:	mov	$2, %ecx
	{disp32} jnc 1f
1:	loop	1f
1:	jrcxz	1f
1:	ret
END jcc_to_next

FUNCTION loops
	xor	%eax, %eax
	mov	$5, %ecx
1:	inc	%eax
	loop	1b
	mov	$3, %ecx
1:	loop	1b
	mov	$9, %ecx
1:	inc	%eax
	cmp	$8, %eax
	loopne	1b
1:	inc	%eax
	test	$4, %eax
	loope	1b
	movabs	$0x100000002, %rcx
1:	inc	%eax
	loopl	1b
	ret
END loops

FUNCTION jrcxz_and_jecxz
	xor	%eax, %eax
	.irp	count, 0, 1, 0x100000000
	movabs	$\count, %rcx
	jrcxz	1f
	inc	%eax
1:	jecxz	1f
	add	$16, %eax
1:
	.endr
	ret
END jrcxz_and_jecxz

FUNCTION direct_jumps
	xor	%eax, %eax
	jmp	2f
1:	inc	%eax
	{disp32} jmp 3f
2:	inc	%eax
	jmp	1b
3:	jmp	4f
4:	ret
END direct_jumps

add_one:
	inc	%eax
	ret

FUNCTION indirect_jumps
	xor	%eax, %eax
	lea	1f(%rip), %r11
	jmp	*%r11
	ud2
1:	lea	1f(%rip), %rdx
	mov	%rdx, -8(%rsp)
	jmp	*-8(%rsp)
	ud2
1:	lea	1f(%rip), %rdx
	mov	%rdx, -8(%rsp)
	mov	$2, %r9d
	jmp	*-24(%rsp, %r9, 8)
	ud2
1:	jmp	*add_one_pointer(%rip)
END indirect_jumps

FUNCTION calls
	xor	%eax, %eax
	call	add_one
	lea	add_one(%rip), %r10
	call	*%r10
	push	%r10
	call	*(%rsp)
	pop	%r10
	call	*add_one_pointer(%rip)
	ret
END calls

/* A decoder does not expect a return from such a call. */
FUNCTION call_to_next
	call	1f
1:	pop	%rax
	call	add_one
	ret
END call_to_next

FUNCTION ret_n
	push	$3
	push	$4
	call	1f
	ret
1:	mov	8(%rsp), %rax
	add	16(%rsp), %rax
	ret	$16
END ret_n

/* Deeper than a decoder's return stack. */
FUNCTION deep_recursion
	xor	%eax, %eax
1:	inc	%eax
	cmp	$150, %eax
	je	2f
	call	1b
2:	ret
END deep_recursion

FUNCTION unpaired_returns
	xor	%eax, %eax
	lea	1f(%rip), %rdx
	push	%rdx
	ret
1:	call	2f
	ud2
	call	3f
	inc	%eax
	ret
2:	addq	$2, (%rsp)
	ret
3:	call	4f
	ud2
4:	pop	%rdx
	ret
END unpaired_returns

/* Newer assemblers know the bnd prefix only if asked. */
	.arch	.mpx
FUNCTION prefixed_branches
	xor	%eax, %eax
	jz,pt	1f
	ud2
1:	jnz,pn	1b
	bnd jz	1f
	ud2
1:	bnd jmp	1f
	ud2
1:	bnd call 2f
	.byte	0x67			/* a linker pads a relaxed call with this */
	call	3f
	.byte	0x66, 0x66, 0x48	/* the padding of a call to __tls_get_addr */
	call	add_one
	lea	add_one(%rip), %rdx
	notrack call *%rdx
	bnd call *%rdx
	rex.W notrack jmp *%rdx
2:	endbr64
	bnd ret
3:	rep ret
END prefixed_branches

FUNCTION far_returns
	lea	1f(%rip), %rdx
	push	$USER_CS
	push	%rdx
	lretq
1:	lea	1f(%rip), %rdx
	push	$0
	push	$USER_CS
	push	%rdx
	lretq	$8
1:	lea	1f(%rip), %rdx
	mov	%rsp, %rax
	push	$USER_DS
	push	%rax
	push	$0x202
	push	$USER_CS
	push	%rdx
	iretq
1:	sub	%rsp, %rax
	ret
END far_returns

/*
 * Runs from a copy below 4 GiB, with the top of a low stack in %rdi: only far
 * pointers of 16:32 bits mean the same on every vendor's CPU. Makes a far jump,
 * then a far call with the code segment %esi, which returns 5 if that is 32-bit.
 */
FUNCTION low_far_call
	mov	%rsp, -8(%rdi)
	lea	-16(%rdi), %rsp
	lea	1f(%rip), %eax
	mov	%eax, (%rsp)
	movl	$USER_CS, 4(%rsp)
	ljmp	*(%rsp)
1:	lea	2f(%rip), %eax
	mov	%eax, (%rsp)
	mov	%esi, 4(%rsp)
	lcall	*(%rsp)
	mov	8(%rsp), %rsp
	mov	%eax, %eax
	ret
2:	xor	%eax, %eax
	mov	$5, %ecx
	/* In 32-bit code 0x40 is an instruction, INC; in 64-bit code it is a prefix. */
3:	.byte	0x40
	nop
	call	4f
	loop	3b
	lretl
4:	ret
END low_far_call

FUNCTION system_calls
	mov	$__NR_getppid, %eax
	syscall
	mov	$-1, %eax
	syscall
	syscall
	ret
END system_calls

FUNCTION int_0x80
	mov	$64, %eax		/* getppid, in the 32-bit table */
	int	$0x80
	ret
END int_0x80

FUNCTION rep_strings
	sub	$128, %rsp
	.irp	count, 64, 1, 0
	mov	$'a', %eax
	mov	%rsp, %rdi
	mov	$\count, %ecx
	rep stosb
	.endr
	mov	%rsp, %rsi
	lea	64(%rsp), %rdi
	mov	$8, %ecx
	rep movsq
	movb	$'b', 70(%rsp)
	mov	%rsp, %rsi
	lea	64(%rsp), %rdi
	mov	$64, %ecx
	repe cmpsb
	mov	$'b', %eax
	lea	100(%rsp), %rdi
	std
	repne scasb
	cld
	mov	%rcx, %rax
	add	$128, %rsp
	ret
END rep_strings

	.data
	.balign	8
add_one_pointer:
	.quad	add_one
