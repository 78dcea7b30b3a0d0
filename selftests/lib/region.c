// SPDX-License-Identifier: GPL-2.0
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "region.h"
#include "stepper.h"

extern const char region_first[];

asm(".pushsection .text\n"
	".globl region_run, region_first\n"
	"region_run:	push %rbx\n"
	"		mov %rdi, %rbx\n"
	"		mov 0(%rbx), %rax\n"
	"		mov 8(%rbx), %rdi\n"
	"		mov 16(%rbx), %rsi\n"
	"		mov 24(%rbx), %rdx\n"
	"		xor %r10d, %r10d\n"
	"		xor %r8d, %r8d\n"
	"		syscall\n"
	"region_first:	mov 72(%rbx), %rdi\n"
	"		call *64(%rbx)\n"
	"		mov 32(%rbx), %rax\n"
	"		mov 40(%rbx), %rdi\n"
	"		mov 48(%rbx), %rsi\n"
	"		mov 56(%rbx), %rdx\n"
	"		syscall\n"
	"		pop %rbx\n"
	"		ret\n"
	".popsection");

static struct region between_ioctls(int fd, unsigned long flags, child_fn work, long arg)
{
	return (struct region) {
		.begin = { SYS_ioctl, { fd, PERF_EVENT_IOC_ENABLE, flags } },
		.end = { SYS_ioctl, { fd, PERF_EVENT_IOC_DISABLE, flags } },
		.work = work,
		.arg = (void *)arg,
	};
}

void region_count(int fd, unsigned long flags, child_fn work, long arg)
{
	struct region region = between_ioctls(fd, flags, work, arg);

	MUST(region_run(&region));
}

void region_step(struct path *path, child_fn work, long arg)
{
	/* The ioctls fail, so the reference does not depend on the module. */
	struct region region = between_ioctls(-1, 0, work, arg);

	step_function(path, region_run, &region);
	path_crop(path, ADDR(region_first), ADDR(child_returned));
	path->count -= 2;	/* the POP and the RET */
}
