// SPDX-License-Identifier: GPL-2.0
// tags: default latest(translate)
/* A thread may turn off protection key 0, under which lie its rseq area and our slots and log. */
#include <cpuid.h>
#include <pthread.h>
#include <sys/mman.h>

#include "lib/counter.h"
#include "lib/region.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"
#include "lib/workloads.h"

#define TURNS		100
#define XSAVE_LEAF	0xd
#define XFEATURE_PKRU	9
#define XSTATE_BV	512

FIXTURE(key_0) { };
ENGINE_VARIANTS(key_0);

FIXTURE_SETUP(key_0)
{
	if (pkey_alloc(0, 0) < 0)
		SKIP(return, "[kvm] no protection keys");
	may_step("pkey", UNBOUNDED);
	may_step("instruction", UNBOUNDED);
}

FIXTURE_TEARDOWN(key_0) { }

/* Returns PKRU as it was at the end of a loop of @arg turns. */
ASM_FUNCTION(loop_without_key_0,
	     "xor %ecx, %ecx; rdpkru; mov %eax, %esi; or $3, %eax; wrpkru\n"
	     "mov %edi, %ecx; 1: loop 1b\n"
	     "rdpkru; xchg %eax, %esi; wrpkru; mov %esi, %eax; ret");

SCENARIO(key_0, turned_off_by_wrpkru)
{
	sigset_t mask;

	for (int i = 0; i < 3; i++)
		OBSERVE(loop_without_key_0(TURNS));
	MUST(sigprocmask(SIG_BLOCK, NULL, &mask));
	OBSERVE(sigismember(&mask, SIGUSR1));
}

/* The same, but PKRU comes from the XSAVE area at @arg. */
ASM_FUNCTION(loop_after_xrstor,
	     "xor %ecx, %ecx; rdpkru; mov %eax, %esi\n"
	     "mov $1 << 9, %eax; xor %edx, %edx; xrstor (%rdi)\n"
	     "mov $20, %ecx; 1: loop 1b\n"
	     "rdpkru; xchg %eax, %esi; wrpkru; mov %esi, %eax; ret");

SCENARIO(key_0, turned_off_by_xrstor)
{
	static __u32 area[KIB(16) / sizeof(__u32)] __attribute__((aligned(64)));
	unsigned int size, offset, unused;

	__cpuid_count(XSAVE_LEAF, XFEATURE_PKRU, size, offset, unused, unused);
	area[XSTATE_BV / sizeof(__u32)] = 1 << XFEATURE_PKRU;
	area[offset / sizeof(__u32)] = PKEY_DISABLE_WRITE;
	OBSERVE(loop_after_xrstor(ADDR(area)));
}

static void *hog(void *stop)
{
	while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED))
		usleep(1);
	return NULL;
}

/* Unwatched, the loop takes some microseconds, and is hardly ever preempted. */
TEST_F(key_0, stays_off_through_the_preemptions_that_stepping_brings)
{
	bool stop = false;
	pthread_t thread;
	int counter;

	pin_to_cpu(0, 0);
	REQUIRE(!pthread_create(&thread, NULL, hog, &stop));
	counter = counter_open(variant->engine, INSTRUCTIONS, -1);
	region_count(counter, 0, (child_fn)loop_without_key_0, 10 * TURNS);
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	REQUIRE(!pthread_join(thread, NULL));
	EXPECT_EQ(REGION_COST + 10 * TURNS + 11, event_count(counter));
}

TEST_HARNESS_MAIN
