// SPDX-License-Identifier: GPL-2.0
/* A new process gets what others have translated: only its peers', and only what still holds. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/counter.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/unprivileged.h"
#include "lib/watch.h"

#define FILE_NAME	"/var/tmp/softpt-reuse-test"
#define PROGRAM_NAME	FILE_NAME "-program"
#define LINKS		1000
#define LINK_BYTES	8
#define CODE_SIZE	(2 * PAGE_BYTES)
#define LAST_LINK	(JIT_AREA + 2 + (LINKS - 1) * LINK_BYTES)
/* A second function follows, which is worth a copy. */
#define LONG_LINKS	8000
#define LONG_CODE	(JIT_AREA + CODE_SIZE)
#define FILE_SIZE	(CODE_SIZE + 16 * PAGE_BYTES)

/* inc %eax; jz .+2; push %rax; pop %rax; jnz .+2 */
static const __u8 link_code[LINK_BYTES] = { 0xff, 0xc0, 0x74, 0, 0x50, 0x58, 0x75, 0 };

/* A function that returns @links, but for its RET. */
static void write_chain(__u8 *at, int links)
{
	at = mempcpy(at, "\x31\xc0", 2);
	while (links--)
		at = mempcpy(at, link_code, LINK_BYTES);
}

/* The file keeps its inode, its size and its times. */
static void write_code(int links)
{
	int file = MUST(open(FILE_NAME, O_WRONLY | O_CREAT, 0755));
	static __u8 code[FILE_SIZE];

	memset(code, 0xc3, FILE_SIZE);
	write_chain(code, links);
	write_chain(code + CODE_SIZE, LONG_LINKS);
	REQUIRE(write(file, code, FILE_SIZE) == FILE_SIZE);
	MUST(futimens(file, (struct timespec[2]) {}));
	close(file);
}

/* What the watched process does next: @before itself, and then @work in a child. */
static struct order {
	void (*before)(void);
	long (*work)(void);
	long result;
	__u64 parents_blocks;
	__u8 *place;
} *order;

static long obey(void *unused)
{
	pid_t pid;

	if (order->before)
		order->before();
	pid = MUST(fork());
	if (!pid) {
		order->result = order->work();
		_exit(0);
	}
	return wait_for(pid);
}

FIXTURE(reuse) {
	struct child parent;
};

FIXTURE_SETUP(reuse)
{
	int file;

	/* Each process starts cold. */
	may_step("cold", 20);
	write_code(LINKS);
	file = MUST(open(FILE_NAME, O_RDONLY));
	REQUIRE(mmap(JIT_AREA, FILE_SIZE, PROT_RX, MAP_PRIVATE | MAP_FIXED, file, 0) == JIT_AREA);
	MUST(setrlimit(RLIMIT_CORE, &(struct rlimit) {}));
	order = shared_memory(sizeof(*order));
	pin_to_cpu(0, 0);
	child_start(&self->parent, obey, NULL);
}

FIXTURE_TEARDOWN(reuse)
{
	unlink(FILE_NAME);
	unlink(PROGRAM_NAME);
}

static int watch_family(pid_t pid)
{
	struct perf_event_attr attr = counter_attr("translate", CONDITIONAL_BRANCHES);

	attr.inherit = 1;
	attr.disabled = 0;
	return MUST(event_open(&attr, pid, -1, -1));
}

struct outcome {
	long result;
	int status;
	__u64 blocks, reuses, copies;
};

static struct outcome have_child(struct child *parent, void (*before)(void), long (*work)(void))
{
	__u64 blocks = statistic("blocks"), reuses = statistic("reuses");
	__u64 copies = statistic("copies");

	*order = (struct order) { before, work, .place = order->place };
	child_run(parent, 1);
	return (struct outcome) {
		order->result, parent->result,
		statistic("blocks") - blocks, statistic("reuses") - reuses,
		statistic("copies") - copies,
	};
}

static long run_code(void)
{
	return jit_call(JIT_AREA, 0);
}

TEST_F(reuse, a_child_gets_what_an_earlier_one_translated)
{
	int counter = watch_family(self->parent.pid);
	struct outcome first = have_child(&self->parent, NULL, run_code), later;
	__u64 counts[3];

	for (int i = 0; i < 3; i++) {
		counts[i] = event_count(counter);
		later = have_child(&self->parent, NULL, run_code);
		counts[i] = event_count(counter) - counts[i];
		EXPECT_EQ(LINKS, later.result);
		EXPECT_EQ(1, later.reuses);
	}
	EXPECT_GT(first.blocks / 10, later.blocks);
	/* The parent may not be back in its read() yet. */
	EXPECT_LT(2 * LINKS, counts[2]);
	EXPECT_GT(2 * LINKS + 200, counts[2]);
}

