// SPDX-License-Identifier: GPL-2.0
// tags: quick long oldest
/* What sysfs publishes, and which configurations are refused. */
#include <fcntl.h>

#include "lib/selftest.h"
#include "lib/workloads.h"

#define DYNAMIC_DEBUG "/sys/kernel/debug/dynamic_debug/control"

#define FOR_EACH(item, array) \
	for (typeof(&(array)[0]) item = (array); item < (array) + ARRAY_SIZE(array); item++)

static const struct field {
	const char *name;
	int low, high;
} fields[] = {
	{ "pt", 0, 0 },			{ "cyc", 1, 1 },	{ "pwr_evt", 4, 4 },
	{ "fup_on_ptw", 5, 5 },		{ "mtc", 9, 9 },	{ "tsc", 10, 10 },
	{ "noretcomp", 11, 11 },	{ "ptw", 12, 12 },	{ "branch", 13, 13 },
	{ "mtc_period", 14, 17 },	{ "cyc_thresh", 19, 22 },
	{ "psb_period", 24, 27 },	{ "event", 31, 31 },	{ "notnt", 55, 55 },
	/* Ours, on bits that hardware reserves. */
	{ "engine", 60, 61 },		{ "step", 60, 60 },	{ "translate", 61, 61 },
	{ "compact", 59, 59 },		{ "lossless", 62, 62 },	{ "code", 57, 57 },
	{ "noirq", 58, 58 },
};

static const char * const hardware_caps[] = {
	"max_subleaf", "cr3_filtering", "psb_cyc", "ip_filtering", "mtc", "ptwrite",
	"power_event_trace", "event_trace", "tnt_disable", "topa_output", "topa_multiple_entries",
	"single_range_output", "output_subsys", "payloads_lip", "num_address_ranges",
	"mtc_periods", "cycle_thresholds", "psb_periods",
};

static const struct {
	const char *term, *cap;
} features[] = {
	{ "cyc", "psb_cyc" },	{ "mtc", "mtc" },		{ "ptw", "ptwrite" },
	{ "event", "event_trace" }, { "notnt", "tnt_disable" },	{ "pwr_evt", "power_event_trace" },
}, periods[] = {
	{ "psb_period", "psb_periods" },
	{ "cyc,cyc_thresh", "cycle_thresholds" },
	{ "mtc,mtc_period", "mtc_periods" },
};

static const char * const refused_terms[] = {
	"branch", "fup_on_ptw", "pwr_evt", "event", "notnt", "engine=3", "psb_period=15",
	"cyc_thresh=15", "mtc_period=1",
};

static int terms_errno(const char *terms)
{
	struct perf_event_attr attr = trace_attr(NULL, terms);

	return event_open_errno(&attr, 0, -1);
}

static int reserved_bit_errno(int bit)
{
	struct perf_event_attr attr = trace_attr(NULL, NULL);

	attr.config = 1ULL << bit;
	return event_open_errno(&attr, 0, -1);
}

static int kernel_only_errno(void)
{
	struct perf_event_attr attr = trace_attr(NULL, NULL);

	attr.exclude_user = 1;
	attr.exclude_kernel = 0;
	return event_open_errno(&attr, 0, -1);
}

TEST(fields_are_at_the_hardware_bits) {
	FOR_EACH(field, fields) {
		char file[32], expected[32], seen[32] = "";

		snprintf(file, sizeof(file), "format/%s", field->name);
		snprintf(expected, sizeof(expected), "config:%d-%d", field->low, field->high);
		if (field->low == field->high)
			*strchr(expected, '-') = '\0';
		EXPECT_EQ(0, pmu_read(trace_pmu(), file, seen, sizeof(seen)));
		EXPECT_STREQ(expected, seen);
	}
}

TEST(every_hardware_cap_is_a_bare_hex_number) {
	FOR_EACH(cap, hardware_caps) {
		char file[64], text[32] = "";

		snprintf(file, sizeof(file), "caps/%s", *cap);
		EXPECT_EQ(0, pmu_read(trace_pmu(), file, text, sizeof(text))) TH_LOG("%s", file);
		EXPECT_EQ(strlen(text), strspn(text, "0123456789abcdef")) TH_LOG("%s", file);
	}
	EXPECT_EQ(1, pmu_cap("user_only"));
}

TEST(clock_ratios_are_published) {
	char text[32] = "";

	EXPECT_EQ(0, pmu_read(trace_pmu(), "max_nonturbo_ratio", text, sizeof(text)));
	EXPECT_LT(0, atoi(text));
	EXPECT_EQ(0, pmu_read(trace_pmu(), "tsc_art_ratio", text, sizeof(text)));
	ASSERT_NE(NULL, strchr(text, ':'));
	EXPECT_LT(0, atoi(text));
	EXPECT_LT(0, atoi(strchr(text, ':') + 1));
}

