// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "jit.h"
#include "scenario.h"

#define USER32_CS 0x23

void jit_map(size_t size, int prot)
{
	if (mmap(JIT_AREA, size, prot, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != JIT_AREA)
		die("cannot map the JIT area");
}

void jit_install(const void *start, const void *end)
{
	jit_map(JIT_SIZE, PROT_RW);
	memcpy(JIT_AREA, start, end - start);
	MUST(mprotect(JIT_AREA, JIT_SIZE, PROT_RX));
}

void jit_chain(size_t blocks)
{
	/* inc %rax; jz 1f; nopl (%rax); 1: */
	static const __u8 block[JIT_CHAIN_BLOCK_BYTES] = {
		0x48, 0xff, 0xc0, 0x74, 3, 0x0f, 0x1f, 0x00,
	};
	size_t size = 2 + blocks * sizeof(block) + 1;
	__u8 *at = JIT_AREA;

	jit_map(size, PROT_RW);
	at = mempcpy(at, "\x31\xc0", 2);
	while (blocks--)
		at = mempcpy(at, block, sizeof(block));
	*at = 0xc3;
	MUST(mprotect(JIT_AREA, size, PROT_RX));
}

/* Runs below 4 GiB, with @arg pointing at a far pointer that tops the new stack. */
ASM_FUNCTION(far_caller,
	     "mov %rsp, 8(%rdi); mov %rdi, %rsp\n"
	     "mov %ss, %eax; mov %eax, %ds\n"
	     "lcall *(%rsp)\n"
	     "mov %esp, %esp; mov 8(%rsp), %rsp; ret");

__u32 jit_call32(const void *start, const void *end)
{
	__u32 *far_pointer = (__u32 *)(JIT_AREA + JIT_SIZE - 16);
	__u8 *caller = JIT_AREA + PAGE_BYTES;

	jit_map(JIT_SIZE, PROT_RW);
	memcpy(JIT_AREA, start, end - start);
	memcpy(caller, far_caller, ADDR(far_caller_end) - ADDR(far_caller));
	MUST(mprotect(JIT_AREA, JIT_DATA - JIT_AREA, PROT_RX));
	far_pointer[0] = ADDR(JIT_AREA);
	far_pointer[1] = USER32_CS;
	return jit_call(caller, ADDR(far_pointer));
}

const __u8 *jit_version(int version)
{
	static __u8 code[JIT_VERSION_BYTES];
	__u8 *at = mempcpy(code, "\x31\xc0", 2);		/* xor %eax, %eax */

	for (int i = 0; i < version; i++)
		at = mempcpy(at, "\xff\xc0\x74\x00", 4);	/* inc %eax; jz .+2 */
	memset(at, 0xc3, code + JIT_VERSION_BYTES - at);	/* ret */
	return code;
}