static void trace_family(struct recorder *rec, pid_t pid, const char *terms)
{
	struct perf_event_attr attr = trace_attr("translate", terms);

	attr.inherit = 1;
	recorder_open_attr(rec, &attr, &(struct trace_options) {}, pid, 0);
	event_enable(rec->fd);
}

TEST_F(reuse, the_trace_of_such_a_child_is_whole)
{
	struct recorder rec;
	__u64 reuses = 0;

	trace_family(&rec, self->parent.pid, NULL);
	for (int i = 0; i < 3; i++)
		reuses += have_child(&self->parent, NULL, run_code).reuses;
	EXPECT_LE(2, reuses);
	EXPECT_EQ(3, recorded_visits(&rec, LAST_LINK));
}

static long run_long_code(void)
{
	return jit_call(LONG_CODE, 0);
}

static void run_long_code_first(void)
{
	__u64 before = statistic("blocks");

	REQUIRE(run_long_code() == LONG_LINKS);
	order->parents_blocks = statistic("blocks") - before;
}

TEST_F(reuse, a_first_child_gets_a_copy_of_what_its_parent_translated)
{
	struct outcome outcome;
	struct recorder rec;

	trace_family(&rec, self->parent.pid, NULL);
	outcome = have_child(&self->parent, run_long_code_first, run_long_code);
	EXPECT_EQ(LONG_LINKS, outcome.result);
	EXPECT_EQ(1, outcome.copies);
	EXPECT_GT(order->parents_blocks / 2, outcome.blocks - order->parents_blocks);
	EXPECT_EQ(2, recorded_visits(&rec, LONG_CODE + 2 + (LONG_LINKS - 1) * LINK_BYTES));
}

static long shorten_and_run_long_code(void)
{
	__u8 *last_page = JIT_AREA + FILE_SIZE - PAGE_BYTES;

	MUST(mprotect(last_page, PAGE_BYTES, PROT_NONE));
	return run_long_code();
}

TEST_F(reuse, but_not_of_a_mapping_that_it_has_changed_by_then)
{
	struct outcome outcome;

	watch_family(self->parent.pid);
	outcome = have_child(&self->parent, run_long_code_first, shorten_and_run_long_code);
	EXPECT_EQ(1, outcome.copies);
	EXPECT_EQ(SIGSEGV, WTERMSIG(outcome.status));
	EXPECT_EQ(0, have_child(&self->parent, run_long_code_first, run_code).status);
}

/* Runs the file's code in a child, then @before and @work with the cache that it has left. */
static struct outcome after_a_change(struct child *parent, void (*before)(void), long (*work)(void))
{
	struct outcome outcome;

	watch_family(parent->pid);
	REQUIRE(have_child(parent, NULL, run_code).result == LINKS);
	outcome = have_child(parent, before, work);
	REQUIRE(outcome.reuses == 1);
	return outcome;
}

static void rewrite_the_file(void)
{
	write_code(LINKS - 1);
}

TEST_F(reuse, not_if_the_file_has_changed)
{
	EXPECT_EQ(LINKS - 1, after_a_change(&self->parent, rewrite_the_file, run_code).result);
}

static void forbid_last_page(void)
{
	MUST(mprotect(JIT_AREA + PAGE_BYTES, PAGE_BYTES, PROT_READ));
}

TEST_F(reuse, not_if_the_code_may_no_longer_run)
{
	EXPECT_EQ(SIGSEGV, WTERMSIG(after_a_change(&self->parent, forbid_last_page, run_code).status));
}

/* Neither this process nor its parent has touched the page. */
static long force_a_write_and_run(void)
{
	force_write(LAST_LINK, "\xc3", 1);
	return run_code();
}

TEST_F(reuse, not_after_a_forced_write)
{
	if (!can_force_writes())
		SKIP(return, NO_FORCED_WRITES);
	EXPECT_EQ(LINKS - 1, after_a_change(&self->parent, NULL, force_a_write_and_run).result);
}

static long patch_and_run(void)
{
	MUST(mprotect(JIT_AREA, CODE_SIZE, PROT_RWX));
	*LAST_LINK = 0xc3;
	return run_code();
}

TEST_F(reuse, not_after_a_patch_which_the_next_child_does_not_get)
{
	EXPECT_EQ(LINKS - 1, after_a_change(&self->parent, NULL, patch_and_run).result);
	EXPECT_EQ(LINKS, have_child(&self->parent, NULL, run_code).result);
}

/* Whether a child that has done @work leaves its cache to the next. */
static bool is_passed_on(struct child *parent, long (*work)(void))
{
	watch_family(parent->pid);
	REQUIRE(have_child(parent, NULL, work).result == LINKS);
	return have_child(parent, NULL, run_code).reuses;
}