TEST(reserved_bits_are_refused) {
	__u64 known = 0;

	FOR_EACH(field, fields)
		known |= (2ULL << field->high) - (1ULL << field->low);
	for (int bit = 0; bit < 64; bit++) {
		if (!(known >> bit & 1))
			EXPECT_EQ(EINVAL, reserved_bit_errno(bit)) TH_LOG("bit %d", bit);
	}
}

TEST(a_feature_opens_exactly_if_its_cap_is_set) {
	FOR_EACH(feature, features) {
		EXPECT_EQ(pmu_cap(feature->cap) ? 0 : EINVAL, terms_errno(feature->term))
			TH_LOG("%s", feature->term);
	}
}

TEST(a_period_opens_exactly_if_its_bitmap_has_it) {
	FOR_EACH(period, periods) {
		for (int value = 0; value < 16; value++) {
			char terms[32];

			snprintf(terms, sizeof(terms), "%s=%d", period->term, value);
			EXPECT_EQ(pmu_cap(period->cap) >> value & 1 ? 0 : EINVAL, terms_errno(terms))
				TH_LOG("%s", terms);
		}
	}
}

TEST(dependent_bits_need_each_other) {
	EXPECT_EQ(EINVAL, terms_errno("branch"));
	EXPECT_EQ(0, terms_errno("pt,branch"));
	EXPECT_EQ(EINVAL, terms_errno("fup_on_ptw"));
	EXPECT_EQ(0, terms_errno("ptw,fup_on_ptw"));
	EXPECT_EQ(EINVAL, terms_errno("step,translate"));
}

TEST(kernel_only_tracing_is_refused) {
	EXPECT_EQ(EINVAL, kernel_only_errno());
}

/* Reads the kernel's new messages, and says whether one was the module's. */
static bool module_spoke(int log)
{
	bool spoke = false;
	char line[8192];
	ssize_t length;

	while ((length = read(log, line, sizeof(line))) > 0)
		spoke |= !!memmem(line, length, "softpt", 6);
	return spoke;
}

TEST(dynamic_debug_explains_each_refusal) {
	int log = MUST(open("/dev/kmsg", O_RDONLY | O_NONBLOCK));

	lseek(log, 0, SEEK_END);
	kernel_only_errno();
	EXPECT_FALSE(module_spoke(log));

	if (write_text(DYNAMIC_DEBUG, "module softpt +p") == -ENOENT)
		SKIP(return, "the kernel has no dynamic debug");
	FOR_EACH(terms, refused_terms) {
		EXPECT_EQ(EINVAL, terms_errno(*terms)) TH_LOG("%s", *terms);
		EXPECT_TRUE(module_spoke(log)) TH_LOG("%s", *terms);
	}
	reserved_bit_errno(2);
	EXPECT_TRUE(module_spoke(log));
	kernel_only_errno();
	EXPECT_TRUE(module_spoke(log));
	EXPECT_EQ(0, write_text(DYNAMIC_DEBUG, "module softpt -p"));
}

ENGINE_FIXTURE(modes);

TEST_F(modes, asking_for_both_traces_user_mode) {
	struct perf_event_attr attr = trace_attr(variant->engine, NULL);
	struct recorder rec;
	struct flow flow;

	attr.exclude_kernel = 0;
	recorder_open_attr(&rec, &attr, OPTIONS(), 0, -1);
	event_enable(rec.fd);
	one_syscall(NULL);
	recorder_finish(&rec, &flow, 0);

	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(1, path_visits(&flow.path, ADDR(after_syscall)));
	path_keep_range(&flow.path, 1ULL << 63, -1);
	EXPECT_EQ(0, flow.path.count);
}

/* Whether tracing a loop with @terms took a trap for each of its instructions. */
static bool is_stepped(const char *terms)
{
	__u64 steps = statistic("steps");
	struct run run;

	trace_function(&run, &(struct trace_options) { .terms = terms }, turns, TIMES(1000));
	return statistic("steps") - steps >= 4000;
}

TEST_F(modes, parameter_picks_the_engine_unless_the_event_does) {
	char *before = param_get("engine");

	ASSERT_EQ(0, param_set("engine", variant->engine));
	EXPECT_EQ(!strcmp(variant->engine, "step"), is_stepped(NULL));
	EXPECT_TRUE(is_stepped("engine=1"));
	EXPECT_FALSE(is_stepped("engine=2"));
	EXPECT_EQ(0, param_set("engine", before));
}

TEST_HARNESS_MAIN
