// SPDX-License-Identifier: GPL-2.0
#include <cpuid.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cpu.h"
#include "util.h"

bool cpu_is_emulated(void)
{
	unsigned int leaves, name[3];

	__cpuid(0x40000000, leaves, name[0], name[1], name[2]);
	return !memcmp(name, "TCGTCGTCGTCG", sizeof(name));
}

bool cpu_executes_ptwrite(void)
{
	pid_t pid = MUST(fork());

	if (!pid) {
		signal(SIGILL, _exit);
		asm volatile("ptwrite %eax");
		_exit(0);
	}
	return !wait_for(pid);
}
