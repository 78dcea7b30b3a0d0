// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate)
// tags: per-kernel(a_bpf_program_sees_the_stack_and_leaves_the_sample_whole
// tags:     a_stack_follows_its_thread_from_one_cpus_event_to_anothers
// tags:     a_stack_stays_with_its_thread_when_events_are_swapped)
/* Each entry of each branch stack is what libipt finds in a trace, with Zydis for its kind. */
#include <Zydis/Zydis.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "lib/selftest.h"
#include "lib/counter.h"
#include "lib/work.h"

#define DEPTH		32
#define CPUS_USED		2
#define BRANCH(name)	PERF_SAMPLE_BRANCH_##name
#define NO_BRANCH	(-1)

ENGINE_FIXTURE(branches);

struct stack {
	struct perf_event_header header;
	__u64 ip;
	__u32 pid, tid;
	__u64 time, nr;
	struct perf_branch_entry entries[DEPTH];
};

struct stacks {
	struct stack *at;
	size_t count, capacity;
};

/* An instruction of the trace. @filters has each PERF_SAMPLE_BRANCH_* that keeps it. */
struct step {
	__u64 from, to, after, filters;
	int type;
	bool counts[NR_COUNTED];
};

struct steps {
	struct step *at;
	size_t count, capacity;
};

enum target { THREAD, THREAD_ON_EACH_CPU, FAMILY_ON_CPU_0, ALL_ON_CPU_0 };

/*
 * @apart: the trace is of another run, as a counter alone gets other code from the translator.
 * @prepare: gets each counter before it is enabled.
 */
struct scene {
	const char *engine;
	child_fn work;
	long arg;
	enum counted event;
	__u64 period, filter;
	enum target target;
	bool apart;
	void (*prepare)(int fd);
};

static void classify(struct step *step)
{
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;
	bool direct, far;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	REQUIRE(ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, (void *)step->from,
							   ZYDIS_MAX_INSTRUCTION_LENGTH, &insn)));
	direct = insn.raw.imm[0].is_relative;
	far = insn.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || insn.opcode == 0xcf;
	step->after = step->from + insn.length;
	step->type = NO_BRANCH;

	switch (insn.meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		/* A trace does not say which way a branch to the next instruction went. */
		REQUIRE(insn.raw.imm[0].value.s);
		step->counts[CONDITIONAL_BRANCHES] = true;
		step->type = step->to == step->after ? NO_BRANCH : PERF_BR_COND;
		step->filters = BRANCH(COND);
		break;
	case ZYDIS_CATEGORY_UNCOND_BR:
		step->type = far ? PERF_BR_UNKNOWN : direct ? PERF_BR_UNCOND : PERF_BR_IND;
		step->filters = step->type == PERF_BR_IND ? BRANCH(IND_JUMP) : 0;
		break;
	case ZYDIS_CATEGORY_CALL:
		step->counts[CALLS] = true;
		step->type = direct || far ? PERF_BR_CALL : PERF_BR_IND_CALL;
		step->filters = BRANCH(ANY_CALL) | (far ? 0 : direct ? BRANCH(CALL) : BRANCH(IND_CALL));
		break;
	case ZYDIS_CATEGORY_RET:
		step->type = insn.opcode == 0xcf ? PERF_BR_UNKNOWN : PERF_BR_RET;
		step->filters = step->type == PERF_BR_RET ? BRANCH(ANY_RETURN) : 0;
		break;
	default:
		break;
	}
	step->counts[INSTRUCTIONS] = true;
	step->counts[BRANCHES_TAKEN] = step->type != NO_BRANCH;
	step->filters = step->type == NO_BRANCH ? 0 : step->filters | BRANCH(ANY);
}

/* Brings @kept, the branches that a stack should end with, past @step. */
static void follow(struct steps *kept, const struct step *step, __u64 filter)
{
	size_t open = kept->count;

	if (filter != BRANCH(CALL_STACK)) {
		if (step->filters & filter)
			APPEND(kept, *step);
	} else if (step->filters & BRANCH(ANY_CALL)) {
		if (!(step->filters & BRANCH(CALL)) || step->to != step->after)
			APPEND(kept, *step);
	} else if (step->filters & BRANCH(ANY_RETURN)) {
		while (open && kept->at[open - 1].after != step->to)
			open--;
		kept->count = open ? open - 1 : kept->count;
	}
}

