// SPDX-License-Identifier: GPL-2.0
/*
 * Runs made-up programs in a small interpreter that writes their trace and counts their call paths,
 * and feeds that to a live recording.  The runs are long enough for the decoder's two caches and
 * its second thread, which must not change a count.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "replay/effects.h"
#include "replay/live.h"
#include "unit.h"

#define PID		100
#define CPUS		2
#define FUNCTIONS	24
#define OPS		6
#define FUNCTION_SIZE	256
#define CODE_SIZE	(FUNCTIONS * FUNCTION_SIZE)
/* The code crosses a multiple of 4 GiB, where a TIP needs more bytes. */
#define BASE		(0x7f0100000000ULL - CODE_SIZE / 2)
#define TSC_BIT		(1 << 10)

enum { NEW_CODE = 1, NOISE = 2, MIGRATE = 4, HASTE = 8, COUNT_BLOCKS = 16 };
enum op_kind { SKIP_NEXT, CALL, INDIRECT_CALL, TAIL_CALL, RETURN };

/* Some NOPs, and then a branch. */
struct op {
	enum op_kind kind;
	int nops, callee;
	u64 start, branch, end;
};

struct cpu {
	u64 size, sent, last_ip, bits;
	DECLARE_VECTOR(u64, returns);
	u8 bytes[16 * MIB];		/* of one round */
};

/* Sums over all call paths, of a hash of the path times its count. */
struct sums {
	u64 instructions, calls;
};

static struct op program[FUNCTIONS][OPS];
static struct cpu cpus[CPUS], *cpu;
static struct live live;
static DECLARE_VECTOR(struct recording *, recordings);
static int code_fd, versions;
static unsigned int features;
static u64 now, choices, instructions, taken, own[FUNCTIONS], calls[FUNCTIONS];
static struct sums truth;

static void add_record(void *record, u32 type, u16 misc, size_t size)
{
	struct sample_id id = { PID, PID, ++now, cpu - cpus };
	static union record whole;

	memcpy(&whole, record, size);
	memcpy(whole.bytes + size, &id, sizeof(id));
	whole.header = (struct perf_event_header){ type, misc, size + sizeof(id) };
	live_add_records(&live, &whole, whole.header.size);
}

static u64 start_of(int function)
{
	return BASE + function * FUNCTION_SIZE;
}

/* Only later functions are called, and only the last few are jumped to. */
static struct op random_op(int function, int index)
{
	struct op op = { .kind = random_below(INDIRECT_CALL + 1), .nops = 1 + random_below(30) };
	int later = FUNCTIONS - 1 - function;

	op.callee = function + 1 + (later ? random_below(later) : 0);
	if (index == OPS - 1) {
		op.kind = function && later >= 3 && one_in(3) ? TAIL_CALL : RETURN;
		op.callee = FUNCTIONS - 1 - random_below(3);
	} else if (!later) {
		op.kind = SKIP_NEXT;
	}
	return op;
}

static void assemble(u8 *code, const struct op *op, const struct op *last)
{
	static const u8 opcodes[][2] = { { 0x74 }, { 0xe8 }, { 0xff, 0xd0 }, { 0xe9 }, { 0xc3 } };
	u8 *branch = code + (op->branch - BASE);
	u32 displacement = start_of(op->callee) - op->end;

	memset(code + (op->start - BASE), 0x90, op->nops);
	memcpy(branch, opcodes[op->kind], 2);
	if (op->kind == SKIP_NEXT)
		branch[1] = op + 1 < last ? op[1].end - op->end : op[1].branch - op->end;
	else if (op->kind == CALL || op->kind == TAIL_CALL)
		memcpy(branch + 1, &displacement, sizeof(displacement));
}

/* Maps another program over the last, as a JIT would. */
static void make_program(void)
{
	static const int sizes[] = { 2, 5, 2, 5, 1 };
	struct build_id id = { .size = BUILD_ID_MAX, .bytes = GENERATED_ID };
	struct {
		struct mmap2_record map;
		char path[8];
	} record = { { .pid = PID, .tid = PID, .start = BASE, .size = CODE_SIZE,
		       .offset = ++versions * CODE_SIZE, .build_id = id }, "//code" };
	u8 code[CODE_SIZE] = {};

	for (int function = 0; function < FUNCTIONS; function++) {
		struct op *ops = program[function];

		for (int i = 0; i < OPS; i++) {
			ops[i] = random_op(function, i);
			ops[i].start = i ? ops[i - 1].end : start_of(function);
			ops[i].branch = ops[i].start + ops[i].nops;
			ops[i].end = ops[i].branch + sizes[ops[i].kind];
		}
		for (int i = 0; i < OPS; i++)
			assemble(code, &ops[i], &ops[OPS - 1]);
	}
	expect(pwrite(code_fd, code, CODE_SIZE, record.map.offset) == CODE_SIZE, "cannot write");
	add_record(&record, PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID, sizeof(record));
	live_add_code(&live, &id, code_fd);
}

static void put(const void *bytes, size_t size)
{
	memcpy(cpu->bytes + cpu->size, bytes, size);
	cpu->size += size;
}

