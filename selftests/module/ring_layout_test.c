// SPDX-License-Identifier: GPL-2.0
// tags: quick long per-kernel
/* On a kernel whose perf ring is not as the module believes, only what needs the ring is lost. */
#include <sys/klog.h>

#include "lib/counter.h"
#include "lib/region.h"
#include "lib/unloading.h"
#include "lib/workloads.h"

#define SYSLOG_READ_CLEAR	4

UNLOADING_FIXTURE(layout, module_unload_when_free());

FIXTURE_VARIANT(layout) {
	int skew;
	bool knows_head, knows_tail;
};

FIXTURE_VARIANT_ADD(layout, known) { 0, true, true };
FIXTURE_VARIANT_ADD(layout, fields_moved) { 1, false, true };
FIXTURE_VARIANT_ADD(layout, unknown) { 255, false, false };

static const char *new_messages(void)
{
	static char text[KIB(64)];

	text[MUST(klogctl(SYSLOG_READ_CLEAR, text, sizeof(text) - 1))] = '\0';
	return text;
}

static int aux_sampler_errno(int leader)
{
	struct perf_event_attr attr = counter_attr(NULL, INSTRUCTIONS);
	int fd;

	attr.sample_period = 1000;
	attr.sample_type = PERF_SAMPLE_AUX;
	attr.aux_sample_size = 64;
	fd = event_open(&attr, 0, -1, leader);
	return fd < 0 ? -fd : close(fd);
}

static __u64 head_after_a_run(struct recorder *rec, long count)
{
	rec->ring.page->aux_head = 0;
	region_count(rec->fd, 0, turns, count);
	return rec->ring.page->aux_head;
}

TEST_F(layout, refuses_only_what_it_cannot_confirm)
{
	struct perf_event_attr lossless;
	struct recorder rec;
	const char *messages;
	char options[300];
	__u64 long_head;

	module_unload_when_free();
	new_messages();
	snprintf(options, sizeof(options), "%s ring_skew=%d", self->options, variant->skew);
	ASSERT_EQ(0, module_load(options));
	messages = new_messages();
	EXPECT_EQ(variant->knows_head, !strstr(messages, "so lossless is refused"));
	EXPECT_EQ(variant->knows_head, !strstr(messages, "so aux_sample_size is refused"));
	EXPECT_EQ(variant->knows_tail, !strstr(messages, "so aux_head cannot be set back"));

	lossless = trace_attr(NULL, "lossless");
	EXPECT_EQ(variant->knows_head ? 0 : EOPNOTSUPP, event_open_errno(&lossless, 0, -1));

	recorder_open(&rec, &(struct trace_options) { .snapshot = true }, 0);
	EXPECT_EQ(variant->knows_head ? 0 : EINVAL, aux_sampler_errno(rec.fd));
	long_head = head_after_a_run(&rec, 100);
	EXPECT_EQ(variant->knows_tail, head_after_a_run(&rec, 1) < long_head);
	recorder_free(&rec);

	recorder_open(&rec, &(struct trace_options) { }, 0);
	region_count(rec.fd, 0, turns, 100);
	recorder_drain(&rec);
	EXPECT_EQ(100, recorded_visits(&rec, turn));
	recorder_free(&rec);
}

TEST_HARNESS_MAIN
