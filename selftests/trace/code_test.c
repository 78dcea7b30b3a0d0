// SPDX-License-Identifier: GPL-2.0
// tags: default debug(translate) per-kernel(translate)
/* The term "code": libipt decodes generated code from nothing but what the pipe delivers. */
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "../driver/uapi/softpt.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/test_cgroup.h"
#include "lib/unprivileged.h"

#define CHUNKS		700
#define AREA_SIZE	(CHUNKS * SOFTPT_CODE_SIZE)

/* Each takes 4 bytes, and the number of instructions that its name says. */
#define FOUR		"\x90\x90\x90\xc3"
#define THREE		"\x66\x90\x90\xc3"
#define TWO		"\x0f\x1f\x00\xc3"

struct session {
	struct recorder rec;
	int pipe[2];
	__u64 max_wait_ms;
	struct {
		struct softpt_code *at;
		size_t count, capacity;
	} chunks;

	/* After decoding. */
	size_t generated, errors, overflows;
};

static void open_pipe(struct session *s, int size)
{
	*s = (struct session) {};
	MUST(pipe2(s->pipe, O_NONBLOCK));
	MUST(fcntl(s->pipe[1], F_SETPIPE_SZ, size));
}

static void open_event(struct session *s, const struct trace_options *options, pid_t pid)
{
	struct perf_event_attr attr = trace_attr(options->engine, options->terms);

	attr.config |= pmu_config(trace_pmu(), "tsc,code");
	attr.config1 = s->max_wait_ms << SOFTPT_MAX_WAIT_MS_SHIFT | s->pipe[1];
	recorder_open_attr(&s->rec, &attr, options, pid, -1);
	event_enable(s->rec.fd);
}

static void session_open(struct session *s, const struct trace_options *options, pid_t pid,
			 int pipe_size)
{
	open_pipe(s, pipe_size);
	open_event(s, options, pid);
}

static void read_chunks(struct session *s)
{
	struct softpt_code chunk;

	while (read(s->pipe[0], &chunk, sizeof(chunk)) == sizeof(chunk))
		APPEND(&s->chunks, chunk);
}

static void finish_call(struct session *s, struct child *child)
{
	struct pollfd fds[] = { { child->socket, POLLIN }, { s->pipe[0], POLLIN } };

	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		read_chunks(s);
	}
	REQUIRE(child_wait(child));
}

/* All other code is that of this process, of which the child is a copy. */
static int read_code(uint8_t *to, size_t size, const struct pt_asid *asid, uint64_t ip, void *area)
{
	bool generated = ip - ADDR(JIT_AREA) < AREA_SIZE;

	memcpy(to, generated ? area + ip - ADDR(JIT_AREA) : (void *)ip, size);
	/* No instruction of these tests starts with a zero. */
	return generated && !*to ? -pte_nomap : size;
}

static void decode(struct session *s)
{
	struct pt_config config = { sizeof(config), s->rec.trace.at,
				    s->rec.trace.at + s->rec.trace.count };
	struct softpt_code *chunk = s->chunks.at, *end = chunk + s->chunks.count;
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	__u8 *area = calloc(1, AREA_SIZE + PAGE_BYTES);
	struct pt_event event;
	struct pt_insn insn;
	int status;

	pt_image_set_callback(pt_insn_get_image(decoder), read_code, area);
	for (status = pt_insn_sync_forward(decoder); status != -pte_eos;) {
		if (status < 0) {
			s->errors++;
			status = pt_insn_sync_forward(decoder);
		} else if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			s->overflows += event.type == ptev_overflow;
			for (; event.type == ptev_enabled && chunk < end &&
			     (chunk->tsc << 8) <= (event.tsc << 8); chunk++)
				if (chunk->address - ADDR(JIT_AREA) < AREA_SIZE)
					memcpy(area + chunk->address - ADDR(JIT_AREA), chunk->bytes,
					       SOFTPT_CODE_SIZE);
		} else {
			insn.ip = 0;
			status = pt_insn_next(decoder, &insn, sizeof(insn));
			s->generated += insn.ip - ADDR(JIT_AREA) < AREA_SIZE;
		}
	}
	pt_insn_free_decoder(decoder);
	free(area);
}

static void session_close(struct session *s)
{
	recorder_stop(&s->rec);
	recorder_close(&s->rec);
	read_chunks(s);
	decode(s);
}

static void record(struct session *s, const struct trace_options *options, struct child *child)
{
	session_open(s, options, child->pid, MIB(1));
	child_go(child);
	finish_call(s, child);
	session_close(s);
}