static void flush_bits(void)
{
	if (cpu->bits > 1)
		put(&(u8){ cpu->bits << 1 }, 1);
	cpu->bits = 1;
}

static void put_bit(bool bit)
{
	cpu->bits = cpu->bits << 1 | bit;
	if (cpu->bits >= 1 << 4)
		flush_bits();
}

/* A TIP, a TIP.PGE or a FUP. */
static void put_ip(u8 type, u64 ip)
{
	u64 change = ip ^ cpu->last_ip;
	int form = change >> 32 ? 3 : change >> 16 || ip % 16 != 3 ? 2 : 1;

	flush_bits();
	put(&(u8){ form << 5 | type }, 1);
	put(&ip, 2 * form);
	cpu->last_ip = ip;
}

static void put_time(void)
{
	flush_bits();
	now += 1 + random_below(100000);
	put(&(u64){ now << 8 | 0x19 }, 8);
}

/* Hands over all trace so far, in pieces of any size. */
static void end_round(void)
{
	for (struct cpu *each = cpus; each < cpus + CPUS; each++) {
		for (u64 at = 0, size; at < each->size; at += size, each->sent += size) {
			size = min_u64(each->size - at, 1 + random_below(100 * KIB));
			live_add_trace(&live, each - cpus, each->sent,
				       memcpy(zalloc(size), each->bytes + at, size), size);
		}
		each->size = 0;
	}
	live_advance(&live, ++now);
}

static void switch_in(u64 ip)
{
	add_record(&(struct perf_event_header){}, PERF_RECORD_SWITCH, 0,
		   sizeof(struct perf_event_header));
	put_time();
	put_ip(0x11, ip);
}

static void interrupt(u64 ip)
{
	put_time();
	put_ip(0x1d, ip);
	put("\1", 1);
	if (one_in(features & HASTE ? 2 : 200))
		end_round();
	if (features & MIGRATE)
		cpu = &cpus[random_below(CPUS)];
}

/* The same again and again, as in a real program, unless there is to be noise. */
static u64 choose(u64 bound)
{
	choices = choices * 6364136223846793005ULL + 1442695040888963407ULL;
	return (features & NOISE) && one_in(20) ? random_below(bound) : (choices >> 33) % bound;
}

static u64 extend(u64 path, int function)
{
	return (path ^ path >> 31 ^ (function + 1)) * 0x9e3779b97f4a7c15;
}

static void retire(int function, u64 path, int count)
{
	instructions += count;
	own[function] += count;
	truth.instructions += path * count;
}

static void put_return(u64 to)
{
	size_t len = cpu->returns.len;

	if (!len || cpu->returns.at[len - 1] != to || choose(4)) {
		put_ip(0x0d, to);
		return;
	}
	cpu->returns.len--;
	put_bit(true);
}

static void push_return(u64 to)
{
	if (cpu->returns.len == RETURNS_DEPTH)
		vector_drop(&cpu->returns, 1);
	*vector_push(&cpu->returns) = to;
}

/* Function 0 stops before its return.  Returns the address that it stops at. */
static u64 run(int function, u64 callers, u64 return_to)
{
	const struct op *op = program[function], *last = op + OPS - 1;
	u64 path = extend(callers, function);

	calls[function]++;
	truth.calls += path;
	for (bool skips_nops = false;; op++) {
		int callee = op->callee;

		if (!skips_nops && one_in(3000)) {
			u64 ip = op->start + random_below(op->nops);

			interrupt(ip);
			switch_in(ip);
		}
		retire(function, path, skips_nops ? 0 : op->nops);
		if (!function && op == last)
			return op->branch;
		retire(function, path, 1);
		switch (op->kind) {
		case SKIP_NEXT:
			skips_nops = choose(3);
			put_bit(skips_nops);
			taken += skips_nops;
			if (skips_nops && op + 1 < last) {
				skips_nops = false;
				op++;
			}
			break;
		case INDIRECT_CALL:
			callee += choose(min_u64(FUNCTIONS - callee, 3));
			put_ip(0x0d, start_of(callee));
			fallthrough;
		case CALL:
			push_return(op->end);
			run(callee, path, op->end);
			break;
		case TAIL_CALL:
			return run(callee, path, return_to);
		case RETURN:
			put_return(return_to);
			return 0;
		}
	}
}

