/* SPDX-License-Identifier: GPL-2.0 */
/* Assembly text that gives every general register but RSP a value of its own, and checks it. */
#ifndef SELFTESTS_REGISTERS_H
#define SELFTESTS_REGISTERS_H

#include <sys/user.h>

#define FOR_EACH_REGISTER(text)								\
	".set value, 0x1100\n"								\
	".irp reg, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n" \
	text "\n.set value, value + 0x1100\n.endr\n"

#define FILL_REGISTERS		FOR_EACH_REGISTER("mov $value, %\\reg")
#define CHECK_REGISTERS(label)	FOR_EACH_REGISTER("cmp $value, %\\reg; jne " label)

#define SAVE_REGISTERS		"push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
#define RESTORE_REGISTERS	"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"

#include "util.h"

/*
 * Fills the registers, and checks them in a loop with every kind of near branch until
 * *@stop is set. Returns 0, or 1 as soon as one is wrong. Each turn increments *@turns.
 */
long spin_checking_registers(const int *stop, __u64 *turns);

/* Whether @regs are what that loop has between any two of its instructions. */
bool regs_are_of_spin(const struct user_regs_struct *regs);

#endif
