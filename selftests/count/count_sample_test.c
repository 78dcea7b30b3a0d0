// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate) per-kernel(translate)
/* Samples land on exactly every Nth event, and say where it was. */
#include <asm/perf_regs.h>
#include <sys/ioctl.h>

#include "lib/selftest.h"
#include "lib/census.h"
#include "lib/sampler.h"
#include "lib/scenario.h"
#include "lib/work.h"

#define ROOM 1000

ENGINE_FIXTURE(sample);

static void open_on_self(struct sampler *sampler, const char *engine, enum counted event,
			 __u64 period)
{
	struct perf_event_attr attr = sampler_attr(engine, event, period);

	sampler_open(sampler, &attr, 0, -1, ROOM);
}

/* Returns how many samples a region around @work adds. */
static size_t sample_region(struct sampler *sampler, child_fn work, long arg)
{
	region_count(sampler->fd, 0, work, arg);
	return sampler_drain(sampler);
}

static long work_of_every_kind(void *turns)
{
	work_branches(turns);
	work_far_branches(turns);
	work_strings(turns);
	work_kernel_entries(turns);
	return work_memory(turns);
}

TEST_F(sample, every_nth_event_is_sampled_where_the_single_stepper_saw_it)
{
	static const __u64 periods[] = { 1, 2, 7 };
	struct path path, expected;
	struct sampler sampler;

	region_step(&path, work_of_every_kind, 3);
	/* A step for each sample; most events are a small part of the path. */
	may_step("sample", NR_COUNTED * ARRAY_SIZE(periods) * path.count / 3);
	/* A far return and an IRET in each turn. */
	may_step("instruction", NR_COUNTED * ARRAY_SIZE(periods) * 3 * 2);
	for (int event = 0; event < NR_COUNTED; event++) {
		for (size_t i = 0; i < ARRAY_SIZE(periods); i++) {
			census_sample(&expected, &path, event, periods[i]);
			open_on_self(&sampler, variant->engine, event, periods[i]);
			sample_region(&sampler, work_of_every_kind, 3);

			EXPECT_TRUE(path_equal(&expected, &sampler.ips))
				TH_LOG("%s, period %llu", counted_names[event], periods[i]);
			EXPECT_EQ(census(&path).of[event], event_count(sampler.fd));
			path_free(&expected);
			sampler_close(&sampler);
		}
	}
}

/* Long enough for the translate engine to run from its cache between samples. */
TEST_F(sample, a_long_period_lands_where_the_trace_of_the_same_run_says)
{
	const __u64 period = 1009;
	struct sampler sampler;
	struct path expected;
	struct recorder rec;
	struct flow flow;
	struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, period);

	/* Of 23,000 instructions. */
	may_step("sample", 22);
	recorder_open(&rec, OPTIONS(), 0);
	sampler = (struct sampler) { .fd = MUST(event_open(&attr, 0, -1, rec.fd)) };
	MUST(ring_map(&sampler.ring, sampler.fd, KIB(16)));
	region_count(rec.fd, PERF_IOC_FLAG_GROUP, work_branches, 500);
	recorder_stop(&rec);
	sampler_drain(&sampler);

	decode_flow(&flow, &rec.trace, 0);
	census_sample(&expected, &flow.path, INSTRUCTIONS, period);
	EXPECT_TRUE(path_equal(&expected, &sampler.ips));
	EXPECT_EQ(flow.path.count, event_count(sampler.fd));
}

/* One trap reaches the instruction, and one steps it. */
TEST(a_sample_takes_two_traps)
{
	static const enum counted events[] = { INSTRUCTIONS, CONDITIONAL_BRANCHES, CALLS };
	const __u64 turns = 4000, period = 401, other_traps = 30;

	may_step("sample", 1200);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		struct sampler sampler;
		__u64 traps, samples;

		open_on_self(&sampler, "translate", events[i], period);
		sample_region(&sampler, work_branches, turns);
		traps = statistic("traps");
		samples = sample_region(&sampler, work_branches, turns);
		traps = statistic("traps") - traps;
		EXPECT_LE(turns / period, samples);
		/* The profile can have the code translated again meanwhile. */
		EXPECT_GE(2 * samples + other_traps, traps)
			TH_LOG("%llu samples of %s", samples, counted_names[events[i]]);
		sampler_close(&sampler);
	}
}

