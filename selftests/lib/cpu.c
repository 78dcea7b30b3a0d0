// SPDX-License-Identifier: GPL-2.0
#include <cpuid.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cpu.h"
#include "event.h"
#include "ring.h"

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

bool cpu_has_tsc_conversion(void)
{
	struct perf_event_attr attr = event_attr("software", NULL, NULL);
	struct ring ring;
	bool converts;
	int fd;

	attr.config = PERF_COUNT_SW_DUMMY;
	fd = MUST(event_open(&attr, 0, -1, -1));
	MUST(ring_map(&ring, fd, PAGE_BYTES));
	converts = ring.page->cap_user_time_zero;
	ring_unmap(&ring);
	close(fd);
	return converts;
}
