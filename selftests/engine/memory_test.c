// SPDX-License-Identifier: GPL-2.0
// tags: default per-kernel(translate)
/* What user space can read holds no kernel address and no stale data, and is charged for. */
#include <sched.h>
#include <sys/stat.h>

#include "lib/addresses.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"

ENGINE_FIXTURE(memory);

#define POISON		0x5ec2e75ec2e75ec2ULL
#define CGROUP		"/sys/fs/cgroup/softpt-memory-test"
#define MAX_MAPPINGS	64
#define CHUNK_BYTES	KIB(64)

/* Leaves a pattern in the free pages that this CPU hands out next. */
static void poison_free_pages(void)
{
	__u64 *pages = mmap(NULL, MIB(8), PROT_RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* This fails if the kernel has no huge pages, which is as good. */
	madvise(pages, MIB(8), MADV_NOHUGEPAGE);
	for (size_t i = 0; i < MIB(8) / sizeof(*pages); i++)
		pages[i] = POISON;
	MUST(munmap(pages, MIB(8)));
}

static bool has_poison(const void *bytes, size_t size)
{
	/* A pair, as this very code holds one. */
	static const __u64 pair[] = { POISON, POISON };

	return memmem(bytes, size, pair, sizeof(pair));
}

/* Only with five levels of page tables is there such an address to map. */
static bool has_five_levels(void)
{
	void *high = (void *)(1UL << 50);
	void *page = mmap(high, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(munmap(page, PAGE_BYTES));
	return page == high;
}

/* The lookup table has the program's addresses negated. */
static bool is_mapped(__u64 address)
{
	return !msync((void *)(address & -PAGE_BYTES), PAGE_BYTES, MS_ASYNC);
}

static bool has_kernel_pointer(const __u64 *words, size_t size)
{
	__u64 direct_map = has_five_levels() ? 0xff11000000000000 : 0xffff888000000000;
	__u64 canary;

	/* The C library's stack protector leaves this random number in registers. */
	asm("mov %%fs:0x28, %0" : "=r"(canary));
	for (size_t i = 0; i < size / sizeof(*words); i++) {
		/* Wherever KASLR may put the direct map and vmalloc; then text and modules. */
		if ((words[i] >= direct_map && words[i] < 0xffffff0000000000 &&
		     words[i] != canary && !is_mapped(-words[i])) ||
		    (words[i] >= 0xffffffff81000000 && words[i] < 0xffffffffc2000000)) {
			fprintf(stderr, "# word %#zx is %#llx\n", i, words[i]);
			return true;
		}
	}
	return false;
}

static void ignore(int signal, siginfo_t *info, void *context)
{
}

/* Enters the kernel by a system call, a page fault, a signal and a preemption. */
static long visit_the_kernel(void *unused)
{
	on_signal(SIGUSR1, ignore, 0);
	for (int i = 0; i < 10; i++) {
		jit_map(PAGE_BYTES, PROT_RW);
		JIT_AREA[0] = 1;
		raise(SIGUSR1);
		sched_yield();
	}
	return 0;
}

TEST_F(memory, trace_of_both_modes_holds_only_user_addresses_and_then_zeros)
{
	struct perf_event_attr attr = trace_attr(variant->engine, NULL);
	struct recorder rec;
	struct child child;

	/* A handler starts cold. */
	may_step("cold", 10);
	attr.exclude_kernel = 0;
	pin_to_cpu(0, 0);
	child_start(&child, visit_the_kernel, NULL);
	poison_free_pages();
	MUST(recorder_map(&rec, MUST(event_open(&attr, child.pid, -1, -1)), OPTIONS()));
	event_enable(rec.fd);
	ASSERT_TRUE(record_call(&rec, &child));
	recorder_stop(&rec);
	EXPECT_TRUE(trace_has_ip(&rec.trace, 0, USER_END));
	EXPECT_FALSE(trace_has_ip(&rec.trace, USER_END, -1));
	EXPECT_FALSE(has_poison(rec.aux, rec.trace.count + 16));
	/* A packet is stored as eight bytes, so the rest of a user's IP can follow the last. */
	for (size_t i = (rec.trace.count + 7 + 7) / 8; i < rec.aux_size / 8; i++)
		ASSERT_EQ(0, ((__u64 *)rec.aux)[i]);
	EXPECT_EQ(0, child_finish(&child));
	recorder_free(&rec);
}

TEST_F(memory, samples_hold_only_user_addresses)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, variant->engine, "instructions");
	size_t samples = 0;
	union record record;
	struct child child;
	struct ring ring;
	int fd;

	/* A step for each sample. */
	may_step("sample", 1600);
	attr.exclude_kernel = 0;
	attr.sample_period = 7;
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_CALLCHAIN |
			   PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_INTR;
	attr.sample_regs_intr = 0xff03ff;
	child_start(&child, visit_the_kernel, NULL);
	fd = MUST(event_open(&attr, child.pid, -1, -1));
	MUST(ring_map(&ring, fd, MIB(1)));
	event_enable(fd);
	child_go(&child);
	ASSERT_TRUE(child_wait(&child));
	while (ring_next(&ring, &record)) {
		samples += record.header.type == PERF_RECORD_SAMPLE;
		ASSERT_FALSE(has_kernel_pointer(record.body.words, record.header.size - 8));
	}
	EXPECT_GT(samples, 50);
	EXPECT_EQ(0, child_finish(&child));
}