static bool stack_is(const struct stack *stack, const struct steps *kept)
{
	if (stack->nr != (kept->count < DEPTH ? kept->count : DEPTH)) {
		printf("# %llu entries, of %zu branches\n", stack->nr, kept->count);
		return false;
	}
	for (size_t i = 0; i < stack->nr; i++) {
		const struct step *step = &kept->at[kept->count - 1 - i];
		const struct perf_branch_entry *seen = &stack->entries[i];
		struct perf_branch_entry right;

		/* All else is unknown, and so zero. */
		memset(&right, 0, sizeof(right));
		right.from = step->from;
		right.to = step->to;
		right.type = step->type;
		if (memcmp(seen, &right, sizeof(right))) {
			printf("# entry %zu is %#llx to %#llx (%d), not %#llx to %#llx (%d)\n", i,
			       seen->from, seen->to, seen->type, step->from, step->to, step->type);
			return false;
		}
	}
	return true;
}

/* Are there some @stacks, and just those that @path calls for? */
static bool stacks_fit(const struct stacks *stacks, const struct path *path, const struct scene *scene)
{
	struct steps kept = {};
	size_t events = 0, nr = 0;
	bool fit = true;

	for (size_t i = 0; i < path->count && fit; i++) {
		struct step step = { path->at[i], i + 1 < path->count ? path->at[i + 1] : 0 };

		classify(&step);
		if (step.counts[scene->event] && !(++events % scene->period)) {
			fit = nr < stacks->count && stacks->at[nr].ip == step.from &&
			      stack_is(&stacks->at[nr], &kept);
			nr++;
		}
		follow(&kept, &step, scene->filter);
	}
	free(kept.at);
	if (fit && nr && nr == stacks->count)
		return true;
	printf("# at sample %zu of %zu; %s, filter %#llx, %s\n", nr, stacks->count,
	       counted_names[scene->event], scene->filter, scene->apart ? "alone" : "beside a trace");
	return false;
}

static struct perf_event_attr stack_attr(const struct scene *scene)
{
	struct perf_event_attr attr = counter_attr(scene->engine, scene->event);

	attr.sample_period = scene->period;
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			   PERF_SAMPLE_BRANCH_STACK;
	attr.branch_sample_type = scene->filter;
	attr.inherit = scene->target == FAMILY_ON_CPU_0;
	attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	return attr;
}

static void read_stacks(struct stacks *stacks, struct ring *ring, pid_t tid)
{
	static union record record;
	const struct stack *stack = (void *)&record;

	while (ring_next(ring, &record)) {
		REQUIRE(record.header.type == PERF_RECORD_SAMPLE);
		REQUIRE(record.header.size ==
			offsetof(struct stack, entries) + stack->nr * sizeof(stack->entries[0]));
		if (stack->tid == tid)
			APPEND(stacks, *stack);
	}
}

static int by_time(const void *a, const void *b)
{
	const struct stack *one = a, *other = b;

	return (one->time > other->time) - (one->time < other->time);
}

/* With all of this thread's events enabled. */
static void run_region(const struct scene *scene)
{
	struct region region = {
		.begin = { SYS_prctl, { PR_TASK_PERF_EVENTS_ENABLE } },
		.end = { SYS_prctl, { PR_TASK_PERF_EVENTS_DISABLE } },
		.work = scene->work,
		.arg = (void *)scene->arg,
	};

	region_run(&region);
}

static bool plays_right(const struct scene *scene)
{
	struct perf_event_attr attr = stack_attr(scene);
	int nr = scene->target == THREAD_ON_EACH_CPU ? CPUS_USED : 1, fds[CPUS_USED];
	struct ring rings[CPUS_USED];
	struct stacks stacks = {};
	struct recorder rec;
	struct flow flow;
	bool right;

	/* The dynamic linker has its say in the first call only. */
	scene->work((void *)scene->arg);
	recorder_open(&rec, &(struct trace_options) { .engine = scene->engine }, 0);
	if (scene->apart) {
		run_region(scene);
		recorder_finish(&rec, &flow, 0);
	}
	for (int i = 0; i < nr; i++) {
		fds[i] = MUST(event_open(&attr, scene->target == ALL_ON_CPU_0 ? -1 : 0,
					 scene->target == THREAD ? -1 : i, -1));
		MUST(ring_map(&rings[i], fds[i], MIB(2)));
		if (scene->prepare)
			scene->prepare(fds[i]);
	}
	run_region(scene);
	if (!scene->apart)
		recorder_finish(&rec, &flow, 0);
	for (int i = 0; i < nr; i++) {
		read_stacks(&stacks, &rings[i], gettid());
		ring_unmap(&rings[i]);
		close(fds[i]);
	}

	qsort(stacks.at, stacks.count, sizeof(*stacks.at), by_time);
	right = !flow.errors && stacks_fit(&stacks, &flow.path, scene);
	flow_free(&flow);
	recorder_free(&rec);
	free(stacks.at);
	return right;
}

