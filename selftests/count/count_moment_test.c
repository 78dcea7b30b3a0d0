// SPDX-License-Identifier: GPL-2.0
// tags: default per-kernel(translate)
/* All of a sample is of one moment, the one before its instruction, whoever gets to see it. */
/* First, as the kernel's headers define macros for its enums. */
#include <sys/ptrace.h>

#include <asm/perf_regs.h>
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "lib/registers.h"
#include "lib/sampler.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"
#include "lib/work.h"
#include "lib/workloads.h"

#define DUMP_WORDS	8
#define MAX_CHAIN	4
#define MAX_MOMENTS	32
#define TURNS		400
#define STATUS_FLAGS	0x8d5

/*
 * Loops @turns times. Then, on a stack of its own and with known registers, it runs each
 * instruction from moments_first to moments_last once. All their accesses are at the stack's top.
 */
ASM_LABEL(moments_first);
ASM_LABEL(moments_last);
ASM_FUNCTION(moments,
	     ".lcomm own_stack, 512; .lcomm callers_stack, 8\n"
	     "1: dec %rdi; jnz 1b\n"
	     SAVE_REGISTERS "mov %rsp, callers_stack(%rip); lea own_stack+256(%rip), %rsp\n"
	     FILL_REGISTERS "xor %ebp, %ebp; cmp %rcx, %rax; jmp moments_first\n"
	     "2: mov callers_stack(%rip), %rsp\n" RESTORE_REGISTERS "ret\n"
	     "moments_first:\n"
	     "	push %rbx; call 3f; pop %r12; jmp 2b\n"
	     "3:	push %rbp; mov %rsp, %rbp; lea 4f(%rip), %rdx; call *%rdx; pop %rbp; ret\n"
	     "4:	push %rbp; mov %rsp, %rbp; mov $24, %eax; syscall; mov $1, %r11d\n"
	     "	add %rsi, %rdi; pop %rbp; ret\n"
	     "moments_last:");

static const unsigned int moments_of[NR_COUNTED] = {
	[INSTRUCTIONS] = 18, [CALLS] = 2, [RETURNS] = 2, [LOADS] = 5, [STORES] = 5,
};

/* In the order of a sample. */
#define SAMPLED_REGS	(((1ULL << (PERF_REG_X86_FLAGS + 1)) - 1) | 0xffULL << PERF_REG_X86_R8)
#define NR_REGS		18
#define R11_INDEX	(PERF_REG_X86_FLAGS + 4)

struct moment {
	__u64 regs[NR_REGS], stack[DUMP_WORDS], chain[MAX_CHAIN];
};

static struct moment stepped[MAX_MOMENTS];
static size_t nr_stepped;

static bool is_a_moment(__u64 ip)
{
	return ip >= ADDR(moments_first) && ip < ADDR(moments_last);
}

/* A stepper's trap flag shows in the flags, and in what SYSCALL leaves in R11. */
static void drop_stepping(struct moment *moment)
{
	moment->regs[PERF_REG_X86_FLAGS] &= STATUS_FLAGS;
	moment->regs[R11_INDEX] &= ~TRAP_FLAG;
}

static __u64 peek(pid_t pid, __u64 address)
{
	return ptrace(PTRACE_PEEKDATA, pid, address, NULL);
}

static void note_moment(pid_t pid, const struct user_regs_struct *r)
{
	struct moment moment = {
		.regs = {
			r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp, r->rsp, r->rip,
			r->eflags, r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15,
		},
		.chain = { r->rip },
	};
	int depth = 1;

	for (int i = 0; i < DUMP_WORDS; i++)
		moment.stack[i] = peek(pid, r->rsp + 8 * i);
	for (__u64 frame = r->rbp; frame && depth < MAX_CHAIN; frame = peek(pid, frame))
		moment.chain[depth++] = peek(pid, frame + 8);
	drop_stepping(&moment);
	REQUIRE(nr_stepped < MAX_MOMENTS);
	stepped[nr_stepped++] = moment;
}