/* Reads each page, as the process itself can. Returns how many runs held data, or -1. */
static long inspect_own_cache(void *unused)
{
	struct mapping parts[2], runs[MAX_MAPPINGS];
	long checked = 0;

	REQUIRE(cache_mappings(getpid(), parts, 2) == 2);
	for (size_t part = 0; part < 2; part++) {
		size_t count = mapped_runs(&parts[part], runs, MAX_MAPPINGS);

		for (size_t i = 0; i < count; i++) {
			/* The second chunk is a lookup table. Code has bytes that look like anything. */
			size_t data = runs[i].writable ? runs[i].size : i ? 0 : CHUNK_BYTES;
			const __u8 *start = runs[i].start + (runs[i].writable ? 0 : CHUNK_BYTES);

			if (has_poison(runs[i].start, runs[i].size) ||
			    has_kernel_pointer((const __u64 *)start, data))
				return -1;
			checked += !!data;
		}
	}
	return checked;
}

TEST(code_cache_holds_no_kernel_address_and_no_stale_data)
{
	struct trace_options options = { .engine = "translate", .snapshot = true };
	struct recorder rec;
	struct child child;

	pin_to_cpu(0, 0);
	child_start(&child, inspect_own_cache, NULL);
	recorder_open(&rec, &options, child.pid);
	poison_free_pages();
	event_enable(rec.fd);
	ASSERT_TRUE(record_call(&rec, &child));
	EXPECT_GE(child.result, 2);
	EXPECT_EQ(0, child_finish(&child));
	recorder_free(&rec);
}

static long join_cgroup_then_run(void *unused)
{
	static bool joined;

	if (joined)
		return jit_call(JIT_AREA, 0);
	joined = true;
	return write_text(CGROUP "/cgroup.procs", "0");
}

TEST(code_cache_is_charged_to_the_memory_cgroup)
{
	struct trace_options options = { .engine = "translate", .snapshot = true };
	struct recorder rec;
	struct child child;
	__u64 before, protections;

	if (write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory"))
		SKIP(return, "no memory controller in a version 2 cgroup hierarchy");
	WAIT_UNTIL(!statistic("cache_bytes"));
	mkdir(CGROUP, 0755);
	jit_chain(50000);
	child_start(&child, join_cgroup_then_run, NULL);
	child_go(&child);
	ASSERT_TRUE(child_wait(&child) && !child.result);
	before = keyed_number(CGROUP "/memory.current", "");
	protections = statistic("protections");

	recorder_open(&rec, &options, child.pid);
	event_enable(rec.fd);
	ASSERT_TRUE(record_call(&rec, &child));
	EXPECT_GT(statistic("cache_bytes"), MIB(1));
	/* cache_bytes includes the program's own pages that are held, which have their charge. */
	protections = statistic("protections") - protections;
	/* The kernel charges in batches of 256 KiB, so some may have been paid in advance. */
	EXPECT_GE(keyed_number(CGROUP "/memory.current", "") + KIB(512),
		  before + statistic("cache_bytes") - protections * PAGE_BYTES);
	recorder_free(&rec);
	EXPECT_EQ(0, child_finish(&child));
	WAIT_UNTIL(!rmdir(CGROUP));
}

FIXTURE(idle) {
	char *seconds;
};

FIXTURE_SETUP(idle)
{
	self->seconds = param_get("idle_seconds");
	WAIT_UNTIL(!statistic("cache_bytes"));
}

FIXTURE_TEARDOWN(idle)
{
	param_set("idle_seconds", self->seconds);
}

static long call_jit_area(void *unused)
{
	return jit_call(JIT_AREA, 0);
}

TEST_F(idle, a_process_that_sleeps_loses_its_cache_and_no_count)
{
	struct mapping part;
	struct child child;
	__u64 count;
	int counter;

	MUST(param_set("idle_seconds", "1"));
	jit_chain(1000);
	child_start(&child, call_jit_area, NULL);
	counter = watch(child.pid, "translate", "conditional-branches");
	child_run(&child, 1);
	EXPECT_TRUE(HOLDS_SOON(!statistic("cache_bytes") && !cache_mappings(child.pid, &part, 1)));

	count = event_count(counter);
	child_run(&child, 1);
	EXPECT_LE(1000, event_count(counter) - count);
	EXPECT_GT(1100, event_count(counter) - count);
	EXPECT_EQ(0, child_finish(&child));
}

static __u64 blocks_for_one_event(void)
{
	__u64 before = statistic("blocks");
	int counter = watch(0, "translate", "instructions");

	jit_call(JIT_AREA, 0);
	close(counter);
	return statistic("blocks") - before;
}

TEST_F(idle, the_next_event_finds_the_cache_if_it_comes_at_once)
{
	__u64 cold;

	/* A machine that is busy enough can let the cache go between any two events. */
	may_step("cold", UNBOUNDED);
	jit_chain(1000);
	cold = blocks_for_one_event();
	EXPECT_TRUE(HOLDS_SOON(blocks_for_one_event() < cold / 10));
	EXPECT_TRUE(HOLDS_SOON(!statistic("cache_bytes")));
}

TEST_HARNESS_MAIN
