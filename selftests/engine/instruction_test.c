// SPDX-License-Identifier: GPL-2.0
/* Instructions that are easy to get wrong when code is moved or stepped. */
#include "lib/jit.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

ENGINE_FIXTURE(instruction);

#define COUNT_TURNS(closing) "mov %rdi, %rcx; xor %eax, %eax; 1: inc %eax\n" closing "\n2: ret"

ASM_FUNCTION(loop, COUNT_TURNS("loop 1b"));
ASM_FUNCTION(loop32, COUNT_TURNS("addr32 loop 1b"));
ASM_FUNCTION(loope, COUNT_TURNS("test $4, %al; loope 1b"));
ASM_FUNCTION(loopne, COUNT_TURNS("cmp $5, %al; loopne 1b"));
ASM_FUNCTION(jrcxz, COUNT_TURNS("dec %rcx; jrcxz 2f; jmp 1b"));
ASM_FUNCTION(jecxz, COUNT_TURNS("dec %rcx; jecxz 2f; jmp 1b"));

SCENARIO(instruction, counted_loops_make_the_right_number_of_turns)
{
	REQUIRE(loop(7) == 7);
	REQUIRE(loop32(1L << 32 | 7) == 7);
	REQUIRE(loope(3) == 3 && loope(7) == 4);
	REQUIRE(loopne(3) == 3 && loopne(7) == 5);
	REQUIRE(jrcxz(7) == 7);
	REQUIRE(jecxz(1L << 32 | 7) == 7);
}

ASM_FUNCTION(subtract_arguments, "mov 8(%rsp), %rax; sub 16(%rsp), %rax; ret");
static void *target __attribute__((used)) = subtract_arguments;
ASM_FUNCTION(call_through_memory, "push $3; push $10; call *target(%rip); add $16, %rsp; ret");
ASM_FUNCTION(jump_through_memory,
	     "push $4; push $10; call 1f; add $16, %rsp; ret; 1: jmp *target(%rip)");
/* The same ModRM bytes, which here name the absolute address JIT_DATA. */
ASM_FUNCTION(call_through_memory32,
	     ".code32\n0: movl $0x20000000 + 1f - 0b, 0x20002000\n"
	     "movl $0x20000000 + 2f - 0b, 0x20002004\n"
	     "push $5; push $10; call *0x20002000; add $8, %esp; lret\n"
	     "1: jmp *0x20002004\n"
	     "2: mov 4(%esp), %eax; sub 8(%esp), %eax; ret\n.code64");

SCENARIO(instruction, branches_through_memory_keep_stack_arguments)
{
	/* In both traced runs, a far call and 11 instructions of 32-bit code. */
	may_step("instruction", 2);
	may_step("compat", 2 * 11);
	for (int i = 0; i < 2; i++) {
		REQUIRE(call_through_memory(0) == 7);
		REQUIRE(jump_through_memory(0) == 6);
	}
	REQUIRE(jit_call32(call_through_memory32, call_through_memory32_end) == 5);
}

static __u8 bytes[16] __attribute__((used));
ASM_FUNCTION(store_immediates,
	     "movb $1, bytes + 4(%rip); movw $0x302, bytes + 5(%rip)\n"
	     "movl $0x7060504, bytes + 7(%rip); imul $1, bytes + 4(%rip), %rax; ret");

SCENARIO(instruction, rip_relative_address_counts_from_after_the_immediate)
{
	REQUIRE(store_immediates(0) == 0x07060504030201);
}

/* Returns 0 if all of the red zone outlives branches, a system call and a page fault. */
ASM_FUNCTION(use_red_zone,
	     "mov $-16, %rcx; 1: mov %rcx, (%rsp,%rcx,8); inc %rcx; jnz 1b\n"
	     "lea 2f(%rip), %rax; jmp *%rax\n"
	     "2: mov $39, %eax; syscall; incb (%rdi); incb bytes(%rip)\n"
	     "mov $-16, %rax; 3: cmp %rax, (%rsp,%rax,8); jne 4f; inc %rax; jnz 3b\n"
	     "4: ret");

SCENARIO(instruction, red_zone_is_left_alone)
{
	jit_map(JIT_SIZE, PROT_RW);
	for (size_t offset = 0; offset < JIT_SIZE; offset += PAGE_BYTES)
		REQUIRE(use_red_zone(ADDR(JIT_AREA + offset)) == 0);
}

#define SOME_BRANCHES \
	"mov $39, %eax; syscall; mov $50, %ecx; 1: call 2f; loop 1b; jmp 3f; 2: ret; 3:\n"
#define XMM_NUMBERS	"0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ZMM_NUMBERS	XMM_NUMBERS ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define LOAD(op, reg, numbers, at) \
	".irp n," numbers "\n" op " " at " + \\n * 64(%rdi), %" reg "\\n\n.endr\n"
#define STORE(op, reg, numbers, at) \
	".irp n," numbers "\n" op " %" reg "\\n, 4096 + " at " + \\n * 64(%rdi)\n.endr\n"

/* Each carries the page at @arg to the next one, in registers. */
ASM_FUNCTION(carry_in_xmm,
	     LOAD("movdqu", "xmm", XMM_NUMBERS, "0") SOME_BRANCHES
	     STORE("movdqu", "xmm", XMM_NUMBERS, "0") "ret");
ASM_FUNCTION(carry_in_ymm,
	     LOAD("vmovdqu", "ymm", XMM_NUMBERS, "0") SOME_BRANCHES
	     STORE("vmovdqu", "ymm", XMM_NUMBERS, "0") "vzeroupper; ret");
ASM_FUNCTION(carry_in_zmm,
	     LOAD("vmovdqu64", "zmm", ZMM_NUMBERS, "0")
	     LOAD("kmovw", "k", "0,1,2,3,4,5,6,7", "2048") SOME_BRANCHES
	     STORE("vmovdqu64", "zmm", ZMM_NUMBERS, "0")
	     STORE("kmovw", "k", "0,1,2,3,4,5,6,7", "2048") "vzeroupper; ret");

static __u64 pages[2][PAGE_BYTES / 8];

static void observe_second_page(void)
{
	__u64 sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(pages[1]); i++)
		sum = sum * 31 + pages[1][i];
	OBSERVE(sum);
}

SCENARIO(instruction, vector_and_mask_registers_are_left_alone)
{
	for (size_t i = 0; i < ARRAY_SIZE(pages[0]); i++)
		pages[0][i] = i * 0x9e3779b97f4a7c15;
	if (__builtin_cpu_supports("avx512f"))
		carry_in_zmm(ADDR(pages));
	else if (__builtin_cpu_supports("avx2"))
		carry_in_ymm(ADDR(pages));
	else
		carry_in_xmm(ADDR(pages));
	observe_second_page();

	/* glibc picks its widest memmove, which has a path for each class of size. */
	for (size_t size = 1; size < PAGE_BYTES; size = size * 2 + 1)
		memmove((__u8 *)pages[1] + size % 7, (__u8 *)pages[1] - size / 2, size - size % 7);
	observe_second_page();
}

ASM_FUNCTION(read_time_stamp, "rdtsc; shl $32, %rdx; or %rdx, %rax; ret");
ASM_FUNCTION(read_segments,
	     "mov %fs:0, %rax; mov %gs, %ecx; add %rcx, %rax; mov %cs, %ecx; add %rcx, %rax; ret");

SCENARIO(instruction, segments_and_the_time_stamp_are_the_threads_own)
{
	__u64 before = read_time_stamp(0);

	OBSERVE(read_segments(0));
	REQUIRE((__u64)read_time_stamp(0) > before);
}

TEST_HARNESS_MAIN