/* The reference: what ptrace sees before each instruction. */
static void step_moments(void)
{
	struct user_regs_struct regs;
	pid_t pid = MUST(fork());

	if (!pid) {
		MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		kill(getpid(), SIGSTOP);
		moments(1);
		_exit(0);
	}
	while (WIFSTOPPED(wait_for(pid))) {
		MUST(ptrace(PTRACE_GETREGS, pid, NULL, &regs));
		if (is_a_moment(regs.rip))
			note_moment(pid, &regs);
		MUST(ptrace(nr_stepped < moments_of[INSTRUCTIONS] ? PTRACE_SINGLESTEP : PTRACE_CONT,
			    pid, NULL, NULL));
	}
	REQUIRE(nr_stepped == moments_of[INSTRUCTIONS]);
}

static void open_sampler(struct sampler *sampler, const char *engine, enum counted event)
{
	struct perf_event_attr attr = sampler_attr(engine, event, 1);

	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_CALLCHAIN |
			   PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr.sample_max_stack = MAX_CHAIN;
	attr.sample_regs_user = SAMPLED_REGS;
	attr.sample_stack_user = 8 * DUMP_WORDS;
	sampler_open(sampler, &attr, 0, -1, 1000);
}

static void expect_same_words(struct __test_metadata *_metadata, const char *what, __u64 ip,
			      const __u64 *expected, const __u64 *seen, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		EXPECT_EQ(expected[i], seen[i])
			TH_LOG("%s %zu at moments_first+%llu", what, i, ip - ADDR(moments_first));
	}
}

/* Compares the samples that lie in moments() with the reference, and returns their number. */
static size_t check_samples(struct __test_metadata *_metadata, struct sampler *sampler,
			    enum counted event)
{
	union record record;
	size_t count = 0;

	while (ring_next(&sampler->ring, &record)) {
		const __u64 *word = record.body.words, ip = *word++, addr = *word++;
		const struct moment *expected = stepped;
		struct moment seen = {};
		__u64 depth = *word++, sp;

		if (record.header.type != PERF_RECORD_SAMPLE || !is_a_moment(ip))
			continue;
		while (expected->regs[PERF_REG_X86_IP] != ip)
			REQUIRE(++expected < stepped + nr_stepped);
		REQUIRE(depth && depth <= MAX_CHAIN + 1 && word[0] == PERF_CONTEXT_USER);
		memcpy(seen.chain, word + 1, 8 * (depth - 1));
		word += depth;
		REQUIRE(*word++ == PERF_SAMPLE_REGS_ABI_64);
		memcpy(seen.regs, word, sizeof(seen.regs));
		word += NR_REGS;
		REQUIRE(*word++ == sizeof(seen.stack));
		memcpy(seen.stack, word, sizeof(seen.stack));
		drop_stepping(&seen);

		expect_same_words(_metadata, "register", ip, expected->regs, seen.regs, NR_REGS);
		expect_same_words(_metadata, "stack word", ip, expected->stack, seen.stack,
				  DUMP_WORDS);
		expect_same_words(_metadata, "caller", ip, expected->chain, seen.chain, MAX_CHAIN);
		sp = expected->regs[PERF_REG_X86_SP];
		EXPECT_EQ(event == LOADS ? sp : event == STORES ? sp - 8 : 0, addr);
		count++;
	}
	return count;
}

FIXTURE(moment) { };
ENGINE_VARIANTS(moment);

FIXTURE_SETUP(moment)
{
	/* The instructions just before a sample, and each new place where the cache takes over. */
	may_step("sample", 600);
	may_step("cold", 100);
}

FIXTURE_TEARDOWN(moment) { }

TEST_F(moment, registers_stack_call_chain_and_address_are_those_before_the_instruction)
{
	struct sampler sampler;

	step_moments();
	for (int event = 0; event < NR_COUNTED; event++) {
		if (!moments_of[event])
			continue;
		open_sampler(&sampler, variant->engine, event);
		region_count(sampler.fd, 0, (void *)moments, 1);
		EXPECT_EQ(moments_of[event], check_samples(_metadata, &sampler, event))
			TH_LOG("%s", counted_names[event]);
		sampler_close(&sampler);
	}
}