TEST_F(sample, loads_and_stores_carry_their_data_address)
{
	/* With a period of 1, all of it. */
	may_step("sample", 110);
	for (int event = LOADS; event <= STORES; event++) {
		struct sampler sampler;

		open_on_self(&sampler, variant->engine, event, 1);
		sample_region(&sampler, work_memory, 1);
		for (const struct work_access *access = work_accesses; access->ip; access++) {
			int offset = event == LOADS ? access->load : access->store;
			size_t i = path_find(&sampler.ips, 0, access->ip);

			ASSERT_EQ(offset >= 0, path_visits(&sampler.ips, access->ip))
				TH_LOG("%s, entry %td", counted_names[event], access - work_accesses);
			if (offset >= 0) {
				EXPECT_EQ(ADDR(work_arena + offset), sampler.samples.at[i].addr)
					TH_LOG("%s, offset %d", counted_names[event], offset);
			}
		}
		sampler_close(&sampler);
	}
}

TEST_F(sample, a_sample_names_its_task_event_and_period)
{
	struct sampler sampler;
	__u64 id, time = 0;

	/* Of 159 instructions: two turns before each sample. */
	may_step("sample", 5 * 6);
	open_on_self(&sampler, variant->engine, INDIRECT_BRANCHES, 10);
	MUST(ioctl(sampler.fd, PERF_EVENT_IOC_ID, &id));
	ASSERT_EQ(5, sample_region(&sampler, work_indirect, 50));
	for (const struct sample *s = sampler.samples.at; s < sampler.samples.at + 5; s++) {
		EXPECT_EQ(PERF_RECORD_MISC_USER, s->header.misc & PERF_RECORD_MISC_CPUMODE_MASK);
		EXPECT_EQ(ADDR(work_indirect_jump), s->ip);
		EXPECT_EQ(getpid(), s->pid);
		EXPECT_EQ(gettid(), s->tid);
		EXPECT_LT(time, s->time);
		EXPECT_EQ(0, s->addr);
		EXPECT_EQ(id, s->id);
		EXPECT_EQ(10, s->period);
		time = s->time;
	}
}

static __u64 outer_frame __attribute__((used));

/* A loop in which every instruction but the last changes a register. Its frame ends the chain. */
ASM_FUNCTION(framed,
	     "push %rbp; lea framed(%rip), %rax; push %rax; push $0; mov %rsp, %rbp\n"
	     "mov %rsp, outer_frame(%rip)\n"
	     "at_call: call at_push\n"
	     "at_jnz: jnz at_call\n"
	     "add $16, %rsp; pop %rbp; ret\n"
	     "at_push: push %rbp\n"
	     "at_mov: mov %rsp, %rbp\n"
	     "at_dec: dec %rdi\n"
	     "at_pop: pop %rbp\n"
	     "at_ret: ret");
ASM_LABEL(at_call);
ASM_LABEL(at_push);
ASM_LABEL(at_mov);
ASM_LABEL(at_dec);
ASM_LABEL(at_pop);
ASM_LABEL(at_ret);
ASM_LABEL(at_jnz);

/* Two instructions of the region and six of framed() come before the loop. */
#define BEFORE_THE_LOOP 8

/* The state before each instruction of a turn: from the outer frame, and from the turns left. */
static const struct moment {
	const char *ip;
	int sp, bp, di;
} moments[] = {
	{ at_call, 0, 0, 0 }, { at_push, -8, 0, 0 }, { at_mov, -16, 0, 0 },
	{ at_dec, -16, -16, 0 }, { at_pop, -16, -16, -1 }, { at_ret, -8, 0, -1 },
	{ at_jnz, 0, 0, -1 },
};

