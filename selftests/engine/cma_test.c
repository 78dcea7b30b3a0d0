// SPDX-License-Identifier: GPL-2.0
// tags: cma
/* A page of CMA has to stay movable, so generated code in it is checked. */
#include <sys/klog.h>

#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/watch.h"

#define SIZE	MIB(32)
#define SAMPLES	16

#define SYSLOG_ACTION_READ_ALL	3

static __u64 free_cma(void)
{
	return KIB(keyed_number("/proc/meminfo", "CmaFree:"));
}

TEST(traced_code_holds_no_cma_pages)
{
	__u64 before, protections = statistic("protections");
	char text[KIB(8)];

	MUST(read_text("/proc/meminfo", text, sizeof(text)));
	if (!strstr(text, "CmaFree:"))
		SKIP(return, "the kernel has no CMA");
	/* The allocator then prefers it for all that is movable. */
	if (free_cma() < SIZE + KIB(keyed_number("/proc/meminfo", "MemFree:")) / 2)
		SKIP(return, "less than half of the free memory is CMA; boot with cma=");
	jit_map(SIZE, PROT_RWX);
	/* This fails if the kernel has no huge pages, which is as good. */
	madvise(JIT_AREA, SIZE, MADV_NOHUGEPAGE);
	before = free_cma();
	for (size_t at = 0; at < SIZE; at += PAGE_BYTES)
		JIT_AREA[at] = 0xc3;
	ASSERT_LT(SIZE / 2, before - free_cma());

	/* The first pages come from this CPU's lists, which were filled earlier. */
	watch(0, "translate", "instructions");
	for (int i = 1; i <= SAMPLES; i++)
		jit_call(JIT_AREA + SIZE - i * KIB(64), 0);
	EXPECT_EQ(protections, statistic("protections"));
}

/* The fallback would pass the test above too. */
TEST(the_pageblock_check_passes_at_load)
{
	static char log[MIB(1)];

	ASSERT_LT(0, klogctl(SYSLOG_ACTION_READ_ALL, log, sizeof(log) - 1));
	EXPECT_EQ(NULL, strstr(log, "cannot identify CMA pages"));
}

TEST_HARNESS_MAIN
