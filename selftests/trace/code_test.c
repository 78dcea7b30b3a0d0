// SPDX-License-Identifier: GPL-2.0
/* The term "code": libipt decodes generated code from nothing but what the pipe delivers. */
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include "../driver/uapi/softpt.h"
#include "lib/jit.h"
#include "lib/selftest.h"
#include "lib/unprivileged.h"

#define TILES		700
#define AREA_SIZE	(TILES * SOFTPT_CODE_SIZE)

/* Each takes 4 bytes, and the number of instructions that its name says. */
#define FOUR		"\x90\x90\x90\xc3"
#define THREE		"\x66\x90\x90\xc3"
#define TWO		"\x0f\x1f\x00\xc3"

struct session {
	struct recorder rec;
	int pipe[2];
	struct {
		struct softpt_code *at;
		size_t count, capacity;
	} tiles;

	/* After decoding. */
	size_t generated, errors, overflows;
};

static void session_open(struct session *s, const struct trace_options *options, pid_t pid,
			 int pipe_size)
{
	struct perf_event_attr attr = trace_attr(options->engine, options->terms);

	*s = (struct session) {};
	MUST(pipe2(s->pipe, O_NONBLOCK));
	MUST(fcntl(s->pipe[1], F_SETPIPE_SZ, pipe_size));
	attr.config |= pmu_config(trace_pmu(), "tsc,code");
	attr.config1 = s->pipe[1];
	recorder_open_attr(&s->rec, &attr, options, pid, -1);
	event_enable(s->rec.fd);
}

static void read_tiles(struct session *s)
{
	struct softpt_code tile;

	while (read(s->pipe[0], &tile, sizeof(tile)) == sizeof(tile))
		APPEND(&s->tiles, tile);
}

static void finish_call(struct session *s, struct child *child)
{
	struct pollfd fds[] = { { child->socket, POLLIN }, { s->pipe[0], POLLIN } };

	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		read_tiles(s);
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
	struct softpt_code *tile = s->tiles.at, *end = tile + s->tiles.count;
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
			for (; event.type == ptev_enabled && tile < end &&
			     (tile->tsc << 8) <= (event.tsc << 8); tile++)
				if (tile->address - ADDR(JIT_AREA) < AREA_SIZE)
					memcpy(area + tile->address - ADDR(JIT_AREA), tile->bytes,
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
	read_tiles(s);
	decode(s);
}

static void record(struct session *s, const struct trace_options *options, struct child *child)
{
	session_open(s, options, child->pid, MIB(1));
	child_go(child);
	finish_call(s, child);
	session_close(s);
}

static size_t tiles_with(const struct session *s, __u32 withheld)
{
	static const __u8 zeroes[SOFTPT_CODE_SIZE];
	size_t count = 0;

	for (struct softpt_code *tile = s->tiles.at; tile < s->tiles.at + s->tiles.count; tile++)
		count += tile->withheld == withheld &&
			 !withheld == !!memcmp(tile->bytes, zeroes, sizeof(zeroes));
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
	/* One for each tile that changes, while the blocks that came from it are dropped. */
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
		ASSERT_EQ(6, self->s.tiles.count);
		EXPECT_EQ(self->child.pid, self->s.tiles.at[0].pid);
		EXPECT_EQ(self->child.pid, self->s.tiles.at[0].tid);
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
	EXPECT_EQ(0, self->s.tiles.count);
}

TEST_F(code, that_is_execute_only_is_withheld) {
	may_step("unreadable", 10);
	MUST(mprotect(JIT_AREA, AREA_SIZE, PROT_EXEC));
	child_start(&self->child, call_once, NULL);
	record(&self->s, OPTIONS(), &self->child);
	ASSERT_EQ(1, self->s.tiles.count);
	EXPECT_EQ(1, tiles_with(&self->s, SOFTPT_CODE_UNREADABLE));
	EXPECT_EQ(ADDR(JIT_AREA), self->s.tiles.at[0].address);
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
	ASSERT_EQ(1, self->s.tiles.count);
	EXPECT_EQ(1, tiles_with(&self->s, SOFTPT_CODE_DENIED));
}

static long call_tiles(void *count)
{
	for (long i = 0; i < (long)count; i++)
		jit_call(memcpy(JIT_AREA + i * SOFTPT_CODE_SIZE, FOUR, 4), 0);
	return 0;
}

TEST_F(code, makes_a_lossless_thread_wait_for_the_pipe) {
	__u64 stalls = statistic("stalls");

	may_step("any", 100);
	child_start(&self->child, call_tiles, (void *)10);
	session_open(&self->s, OPTIONS(.terms = "lossless"), self->child.pid, PAGE_BYTES);
	child_go(&self->child);
	while (statistic("stalls") == stalls)
		usleep(1000);
	finish_call(&self->s, &self->child);
	session_close(&self->s);
	EXPECT_EQ(0, self->s.errors + self->s.overflows);
	EXPECT_EQ(10 * 4, self->s.generated);
}

TEST_F(code, that_cannot_be_sent_leaves_a_gap) {
	may_step("any", 100);
	child_start(&self->child, call_tiles, (void *)10);
	session_open(&self->s, OPTIONS(), self->child.pid, PAGE_BYTES);
	child_run(&self->child, 1);
	read_tiles(&self->s);
	ASSERT_EQ(3, self->s.tiles.count);
	/* Until the driver tries again. */
	while (self->s.tiles.count == 3) {
		child_run(&self->child, 1);
		read_tiles(&self->s);
	}
	session_close(&self->s);
	EXPECT_LT(0, self->s.tiles.at[3].delays);
	EXPECT_LT(0, self->s.overflows);
	EXPECT_EQ(0, self->s.errors);
}

TEST_F(code, beyond_the_bound_on_memory_is_sent_again) {
	char *cache_mb = param_get("cache_mb");

	may_step("any", 2 * TILES);
	child_start(&self->child, call_tiles, (void *)TILES);
	MUST(param_set("cache_mb", "1"));
	session_open(&self->s, OPTIONS(.terms = "lossless"), self->child.pid, MIB(1));
	MUST(param_set("cache_mb", cache_mb));
	for (int round = 0; round < 2; round++) {
		child_go(&self->child);
		finish_call(&self->s, &self->child);
	}
	session_close(&self->s);
	EXPECT_EQ(0, self->s.errors + self->s.overflows);
	EXPECT_EQ(2 * TILES * 4, self->s.generated);
	EXPECT_LE(2 * TILES, tiles_with(&self->s, 0));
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
