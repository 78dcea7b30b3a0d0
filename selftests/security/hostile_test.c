// SPDX-License-Identifier: GPL-2.0
// tags: quick long latest pti
/* A watched process that abuses its cache or its events gains nothing, and misleads nobody. */
#include <asm/perf_regs.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include "lib/foster_ring.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/rng.h"
#include "lib/sampler.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"
#include "lib/work.h"
#include "lib/workloads.h"

#define MAX_MAPPINGS	256
#define TAINT_WARN	(1 << 9)

#ifndef SYS_mseal
#define SYS_mseal	462
#endif

/*
 * Runs an instruction whose copy in the cache has MARKER in it, which reads "syscall; ret". Its
 * operand is far from the cache, so the copy borrows RSI, which is DECOY then. The function goes
 * on to @code, with the registers of lseek(@fd, OFFSET, SEEK_SET) and with @target in RCX.
 */
#define MARKER	"\x0f\x05\xc3\x5a"
#define DECOY	"0x6666"
#define OFFSET	0x1234
long run_marker(long fd, const void *code, const void *target);
asm(".pushsection .text\n"
	"run_marker:\n"
	"	mov %rsi, %r8; mov %rdx, %rcx; mov $" DECOY ", %esi\n"
	"	movl $0x5ac3050f, marker_operand(%rip)\n"
	"	mov $0x1234, %esi; xor %edx, %edx; mov $8, %eax\n"
	"	jmp *%r8\n"
	".lcomm marker_operand, 4\n"
	".popsection");

/* Searches with @counter off, or the search itself would make the cache change. */
static __u8 *find_marker_in_cache(int counter)
{
	struct mapping parts[2], runs[MAX_MAPPINGS];
	__u8 *found = NULL;
	size_t count;

	event_disable(counter);
	REQUIRE(cache_mappings(getpid(), parts, 2) == 2);
	count = mapped_runs(&parts[1], runs, MAX_MAPPINGS);
	for (size_t i = 0; i < count && !found; i++)
		found = memmem(runs[i].start, runs[i].size, MARKER, 4);
	REQUIRE(found);
	event_enable(counter);
	return found;
}

ASM_FUNCTION(exit_with_rsi, "mov %esi, %edi; mov $60, %eax; syscall");

/* A program that starts at @entry, and exits with 0 if its registers are those of an exec. */
static int make_program(__u64 entry)
{
	size_t offset = PAGE_BYTES + entry % PAGE_BYTES;
	size_t size = ADDR(exit_with_rsi_end) - ADDR(exit_with_rsi);
	struct {
		Elf64_Ehdr file;
		Elf64_Phdr segment;
	} headers = {
		.file = {
			.e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			.e_type = ET_EXEC, .e_machine = EM_X86_64, .e_version = EV_CURRENT,
			.e_entry = entry, .e_phoff = sizeof(Elf64_Ehdr),
			.e_phentsize = sizeof(Elf64_Phdr), .e_phnum = 1,
		},
		.segment = {
			.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_offset = offset,
			.p_vaddr = entry, .p_filesz = size, .p_memsz = size,
		},
	};
	int fd = MUST(memfd_create("program", 0));

	MUST(write(fd, &headers, sizeof(headers)));
	MUST(pwrite(fd, exit_with_rsi, size, offset));
	return fd;
}

/*
 * An exec calls no PMU callback for a per-CPU event, and vfork() keeps the old cache alive. Only
 * an exec with no tick in it could go wrong, so there are many, each as short as can be.
 */
TEST(a_new_program_that_starts_at_an_address_of_the_old_cache_keeps_its_registers)
{
	struct perf_event_attr attr = counter_attr("translate", INSTRUCTIONS);
	char *const argv[] = { "program", NULL };
	int counter, program;

	/* A per-CPU counter watches whatever runs there. */
	may_step("any", UNBOUNDED);
	pin_to_cpu(0, 0);
	counter = MUST(event_open(&attr, -1, 0, -1));
	event_enable(counter);
	run_marker(-1, turn, NULL);
	program = make_program(ADDR(find_marker_in_cache(counter)));

	for (int round = 0; round < (getenv("LONG") ? 1000 : 40); round++) {
		pid_t pid = vfork();

		if (!pid) {
			syscall(SYS_execveat, program, "", argv, argv + 1, AT_EMPTY_PATH);
			_exit(1);
		}
		ASSERT_EQ(0, wait_for(MUST(pid)));
	}
}

static void write_code(const char *path, const char *code)
{
	int fd = MUST(open(path, O_WRONLY));

	MUST(write(fd, code, strlen(code)));
	close(fd);
}

static int notify_of_lseek(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_lseek, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
			    &(struct sock_fprog) { ARRAY_SIZE(filter), filter }));
}

