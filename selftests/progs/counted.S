/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program whose counts can be read off its source: two instructions, 1000
 * turns of ten, and three to exit. It builds for 64 and for 32 bits.
 */
#include <asm/unistd.h>

#ifdef __x86_64__
#define WRITER	%rsi
#define STATUS	%edi
#define SYSCALL	syscall
#else
#define WRITER	%esi
#define STATUS	%ebx
#define SYSCALL	int $0x80
#endif

.macro end name, kind
	.type \name, \kind
	.size \name, . - \name
.endm

	.text
	.globl _start
_start:	mov $1000, %ebp
	mov $writer, %esi
1:	call reader
	call *WRITER
	dec %ebp
	jnz 1b
	xor STATUS, STATUS
	mov $__NR_exit, %eax
	SYSCALL
	end _start, @function

reader:	mov source, %eax
	ret
	end reader, @function

writer:	mov %eax, sink
	nop
	nop
	ret
	end writer, @function

	.data
source:	.long 1
	end source, @object
sink:	.long 0
	end sink, @object

	.section .note.GNU-stack, "", @progbits