/* One sample in each run, a little later each time. The thread comes to it from its cache. */
TEST_F(moment, the_sampled_state_is_exact_at_the_end_of_a_long_period)
{
	const __u64 turns = strcmp(variant->engine, "step") ? TURNS : 40;
	struct sampler sampler;
	size_t count = 0;

	step_moments();
	open_sampler(&sampler, variant->engine, INSTRUCTIONS);
	for (__u64 period = 2 * turns + 20; period < 2 * turns + 55; period++) {
		MUST(ioctl(sampler.fd, PERF_EVENT_IOC_PERIOD, &period));
		region_count(sampler.fd, 0, (void *)moments, turns);
		count += check_samples(_metadata, &sampler, INSTRUCTIONS);
	}
	EXPECT_EQ(moments_of[INSTRUCTIONS], count);
}

#define WORDS	1000
#define PERIOD	600
/* The region's own call is the first store. */
#define SAMPLED_WORD (&words[PERIOD - 2])

static __u64 words[WORDS];

/* The store moves RDI on, so a sample's RDI is its address only if it is from before. */
ASM_LABEL(fill_store);
ASM_FUNCTION(fill_words, "mov $1000, %ecx; fill_store: stosq; loop fill_store; ret");

struct bpf_view {
	__u64 addr, period, ip, di, calls;
};

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return syscall(SYS_bpf, command, attr, sizeof(*attr));
}

#define INSN(op, dst, src, offset, value) \
	((struct bpf_insn) { .code = (op), .dst_reg = (dst), .src_reg = (src), \
			     .off = (offset), .imm = (value) })
#define LOAD(dst, src, offset)	INSN(BPF_LDX | BPF_MEM | BPF_DW, dst, src, offset, 0)
#define STORE(field) \
	INSN(BPF_STX | BPF_MEM | BPF_DW, BPF_REG_2, BPF_REG_0, offsetof(struct bpf_view, field), 0)
#define LOAD_CONTEXT(field) LOAD(BPF_REG_0, BPF_REG_1, offsetof(struct bpf_perf_event_data, field))

/* It notes what it sees in the one value of @map, and returns @verdict. */
static int load_bpf_program(int map, int verdict)
{
	const struct bpf_insn program[] = {
		INSN(BPF_LD | BPF_IMM | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_VALUE, 0, map), {},
		LOAD_CONTEXT(addr), STORE(addr),
		LOAD_CONTEXT(sample_period), STORE(period),
		LOAD_CONTEXT(regs.rip), STORE(ip),
		LOAD_CONTEXT(regs.rdi), STORE(di),
		LOAD(BPF_REG_0, BPF_REG_2, offsetof(struct bpf_view, calls)),
		INSN(BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_0, 0, 0, 1), STORE(calls),
		INSN(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, verdict),
		INSN(BPF_JMP | BPF_EXIT, 0, 0, 0, 0),
	};
	static union bpf_attr attr;

	attr.prog_type = BPF_PROG_TYPE_PERF_EVENT;
	attr.insns = ADDR(program);
	attr.insn_cnt = ARRAY_SIZE(program);
	attr.license = ADDR("GPL");
	return MUST(bpf(BPF_PROG_LOAD, &attr));
}

TEST_F(moment, a_bpf_program_sees_the_sampled_state_and_decides_on_the_sample)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, STORES, PERIOD);
	static union bpf_attr array = {
		.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .max_entries = 1,
		.value_size = sizeof(struct bpf_view), .map_flags = BPF_F_MMAPABLE,
	};

	for (int verdict = 0; verdict <= 1; verdict++) {
		int map = MUST(bpf(BPF_MAP_CREATE, &array));
		struct bpf_view *view = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, map, 0);
		struct sampler sampler;

		ASSERT_NE(MAP_FAILED, view);
		sampler_open(&sampler, &attr, 0, -1, 10);
		MUST(ioctl(sampler.fd, PERF_EVENT_IOC_SET_BPF, load_bpf_program(map, verdict)));
		region_count(sampler.fd, 0, (void *)fill_words, ADDR(words));

		EXPECT_EQ(1, view->calls);
		EXPECT_EQ(ADDR(fill_store), view->ip);
		EXPECT_EQ(ADDR(SAMPLED_WORD), view->addr);
		EXPECT_EQ(ADDR(SAMPLED_WORD), view->di);
		EXPECT_EQ(PERIOD, view->period);
		ASSERT_EQ(verdict, sampler_drain(&sampler));
		if (verdict)
			EXPECT_EQ(ADDR(SAMPLED_WORD), sampler.samples.at[0].addr);
		sampler_close(&sampler);
	}
}