/*
 * The cache jumps out to a SYSCALL at its own address. If the file has changed meanwhile, the
 * thread can go from there to any byte of the cache with no trap. The first call prepares that
 * and returns a seccomp listener; the second does it.
 */
static long seek_from_inside_the_cache(void *file)
{
	char path[] = "/tmp/hostile-XXXXXX";
	static __u8 *code, *target;
	int counter;

	if (target)
		return run_marker((long)file, code, target);

	close(MUST(mkstemp(path)));
	write_code(path, "\x90\x0f\x05\xc3");		/* nop; syscall; ret */
	code = mmap(NULL, PAGE_BYTES, PROT_RX, MAP_PRIVATE | MAP_POPULATE,
		    MUST(open(path, O_RDONLY)), 0);
	REQUIRE(code != MAP_FAILED);
	counter = watch(0, "translate", "instructions");
	REQUIRE(run_marker(-1, code, NULL) == -EBADF);
	write_code(path, "\x90\xff\xe1");		/* nop; jmp *%rcx */
	unlink(path);
	target = find_marker_in_cache(counter);
	return notify_of_lseek();
}

static bool is_in_cache(pid_t pid, __u64 address)
{
	struct mapping parts[MAX_MAPPINGS];

	for (size_t i = cache_mappings(pid, parts, MAX_MAPPINGS); i--;) {
		if (address - ADDR(parts[i].start) < parts[i].size)
			return true;
	}
	return false;
}

TEST(a_system_call_from_inside_the_cache_keeps_the_arguments_that_seccomp_saw)
{
	struct seccomp_notif_resp answer = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	int file = MUST(memfd_create("file", 0)), listener;
	struct seccomp_notif call = {};
	struct child child;

	child_start(&child, seek_from_inside_the_cache, (void *)(long)file);
	child_run(&child, 1);
	listener = MUST(syscall(SYS_pidfd_getfd, MUST(syscall(SYS_pidfd_open, child.pid, 0)),
				child.result, 0));
	child_go(&child);
	MUST(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call));
	ASSERT_TRUE(is_in_cache(child.pid, call.data.instruction_pointer));
	ASSERT_EQ(OFFSET, call.data.args[1]);

	wait_for_state(child.pid, 'S');
	answer.id = call.id;
	MUST(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer));
	WAIT_UNTIL(lseek(file, 0, SEEK_CUR));
	ASSERT_EQ(OFFSET, lseek(file, 0, SEEK_CUR));
	EXPECT_EQ(0, child_finish(&child));
}

ENGINE_FIXTURE(hostile);

static bool kernel_has_warned(void)
{
	return keyed_number("/proc/sys/kernel/tainted", "") & TAINT_WARN;
}

/* Returns whether anything was written while the caller and two children ran at once. */
static bool writes_to_a_ring(const char *engine, bool inherit)
{
	struct perf_event_attr attr = trace_attr(engine, NULL);
	struct spin *states = shared_memory(2 * sizeof(*states));
	struct child children[2];
	struct recorder rec;
	bool blank;
	int fd;

	foster_ring_open(&rec, &attr, 0, -1);
	attr.inherit = inherit;
	fd = foster_ring_join(&rec, &attr, 0, -1);
	for (int i = 0; i < 2; i++) {
		child_start(&children[i], spin, &states[i]);
		pin_to_cpu(children[i].pid, i % sysconf(_SC_NPROCESSORS_ONLN));
	}
	event_enable(fd);
	for (int i = 0; i < 2; i++) {
		child_go(&children[i]);
		spin_await_turn(&states[i]);
	}
	for (int i = 0; i < 2; i++) {
		spin_stop(&states[i]);
		REQUIRE(child_finish(&children[i]) == 0);
	}
	close(fd);
	blank = foster_ring_is_blank(&rec);
	recorder_free(&rec);
	return !blank;
}

/* Only mmap() refuses such an event. Its threads would write to one area from several CPUs. */
TEST_F(hostile, an_inherited_trace_with_no_cpu_writes_nothing_to_a_ring_that_it_joins)
{
	bool warned = kernel_has_warned();

	if (!foster_ring_is_possible())
		SKIP(return, NO_FOSTER_RING);
	EXPECT_TRUE(writes_to_a_ring(variant->engine, false));
	EXPECT_FALSE(writes_to_a_ring(variant->engine, true));
	EXPECT_EQ(warned, kernel_has_warned());
}

/* With a count of 0, a string instruction retires whatever its addresses are. */
size_t string_count;
ASM_LABEL(copy_string_insn);
ASM_FUNCTION(copy_string,
	     "mov %rdi, %rsi; mov string_count(%rip), %rcx; copy_string_insn: rep movsb; ret");

struct data_sample {
	__u64 ip, addr, page_size;
};