/* The period is no multiple of a turn, so the samples visit each of its instructions. */
TEST_F(sample, the_count_call_chain_and_registers_are_those_of_the_sampled_instruction)
{
	const __u64 period = 1009, samples = ARRAY_SIZE(moments), turns = period;
	struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, period);
	struct sampler sampler;
	union record record;

	may_step("sample", samples);
	attr.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER;
	attr.sample_regs_user = 1 << PERF_REG_X86_DI | 1 << PERF_REG_X86_BP |
				1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
	sampler_open(&sampler, &attr, 0, -1, ROOM);
	region_count(sampler.fd, 0, (child_fn)framed, turns);

	for (__u64 n = 1; n <= samples; n++) {
		__u64 index = n * period - 1 - BEFORE_THE_LOOP;
		const struct moment *moment = &moments[index % ARRAY_SIZE(moments)];
		const __u64 *word = record.body.words;

		ASSERT_TRUE(ring_next(&sampler.ring, &record));
		EXPECT_EQ(n * period, *word++);

		/* The chain has the return to at_jnz only while RBP is at the inner frame. */
		ASSERT_EQ(moment->bp ? 4 : 3, *word++);
		EXPECT_EQ(PERF_CONTEXT_USER, *word++);
		EXPECT_EQ(ADDR(moment->ip), *word++);
		if (moment->bp)
			EXPECT_EQ(ADDR(at_jnz), *word++);
		EXPECT_EQ(ADDR(framed), *word++);

		EXPECT_EQ(PERF_SAMPLE_REGS_ABI_64, *word++);
		EXPECT_EQ(turns - index / ARRAY_SIZE(moments) + moment->di, *word++);
		EXPECT_EQ(outer_frame + moment->bp, *word++);
		EXPECT_EQ(outer_frame + moment->sp, *word++);
		EXPECT_EQ(ADDR(moment->ip), *word++);
		EXPECT_EQ(record.header.size, ADDR(word) - ADDR(&record));
	}
}

TEST_F(sample, a_period_goes_on_across_disable_and_enable)
{
	struct sampler sampler;

	open_on_self(&sampler, variant->engine, CONDITIONAL_BRANCHES, 100);
	EXPECT_EQ(0, sample_region(&sampler, work_loop, 99));
	EXPECT_EQ(1, sample_region(&sampler, work_loop, 1));
	EXPECT_EQ(1, sample_region(&sampler, work_loop, 199));
	EXPECT_EQ(1, sample_region(&sampler, work_loop, 1));
}

TEST_F(sample, a_new_period_starts_afresh)
{
	struct sampler sampler;
	__u64 period = 10;

	open_on_self(&sampler, variant->engine, CONDITIONAL_BRANCHES, 100);
	EXPECT_EQ(0, sample_region(&sampler, work_loop, 55));
	MUST(ioctl(sampler.fd, PERF_EVENT_IOC_PERIOD, &period));
	EXPECT_EQ(0, sample_region(&sampler, work_loop, 9));
	EXPECT_EQ(3, sample_region(&sampler, work_loop, 21));
}

TEST_F(sample, a_frequency_gives_samples_whose_periods_stay_within_the_count)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, 0);
	struct sampler sampler;
	__u64 sum = 0;

	/* Periods are at least 65521 here, so there are two samples at most. */
	may_step("sample", 2);
	attr.freq = 1;
	attr.sample_freq = 100;
	sampler_open(&sampler, &attr, 0, -1, ROOM);
	ASSERT_LT(0, sample_region(&sampler, work_loop, 70000));

	for (size_t i = 0; i < sampler.samples.count; i++)
		sum += sampler.samples.at[i].period;
	EXPECT_EQ(LOOP_COST(70000), event_count(sampler.fd));
	EXPECT_GE(LOOP_COST(70000), sum);
	EXPECT_LT(1, sampler.samples.at[sampler.samples.count - 1].period);
}