static size_t chunks_with(const struct session *s, __u32 withheld)
{
	static const __u8 zeroes[SOFTPT_CODE_SIZE];
	struct softpt_code *end = s->chunks.at + s->chunks.count;
	size_t count = 0;

	for (struct softpt_code *chunk = s->chunks.at; chunk < end; chunk++)
		count += chunk->withheld == withheld &&
			 !withheld == !!memcmp(chunk->bytes, zeroes, sizeof(zeroes));
	return count;
}

FIXTURE(code) {
	struct session s;
	struct child child;
};

ENGINE_VARIANTS(code);

FIXTURE_SETUP(code) {
	jit_map(AREA_SIZE, PROT_RWX);
	memcpy(JIT_AREA, FOUR, 4);
	/* One for each chunk that changes, while the blocks that came from it are dropped. */
	may_step("cold", 100);
}

FIXTURE_TEARDOWN(code) {
}

static long call_once(void *unused)
{
	return jit_call(JIT_AREA, 0);
}

static long rewrite(void *flip)
{
	static const char *const versions[] = { FOUR, TWO, FOUR, THREE, TWO, FOUR };

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		if (flip)
			MUST(mprotect(JIT_AREA, PAGE_BYTES, PROT_RW));
		memcpy(JIT_AREA, versions[i], 4);
		if (flip)
			MUST(mprotect(JIT_AREA, PAGE_BYTES, PROT_RX));
		for (int n = 0; n < 10; n++)
			jit_call(JIT_AREA, 0);
	}
	return 0;
}

TEST_F(code, is_sent_again_when_it_is_rewritten) {
	for (long flip = 0; flip < 2; flip++) {
		child_start(&self->child, rewrite, (void *)flip);
		record(&self->s, OPTIONS(), &self->child);
		EXPECT_EQ(0, self->s.errors);
		EXPECT_EQ(10 * (4 + 2 + 4 + 3 + 2 + 4), self->s.generated);
		ASSERT_EQ(6, self->s.chunks.count);
		EXPECT_EQ(self->child.pid, self->s.chunks.at[0].pid);
		EXPECT_EQ(self->child.pid, self->s.chunks.at[0].tid);
		EXPECT_EQ(0, child_finish(&self->child));
	}
}

/* The block at the first byte never finds a change, but the reader was told of one. */
static long change_and_change_back(void *unused)
{
	for (int i = 0; i < 5; i++) {
		memcpy(JIT_AREA, FOUR, 4);
		jit_call(JIT_AREA, 0);
		memcpy(JIT_AREA + 1, "\x66\x90", 2);
		jit_call(JIT_AREA + 1, 0);
	}
	return 0;
}

TEST_F(code, is_sent_again_when_it_is_changed_back) {
	child_start(&self->child, change_and_change_back, NULL);
	record(&self->s, OPTIONS(), &self->child);
	EXPECT_EQ(0, self->s.errors);
	EXPECT_EQ(5 * (4 + 2), self->s.generated);
}

TEST_F(code, may_overwrite_what_it_has_just_run_and_what_comes_next) {
	/* nop; nop; movw $0x9066, -11(%rip); movw $0x9066, 0(%rip); nop; nop; ret */
	memcpy(JIT_AREA, "\x90\x90\x66\xc7\x05\xf5\xff\xff\xff\x66\x90"
	       "\x66\xc7\x05\x00\x00\x00\x00\x66\x90\x90\x90\xc3", 23);
	child_start(&self->child, call_once, NULL);
	record(&self->s, OPTIONS(), &self->child);
	EXPECT_EQ(0, self->s.errors);
	EXPECT_EQ(6, self->s.generated);
}

TEST_F(code, that_was_translated_before_goes_to_each_new_reader) {
	struct perf_event_attr attr = trace_attr(variant->engine, "tsc");
	struct perf_event_attr keeper = event_attr(COUNT_PMU, variant->engine, "instructions");
	struct recorder plain;
	int fd;

	/* The caches last as long as the event that caused the first. */
	child_start(&self->child, call_once, NULL);
	fd = MUST(event_open(&keeper, self->child.pid, -1, -1));
	event_enable(fd);
	child_run(&self->child, 1);
	event_disable(fd);
	recorder_open_attr(&plain, &attr, OPTIONS(), self->child.pid, -1);
	event_enable(plain.fd);
	child_run(&self->child, 2);
	recorder_free(&plain);

	for (int reader = 0; reader < 2; reader++) {
		record(&self->s, OPTIONS(), &self->child);
		EXPECT_EQ(0, self->s.errors);
		EXPECT_EQ(4, self->s.generated);
	}
}