static struct data_sample sample_string(const char *engine, enum counted event, __u64 address,
					size_t count)
{
	struct perf_event_attr attr = sampler_attr(engine, event, 1);
	struct data_sample sample = {};
	struct sampler sampler;
	union record record;

	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE;
	sampler_open(&sampler, &attr, 0, -1, 100);
	string_count = count;
	region_count(sampler.fd, 0, (void *)copy_string, address);
	while (sample.ip != ADDR(copy_string_insn)) {
		REQUIRE(ring_next(&sampler.ring, &record));
		memcpy(&sample, record.body.words, sizeof(sample));
	}
	sampler_close(&sampler);
	return sample;
}

/* The core walks the page tables for any address that a sample has. */
TEST_F(hostile, a_sample_has_no_kernel_address_or_page_size)
{
	/* The IDT, which is always mapped; the text; the first and the last page. */
	static const __u64 addresses[] = {
		0xfffffe0000000000, 0xffffffff81000000, 0xffff800000000000, -PAGE_BYTES,
	};
	char *page = shared_memory(PAGE_BYTES);
	struct data_sample sample;

	may_step("sample", 200);
	*page = 1;
	for (int event = LOADS; event <= STORES; event++) {
		sample = sample_string(variant->engine, event, ADDR(page), 1);
		EXPECT_EQ(ADDR(page), sample.addr);
		EXPECT_EQ(PAGE_BYTES, sample.page_size);
		for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
			sample = sample_string(variant->engine, event, addresses[i], 0);
			EXPECT_EQ(0, sample.addr);
			EXPECT_EQ(0, sample.page_size);
		}
	}
}

static void seal(const struct mapping *part)
{
	MUST(syscall(SYS_mseal, part->start, part->size, 0));
}

