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

#endif