static long stay_in_files(void *unused)
{
	return now_ns();
}

TEST_F(code, of_files_is_not_sent) {
	child_start(&self->child, stay_in_files, NULL);
	record(&self->s, OPTIONS(), &self->child);
	EXPECT_EQ(0, self->s.errors);
	EXPECT_EQ(0, self->s.chunks.count);
}

TEST_F(code, that_is_execute_only_is_withheld) {
	may_step("unreadable", 10);
	MUST(mprotect(JIT_AREA, AREA_SIZE, PROT_EXEC));
	child_start(&self->child, call_once, NULL);
	record(&self->s, OPTIONS(), &self->child);
	ASSERT_EQ(1, self->s.chunks.count);
	EXPECT_EQ(1, chunks_with(&self->s, SOFTPT_CODE_UNREADABLE));
	EXPECT_EQ(ADDR(JIT_AREA), self->s.chunks.at[0].address);
}

static long hide_and_call(void *unused)
{
	MUST(prctl(PR_SET_DUMPABLE, 0));
	return jit_call(JIT_AREA, 0);
}

TEST_F(code, of_an_undumpable_process_is_withheld_from_its_owner) {
	child_start(&self->child, hide_and_call, NULL);
	record(&self->s, OPTIONS(), &self->child);
	EXPECT_EQ(4, self->s.generated);

	drop_privileges(1ULL << CAP_SYS_ADMIN | 1ULL << CAP_IPC_LOCK);
	child_start(&self->child, hide_and_call, NULL);
	record(&self->s, OPTIONS(), &self->child);
	ASSERT_EQ(1, self->s.chunks.count);
	EXPECT_EQ(1, chunks_with(&self->s, SOFTPT_CODE_DENIED));
}

static long call_chunks(void *count)
{
	for (long i = 0; i < (long)count; i++)
		jit_call(memcpy(JIT_AREA + i * SOFTPT_CODE_SIZE, FOUR, 4), 0);
	return 0;
}

TEST_F(code, makes_a_lossless_thread_wait_for_the_pipe) {
	__u64 stalls = statistic("stalls");

	may_step("any", 100);
	child_start(&self->child, call_chunks, (void *)10);
	session_open(&self->s, OPTIONS(.terms = "lossless"), self->child.pid, PAGE_BYTES);
	child_go(&self->child);
	while (statistic("stalls") == stalls)
		usleep(1000);
	finish_call(&self->s, &self->child);
	session_close(&self->s);
	EXPECT_EQ(0, self->s.errors + self->s.overflows);
	EXPECT_EQ(10 * 4, self->s.generated);
}

TEST_F(code, keeps_a_thread_waiting_no_longer_than_max_wait_ms) {
	__u64 stalls = statistic("stalls");

	may_step("any", 100);
	child_start(&self->child, call_chunks, (void *)10);
	open_pipe(&self->s, PAGE_BYTES);
	self->s.max_wait_ms = 100;
	open_event(&self->s, OPTIONS(.terms = "lossless"), self->child.pid);
	child_run(&self->child, 1);
	recorder_stop(&self->s.rec);
	EXPECT_LT(stalls, statistic("stalls"));
	EXPECT_LT(0, self->s.rec.partials);
}

TEST_F(code, that_cannot_be_sent_leaves_a_gap) {
	may_step("any", 100);
	child_start(&self->child, call_chunks, (void *)10);
	session_open(&self->s, OPTIONS(), self->child.pid, PAGE_BYTES);
	child_run(&self->child, 1);
	read_chunks(&self->s);
	ASSERT_EQ(3, self->s.chunks.count);
	/* Until the driver tries again. */
	while (self->s.chunks.count == 3) {
		child_run(&self->child, 1);
		read_chunks(&self->s);
	}
	session_close(&self->s);
	EXPECT_LT(0, self->s.chunks.at[3].delays);
	EXPECT_LT(0, self->s.overflows);
	EXPECT_EQ(0, self->s.errors);
}

/* Puts a file at JIT_AREA that has a name and no writer. The caller unlinks @path. */
static void map_file(char *path, const char *code, int flags)
{
	int fd = MUST(mkstemp(path));

	MUST(write(fd, code, 4));
	close(fd);
	fd = MUST(open(path, O_RDONLY));
	REQUIRE(mmap(JIT_AREA, PAGE_BYTES, PROT_RX, flags | MAP_FIXED, fd, 0) == JIT_AREA);
	close(fd);
}

