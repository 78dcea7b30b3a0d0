// SPDX-License-Identifier: GPL-2.0
// tags: quick long debug latest
/* Beside another PMU with AUX areas, the core may hand either driver the other's private data. */
#include "lib/foster_ring.h"
#include "lib/region.h"
#include "lib/selftest.h"
#include "lib/test_module.h"
#include "lib/unprivileged.h"
#include "lib/workloads.h"

#define AUX_MODULE	"softpt_test_aux"
#define PARANOID	"/proc/sys/kernel/perf_event_paranoid"

FIXTURE(foreign) {
	char paranoid[8];
};

ENGINE_VARIANTS(foreign);

FIXTURE_SETUP(foreign)
{
	if (!test_module_load(AUX_MODULE))
		SKIP(return, NO_TEST_MODULES);
	MUST(read_text(PARANOID, self->paranoid, sizeof(self->paranoid)));
	MUST(write_text(PARANOID, "2"));
	pin_to_cpu(0, 0);
}

FIXTURE_TEARDOWN_PARENT(foreign)
{
	write_text(PARANOID, self->paranoid);
	test_module_unload(AUX_MODULE);
}

static bool writes_to_area_of(const struct perf_event_attr *maker, const char *engine)
{
	struct perf_event_attr attr = trace_attr(engine, NULL);
	struct recorder rec;
	bool blank;
	int fd;

	foster_ring_open(&rec, maker, -1, 0);
	fd = foster_ring_join(&rec, &attr, 0, 0);
	region_count(fd, 0, turns, 100);
	close(fd);
	blank = foster_ring_is_blank(&rec);
	/* The other PMU warns here if its private data has changed. */
	recorder_free(&rec);
	return !blank;
}

TEST_F(foreign, nothing_is_written_to_the_other_pmus_area)
{
	struct perf_event_attr theirs = event_attr(AUX_MODULE, NULL, NULL);
	struct perf_event_attr ours = trace_attr(variant->engine, NULL);

	if (!foster_ring_is_possible())
		SKIP(return, NO_FOSTER_RING);
	EXPECT_TRUE(writes_to_area_of(&ours, variant->engine));
	EXPECT_FALSE(writes_to_area_of(&theirs, variant->engine));
}

static int map_errno(const char *engine, __u64 caps)
{
	struct perf_event_attr attr = trace_attr(engine, NULL);
	pid_t pid = MUST(fork());
	struct recorder rec;
	int status;

	if (!pid) {
		drop_privileges(caps);
		_exit(-recorder_map(&rec, MUST(event_open(&attr, 0, -1, -1)),
				    &(struct trace_options) { .aux_size = KIB(16) }));
	}
	status = wait_for(pid);
	REQUIRE(WIFEXITED(status));
	return WEXITSTATUS(status);
}

/* The other driver makes no such check of our areas, so not everybody may have one. */
TEST_F(foreign, mapping_an_area_needs_cap_perfmon_while_the_other_pmu_exists)
{
	EXPECT_EQ(ENOMEM, map_errno(variant->engine, 0));
	EXPECT_EQ(0, map_errno(variant->engine, 1ULL << CAP_PERFMON));
	test_module_unload(AUX_MODULE);
	EXPECT_EQ(0, map_errno(variant->engine, 0));
}

TEST_HARNESS_MAIN