#define KEEPS_ITS_CACHE(name, deed)					\
	static long name(void)						\
	{								\
		deed;							\
		return run_code();					\
	}								\
	TEST_F(reuse, not_from_a_child_that_##name)			\
	{								\
		EXPECT_FALSE(is_passed_on(&self->parent, name));	\
	}								\
	struct takes_a_semicolon

KEEPS_ITS_CACHE(changed_its_user, drop_privileges(0));
KEEPS_ITS_CACHE(is_not_dumpable, MUST(prctl(PR_SET_DUMPABLE, 0)));
KEEPS_ITS_CACHE(confined_itself, MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
KEEPS_ITS_CACHE(generated_code, jit_chain(LINKS));

static long run_long_code_as_nobody(void)
{
	drop_privileges(0);
	return run_long_code();
}

TEST_F(reuse, no_copy_for_a_child_that_changed_its_user)
{
	struct outcome outcome;

	watch_family(self->parent.pid);
	outcome = have_child(&self->parent, run_long_code_first, run_long_code_as_nobody);
	EXPECT_EQ(LONG_LINKS, outcome.result);
	EXPECT_EQ(0, outcome.copies);
}

static void become_nobody(void)
{
	drop_privileges(0);
}

TEST_F(reuse, not_by_another_user)
{
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_EQ(0, have_child(&self->parent, become_nobody, run_code).reuses);
	EXPECT_EQ(1, have_child(&self->parent, NULL, run_code).reuses);
}

static long open_an_event(void *pid)
{
	return watch_family(*(pid_t *)pid);
}

TEST_F(reuse, not_under_the_event_of_another_process)
{
	struct child other_parent, other_opener;

	child_start(&other_parent, obey, NULL);
	child_start(&other_opener, open_an_event, &other_parent.pid);
	child_run(&other_opener, 1);
	watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_EQ(0, have_child(&other_parent, NULL, run_code).reuses);
	EXPECT_EQ(1, have_child(&other_parent, NULL, run_code).reuses);
}

/* A network file system may keep no pages from one run to the next. */
static void copy_static_program(void)
{
	int to = MUST(open(PROGRAM_NAME, O_WRONLY | O_CREAT | O_TRUNC, 0755));

	MUST(sendfile(to, MUST(open(prog_path("hello_static"), O_RDONLY)), NULL, MIB(16)));
	close(to);
}

static long run_static_program(void)
{
	MUST(dup2(MUST(open("/dev/null", O_WRONLY)), STDOUT_FILENO));
	return execl(PROGRAM_NAME, "hello", NULL);
}

TEST_F(reuse, a_program_gets_what_its_last_run_translated)
{
	struct outcome first, later;

	/* Its start asks the CPU for its features. */
	may_step("instruction", 600);
	copy_static_program();
	watch_family(self->parent.pid);
	first = have_child(&self->parent, NULL, run_static_program);
	have_child(&self->parent, NULL, run_static_program);
	later = have_child(&self->parent, NULL, run_static_program);
	EXPECT_EQ(0, later.status);
	/* Before the exec, and after it. Whoever has to replace a cache meanwhile takes one more. */
	EXPECT_LE(2, later.reuses);
	EXPECT_GT(first.blocks / 5, later.blocks);
}

/* Has each kind of address that a block can hold, and returns 42 for each of its calls. */
#define CALLS		150
#define STRING(x)	#x
#define TEXT(x)		STRING(x)
ASM_FUNCTION(movable,
	     "xor %r8d, %r8d\n"
	     ".rept " TEXT(CALLS) "; call 1f; .endr\n"
	     "mov %r8, %rax; ret\n"
	     "1: lea 3f(%rip), %rdx; mov (%rdx), %esi; lea 2f(%rip), %rdx; jmp *%rdx\n"
	     "2: mov 3f(%rip), %eax; add 3f(%rip), %esi; cmp %esi, %eax; jae 3f\n"
	     "add %rsi, %r8; mov $110, %eax; syscall\n"
	     "movable_return: ret\n"
	     "3: .long 21");
ASM_LABEL(movable_return);

/* The next is in another 4 GiB, and then the code straddles a line between two. */
static __u8 *const places[] = {
	(__u8 *)0x100000000000, (__u8 *)0x200123456000, (__u8 *)0x300000000000 - PAGE_BYTES,
	(__u8 *)0x100000001000 + MIB(1),
};

#define MOVABLE_OFFSET	(PAGE_BYTES - 100)

static void write_library(int number)
{
	size_t size = ADDR(movable_end) - ADDR(movable);
	int file = MUST(open(PROGRAM_NAME, O_WRONLY | O_CREAT, 0755));

	MUST(pwrite(file, movable, size, MOVABLE_OFFSET));
	MUST(pwrite(file, &number, sizeof(number), MOVABLE_OFFSET + size - sizeof(number)));
	close(file);
}

static __u8 *map_library(__u8 *place)
{
	REQUIRE(mmap(place, 2 * PAGE_BYTES, PROT_RX, MAP_PRIVATE | MAP_FIXED_NOREPLACE,
		     MUST(open(PROGRAM_NAME, O_RDONLY)), 0) == place);
	return place + MOVABLE_OFFSET;
}

static long run_library(void)
{
	return jit_call(map_library(order->place), 0);
}

static struct outcome run_library_at(struct child *parent, __u8 *place)
{
	order->place = place;
	return have_child(parent, NULL, run_library);
}

static void expect_to_move(struct __test_metadata *_metadata, struct child *parent, const char *terms)
{
	__u64 moves = statistic("moves"), visits[ARRAY_SIZE(places)];
	struct outcome outcomes[ARRAY_SIZE(places)];
	struct recorder rec;
	struct flow flow;

	write_library(21);
	trace_family(&rec, parent->pid, terms);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		outcomes[i] = run_library_at(parent, places[i]);
		EXPECT_EQ(42 * CALLS, outcomes[i].result);
		/* For the decoder. */
		visits[i] = ADDR(map_library(places[i])) + ADDR(movable_return) - ADDR(movable);
	}
	EXPECT_EQ(moves + ARRAY_SIZE(places) - 1, statistic("moves"));
	EXPECT_LT(CALLS, outcomes[0].blocks);
	EXPECT_GT(CALLS / 2, outcomes[1].blocks);

	recorder_finish(&rec, &flow, 0);
	EXPECT_EQ(0, flow.errors);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		EXPECT_EQ(CALLS, path_visits(&flow.path, visits[i]));
}

TEST_F(reuse, code_moves_to_where_the_next_process_has_its_file)
{
	expect_to_move(_metadata, &self->parent, NULL);
}

TEST_F(reuse, code_moves_in_a_compact_trace_too)
{
	expect_to_move(_metadata, &self->parent, "compact");
}

static long run_and_replace_library(void)
{
	long result = run_library();

	MUST(munmap(order->place, 2 * PAGE_BYTES));
	REQUIRE(mmap(order->place, PAGE_BYTES, PROT_RX, MAP_PRIVATE | MAP_FIXED,
		     MUST(open(FILE_NAME, O_RDONLY)), FILE_SIZE - PAGE_BYTES) == order->place);
	/* That page ends in RETs. */
	jit_call(order->place + MOVABLE_OFFSET, 0);
	return result;
}

TEST_F(reuse, code_that_has_moved_goes_with_its_new_mapping)
{
	__u64 moves = statistic("moves");
	struct outcome outcome;

	write_library(21);
	watch_family(self->parent.pid);
	run_library_at(&self->parent, places[0]);
	order->place = places[1];
	outcome = have_child(&self->parent, NULL, run_and_replace_library);
	EXPECT_EQ(moves + 1, statistic("moves"));
	EXPECT_EQ(0, outcome.status);
	EXPECT_EQ(42 * CALLS, outcome.result);
}

TEST_F(reuse, code_does_not_move_if_its_file_has_changed)
{
	__u64 moves = statistic("moves");

	write_library(21);
	watch_family(self->parent.pid);
	EXPECT_EQ(42 * CALLS, run_library_at(&self->parent, places[0]).result);
	write_library(22);
	EXPECT_EQ(44 * CALLS, run_library_at(&self->parent, places[1]).result);
	EXPECT_EQ(moves, statistic("moves"));
}

static long run_dynamic_program(void)
{
	return execlp("test", "test", "3", "-lt", "20", NULL);
}

TEST_F(reuse, a_program_and_its_libraries_move)
{
	__u64 moves = statistic("moves");
	struct outcome first, later;

	may_step("instruction", 600);
	watch_family(self->parent.pid);
	first = have_child(&self->parent, NULL, run_dynamic_program);
	later = have_child(&self->parent, NULL, run_dynamic_program);
	EXPECT_EQ(0, later.status);
	/* The loader, the C library and the program; without ASLR, only the second. */
	EXPECT_LT(moves, statistic("moves"));
	EXPECT_GT(first.blocks / 5, later.blocks);
}

TEST_F(reuse, what_is_left_goes_under_pressure_and_with_the_event)
{
	int counter;

	WAIT_UNTIL(!statistic("cache_bytes"));
	counter = watch_family(self->parent.pid);
	have_child(&self->parent, NULL, run_code);
	EXPECT_TRUE(HOLDS_SOON((write_text("/proc/sys/vm/drop_caches", "2"),
				!statistic("cache_bytes"))));
	EXPECT_EQ(LINKS, have_child(&self->parent, NULL, run_code).result);
	EXPECT_EQ(0, child_finish(&self->parent));
	EXPECT_LT(0, statistic("cache_bytes"));
	close(counter);
	EXPECT_TRUE(HOLDS_SOON(!statistic("cache_bytes")));
}

TEST_HARNESS_MAIN
