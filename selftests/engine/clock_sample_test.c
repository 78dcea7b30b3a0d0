// SPDX-License-Identifier: GPL-2.0
// tags: hpet
/*
 * A timer's samples of a translated thread have the program's own IP and registers, whichever
 * device raises the timer: Hyper-V's and Xen's are not the local APIC, nor is any with
 * "nolapic_timer" on the kernel's command line.
 */
#include <asm/perf_regs.h>

#include "lib/proc.h"
#include "lib/registers.h"
#include "lib/selftest.h"
#include "lib/watch.h"

#define SAMPLES 100

struct state {
	int stop;
	__u64 turns;
};

struct clock_sample {
	__u64 ip, abi, ax, bx, cx, dx, si, di, bp, sp, regs_ip, flags, r[8];
};

#define SAMPLED_REGS	(((1ULL << (PERF_REG_X86_FLAGS + 1)) - 1) | 0xffULL << PERF_REG_X86_R8)

FIXTURE(timer) { };

FIXTURE_VARIANT(timer) {
	__u64 config;
};

FIXTURE_VARIANT_ADD(timer, cpu_clock) { PERF_COUNT_SW_CPU_CLOCK };
FIXTURE_VARIANT_ADD(timer, task_clock) { PERF_COUNT_SW_TASK_CLOCK };

FIXTURE_SETUP(timer) { }
FIXTURE_TEARDOWN(timer) { }

static long spin_in(void *arg)
{
	struct state *state = arg;

	return spin_checking_registers(&state->stop, &state->turns);
}

static bool is_native(const struct clock_sample *s)
{
	return regs_are_of_spin(&(struct user_regs_struct) {
		.rbx = s->bx, .rcx = s->cx, .rdx = s->dx, .rsi = s->si, .rdi = s->di, .rbp = s->bp,
		.r8 = s->r[0], .r9 = s->r[1], .r10 = s->r[2], .r11 = s->r[3], .r12 = s->r[4],
		.r13 = s->r[5], .r14 = s->r[6], .r15 = s->r[7], .rip = s->regs_ip,
		.eflags = s->flags,
	});
}

TEST_F(timer, samples_are_native)
{
	struct perf_event_attr attr = event_attr("software", NULL, NULL);
	volatile struct state *state = shared_memory(sizeof(*state));
	size_t samples = 0, foreign = 0;
	struct clock_sample sample;
	struct mapping cache;
	union record record;
	struct child child;
	struct ring ring;
	int clock;

	attr.config = variant->config;
	attr.sample_period = 2000000;
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER;
	attr.sample_regs_user = SAMPLED_REGS;
	child_start(&child, spin_in, (void *)state);
	clock = MUST(event_open(&attr, child.pid, -1, -1));
	MUST(ring_map(&ring, clock, KIB(256)));
	watch(child.pid, "translate", "instructions");
	child_go(&child);
	WAIT_UNTIL(state->turns);

	event_enable(clock);
	WAIT_UNTIL(*(volatile __u64 *)&ring.page->data_head >
		   SAMPLES * (sizeof(record.header) + sizeof(sample)));
	event_disable(clock);
	state->stop = true;
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(0, child.result);
	EXPECT_EQ(1, cache_mappings(child.pid, &cache, 1));

	while (ring_next(&ring, &record)) {
		if (record.header.type != PERF_RECORD_SAMPLE)
			continue;
		memcpy(&sample, record.body.words, sizeof(sample));
		foreign += sample.ip != sample.regs_ip || !is_native(&sample);
		samples++;
	}
	EXPECT_LE(SAMPLES / 2, samples);
	EXPECT_EQ(0, foreign) TH_LOG("of %zu samples", samples);
	EXPECT_EQ(0, child_finish(&child));
}

TEST_HARNESS_MAIN
