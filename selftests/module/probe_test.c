// SPDX-License-Identifier: GPL-2.0
// tags: default
/* Root can read our events from a kprobe anywhere, even in the middle of the driver's own work. */
#include <sys/ioctl.h>

#include "lib/counter.h"
#include "lib/jit.h"
#include "lib/ring.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/work.h"

#define BLOCKS	300

FIXTURE(probe) { };

FIXTURE_VARIANT(probe) {
	const char *function;
};

FIXTURE_VARIANT_ADD(probe, before_the_hook) { "spt_cached_owns_int3" };
FIXTURE_VARIANT_ADD(probe, while_leaving) { "spt_cache_leave" };
FIXTURE_VARIANT_ADD(probe, while_translating) { "spt_cache_translate" };
FIXTURE_VARIANT_ADD(probe, while_entering) { "spt_cache_enter" };
FIXTURE_VARIANT_ADD(probe, after_a_system_call) { "spt_cache_continue" };

FIXTURE_SETUP(probe) { }
FIXTURE_TEARDOWN(probe) { }

ASM_FUNCTION(call_twice_then_jump, "mov $110, %eax; syscall; mov $110, %eax; syscall; jmp *%rdi");

TEST_F(probe, that_samples_our_counter_leaves_it_exact)
{
	struct perf_event_attr attr = event_attr("kprobe", NULL, NULL);
	int probe, counter;
	struct ring ring;

	attr.kprobe_func = ADDR(variant->function);
	attr.exclude_kernel = 0;
	attr.sample_period = 1;
	attr.sample_type = PERF_SAMPLE_READ;
	attr.read_format = PERF_FORMAT_GROUP;
	probe = MUST(event_open(&attr, 0, -1, -1));
	counter = counter_open("translate", INSTRUCTIONS, probe);
	MUST(ring_map(&ring, probe, KIB(256)));
	jit_chain(BLOCKS);

	for (int round = 0; round < 2; round++) {
		MUST(ioctl(counter, PERF_EVENT_IOC_RESET, 0));
		region_count(probe, PERF_IOC_FLAG_GROUP, (child_fn)call_twice_then_jump,
			     ADDR(JIT_AREA));
		EXPECT_EQ(REGION_COST + 5 + 3 * BLOCKS + 2, event_count(counter));
	}
	EXPECT_LT(0, ring.page->data_head);
}

TEST_HARNESS_MAIN
