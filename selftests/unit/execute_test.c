// SPDX-License-Identifier: GPL-2.0
/* Generated code is exact at each of its instructions, for all sinks and all shapes of code. */
#include <sys/mman.h>

#include "more_ops.h"
#include "stepped_run.h"
#include "unit.h"

#define NOP		0x90
#define HOPS		40

static void run_random_programs(unsigned int features)
{
	nr_probes = 0;
	more_ops = features & USES_GS ? GS_OPS : USUAL_OPS;
	for (unsigned long left = unit_rounds(2); left && !unit_failed(); left--) {
		struct randprog random;

		create_program(&random, random_u64() + features * 5, one_in(2) ? LOW_ADDRESS : 0);
		run_twice(features);
		randprog_destroy(&random);
	}
	printf("# interrupted at %lu instructions\n", nr_probes);
}

#define RANDOM_PROGRAMS(name, features) \
	static void name(void) \
	{ \
		run_random_programs(features); \
	}

RANDOM_PROGRAMS(a_trace_is_exact, TRACE)
RANDOM_PROGRAMS(a_trace_without_compressed_returns_is_exact, TRACE | NO_RETCOMP)
RANDOM_PROGRAMS(a_compact_trace_is_exact, TRACE | COMPACT)
RANDOM_PROGRAMS(a_trace_with_cycles_and_counts_is_exact, TRACE | CYC | COUNTS)
RANDOM_PROGRAMS(a_filtered_trace_is_exact, TRACE | FILTERS)
RANDOM_PROGRAMS(a_trace_is_exact_while_blocks_are_dropped, TRACE | DROPPED)
RANDOM_PROGRAMS(a_filtered_trace_is_exact_while_blocks_are_dropped, TRACE | FILTERS | HOT | DROPPED)
RANDOM_PROGRAMS(a_tally_is_exact, ONE_COUNT)
RANDOM_PROGRAMS(a_tally_is_exact_while_it_is_profiled, ONE_COUNT | PROFILED)
RANDOM_PROGRAMS(counts_of_checked_code_are_exact, COUNTS | CHECKED)
RANDOM_PROGRAMS(a_log_beside_one_count_has_each_source_and_target, ONE_COUNT | ANY_BRANCH)
RANDOM_PROGRAMS(three_sinks_agree_beside_filters, TRACE | FILTERS | COUNTS | ANY_BRANCH)
RANDOM_PROGRAMS(a_ring_has_the_last_branches, ANY_BRANCH | RING | SAMPLED)
RANDOM_PROGRAMS(a_filtered_ring_has_the_last_branches, SOME_BRANCHES | RING | SAMPLED | HOT)
RANDOM_PROGRAMS(the_end_of_a_log_has_the_last_branches, SOME_BRANCHES | COUNTS)
RANDOM_PROGRAMS(the_last_branches_are_exact_beside_a_trace, ANY_BRANCH | TRACE | FILTERS | CYC)
RANDOM_PROGRAMS(a_call_stack_has_the_open_calls, CALL_STACK | ONE_COUNT | SAMPLED | HOT)
RANDOM_PROGRAMS(a_call_stack_is_exact_beside_a_trace, CALL_STACK | TRACE)

static void a_program_can_use_gs(void)
{
	run_random_programs(USES_GS | TRACE);
	run_random_programs(USES_GS | ONE_COUNT | SAMPLED | HOT);
}

static void a_program_can_use_gs_in_a_cache_without_wrgsbase(void)
{
	run_random_programs(USES_GS | NO_WRGSBASE | TRACE | COUNTS | (one_in(2) ? CHECKED : 0));
}

static void any_mix_of_sinks_is_exact(void)
{
	run_random_programs(random_below(CHECKED) | TRACE | NO_RETCOMP);
}