#define PLAYS_RIGHT(...) plays_right(&(struct scene) { .engine = variant->engine, __VA_ARGS__ })

static int by_value(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Far branches, and the C library's calls through pointers. */
static long work_of_every_kind(void *turns)
{
	int values[] = { 5, 3, 8, 1, 9, 2, 7, 4, 6, 0 };

	work_indirect(turns);
	work_far_branches((void *)1);
	qsort(values, ARRAY_SIZE(values), sizeof(*values), by_value);
	return work_memory((void *)1) + values[0];
}

static const __u64 filters[] = {
	BRANCH(ANY), BRANCH(ANY_CALL), BRANCH(ANY_RETURN), BRANCH(IND_CALL), BRANCH(IND_JUMP),
	BRANCH(COND), BRANCH(CALL), BRANCH(CALL) | BRANCH(COND), BRANCH(CALL_STACK),
};

static void play_each_filter(struct __test_metadata *_metadata, struct scene scene)
{
	may_step("sample", 60 * ARRAY_SIZE(filters));
	may_step("instruction", 8 * ARRAY_SIZE(filters));
	may_step("cold", DEFAULT_COLD * ARRAY_SIZE(filters));
	scene.work = work_of_every_kind;
	scene.arg = 40;
	for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
		scene.filter = filters[i];
		EXPECT_TRUE(plays_right(&scene));
	}
}

TEST_F(branches, each_filter_agrees_with_the_trace_of_the_same_run)
{
	play_each_filter(_metadata, (struct scene) { variant->engine, .period = 97 });
}

/* Taken branches get a ring from the translator, and calls a log. */
TEST(each_filter_is_exact_with_no_trace_beside_it)
{
	play_each_filter(_metadata, (struct scene) { "translate", .event = BRANCHES_TAKEN,
						     .period = 13, .apart = true });
	play_each_filter(_metadata, (struct scene) { "translate", .event = CALLS,
						     .period = 5, .apart = true });
}

static long work_for_long(void *turns)
{
	for (long i = 0; i < (long)turns; i++) {
		int values[] = { 5, 3, 8, 1, 9, 2, 7, 4, 6, i };

		qsort(values, ARRAY_SIZE(values), sizeof(*values), by_value);
	}
	return work_straight((void *)40);
}

/* Through interrupts, full logs, a ring that wraps, and code that is translated again. */
TEST(a_long_run_is_exact)
{
	static const __u64 few[] = { BRANCH(ANY), BRANCH(IND_CALL), BRANCH(CALL_STACK) };

	may_step("sample", 1000);
	may_step("cold", DEFAULT_COLD * 2 * ARRAY_SIZE(few));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(few); i++)
		EXPECT_TRUE(plays_right(&(struct scene) { "translate", work_for_long, 300, INSTRUCTIONS,
							  10007, few[i / 2], .apart = i % 2 }));
}

static void attach_bpf(int fd, const struct bpf_insn *insns, size_t count)
{
	union bpf_attr attr = {
		.prog_type = BPF_PROG_TYPE_PERF_EVENT,
		.insns = ADDR(insns),
		.insn_cnt = count,
		.license = ADDR("GPL"),
	};
	int program = MUST(syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr)));

	MUST(ioctl(fd, PERF_EVENT_IOC_SET_BPF, program));
	close(program);
}

/* The program drops each sample in which it finds no branches. */
static void keep_if_bpf_sees_branches(int fd)
{
	static const struct bpf_insn insns[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_4, .imm = BPF_F_GET_BRANCH_RECORDS_SIZE },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_read_branch_records },
		{ BPF_JMP | BPF_JSGT | BPF_K, BPF_REG_0, .off = 1 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0 },
		{ BPF_JMP | BPF_EXIT },
	};

	attach_bpf(fd, insns, ARRAY_SIZE(insns));
}

/* Such a sample has to go through perf's own overflow path. */
static void keep_by_bpf_and_signal(int fd)
{
	static const struct bpf_insn insns[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = 1 },
		{ BPF_JMP | BPF_EXIT },
	};

	attach_bpf(fd, insns, ARRAY_SIZE(insns));
	MUST(fcntl(fd, F_SETFL, O_ASYNC));
}

TEST(a_bpf_program_sees_the_stack_and_leaves_the_sample_whole)
{
	struct scene scene = { "translate", work_loop, 100, INSTRUCTIONS, 23, BRANCH(ANY) };

	may_step("sample", 20);
	scene.prepare = keep_if_bpf_sees_branches;
	EXPECT_TRUE(plays_right(&scene));
	scene.prepare = keep_by_bpf_and_signal;
	EXPECT_TRUE(plays_right(&scene));
}