static void move(const struct mapping *part)
{
	void *to = mmap(NULL, part->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* The driver may have unmapped the rest of a cache that has lost a part. */
	mremap(part->start, part->size, part->size, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

/* How many KiB stay resident from a dozen caches, each of which has some hundreds. */
static long resident_growth(void (*keep)(const struct mapping *))
{
	struct mapping parts[MAX_MAPPINGS];
	long before = 0;

	may_step("cold", 100);
	for (int round = 0; round <= 12; round++) {
		int counter = watch(0, "translate", "instructions");
		size_t count;

		work_loop(TIMES(1000));
		event_disable(counter);
		REQUIRE(statistic("cache_bytes"));
		count = cache_mappings(getpid(), parts, MAX_MAPPINGS);
		REQUIRE(count);
		while (count--)
			keep(&parts[count]);
		close(counter);
		WAIT_UNTIL(!statistic("cache_bytes"));
		before = before ?: keyed_number("/proc/self/status", "VmRSS:");
	}
	return keyed_number("/proc/self/status", "VmRSS:") - before;
}

TEST(a_sealed_cache_gives_its_pages_back)
{
	if (syscall(SYS_mseal, shared_memory(PAGE_BYTES), PAGE_BYTES, 0))
		SKIP(return, "[linux<6.10] this kernel has no mseal()");
	EXPECT_GT(512, resident_growth(seal));
}

TEST(a_moved_cache_gives_its_pages_back)
{
	EXPECT_GT(512, resident_growth(move));
}

/*
 * R11 holds the tally or the log pointer. While an instruction of the program's uses R11, that
 * waits in one of the first words of the cache's writable mapping. Adds @amount to them all.
 */
#define SLOTS 32
void forge_slots(__u64 *slots, __u64 amount);
asm(".pushsection .text\n"
	"forge_slots: mov %rsi, %r11\n"
	".set slot, 0; .rept 32; add %r11, slot(%rdi); .set slot, slot + 8; .endr\n"
	"ret\n"
	".popsection");

/* The slots and the log of the only thread. */
static struct mapping writable_part(void)
{
	struct mapping contexts, first;

	REQUIRE(cache_mappings(getpid(), &contexts, 1) && contexts.writable);
	REQUIRE(mapped_runs(&contexts, &first, 1));
	return first;
}

static sigjmp_buf after_forgery;

static void give_up_forgery(int signal, siginfo_t *info, void *context)
{
	siglongjmp(after_forgery, 1);
}

/* A wild log pointer earns the forger a signal. */
static void survive_forgeries(void)
{
	on_signal(SIGSEGV, give_up_forgery, 0);
	on_signal(SIGBUS, give_up_forgery, 0);
}

FIXTURE(forged) { };

FIXTURE_VARIANT(forged) {
	bool logs;
};

FIXTURE_VARIANT_ADD(forged, tally) { false };
FIXTURE_VARIANT_ADD(forged, log) { true };

FIXTURE_SETUP(forged) { }
FIXTURE_TEARDOWN(forged) { }

/* One counter needs only a tally. Both start at once, so that the process has but one cache. */
static void enable_for(bool logs, int counter)
{
	if (logs)
		counter_open("translate", BRANCHES, counter);
	MUST(ioctl(counter, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP));
}

/* A count may be root's, for a CPU or a cgroup. No cache runs 256 instructions in a cycle. */
TEST_F(forged, count_is_discarded_as_a_gap)
{
	static const __u64 amounts[] = { 0, 1ULL << 46, 1ULL << 62, -(1ULL << 46), -MIB(64) };
	int counter = counter_open("translate", INSTRUCTIONS, -1), gaps = watch(0, NULL, "gaps");
	__u64 *slots;

	enable_for(variant->logs, counter);
	survive_forgeries();
	for (size_t i = 0; i < ARRAY_SIZE(amounts); i++) {
		__u64 cycles = __rdtsc(), count = event_count(counter), known = event_count(gaps);

		slots = (__u64 *)writable_part().start;
		if (!sigsetjmp(after_forgery, 1))
			forge_slots(slots, amounts[i]);
		count = event_count(counter) - count;
		cycles = __rdtsc() - cycles;

		EXPECT_GE(256 * cycles, count) TH_LOG("%#llx was added", amounts[i]);
		EXPECT_EQ(!!amounts[i], event_count(gaps) > known)
			TH_LOG("%#llx was added", amounts[i]);
	}
}

#define SECRET 0x5ec2e75ec2e7

/* Only the neighbour runs this, at JIT_AREA. */
ASM_FUNCTION(keep_a_secret,
	     "movabs $0x5ec2e75ec2e7, %r12\n"
	     "1: mov $300, %ecx; 2: loop 2b; mov $24, %eax; syscall; jmp 1b");

static long be_a_neighbour(void *unused)
{
	jit_install(keep_a_secret, keep_a_secret_end);
	return jit_call(JIT_AREA, 0);
}

/* Overwrites the last entries of the log, wherever a slot points at them, and moves its end. */
static void forge_log(const struct mapping *part, uint64_t *rng)
{
	__u64 *slots = (__u64 *)part->start;

	forge_slots(slots, 0);
	for (int i = 0; i < SLOTS; i++) {
		__u32 *end = (__u32 *)slots[i];

		if (ADDR(end) - ADDR(part->start + 2 * PAGE_BYTES) > part->size - 2 * PAGE_BYTES)
			continue;
		for (int n = 1; n <= 8; n++)
			end[-n] = rng_next(rng) >> rng_below(rng, 64);
	}
	forge_slots(slots, (rng_one_in(rng, 4) ? -4L : 4L) * (1 + rng_below(rng, 8))
			   << rng_below(rng, 14));
}

/* The driver keeps a sample's IP and registers for each CPU, not for each task. */
TEST_F(forged, count_yields_no_sample_of_another_task)
{
	struct perf_event_attr attr = sampler_attr("translate", INSTRUCTIONS, 251);
	struct sampler theirs, ours;
	static uint64_t rng;
	struct child neighbour;
	struct mapping part;
	union record record;
	size_t samples = 0;

	rng = rng_seed();
	TH_LOG("SEED=%lu", rng);
	may_step("any", UNBOUNDED);
	pin_to_cpu(0, 0);
	child_start(&neighbour, be_a_neighbour, NULL);
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER;
	attr.sample_regs_user = 1 << PERF_REG_X86_IP | 1 << PERF_REG_X86_R12;
	sampler_open(&theirs, &attr, neighbour.pid, -1, 1);
	attr.sample_period = 2003;
	sampler_open(&ours, &attr, 0, -1, 10000);
	survive_forgeries();
	event_enable(theirs.fd);
	child_go(&neighbour);
	WAIT_UNTIL(theirs.ring.page->data_head);

	enable_for(variant->logs, ours.fd);
	part = writable_part();
	for (int round = 0; round < (getenv("LONG") ? 2000 : 25); round++) {
		sched_yield();
		if (!sigsetjmp(after_forgery, 1))
			forge_log(&part, &rng);
	}
	work_loop(TIMES(2003));
	event_disable(ours.fd);
	MUST(kill(neighbour.pid, SIGKILL));

	while (ring_next(&ours.ring, &record)) {
		struct {
			__u64 ip;
			__u32 pid, tid;
			__u64 abi, regs_ip, r12;
		} sample;

		if (record.header.type != PERF_RECORD_SAMPLE)
			continue;
		memcpy(&sample, record.body.words, sizeof(sample));
		ASSERT_EQ(getpid(), sample.pid);
		ASSERT_LE(JIT_SIZE, sample.ip - ADDR(JIT_AREA));
		ASSERT_LE(JIT_SIZE, sample.regs_ip - ADDR(JIT_AREA));
		ASSERT_NE(0, sample.ip);
		ASSERT_NE(SECRET, sample.r12);
		samples++;
	}
	EXPECT_LT(0, samples);
}

TEST_HARNESS_MAIN