static void hot_code_is_exact_in_all_its_shapes(void)
{
	shapes = (typeof(shapes)){};
	run_random_programs(TRACE | HOT);
	run_random_programs(TRACE | COMPACT | COUNTS | CHECKED | HOT);
	expect(shapes.lookup_blocks, "no block has kept the registers of a lookup");
	expect(shapes.continuations && shapes.guards > shapes.failed_guards && shapes.failed_guards,
	       "%lu continuations, and %lu guards of which %lu failed", shapes.continuations,
	       shapes.guards, shapes.failed_guards);
}

static void a_thread_stops_just_before_a_sample(void)
{
	run_random_programs(ONE_COUNT | SAMPLED);
	run_random_programs(TRACE | COUNTS | HOT | SAMPLED | (one_in(2) ? CHECKED : 0));
	expect(nr_samples, "no sample came due");
}

static void a_branch_to_a_wild_address_faults_at_the_branch(void)
{
	static const u8 branches[][8] = {
		"\x90\xff\xe0",				/* jmp *%rax */
		"\x90\xff\xd0",				/* call *%rax */
		"\x50\xc2\x08",				/* push %rax; ret $8 */
		"\xe8\x01\x00\x00\x00\xcc\x50\xc3",	/* call 1f; int3; 1: push %rax; ret */
	};
	static const u8 load_wild_address[] = { 0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0x80 };
	static const unsigned int features[] = {
		TRACE | COUNTS | ANY_BRANCH, ONE_COUNT, TRACE, ANY_BRANCH | RING | SAMPLED,
	};
	const size_t size = sizeof(load_wild_address) + sizeof(branches[0]);
	u8 *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ code, size, (u64)code };
	for (size_t i = 0; i < ARRAY_SIZE(branches) * ARRAY_SIZE(features); i++) {
		memcpy(mempcpy(code, load_wild_address, sizeof(load_wild_address)),
		       branches[i / ARRAY_SIZE(features)], sizeof(branches[0]));
		run_twice(features[i % ARRAY_SIZE(features)]);
	}
	munmap(code, size);
}

static void a_filter_can_start_at_a_system_call(void)
{
	/* mov $SYS_getppid, %eax; syscall; ret */
	static const u8 bytes[] = "\xb8\x6e\0\0\0\x0f\x05\xc3";
	u8 *code = mmap(NULL, sizeof(bytes), PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ memcpy(code, bytes, sizeof(bytes)), sizeof(bytes), (u64)code };
	start_host(TRACE, &(struct spt_ranges){ 1, true, { { (u64)code + 5, (u64)code + 7 } } });
	for (int i = 0; i < 8; i++)
		run_once();
	stop_host();
	munmap(code, sizeof(bytes));
}

static void a_block_that_is_just_a_system_call_is_traced(void)
{
	static const u8 loops[] = {
		0xbb, 4, 0, 0, 0,		/* mov $4, %ebx */
		0xb8, 102, 0, 0, 0,		/* 1: mov $SYS_getuid, %eax */
		0xb9, 6, 0, 0, 0,		/* mov $6, %ecx */
		0xeb, 0x00, 0xff, 0xc9,		/* 2: jmp .+2; dec %ecx */
		0x75, 0xfa, 0xeb, 0x00,		/* jnz 2b; jmp .+2 */
		0x0f, 0x05,			/* syscall */
		0xff, 0xcb, 0x75, 0xe8, 0xc3,	/* dec %ebx; jnz 1b; ret */
	};
	u8 *code = mmap(NULL, sizeof(loops), PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ memcpy(code, loops, sizeof(loops)), sizeof(loops), (u64)code };
	for (int i = 0; i < 4; i++)
		run_twice(TRACE | COLD | (i ? COMPACT : 0));
	munmap(code, sizeof(loops));
}