TEST_F(sample, each_counter_has_its_own_samples)
{
	struct sampler jumps, conditionals;

	/* A step for each sample. */
	may_step("sample", 600);
	open_on_self(&jumps, variant->engine, INDIRECT_BRANCHES, 3);
	open_on_self(&conditionals, variant->engine, CONDITIONAL_BRANCHES, 5);
	event_enable(jumps.fd);
	EXPECT_EQ(60 / 5, sample_region(&conditionals, work_indirect, 60));
	event_disable(jumps.fd);
	sampler_drain(&jumps);

	EXPECT_EQ(60 / 3, path_visits(&jumps.ips, ADDR(work_indirect_jump)));
	EXPECT_EQ(0, path_visits(&conditionals.ips, ADDR(work_indirect_jump)));
}

TEST_F(sample, an_inherited_counter_samples_the_child_into_the_parents_ring)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, 1);
	struct sampler sampler;
	size_t of_parent = 0;

	/* With a period of 1, all of it. */
	may_step("sample", SPAWN_PARENT_COST + SPAWN_CHILD_COST);
	pin_to_cpu(0, 0);
	attr.inherit = 1;
	sampler_open(&sampler, &attr, 0, 0, ROOM);
	EXPECT_EQ(SPAWN_PARENT_COST + SPAWN_CHILD_COST,
		  sample_region(&sampler, work_spawn, SIGCHLD));
	for (size_t i = 0; i < sampler.samples.count; i++)
		of_parent += sampler.samples.at[i].pid == getpid();
	EXPECT_EQ(SPAWN_PARENT_COST, of_parent);
}

TEST_F(sample, a_full_ring_reports_each_lost_sample_and_the_count_stays_exact)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, CONDITIONAL_BRANCHES, 1);
	struct sampler sampler;

	/* With a period of 1, all of it. */
	may_step("sample", LOOP_COST(500) + LOOP_COST(1));
	sampler_open(&sampler, &attr, 0, -1, 1);
	EXPECT_GT(500, sample_region(&sampler, work_loop, 500));
	EXPECT_EQ(1, sample_region(&sampler, work_loop, 1));
	EXPECT_EQ(501, sampler.samples.count + sampler.lost);
	EXPECT_EQ(501, event_count(sampler.fd));
}

#define STRINGS		6
#define STRING_BYTES	KIB(64)

static char string_buffer[STRING_BYTES];

ASM_FUNCTION(fill_string_buffer,
	     "mov %rdi, %rdx; mov $6, %eax\n"
	     "1: mov %rdx, %rdi; mov $0x10000, %ecx\n"
	     "the_string: rep stosb\n"
	     "dec %eax; jnz 1b; ret");
ASM_LABEL(the_string);

/* Returns how many samples of stores are on the string. Each has to be from before it. */
static int samples_on_string(const struct sampler *sampler)
{
	int found = 0;

	for (size_t i = 0; i < sampler->samples.count; i++) {
		if (sampler->samples.at[i].ip != ADDR(the_string))
			continue;
		REQUIRE(sampler->samples.at[i].addr == ADDR(string_buffer));
		found++;
	}
	return found;
}

TEST(a_sample_on_a_long_string_takes_a_few_traps)
{
	/* The region's call is the first store. */
	static const struct {
		__u64 period, other_period;
		int samples;
	} cases[] = { { 1, 0, STRINGS }, { 2, 0, STRINGS / 2 }, { 3, 5, STRINGS / 3 } };

	may_step("sample", 200);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct perf_event_attr other = sampler_attr("translate", BRANCHES,
							    cases[i].other_period);
		struct sampler sampler;
		__u64 traps;
		int fd;

		memset(string_buffer, 0, STRING_BYTES);
		open_on_self(&sampler, "translate", STORES, cases[i].period);
		other.disabled = 0;
		fd = MUST(event_open(&other, 0, -1, sampler.fd));
		traps = statistic("traps");
		sample_region(&sampler, (child_fn)fill_string_buffer, ADDR(string_buffer));

		EXPECT_GT(20 * STRINGS, statistic("traps") - traps);
		EXPECT_EQ(1 + STRINGS, event_count(sampler.fd));
		EXPECT_EQ(cases[i].samples, samples_on_string(&sampler));
		EXPECT_EQ(1, string_buffer[STRING_BYTES - 1]);
		close(fd);
		sampler_close(&sampler);
	}
}

TEST_HARNESS_MAIN
