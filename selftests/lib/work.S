/* SPDX-License-Identifier: GPL-2.0 */
#include <asm/unistd.h>

#include "asm.inc"
#include "work.h"

.macro system_call number
	mov $\number, %eax
	syscall
.endm

/* Closes a loop that began at \top, with the turns left in %r9. */
.macro next_turn top
	dec %r9
	jnz \top
.endm

/* Runs an instruction and enters it in work_accesses. */
.macro access load, store, insn:vararg
.Laccess\@:
	\insn
	.pushsection .data.rel.ro, "aw"
	.quad .Laccess\@
	.long \load, \store
	.popsection
.endm

FUNCTION work_loop
	dec %rdi
	jnz work_loop
	ret

FUNCTION work_straight
	.fill WORK_STRAIGHT_TURN - 2, 1, 0x90
	dec %rdi
	jnz work_straight
	ret

FUNCTION work_indirect
	lea 1f(%rip), %rax
LABEL work_indirect_jump
	jmp *%rax
1:	dec %rdi
	jnz work_indirect_jump
	ret

FUNCTION work_branch_to_next
	xor %ecx, %ecx
	jz 1f
1:	jnz 1f
1:	jrcxz 1f
1:	ret

FUNCTION work_spawn
	xor %esi, %esi
	system_call __NR_clone
	mov %rax, %r8
	mov $WORK_SPAWN_TURNS, %r9d
1:	system_call __NR_sched_yield
	next_turn 1b
	test %r8, %r8
	jz 2f
	mov %r8, %rdi
	xor %edx, %edx
	xor %r10d, %r10d
	system_call __NR_wait4
	ret
2:	xor %edi, %edi
	system_call __NR_exit

FUNCTION work_store
	movb $1, (%rdi)
	ret

FUNCTION work_unprotect
	mov 16(%rsi), %rdi		/* si_addr */
	mov $1, %esi
	mov $3, %edx			/* PROT_READ | PROT_WRITE */
	system_call __NR_mprotect
	ret

leaf:	ret
leaf_with_argument:
	ret $8
leaf_with_prefix:
	rep ret

FUNCTION work_branches
	mov %rdi, %r9
0:	test $1, %r9b
	jz 1f
	nop
1:	test $2, %r9b
	{disp32} jnz 1f
	nop
1:	mov $3, %ecx
1:	loop 1b
	jrcxz 1f
	nop
1:	mov $4, %ecx
1:	cmp $2, %ecx
	loopne 1b
	jecxz 1f
	jmp 1f
	nop
1:	call leaf
	call leaf_with_prefix
	push %rax
	call leaf_with_argument
	call 1f
1:	pop %rax
	lea leaf(%rip), %rax
	call *%rax
	mov %rax, work_arena(%rip)
	call *work_arena(%rip)
	lea 1f(%rip), %rax
	notrack jmp *%rax
	nop
1:	lea 1f(%rip), %rax
	mov %rax, -8(%rsp)
	jmp *-8(%rsp)
	nop
1:	next_turn 0b
	ret

far_leaf:
	lretq

FUNCTION work_far_branches
	mov %rdi, %r9
	mov %cs, %edx
	mov %ss, %esi
0:	push %rdx
	call far_leaf
	mov %rsp, %rcx
	push %rsi
	push %rcx
	push $0x202			/* RFLAGS, not from PUSHF: a stepper's flag would be in it */
	push %rdx
	lea 1f(%rip), %rax
	push %rax
	iretq
1:	next_turn 0b
	ret

/* The count is 0 on the last turn. */
FUNCTION work_strings
	mov %rdi, %r9
0:	lea -1(%r9), %edx
	and $3, %edx
	xor %eax, %eax
	.irp insn, "rep stosb", "rep movsq", "repe cmpsb", "repne scasb", "rep lodsb", movsb
	lea work_arena(%rip), %rsi
	lea work_arena + 256(%rip), %rdi
	mov %edx, %ecx
	\insn
	.endr
	next_turn 0b
	ret

FUNCTION work_kernel_entries
	mov %rdi, %r9
0:	system_call __NR_getppid
	system_call __NR_sched_yield
	lea work_arena(%rip), %rdi
	mov $WORK_ARENA_BYTES, %esi
	mov $4, %edx			/* MADV_DONTNEED, so that the store faults */
	system_call __NR_madvise
	incl work_arena(%rip)
	rdtsc
	next_turn 0b
	ret

	.section .data.rel.ro, "aw"
	.balign 8
	.globl work_accesses
work_accesses:

FUNCTION work_memory
	push %rbp
	mov %rdi, %r9
	mov %rsp, %r10
0:	lea work_arena(%rip), %r8
	mov $3, %edx
	access    0,   -1, mov (%r8), %eax
	access   -1,    8, mov %rax, 8(%r8)
	access   40,   -1, add 16(%r8, %rdx, 8), %eax
	access   48,   48, add %eax, 48(%r8)
	access   56,   56, lock xadd %eax, 56(%r8)
	access   64,   64, xchg %eax, 64(%r8)
	access   72,   72, lock cmpxchg %edx, 72(%r8)
	access   80,   -1, cmpl $7, 80(%r8)
	access   88,   -1, cmovo 88(%r8), %eax
	access   -1,   96, sete 96(%r8)
	access  104,   -1, mov work_arena + 104(%rip), %eax
	access   -1,  112, movl $1, work_arena + 112(%rip)
	access  128,   -1, movups 128(%r8), %xmm0
	access   -1,  144, movups %xmm0, 144(%r8)
	access  160,   -1, fildl 160(%r8)
	access   -1,  168, fistpl 168(%r8)
	access   -1,   -1, lea 176(%r8), %rax
	access   -1,   -1, nopl 176(%r8)
	access   -1,   -1, prefetcht0 176(%r8)
	mov %r8, %rax
	sub %fs:0, %rax
	access  184,   -1, mov %fs:184(%rax), %eax
	lea 192(%r8), %rsi
	lea 256(%r8), %rdi
	mov %edx, %ecx
	access  192,  256, rep movsb
	access   -1,  259, stosb
	lea 4096(%r8), %rsp
	access   -1, 4088, push %rax
	access  200, 4080, push 200(%r8)
	access 4080,  208, pop 208(%r8)
	access   -1, 4080, call 1f
	mov %rsp, %rbp
	access 4088,   -1, leave
	mov %r10, %rsp
	next_turn 0b
	pop %rbp
	ret
1:	access 4080,   -1, ret

	.section .data.rel.ro
	.quad 0, 0

	.bss
	.balign 4096
	.globl work_arena
work_arena:
	.skip WORK_ARENA_BYTES