/* A countdown copy leaves by the block's own branch, which has prefixes at some alignments. */
static void a_branch_can_be_taken_just_before_a_sample(void)
{
	const size_t size = 64;
	u8 *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	program = (struct program){ code, size, (u64)code };
	for (size_t nr_nops = 0; nr_nops < sizeof(u64); nr_nops++) {
		/* cmp %eax, %eax; jz to the RET at the end */
		const u8 branch[] = { 0x39, 0xc0, 0x74, size - nr_nops - 5 };

		memset(code, NOP, size);
		memcpy(code + nr_nops, branch, sizeof(branch));
		code[size - 1] = 0xc3;
		start_host(INSTRUCTIONS | SAMPLED | COLD, NULL);
		for (int i = 0; i < 6 && !unit_failed(); i++)
			run_once();
		stop_host();
	}
	munmap(code, size);
}

#define CODE(bytes)	{ (const u8 *)bytes, sizeof(bytes) - 1 }

struct code {
	const u8 *bytes;
	size_t size;
};

/*
 * A function that calls @callee, directly or @by_pointer, and returns 1 in EAX. It returns 2
 * if the callee goes back to the address that it gets in RSI.
 */
static u8 *write_caller(struct code callee, bool by_pointer)
{
	static const u8 caller[] = {
		0x55, 0x48, 0x89, 0xe5,			/* push %rbp; mov %rsp, %rbp */
		0x48, 0x8d, 0x35, 0x0d, 0, 0, 0,	/* lea 1f(%rip), %rsi */
		0x90, 0xe8, 0x16, 0, 0, 0,		/* nop; call 3f */
		0xb8, 1, 0, 0, 0, 0xc9, 0xc3,		/* mov $1, %eax; leave; ret */
		0xb8, 2, 0, 0, 0, 0xc9, 0xc3,		/* 1: mov $2, %eax; leave; ret */
		0, 0, 0, 0, 0, 0, 0, 0,			/* 2: .quad 3f; 3: */
	};
	u8 *code = mmap(one_in(2) ? (void *)0x10000000 : NULL, 4096,
			PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	u8 *start = mempcpy(code, caller, sizeof(caller));

	memcpy(start - sizeof(start), &start, sizeof(start));
	memcpy(start, callee.bytes, callee.size);
	if (by_pointer)
		memcpy(code + 11, "\xff\x15\x0e", 3);	/* call *2f(%rip) */
	program = (struct program){ code, sizeof(caller) + callee.size, (u64)code };
	return code;
}

static void a_callee_that_changes_its_return_address_is_followed(void)
{
	static const struct code callees[] = {
		CODE("\x48\x89\x34\x24\xc3"),		/* mov %rsi, (%rsp) */
		CODE("\x48\x89\x75\xf8\xc3"),		/* mov %rsi, -8(%rbp) */
		CODE("\x58\x56\xc3"),			/* pop %rax; push %rsi */
		CODE("\x56\xc3"),			/* push %rsi */
		CODE("\x48\x83\xc4\x08\x56\xc3"),	/* add $8, %rsp; push %rsi */
		CODE("\x48\x83\xec\xf8\x56\xc3"),	/* sub $-8, %rsp; push %rsi */
		CODE("\x48\x89\xec\x56\x58\x48\x83\xec\x08\xc3"),	/* mov %rbp, %rsp; ... */
		CODE("\x55\x5c\x56\x58\x48\x83\xec\x08\xc3"),	/* push %rbp; pop %rsp; ... */
		CODE("\x56\x8f\x04\x24\xc3"),		/* push %rsi; pop (%rsp) */
		CODE("\x56\x49\x83\xc4\x08\xc3"),	/* push %rsi; add $8, %r12 */
		CODE("\x66\x58\x66\x56\xc3"),		/* pop %ax; push %si */
		CODE("\xe8\x01\0\0\0\xc3\x48\x89\x75\xf8\xc3"),	/* a callee's callee does it */
	};
	static const unsigned int features[] = {
		TRACE, TRACE | COMPACT | COUNTS, ONE_COUNT, CALL_STACK | ONE_COUNT,
	};

	shapes = (typeof(shapes)){};
	for (size_t i = 0; i < ARRAY_SIZE(callees) * 2 && !unit_failed(); i++) {
		u8 *code = write_caller(callees[i / 2], i % 2);

		run_twice(random_of(features) | HOT);
		munmap(code, 4096);
	}
	expect(shapes.failed_guards >= ARRAY_SIZE(callees), "%lu guards failed",
	       shapes.failed_guards);
}

/* Returns false if the program ends within @steps instructions of the cache. */
static bool change_return_address_after(unsigned int steps, u64 callee)
{
	struct spt_syscall_site site;
	struct spt_flow no_sinks = {};
	bool changed = false, interrupted = false;

	tracee_call(&tracee, program.entry, program.gs_base);
	while (tracee.regs.ip != (u64)tracee_end) {
		bool traps = false;

		host_prepare(&thread, tracee.regs.ip);
		if (!expect(host_enter(&thread, &tracee.regs, &whole.demand, 4096) == SPT_ENTERED,
			    "no code"))
			break;
		while (!traps && steps--) {
			traps = *(const u8 *)tracee.regs.ip == INT3;
			tracee_step(&tracee);
		}
		host_leave(&thread, &tracee.regs, traps ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT,
			   &no_sinks, &site);
		interrupted |= !traps;
		if (!traps && tracee.regs.ip - callee < program.size - (callee - program.entry)) {
			tracee_write(&tracee, tracee.regs.gpr[SPT_RBP] - 8,
				     tracee.regs.gpr[SPT_RSI]);
			changed = true;
		}
	}
	expect(tracee.regs.gpr[SPT_RAX] == 1 + changed, "it returned to the wrong place");
	tracee_kill(&tracee);
	return interrupted;
}

/* As a debugger or a runtime's signal handler may. */
static void a_return_address_can_be_changed_while_a_leaf_is_interrupted(void)
{
	/* push %rbx; sub $8, %rsp; inc %ebx; add $8, %rsp; pop %rbx; ret */
	const struct code leaf = CODE("\x53\x48\x83\xec\x08\xff\xc3\x48\x83\xc4\x08\x5b\xc3");

	shapes = (typeof(shapes)){};
	for (int by_pointer = 0; by_pointer < 2; by_pointer++) {
		u8 *code = write_caller(leaf, by_pointer);
		bool more = true;

		for (unsigned int steps = 0; more && !unit_failed(); steps++) {
			start_host(ONE_COUNT | HOT, NULL);
			more = change_return_address_after(steps,
							   (u64)code + program.size - leaf.size);
			count_shapes();
			stop_host();
		}
		munmap(code, 4096);
		expect(by_pointer ? shapes.continuations : !shapes.guards,
		       "the leaf is not a cheap one");
	}
}

/*
 * A ring of pieces of code, each at a line between two regions of 4 GiB, and in more regions
 * than can have views. Each crosses its line by a direct jump, and goes on by an indirect one.
 */
static u8 *write_hop(u8 *line, u64 next)
{
	static const u8 before[] = {
		0xe8, 0x02, 0, 0, 0, 0xeb, 0x01, 0xc3,	/* call 1f; jmp 2f; 1: ret; 2: */
		0x48, 0x8d, 0x05, 0x02, 0, 0, 0,	/* lea 3f(%rip), %rax */
		0xff, 0xe0,				/* jmp *%rax; 3: */
		0x75, 0x40,				/* jnz across the line, or fall across it */
	}, after[] = {
		0xff, 0xc1, 0x83, 0xf9, HOPS,		/* inc %ecx; cmp $HOPS, %ecx */
		0x72, 0x01, 0xc3,			/* jb 4f; ret; 4: */
		0x48, 0x8d, 0x05, 0x02, 0, 0, 0,	/* lea 5f(%rip), %rax */
		0xff, 0xe0,				/* jmp *%rax; 5: */
		0x48, 0xb8,				/* movabs $next, %rax */
	};
	u8 *at = memset(line - 32, NOP, 64);

	memcpy(at - sizeof(before), before, sizeof(before));
	at = mempcpy(line + 32, after, sizeof(after));
	at = mempcpy(at, &next, sizeof(next));
	memcpy(at, "\xff\xe0", 2);			/* jmp *%rax */
	return line - 32 - sizeof(before);
}

static void a_trace_through_many_regions_is_exact(void)
{
	const u64 region = 1ULL << 32, page = 4096, nr = SPT_MAX_REGIONS / 2 + 2;
	const size_t size = (2 * nr + 2) * region;
	u8 *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	u8 *first = area + region + (-(u64)area & (region - 1)), *entry;

	if (!expect(area != MAP_FAILED, "cannot reserve %zu bytes", size))
		return;
	for (u64 i = 0; i < nr; i++)
		mprotect(first + 2 * i * region - page, 2 * page,
			 PROT_READ | PROT_WRITE | PROT_EXEC);
	entry = write_hop(first, 0);
	for (u64 i = 0; i < nr; i++)
		write_hop(first + 2 * i * region, (u64)entry + 2 * ((i + 1) % nr) * region);

	program = (struct program){ area, size, (u64)entry };
	run_twice(TRACE | COLD);
	run_twice(TRACE | HOT);
	munmap(area, size);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_trace_is_exact),
		UNIT_TEST(a_trace_without_compressed_returns_is_exact),
		UNIT_TEST(a_compact_trace_is_exact),
		UNIT_TEST(a_trace_through_many_regions_is_exact),
		UNIT_TEST(a_trace_with_cycles_and_counts_is_exact),
		UNIT_TEST(a_filtered_trace_is_exact),
		UNIT_TEST(a_trace_is_exact_while_blocks_are_dropped),
		UNIT_TEST(a_filtered_trace_is_exact_while_blocks_are_dropped),
		UNIT_TEST(a_tally_is_exact),
		UNIT_TEST(a_tally_is_exact_while_it_is_profiled),
		UNIT_TEST(counts_of_checked_code_are_exact),
		UNIT_TEST(a_log_beside_one_count_has_each_source_and_target),
		UNIT_TEST(three_sinks_agree_beside_filters),
		UNIT_TEST(a_ring_has_the_last_branches),
		UNIT_TEST(a_filtered_ring_has_the_last_branches),
		UNIT_TEST(the_end_of_a_log_has_the_last_branches),
		UNIT_TEST(the_last_branches_are_exact_beside_a_trace),
		UNIT_TEST(a_call_stack_has_the_open_calls),
		UNIT_TEST(a_call_stack_is_exact_beside_a_trace),
		UNIT_TEST(a_program_can_use_gs),
		UNIT_TEST(a_program_can_use_gs_in_a_cache_without_wrgsbase),
		UNIT_TEST(any_mix_of_sinks_is_exact),
		UNIT_TEST(hot_code_is_exact_in_all_its_shapes),
		UNIT_TEST(a_thread_stops_just_before_a_sample),
		UNIT_TEST(a_branch_can_be_taken_just_before_a_sample),
		UNIT_TEST(a_callee_that_changes_its_return_address_is_followed),
		UNIT_TEST(a_return_address_can_be_changed_while_a_leaf_is_interrupted),
		UNIT_TEST(a_filter_can_start_at_a_system_call),
		UNIT_TEST(a_block_that_is_just_a_system_call_is_traced),
		UNIT_TEST(a_branch_to_a_wild_address_faults_at_the_branch),
	};
	int result;

	tracee_share_cpu();
	result = unit_run(tests, ARRAY_SIZE(tests));
	printf("# The programs had %s\n", __builtin_cpu_supports("avx512f") ? "AVX-512" :
	       "no AVX-512, which this CPU lacks");
	return result;
}