static jmp_buf landing;
static volatile int sink;

static void on_signal(int signal)
{
	sink += work_loop((void *)3);
}

static __attribute__((noinline)) void descend(long depth, bool jump)
{
	if (depth)
		descend(depth - 1, jump);
	else if (jump)
		_longjmp(landing, 1);
	else
		raise(SIGUSR1);
	sink += work_loop((void *)1);
}

static __attribute__((noinline)) void jump_out(void)
{
	if (!_setjmp(landing))
		descend(5, true);
}

static long work_deep(void *depth)
{
	jump_out();
	descend((long)depth, false);
	return sink;
}

TEST_F(branches, a_call_stack_outlasts_a_recursion_a_signal_and_a_longjmp)
{
	signal(SIGUSR1, on_signal);
	may_step("sample", 300);
	EXPECT_TRUE(PLAYS_RIGHT(work_deep, 3 * DEPTH, INSTRUCTIONS, 11, BRANCH(CALL_STACK),
				.apart = true));
	EXPECT_TRUE(PLAYS_RIGHT(work_deep, 3, INSTRUCTIONS, 11, BRANCH(ANY)));
}

static long work_on_each_cpu(void *turns)
{
	for (long i = 0; i < (long)turns; i++) {
		pin_to_cpu(0, i % CPUS_USED);
		sink += work_loop((void *)(1 + i % 3));
		usleep(1);
	}
	return 0;
}

/* As perf record opens them. */
TEST_F(branches, a_stack_follows_its_thread_from_one_cpus_event_to_anothers)
{
	if (sysconf(_SC_NPROCESSORS_ONLN) < CPUS_USED)
		SKIP(return, "[one-cpu] needs two CPUs");
	may_step("sample", 300);
	EXPECT_TRUE(PLAYS_RIGHT(work_on_each_cpu, 8, CALLS, 1, BRANCH(ANY), THREAD_ON_EACH_CPU));
	EXPECT_TRUE(PLAYS_RIGHT(work_on_each_cpu, 8, CALLS, 1, BRANCH(CALL_STACK), THREAD_ON_EACH_CPU));
}

/* perf swaps the events of a parent and its child as it switches between the two. */
TEST_F(branches, a_stack_stays_with_its_thread_when_events_are_swapped)
{
	pin_to_cpu(0, 0);
	may_step("sample", 500);
	EXPECT_TRUE(PLAYS_RIGHT(work_spawn, SIGCHLD, CONDITIONAL_BRANCHES, 1, BRANCH(ANY),
				FAMILY_ON_CPU_0, .apart = true));
}

static long work_and_yield(void *turns)
{
	for (long i = 0; i < (long)turns; i++) {
		sink += work_loop((void *)(1 + i % 3));
		sched_yield();
	}
	return 0;
}

TEST_F(branches, a_per_cpu_event_keeps_threads_apart)
{
	struct child rival;

	pin_to_cpu(0, 0);
	/* Whatever else runs on that CPU is sampled too. */
	may_step("any", UNBOUNDED);
	child_start(&rival, work_and_yield, (void *)(1L << 40));
	child_go(&rival);
	EXPECT_TRUE(PLAYS_RIGHT(work_and_yield, 20, CALLS, 1, BRANCH(ANY), ALL_ON_CPU_0));
	kill(rival.pid, SIGKILL);
	wait_for(rival.pid);
}

/* The most entries in the first sample of a turn. Each turn has @per_turn samples. */
static __u64 most_at_first(struct ring *ring, size_t turns, size_t per_turn)
{
	struct stacks stacks = {};
	__u64 most = 0;

	read_stacks(&stacks, ring, gettid());
	REQUIRE(stacks.count == turns * per_turn);
	for (size_t i = 0; i < stacks.count; i += per_turn)
		most = stacks.at[i].nr > most ? stacks.at[i].nr : most;
	return most;
}

TEST_F(branches, a_stack_starts_afresh_after_its_counter_was_disabled)
{
	struct perf_event_attr attr = stack_attr(&(struct scene) {
		variant->engine, .event = CONDITIONAL_BRANCHES, .period = 1, .filter = BRANCH(COND) });
	int fd = MUST(event_open(&attr, 0, -1, -1));
	struct ring ring;

	may_step("sample", 30);
	MUST(ring_map(&ring, fd, KIB(64)));
	for (int i = 0; i < 3; i++)
		region_count(fd, 0, work_loop, 5);
	EXPECT_EQ(0, most_at_first(&ring, 3, 5));
}