static void begin(void)
{
	struct pt_info_record info = {
		.header = { RECORD_AUXTRACE_INFO, 0, sizeof(info) },
		.conv = { .mult = 1 }, .has_conv = true, .tsc_bit = TSC_BIT,
	};
	static struct observer counter = { .counts = true };
	int map = memfd_create("map", 0);

	live = (struct live){ .attr = { .config = TSC_BIT, .exclude_kernel = true } };
	live_begin(&live);
	*vector_push(&recordings) = live.recording;
	live.recording->decoding.reference_tsc = 1;
	/* A machine with one CPU tests the second thread too. */
	live.recording->pipeline.alone = false;
	if (features & COUNT_BLOCKS)
		recording_observe(live.recording, &counter);
	live_add_records(&live, &info, sizeof(info));
	for (int function = 0; function < FUNCTIONS; function++)
		dprintf(map, "%llx %x %d\n", start_of(function), FUNCTION_SIZE, function);
	live_add_names(&live, "/tmp/perf-100.map", map);

	code_fd = memfd_create("code", 0);
	now = 1000;
	instructions = 0;
	taken = 0;
	truth = (struct sums){};
	memset(own, 0, sizeof(own));
	memset(calls, 0, sizeof(calls));
	for (cpu = cpus + CPUS; cpu > cpus;) {
		cpu--;
		cpu->sent = 0;
		cpu->last_ip = 0;
		cpu->bits = 1;
		cpu->returns.len = 0;
		put(PSB "\2\43", PSB_SIZE + 2);
	}
	make_program();
}

static void add_up(struct sums *sums, const struct node *parent, u64 callers)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		u64 path = node_is_jump(node) ? callers :
			   extend(callers, atoi(node->function->symbol));

		sums->instructions += path * node->self[INSTRUCTIONS];
		sums->calls += path * node->calls;
		add_up(sums, node, path);
	}
}

static void check_profile(struct profile *profile)
{
	const struct node *root = profile->tree.root;
	struct sums found = {};

	if (!expect(!profile->missing.len, "%s", profile->missing.at[0]))
		return;
	add_up(&found, root->children, 0);
	expect(root->total[INSTRUCTIONS] == instructions, "%llu instructions, not %llu",
	       root->total[INSTRUCTIONS], instructions);
	expect(found.instructions == truth.instructions, "instructions are on the wrong paths");
	expect(found.calls == truth.calls, "calls are on the wrong paths");
	vector_each(entry, &profile->functions) {
		const struct function *function = *entry;
		int i = atoi(function->symbol);

		if (isdigit(*function->symbol))
			expect(function->self[INSTRUCTIONS] == own[i] &&
			       function->calls == calls[i],
			       "function %d has %llu instructions and %llu calls, not %llu and %llu",
			       i, function->self[INSTRUCTIONS], function->calls, own[i], calls[i]);
	}
}

/* The outermost function's return goes to its own start, which begins a new stack. */
static void replay(unsigned int wanted)
{
	struct pipeline *pipeline;
	u64 first_ns, last_ns;

	features = wanted;
	begin();
	pipeline = &live.recording->pipeline;
	switch_in(start_of(0));
	first_ns = now;
	for (u64 changed = 0;;) {
		u64 stop;

		choices = random_below(4);
		stop = run(0, 0, 0);
		if (instructions > unit_rounds(15000000)) {
			put_time();
			last_ns = now;
			put_ip(0x1d, stop);
			put("\1", 1);
			break;
		}
		retire(0, extend(0, 0), 1);
		put_ip(0x0d, start_of(0));
		if ((features & NEW_CODE) && instructions > changed + 2000000) {
			changed = instructions;
			interrupt(start_of(0));
			make_program();
			switch_in(start_of(0));
			/* As if they had run out of room. */
			if (pipeline->sequences && one_in(2)) {
				end_round();
				pipeline->sequences->full = one_in(2);
				pipeline->effects->full = one_in(2);
			}
		}
	}
	end_round();
	expect(pipeline->sequences && pipeline->sequences->last_epoch && pipeline->effects,
	       "the caches were not used");
	expect(pipeline->submitted || (features & HASTE), "the second thread was not used");
	live_end(&live);
	check_profile(&live.recording->profile);
	expect(live.recording->profile.tree.root->total[TIME] == last_ns - first_ns,
	       "%llu ns, not %llu", live.recording->profile.tree.root->total[TIME],
	       last_ns - first_ns);
	close(code_fd);
}

static void a_program_that_repeats_itself_is_counted_exactly(void)
{
	replay(0);
	expect(live.recording->pipeline.sequences->used, "there are no sequences");
}

static void a_program_with_random_branches_is_counted_exactly(void)
{
	replay(NOISE);
}

static void code_that_is_replaced_is_decoded_afresh(void)
{
	replay(NEW_CODE);
}

static void a_thread_keeps_its_stack_among_cpus_and_rounds(void)
{
	replay(MIGRATE | HASTE | NOISE);
}

static void blocks_and_taken_branches_are_counted_exactly(void)
{
	replay(COUNT_BLOCKS | NEW_CODE | NOISE);
	for_each_block(block, &live.recording->image.blocks) {
		own[atoi(block->function->symbol)] -= block->runs * block->instructions;
		taken -= block->taken;
	}
	for (int function = 0; function < FUNCTIONS; function++)
		expect(!own[function], "function %d is off by %lld", function, own[function]);
	expect(!taken, "the taken branches are off by %lld", taken);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_program_that_repeats_itself_is_counted_exactly),
		UNIT_TEST(a_program_with_random_branches_is_counted_exactly),
		UNIT_TEST(code_that_is_replaced_is_decoded_afresh),
		UNIT_TEST(a_thread_keeps_its_stack_among_cpus_and_rounds),
		UNIT_TEST(blocks_and_taken_branches_are_counted_exactly),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