static void *volatile trap_address;
static volatile int traps;

static void note_trap(int signal, siginfo_t *info, void *context)
{
	trap_address = info->si_addr;
	traps++;
}

TEST_F(moment, sigtrap_has_the_data_address)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, STORES, PERIOD);

	attr.sigtrap = 1;
	attr.remove_on_exec = 1;
	on_signal(SIGTRAP, note_trap, 0);
	region_count(MUST(event_open(&attr, 0, -1, -1)), 0, (void *)fill_words, ADDR(words));
	EXPECT_EQ(1, traps);
	EXPECT_EQ(SAMPLED_WORD, trap_address);
}

/* The core reads the count after its IPI, when the thread may be taking the next sample. */
TEST_F(moment, a_sampling_counter_never_runs_backwards_for_another_cpu)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, 5);
	struct spin *state = shared_memory(sizeof(*state));
	__u64 last = 0, end;
	struct sampler sampler;
	struct child child;

	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "[one-cpu] needs two CPUs");
	may_step("sample", UNBOUNDED);
	pin_to_cpu(0, 0);
	child_start(&child, spin, state);
	pin_to_cpu(child.pid, 1);
	sampler_open(&sampler, &attr, child.pid, -1, 100);
	event_enable(sampler.fd);
	child_go(&child);
	spin_await_turn(state);

	end = now_ns() + (getenv("LONG") ? 20 : 1) * 1000000000ULL;
	for (int reads = 0; reads < 10 || now_ns() < end; reads++) {
		__u64 count = event_count(sampler.fd);

		ASSERT_LE(last, count);
		last = count;
	}
	spin_stop(state);
	EXPECT_EQ(0, child_finish(&child));
	EXPECT_LT(0, sampler_drain(&sampler));
}

#define MAX_COUNTERS 128

static struct sampler samplers[MAX_COUNTERS];

/* One group, so that all start at the same instruction. */
static void open_member(int i, const struct perf_event_attr *attr, size_t ring_size)
{
	samplers[i].fd = MUST(event_open(attr, 0, -1, i ? samplers[0].fd : -1));
	MUST(ring_map(&samplers[i].ring, samplers[i].fd, ring_size));
}

/* In work_straight(), an IP tells how many instructions came before it. */
static __u64 ip_of_instruction(__u64 n)
{
	/* The region loads the argument and calls. */
	return ADDR(work_straight) + n - 3;
}

TEST_F(moment, sixty_four_samplers_count_exactly_and_all_get_their_samples)
{
	const __u64 total = REGION_COST + WORK_STRAIGHT_TURN + 1;

	for (int i = 0; i < 64; i++) {
		struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, 1100 + i);

		open_member(i, &attr, PAGE_BYTES);
	}
	region_count(samplers[0].fd, PERF_IOC_FLAG_GROUP, work_straight, 1);

	for (int i = 0; i < 64; i++) {
		EXPECT_EQ(total, event_count(samplers[i].fd));
		ASSERT_EQ(3, sampler_drain(&samplers[i]));
		for (int n = 1; n <= 3; n++)
			EXPECT_EQ(ip_of_instruction(n * (1100 + i)), samplers[i].ips.at[n - 1]);
	}
}

/* All are due at one instruction. Each must come, and @batch of them at an instruction. */
static void expect_to_slide(struct __test_metadata *_metadata, struct perf_event_attr attr,
			    int count, int batch)
{
	int at[MAX_COUNTERS] = {}, left = count;

	for (int i = 0; i < count; i++)
		open_member(i, &attr, attr.sample_stack_user ? KIB(128) : PAGE_BYTES);
	region_count(samplers[0].fd, PERF_IOC_FLAG_GROUP, work_straight, 1);

	for (int i = 0; i < count; i++) {
		__u64 slide;

		EXPECT_EQ(REGION_COST + WORK_STRAIGHT_TURN + 1, event_count(samplers[i].fd));
		ASSERT_EQ(1, sampler_drain(&samplers[i]));
		slide = samplers[i].ips.at[0] - ip_of_instruction(attr.sample_period);
		ASSERT_GT(count, slide);
		at[slide]++;
	}
	for (int slide = 0; left; left -= at[slide++])
		ASSERT_EQ(batch < left ? batch : left, at[slide]);
}