/* Such a mapping has VM_MAYSHARE, but not VM_SHARED. */
TEST_F(code, of_a_shared_mapping_is_sent_even_if_that_cannot_be_written) {
	char path[] = "/tmp/code-XXXXXX";

	map_file(path, THREE, MAP_SHARED);
	child_start(&self->child, call_once, NULL);
	record(&self->s, OPTIONS(), &self->child);
	unlink(path);
	EXPECT_EQ(0, self->s.errors);
	EXPECT_EQ(3, self->s.generated);
}

/* The first two chunks are forgotten by the time that they change. */
static long outgrow_the_bound(void *unused)
{
	char path[] = "/tmp/code-XXXXXX";

	call_chunks((void *)CHUNKS);
	jit_call(memcpy(JIT_AREA + SOFTPT_CODE_SIZE + 4, THREE, 4), 0);
	jit_call(memcpy(JIT_AREA + SOFTPT_CODE_SIZE, THREE, 4), 0);
	map_file(path, TWO, MAP_PRIVATE);
	jit_call(JIT_AREA, 0);
	unlink(path);
	/* All are sent again, or still run from blocks that equal what was sent. */
	for (long i = PAGE_BYTES / SOFTPT_CODE_SIZE; i < CHUNKS; i++)
		jit_call(JIT_AREA + i * SOFTPT_CODE_SIZE, 0);
	return 0;
}

TEST_F(code, beyond_the_bound_on_memory_is_sent_again_even_from_a_file) {
	char *cache_mb = param_get("cache_mb");

	child_start(&self->child, outgrow_the_bound, NULL);
	MUST(param_set("cache_mb", "1"));
	session_open(&self->s, OPTIONS(.terms = "lossless"), self->child.pid, MIB(1));
	MUST(param_set("cache_mb", cache_mb));
	child_go(&self->child);
	finish_call(&self->s, &self->child);
	session_close(&self->s);
	EXPECT_EQ(0, self->s.errors + self->s.overflows);
	EXPECT_EQ(CHUNKS * 4 + 3 + 3 + 2 + (CHUNKS - 4) * 4, self->s.generated);
	if (!strcmp(variant->engine, "step"))
		EXPECT_LE(2 * CHUNKS - 4, chunks_with(&self->s, 0));
}

