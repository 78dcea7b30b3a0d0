// SPDX-License-Identifier: GPL-2.0
// tags: quick long oldest
/* Which counters open, and the errno for each that does not. */
#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#include "../../driver/uapi/softpt.h"
#include "lib/selftest.h"
#include "lib/counter.h"
#include "lib/work.h"

#define TURNS		100
#define ENGINE_BITS	(3ULL << 60)

ENGINE_FIXTURE(opening);

/* The errno for an instruction counter on the caller, after the statements in @changes. */
#define ERRNO_WITH(changes...) ({							\
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);	\
											\
	changes;									\
	event_open_errno(&attr, 0, -1);							\
})

TEST_F(opening, an_unknown_config_is_einval)
{
	EXPECT_EQ(0, ERRNO_WITH(attr.config |= NR_COUNTED - 1));
	EXPECT_EQ(EINVAL, ERRNO_WITH(attr.config |= NR_COUNTED));
	EXPECT_EQ(EINVAL, ERRNO_WITH(attr.config |= ENGINE_BITS));
	for (int event = NR_COUNTED; event <= SOFTPT_EVENT_MASK; event++) {
		bool known = (event >= SOFTPT_GAPS && event <= SOFTPT_CACHE_FLUSHES) ||
			     (event >= SOFTPT_FALLBACKS_BY_REASON &&
			      event < SOFTPT_FALLBACKS_BY_REASON + SOFTPT_NR_FALLBACKS);

		EXPECT_EQ(known ? 0 : EINVAL, ERRNO_WITH(attr.config |= event))
			TH_LOG("event %#x", event);
	}
	for (int bit = 8; bit < 64; bit++) {
		if (!(ENGINE_BITS >> bit & 1)) {
			EXPECT_EQ(EINVAL, ERRNO_WITH(attr.config |= 1ULL << bit))
				TH_LOG("bit %d", bit);
		}
	}
}

TEST_F(opening, what_cannot_be_measured_is_eopnotsupp)
{
	EXPECT_EQ(EOPNOTSUPP, ERRNO_WITH(attr.exclude_kernel = 0, attr.exclude_user = 1));
	EXPECT_EQ(EOPNOTSUPP, ERRNO_WITH(attr.sample_period = 1,
					 attr.sample_type = PERF_SAMPLE_BRANCH_STACK,
					 attr.branch_sample_type = PERF_SAMPLE_BRANCH_ABORT_TX));
}

TEST_F(opening, the_modifiers_that_perf_adds_are_accepted)
{
	EXPECT_EQ(0, ERRNO_WITH(attr.exclude_guest = 1));
	EXPECT_EQ(0, ERRNO_WITH(attr.sample_period = 1, attr.precise_ip = 3));
}

TEST_F(opening, a_bad_attribute_is_einval)
{
	EXPECT_EQ(0, ERRNO_WITH(attr.sample_period = INT64_MAX));
	EXPECT_EQ(EINVAL, ERRNO_WITH(attr.sample_period = 1ULL << 63));
	EXPECT_EQ(EINVAL, ERRNO_WITH(attr.read_format = 1ULL << 63));
	EXPECT_EQ(EINVAL, ERRNO_WITH(attr.sample_type = 1ULL << 63));
}

TEST_F(opening, a_bad_target_gets_its_errno)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);

	EXPECT_EQ(ESRCH, event_open_errno(&attr, INT32_MAX, -1));
	EXPECT_EQ(EINVAL, event_open_errno(&attr, -1, -1));
	EXPECT_EQ(EINVAL, event_open_errno(&attr, -1, INT32_MAX));
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -2));
}

TEST_F(opening, a_bad_group_gets_its_errno)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);
	int leader = MUST(event_open(&attr, 0, -1, -1));
	int member = MUST(event_open(&attr, 0, -1, leader));

	EXPECT_EQ(-EBADF, event_open(&attr, 0, -1, STDOUT_FILENO));
	EXPECT_EQ(-EINVAL, event_open(&attr, 0, -1, member));
	EXPECT_EQ(-EINVAL, event_open(&attr, 0, 0, leader));
	attr.pinned = 1;
	EXPECT_EQ(-EINVAL, event_open(&attr, 0, -1, leader));
}

TEST_F(opening, a_counter_joins_a_cpus_software_group)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);
	struct perf_event_attr dummy = event_attr("software", NULL, NULL);

	dummy.config = PERF_COUNT_SW_DUMMY;
	EXPECT_LE(0, event_open(&attr, -1, 0, MUST(event_open(&dummy, -1, 0, -1))));
}

TEST_F(opening, a_plain_counter_refuses_what_needs_samples_or_a_trace)
{
	int fd = counter_open(variant->engine, INSTRUCTIONS, -1);
	__u64 period = 1;
	char too_small;

	EXPECT_EQ(-1, ioctl(fd, PERF_EVENT_IOC_REFRESH, 1));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(-1, ioctl(fd, PERF_EVENT_IOC_PERIOD, &period));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(-1, read(fd, &too_small, 1));
	EXPECT_EQ(ENOSPC, errno);
	EXPECT_EQ(-EINVAL, event_set_filter(fd, "filter 0/1@/"));
}

TEST_F(opening, an_offline_cpu_is_enodev)
{
	struct perf_event_attr attr = counter_attr(variant->engine, INSTRUCTIONS);
	const char *online = "/sys/devices/system/cpu/cpu1/online";
	int while_offline;

	if (access(online, F_OK))
		SKIP(return, "[one-cpu] CPU 1 cannot go offline");
	ASSERT_EQ(0, write_text(online, "0"));
	while_offline = event_open_errno(&attr, -1, 1);
	MUST(write_text(online, "1"));
	EXPECT_EQ(ENODEV, while_offline);
	EXPECT_EQ(0, event_open_errno(&attr, -1, 1));
}

TEST_F(opening, every_attribute_size_since_the_first_counts)
{
	union {
		struct perf_event_attr attr;
		__u8 bytes[PAGE_BYTES];
	} padded = {};

	/* Each new counter starts cold. */
	may_step("cold", sizeof(padded.attr) / 8);
	padded.attr = counter_attr(variant->engine, INSTRUCTIONS);
	/* Sizes grow by 8 bytes, and the kernel takes a future one if its tail is zero. */
	for (__u32 size = PERF_ATTR_SIZE_VER0; size <= sizeof(padded.attr) + 32; size += 8) {
		int fd;

		padded.attr.size = size;
		fd = event_open(&padded.attr, 0, -1, -1);
		ASSERT_LE(0, fd) TH_LOG("size %u", size);
		region_count(fd, 0, work_loop, TURNS);
		EXPECT_EQ(LOOP_COST(TURNS), event_count(fd));
		close(fd);
	}

	padded.attr.size = 0;	/* means the first */
	EXPECT_EQ(0, event_open_errno(&padded.attr, 0, -1));
	padded.attr.size = PERF_ATTR_SIZE_VER0 - 8;
	EXPECT_EQ(E2BIG, event_open_errno(&padded.attr, 0, -1));
	padded.attr.size = sizeof(padded);
	padded.bytes[sizeof(padded) - 1] = 1;
	EXPECT_EQ(E2BIG, event_open_errno(&padded.attr, 0, -1));
}

TEST_HARNESS_MAIN
