// SPDX-License-Identifier: GPL-2.0
// tags: quick long debug per-kernel
/*
 * PERF_EVENT_IOC_SET_OUTPUT does not stop an event's children, and the unmapping of their old
 * area then misses them. A warning of the kernel's fails the guest.
 */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "lib/child.h"
#include "lib/foster_ring.h"
#include "lib/proc.h"
#include "lib/selftest.h"

FIXTURE(redirect) {
	struct recorder old, new;
	struct child parent;
	volatile struct spinner {
		__u64 turns;
		bool stop;
	} *spinner;
	int traced;
};

FIXTURE_VARIANT(redirect) {
	bool to_second_ring;
	bool fostered;		/* another PMU's event has the old area's last mapping */
};

FIXTURE_VARIANT_ADD(redirect, to_no_ring) { };
FIXTURE_VARIANT_ADD(redirect, to_second_ring) { .to_second_ring = true };
FIXTURE_VARIANT_ADD(redirect, from_fostered_ring) { .fostered = true };

/* The child has CPU 0 to itself, so that no context switch stops its writer. */
static long fork_a_spinner(void *arg)
{
	volatile struct spinner *spinner = arg;
	pid_t pid = MUST(fork());

	if (pid)
		return wait_for(pid);
	pin_to_cpu(0, 0);
	while (!spinner->stop)
		spinner->turns++;
	_exit(0);
}

static void let_it_run(volatile struct spinner *spinner)
{
	__u64 turns = spinner->turns;

	WAIT_UNTIL(spinner->turns > turns + 1);
}

FIXTURE_SETUP(redirect)
{
	const struct trace_options snapshot = { .aux_size = KIB(64), .snapshot = true };
	struct perf_event_attr attr = trace_attr("translate", NULL);
	struct perf_event_attr dummy = event_attr("software", NULL, NULL);

	if (variant->fostered && !foster_ring_is_possible())
		SKIP(return, NO_FOSTER_RING);
	may_step("any", UNBOUNDED);
	pin_to_cpu(0, 1);
	self->spinner = shared_memory(sizeof(*self->spinner));
	child_start(&self->parent, fork_a_spinner, (void *)self->spinner);
	if (variant->fostered)
		foster_ring_open(&self->old, &attr, 0, 0);
	else
		recorder_open_attr(&self->old, &attr, &snapshot, 0, 0);
	/* Of another task, as each can have only one trace event for a CPU. */
	recorder_open_attr(&self->new, &attr, &snapshot, getppid(), 0);

	/* An event that is not inherited keeps perf from swapping the two tasks' contexts. */
	dummy.config = PERF_COUNT_SW_DUMMY;
	MUST(event_open(&dummy, self->parent.pid, -1, -1));
	attr.inherit = 1;
	self->traced = foster_ring_join(&self->old, &attr, self->parent.pid, 0);
	event_enable(self->traced);
	child_go(&self->parent);
	let_it_run(self->spinner);
	MUST(ioctl(self->traced, PERF_EVENT_IOC_SET_OUTPUT,
		   variant->to_second_ring ? self->new.fd : -1L));
	MUST(munmap(self->old.aux, self->old.aux_size));
}

FIXTURE_TEARDOWN(redirect)
{
	self->spinner->stop = true;
	EXPECT_TRUE(child_wait(&self->parent));
	EXPECT_EQ(0, self->parent.result);
	EXPECT_EQ(0, child_finish(&self->parent));
}

TEST_F(redirect, a_child_outlives_its_area)
{
	let_it_run(self->spinner);
	if (variant->to_second_ring)
		WAIT_UNTIL(*(volatile __u64 *)&self->new.ring.page->aux_head);
	close(self->traced);
	let_it_run(self->spinner);
	EXPECT_EQ(variant->to_second_ring, !!self->new.ring.page->aux_head);
}

/* If the child still held the old area, this would map that, and its pages would be freed. */
TEST_F(redirect, the_next_area_is_a_new_one)
{
	static const __u8 blank[KIB(64)];
	int fd = self->old.fd;
	void *aux;

	if (variant->fostered) {
		struct perf_event_attr attr = trace_attr(NULL, NULL);

		fd = foster_ring_join(&self->old, &attr, 0, 0);
	}
	aux = mmap(NULL, sizeof(blank), PROT_READ, MAP_SHARED, fd, self->old.ring.page->aux_offset);
	ASSERT_NE(MAP_FAILED, aux);
	let_it_run(self->spinner);
	close(self->traced);
	EXPECT_EQ(0, memcmp(aux, blank, sizeof(blank)));
	MUST(munmap(aux, sizeof(blank)));
}

TEST_HARNESS_MAIN