static long relay_to_a_full_socket(void *session)
{
	static const struct softpt_code filler;
	struct session *s = session;
	int sockets[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	while (send(sockets[0], &filler, sizeof(filler), MSG_DONTWAIT) > 0)
		;
	/* In Linux 6.1, splice() adds pages to the socket's last skb before it looks for room. */
	for (int i = 0; i < 200; i++)
		MUST(write(s->pipe[1], &filler, sizeof(filler)));
	close(s->pipe[1]);
	for (;;)
		REQUIRE(splice(s->pipe[0], NULL, sockets[0], NULL, sizeof(filler), 0) > 0);
	return 0;
}

static bool waits_for_socket(pid_t pid)
{
	char path[32], stack[KIB(4)];

	snprintf(path, sizeof(path), "/proc/%d/stack", pid);
	MUST(read_text(path, stack, sizeof(stack)));
	return task_state(pid) == 'S' && strstr(stack, "splice");
}

/* splice() holds the pipe's mutex until the process that this returns is killed. */
static pid_t open_locked_pipe(struct session *s)
{
	struct child relay;

	open_pipe(s, MIB(1));
	child_start(&relay, relay_to_a_full_socket, s);
	child_go(&relay);
	WAIT_UNTIL(waits_for_socket(relay.pid));
	return relay.pid;
}

static void kill_and_wait(pid_t pid)
{
	MUST(kill(pid, SIGKILL));
	wait_for(pid);
}

static bool has_no_writer(const struct session *s)
{
	struct pollfd fd = { s->pipe[0] };

	return MUST(poll(&fd, 1, 0));
}

TEST_F(code, for_a_locked_pipe_leaves_a_gap_and_holds_up_nobody) {
	struct session other;
	pid_t relay;

	may_step("any", 100);
	child_start(&self->child, call_once, NULL);
	relay = open_locked_pipe(&self->s);
	open_event(&self->s, OPTIONS(), self->child.pid);
	/* Now the driver has the last reference, and pipe_release() takes the mutex. */
	close(self->s.pipe[1]);
	child_run(&self->child, 1);
	recorder_stop(&self->s.rec);
	recorder_close(&self->s.rec);
	EXPECT_LT(0, self->s.rec.partials);

	record(&other, OPTIONS(), &self->child);
	EXPECT_EQ(4, other.generated);
	close(other.pipe[1]);
	WAIT_UNTIL(has_no_writer(&other));
	EXPECT_EQ(0, child_finish(&self->child));

	EXPECT_TRUE(waits_for_socket(relay));
	kill_and_wait(relay);
	WAIT_UNTIL(has_no_writer(&self->s));
}

/* Returns the process that has locked the pipe. */
static pid_t stall_on_locked_pipe(struct session *s, const char *engine, struct child *child)
{
	__u64 stalls = statistic("stalls");
	pid_t relay;

	may_step("any", UNBOUNDED);
	child_start(child, call_once, NULL);
	relay = open_locked_pipe(s);
	open_event(s, &(struct trace_options){ engine, "lossless" }, child->pid);
	child_go(child);
	WAIT_UNTIL(statistic("stalls") > stalls + 1);
	return relay;
}

TEST_F(code, makes_a_lossless_thread_wait_for_a_locked_pipe) {
	kill_and_wait(stall_on_locked_pipe(&self->s, variant->engine, &self->child));
	finish_call(&self->s, &self->child);
	session_close(&self->s);
	EXPECT_EQ(0, self->s.errors + self->s.overflows);
	EXPECT_EQ(4, self->s.generated);
}

TEST_F(code, lets_a_thread_that_waits_for_a_locked_pipe_be_killed) {
	pid_t relay = stall_on_locked_pipe(&self->s, variant->engine, &self->child);

	kill_and_wait(self->child.pid);
	EXPECT_TRUE(waits_for_socket(relay));
	kill_and_wait(relay);
}

TEST_F(code, lets_a_thread_that_waits_for_a_locked_pipe_go_with_the_event) {
	pid_t relay = stall_on_locked_pipe(&self->s, variant->engine, &self->child);
	struct mapping cache;

	recorder_close(&self->s.rec);
	EXPECT_TRUE(child_wait(&self->child));
	/* A cache that was still borrowed would stay. */
	WAIT_UNTIL(!cache_mappings(self->child.pid, &cache, 1));
	EXPECT_TRUE(waits_for_socket(relay));
	kill_and_wait(relay);
}

/* The feed's memory is charged to whoever opens its first event. */
static long open_first_event(void *session)
{
	struct perf_event_attr attr = trace_attr(NULL, "tsc,code");

	test_cgroup_add(0);
	attr.config1 = ((struct session *)session)->pipe[1];
	return MUST(event_open(&attr, 0, -1, -1));
}

/* The first call makes the driver's copy of the chunk. Later ones need only the pipe's pages. */
static long rewrite_often(void *unused)
{
	static int calls;
	int turns = calls++ ? CHUNKS : 1;

	for (int i = 0; i < turns; i++)
		jit_call(memcpy(JIT_AREA, i % 2 ? FOUR : TWO, 4), 0);
	return 0;
}

TEST(code_starts_no_oom_killer_in_the_readers_cgroup) {
	struct child reader, child;
	struct session s;
	char used[32];

	if (!test_cgroup_create())
		SKIP(return, NO_TEST_CGROUP);
	jit_map(AREA_SIZE, PROT_RWX);
	open_pipe(&s, MIB(1));
	child_start(&reader, open_first_event, &s);
	child_run(&reader, 1);
	child_start(&child, rewrite_often, NULL);
	open_event(&s, &(struct trace_options){ "step" }, child.pid);
	child_run(&child, 1);
	wait_for_state(reader.pid, 'S');
	MUST(read_text(TEST_CGROUP "/memory.current", used, sizeof(used)));
	MUST(write_text(TEST_CGROUP "/memory.max", used));

	child_run(&child, 1);
	session_close(&s);
	EXPECT_EQ(0, keyed_number(TEST_CGROUP "/memory.events", "oom_kill"));
	EXPECT_LT(0, keyed_number(TEST_CGROUP "/memory.events", "max"));
	EXPECT_LT(0, s.rec.partials);
	EXPECT_EQ(0, s.errors);
	test_cgroup_remove();
}

TEST(code_needs_tsc_and_the_writing_end_of_a_pipe) {
	struct perf_event_attr attr = trace_attr(NULL, "tsc,code");
	int ends[2];

	MUST(pipe(ends));
	attr.config1 = ends[1];
	EXPECT_EQ(0, event_open_errno(&attr, 0, -1));
	attr.config1 = ends[0];
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
	attr.config1 = MUST(open("/dev/null", O_WRONLY));
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
	attr.config1 = 1000;
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
	attr.config1 = 1ULL << 32 | ends[1];
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
	attr = trace_attr(NULL, "code");
	attr.config1 = ends[1];
	EXPECT_EQ(EINVAL, event_open_errno(&attr, 0, -1));
}

TEST_HARNESS_MAIN
