/* SPDX-License-Identifier: GPL-2.0 */
/* What the CPU is, where its model name and feature flags would mislead. */
#ifndef SELFTESTS_CPU_H
#define SELFTESTS_CPU_H

#include <stdbool.h>

/* Whether QEMU's TCG runs this kernel. A KVM guest inside such a guest keeps the model name. */
bool cpu_is_emulated(void);

/* A hypervisor can hide PTWRITE from CPUID, but cannot make it fault. */
bool cpu_executes_ptwrite(void);

/* Whether perf can convert the TSC to its own time. With kvm-clock it cannot. */
bool cpu_has_tsc_conversion(void);

/*
 * Whether an interrupt saves the flags with RF set, as only a fault should. QEMU 10's TCG does.
 * The thread goes on with RF, which hides a breakpoint on its next instruction.
 */
bool cpu_interrupts_set_rf(void);

#endif