TEST_F(branches, a_stack_starts_afresh_after_a_stay_on_a_cpu_with_no_event)
{
	struct perf_event_attr attr = stack_attr(&(struct scene) {
		variant->engine, .event = CALLS, .period = 1, .filter = BRANCH(ANY) });
	struct stacks stacks = {};
	size_t fresh = 0;
	struct ring ring;
	int fd;

	if (sysconf(_SC_NPROCESSORS_ONLN) < CPUS_USED)
		SKIP(return, "[one-cpu] needs two CPUs");
	may_step("any", UNBOUNDED);
	pin_to_cpu(0, 1);
	fd = MUST(event_open(&attr, -1, 0, -1));
	MUST(ring_map(&ring, fd, MIB(2)));
	region_count(fd, 0, work_on_each_cpu, 6);
	read_stacks(&stacks, &ring, gettid());
	/* It comes back to CPU 0 three times, inside pin_to_cpu(), and then calls work_loop(). */
	for (size_t i = 0; i < stacks.count; i++)
		fresh += !i || stacks.at[i].nr < stacks.at[i - 1].nr;
	EXPECT_EQ(3, fresh);
}

static long jump_and_exec(void *program)
{
	work_indirect((void *)DEPTH);
	return execl(program, program, NULL);
}

TEST_F(branches, a_new_program_has_none_of_the_old_ones_branches)
{
	const __u64 static_end = 1ULL << 32;
	struct perf_event_attr attr = stack_attr(&(struct scene) {
		variant->engine, .period = 101, .filter = BRANCH(IND_JUMP) | BRANCH(IND_CALL) });
	struct stacks stacks = {};
	size_t before = 0, after = 0;
	struct child child;
	struct ring ring;

	may_step("sample", 200);
	child_start(&child, jump_and_exec, prog_path("counted"));
	attr.disabled = 0;
	MUST(ring_map(&ring, MUST(event_open(&attr, child.pid, -1, -1)), KIB(256)));
	child_go(&child);
	ASSERT_EQ(0, wait_for(child.pid));
	read_stacks(&stacks, &ring, child.pid);
	for (const struct stack *stack = stacks.at; stack < stacks.at + stacks.count; stack++) {
		*(stack->ip < static_end ? &after : &before) += stack->nr;
		for (size_t i = 0; i < stack->nr; i++)
			ASSERT_EQ(stack->ip < static_end, stack->entries[i].from < static_end);
	}
	EXPECT_TRUE(before && after);
}

static int errno_for(__u64 filter)
{
	struct perf_event_attr attr = stack_attr(&(struct scene) { .period = 1, .filter = filter });

	return event_open_errno(&attr, 0, -1);
}

TEST(what_is_not_seen_is_refused)
{
	EXPECT_EQ(0, errno_for(BRANCH(ANY) | BRANCH(USER) | BRANCH(KERNEL) | BRANCH(TYPE_SAVE)));
	EXPECT_EQ(EOPNOTSUPP, errno_for(BRANCH(ANY) | BRANCH(KERNEL)));
	EXPECT_EQ(EOPNOTSUPP, errno_for(BRANCH(ABORT_TX)));
	EXPECT_EQ(EOPNOTSUPP, errno_for(BRANCH(ANY) | BRANCH(IN_TX)));
	EXPECT_EQ(EOPNOTSUPP, errno_for(BRANCH(ANY) | BRANCH(NO_TX)));
	EXPECT_EQ(EINVAL, errno_for(BRANCH(TYPE_SAVE)));
	EXPECT_EQ(EINVAL, errno_for(BRANCH(CALL_STACK) | BRANCH(COND)));
}

TEST(two_filters_run_at_once_and_a_third_waits)
{
	static const __u64 three[] = { BRANCH(ANY), BRANCH(CALL_STACK), BRANCH(COND) };
	struct scene scene = { "translate", work_loop, 100, INSTRUCTIONS, 1000000 };
	int fds[ARRAY_SIZE(three)];
	__u64 count;

	for (size_t i = 0; i < ARRAY_SIZE(three); i++) {
		struct perf_event_attr attr;

		scene.filter = three[i];
		attr = stack_attr(&scene);
		attr.pinned = 1;
		fds[i] = MUST(event_open(&attr, 0, -1, -1));
	}
	run_region(&scene);
	EXPECT_EQ(LOOP_COST(100), event_count(fds[0]));
	EXPECT_EQ(LOOP_COST(100), event_count(fds[1]));
	/* That is how a pinned event says that it found no place. */
	EXPECT_EQ(0, read(fds[2], &count, sizeof(count)));
}

TEST_HARNESS_MAIN
