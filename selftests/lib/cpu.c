// SPDX-License-Identifier: GPL-2.0
#include <asm/processor-flags.h>
#include <cpuid.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>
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

#define RF_PROBES 5

/* One signal might find the thread back from a page fault, which rightly sets RF. */
static void note_rf(int signal, siginfo_t *info, void *context)
{
	static int signals, with_rf;

	with_rf += !!(((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] & X86_EFLAGS_RF);
	if (++signals == RF_PROBES)
		_exit(with_rf > RF_PROBES / 2);
}

bool cpu_interrupts_set_rf(void)
{
	struct sigaction action = { .sa_sigaction = note_rf, .sa_flags = SA_SIGINFO };
	struct itimerval every_ms = { .it_interval.tv_usec = 1000, .it_value.tv_usec = 1000 };
	pid_t pid = MUST(fork());

	if (!pid) {
		MUST(sigaction(SIGVTALRM, &action, NULL));
		MUST(setitimer(ITIMER_VIRTUAL, &every_ms, NULL));
		for (;;)
			;
	}
	return wait_for(pid);
}