/* Interrupts are off while samples are written, so only so many are written at a time. */
TEST_F(moment, too_many_samples_for_one_instruction_slide_to_the_next)
{
	expect_to_slide(_metadata, sampler_attr(variant->engine, INSTRUCTIONS, 3000), MAX_COUNTERS,
			64);
}

TEST_F(moment, samples_with_large_stack_dumps_slide_sooner)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, 3000);

	attr.sample_type |= PERF_SAMPLE_STACK_USER;
	attr.sample_stack_user = KIB(64) - 8;
	expect_to_slide(_metadata, attr, 8, 3);
}

struct timed_count {
	__u64 count, enabled, running;
};

static int open_timed(const char *engine, pid_t pid)
{
	struct perf_event_attr attr = counter_attr(engine, INSTRUCTIONS);

	attr.disabled = 0;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	return MUST(event_open(&attr, pid, -1, -1));
}

static struct timed_count read_timed(int fd)
{
	struct timed_count value;

	REQUIRE(read(fd, &value, sizeof(value)) == sizeof(value));
	return value;
}

static bool all_have_counted(const int *fds, int count)
{
	while (count && read_timed(fds[count - 1]).count)
		count--;
	return !count;
}

static void wait_until_it_reads(const struct child *child)
{
	char path[32], call[8];

	snprintf(path, sizeof(path), "/proc/%d/syscall", child->pid);
	REQUIRE(HOLDS_SOON(!read_text(path, call, sizeof(call)) && !strncmp(call, "0 ", 2)));
}

/* The counters are all enabled before the child next runs. */
static void start_counted(struct child *child, struct spin *state, const char *engine, int *fds,
			  int count)
{
	child_start(child, spin, state);
	wait_until_it_reads(child);
	for (int i = 0; i < count; i++)
		fds[i] = open_timed(engine, child->pid);
	child_go(child);
	spin_await_turn(state);
}

/* Returns how many of the counters have had to wait for room. */
static int finish_counted(struct child *child, struct spin *state, const int *fds, int count)
{
	int waited = 0;

	spin_stop(state);
	REQUIRE(child_finish(child) == 0);
	while (count--) {
		struct timed_count value = read_timed(fds[count]);

		waited += value.running < value.enabled;
	}
	return waited;
}

TEST_F(moment, a_cpu_takes_128_counters_at_once_and_no_more)
{
	for (int count = MAX_COUNTERS; count <= MAX_COUNTERS + 1; count++) {
		struct spin *state = shared_memory(sizeof(*state));
		int fds[MAX_COUNTERS + 1];
		struct child child;

		start_counted(&child, state, variant->engine, fds, count);
		EXPECT_EQ(count > MAX_COUNTERS, !!finish_counted(&child, state, fds, count));
		for (int i = 0; i < MAX_COUNTERS && count == MAX_COUNTERS; i++) {
			EXPECT_LT(SPIN_INSTRUCTIONS(state->turns), read_timed(fds[i]).count);
			EXPECT_EQ(read_timed(fds[0]).count, read_timed(fds[i]).count);
		}
	}
}

TEST_F(moment, the_core_multiplexes_more_counters)
{
	struct spin *state = shared_memory(sizeof(*state));
	int fds[MAX_COUNTERS + 4];
	struct utsname kernel;
	struct child child;

	/* Its perf_mux_hrtimer_restart() does nothing for perf_sw_context. */
	MUST(uname(&kernel));
	if (strverscmp(kernel.release, "6.2") < 0)
		SKIP(return, "[linux<6.2] this kernel does not multiplex a software PMU");
	start_counted(&child, state, variant->engine, fds, ARRAY_SIZE(fds));
	EXPECT_TRUE(HOLDS_SOON(all_have_counted(fds + MAX_COUNTERS, 4)));
	EXPECT_LE(8, finish_counted(&child, state, fds, ARRAY_SIZE(fds)));
}

TEST_HARNESS_MAIN
