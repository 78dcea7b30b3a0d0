// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate)
/*
 * Random programs, with signals landing at random points. A ptrace single-stepper gives the path
 * and the registers at each step, and both engines must agree with it, and so with each other.
 */
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/user.h>

#include "lib/randprog.h"
#include "lib/rng.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

ENGINE_FIXTURE(random_program);

#define PROGRAMS	(getenv("LONG") ? 300 : 6)
#define SIGNALS		20
#define MIN_ROUNDS	2
#define MIN_DELAY_US	300
#define MAX_DELAY_US	100000

struct reference {
	struct path path;
	struct path states;	/* a digest of the registers, for each stop */
	struct randprog_state result;
};

static struct randprog prog;
static uint64_t timer_rng;

static struct {
	size_t rounds, signals;
	size_t wrong_results;
	struct {
		__u64 ip, state;
	} landings[SIGNALS];
} *report;

/* @regs are in the order of a signal frame. */
static __u64 digest(const greg_t *regs)
{
	uint64_t state = regs[REG_EFL] & RANDPROG_ARITHMETIC_FLAGS;

	for (int reg = REG_R8; reg <= REG_RIP; reg++) {
		state ^= regs[reg];
		state = rng_next(&state);
	}
	return state;
}

static __u64 digest_of_ptrace(const struct user_regs_struct *r)
{
	return digest((const greg_t[]) {
		r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rdi, r->rsi,
		r->rbp, r->rbx, r->rdx, r->rax, r->rcx, r->rsp, r->rip, r->eflags,
	});
}

/* ptrace's own trap flag shows in what PUSHF and SYSCALL save. */
static void hide_trap_flag(pid_t pid, const __u8 *executed, struct user_regs_struct *regs)
{
	if (executed[0] == 0x9c) {
		long flags = ptrace(PTRACE_PEEKDATA, pid, regs->rsp, NULL);

		MUST(ptrace(PTRACE_POKEDATA, pid, regs->rsp, flags & ~TRAP_FLAG));
	} else if (executed[0] == 0x0f && executed[1] == 0x05) {
		regs->r11 &= ~TRAP_FLAG;
		MUST(ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, regs.r11), regs->r11));
	}
}

/* An interrupt, unlike a step, can find a REP string with no iteration left but not yet passed. */
static void allow_finished_string(struct reference *ref, struct user_regs_struct regs, __u64 ip)
{
	regs.rip = ip;
	APPEND(&ref->states, digest_of_ptrace(&regs));
}

static void step_reference(struct reference *ref)
{
	struct user_regs_struct regs = {};
	pid_t pid = MUST(fork());

	if (!pid) {
		MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		asm volatile("int3");
		randprog_run(&prog);
		_exit(0);
	}
	*ref = (struct reference) {};
	for (;;) {
		__u64 before = regs.rip;

		REQUIRE(WSTOPSIG(wait_for(pid)) == SIGTRAP);
		MUST(ptrace(PTRACE_GETREGS, pid, NULL, &regs));
		if (randprog_contains(&prog, before)) {
			hide_trap_flag(pid, (__u8 *)before, &regs);
			if (regs.rip != before)
				APPEND(&ref->path, before);
			if (!memcmp((void *)before, "\xf3\xa4", 2))
				allow_finished_string(ref, regs, before);
			if (!randprog_contains(&prog, regs.rip))
				break;
		}
		APPEND(&ref->states, digest_of_ptrace(&regs));
		MUST(ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL));
	}
	kill(pid, SIGKILL);
	wait_for(pid);
	randprog_run(&prog);
	ref->result = *prog.state;
}

/* The delay grows while signals come too soon, before a slow engine has reached the program. */
static void arm_timer(void)
{
	static unsigned int delay = MIN_DELAY_US;
	struct itimerval once = {};

	if (report->signals && !randprog_contains(&prog, report->landings[report->signals - 1].ip))
		delay = MIN(delay * 2, MAX_DELAY_US);
	else
		delay = MAX(delay * 3 / 4, MIN_DELAY_US);
	once.it_value.tv_usec = 20 + rng_below(&timer_rng, delay);
	MUST(setitimer(ITIMER_REAL, &once, NULL));
}

static void note_landing(int signal, siginfo_t *info, void *context)
{
	report->landings[report->signals].ip = saved_regs(context)[REG_RIP];
	report->landings[report->signals++].state = digest(saved_regs(context));
}

/* Only one signal is on its way at a time, so that a slow engine is not starved. */
static long run_under_signals(void *result)
{
	struct sigaction action = { .sa_sigaction = note_landing, .sa_flags = SA_SIGINFO };
	size_t armed = 0;

	MUST(sigaction(SIGALRM, &action, NULL));
	while (report->signals < SIGNALS || report->rounds < MIN_ROUNDS) {
		if (armed == report->signals && armed < SIGNALS) {
			armed++;
			arm_timer();
		}
		randprog_run(&prog);
		report->wrong_results += !!memcmp(prog.state, result, sizeof(*prog.state));
		report->rounds++;
	}
	return 0;
}

/* POPF, IRET and far returns run at their own address, as does SYSCALL in code that may change. */
static size_t steps_in_place(const struct path *path)
{
	size_t steps = 0;

	for (size_t i = 0; i < path->count; i++) {
		const __u8 *code = (__u8 *)path->at[i];

		steps += code[0] == 0x9d || (code[0] == 0x0f && code[1] == 0x05) ||
			 (code[0] == 0x48 && (code[1] == 0xcf || code[1] == 0xcb));
	}
	return steps;
}

/* The entry and exit code handles the caller's registers, which the reference does not share. */
static bool landing_is_native(const struct reference *ref, const struct path *whole, size_t i)
{
	__u64 ip = report->landings[i].ip;

	if (randprog_contains(&prog, ip) && ip < ADDR(prog.entry))
		return path_visits(&ref->states, report->landings[i].state);
	return path_visits(whole, ip) || ip == ADDR(child_returned);
}

TEST_F_TIMEOUT(random_program, runs_as_under_the_stepper, 1200)
{
	uint64_t first = rng_seed();
	size_t landed_inside = 0, in_place = 0;

	/* Each program starts cold, and so does each handler. */
	may_step_racy("cold", PROGRAMS * (5 + SIGNALS));
	report = shared_memory(sizeof(*report));
	for (uint64_t seed = first; seed < first + PROGRAMS; seed++) {
		struct path expected = {};
		struct reference ref;
		struct run run;

		MUST(randprog_create(&prog, seed));
		step_reference(&ref);
		timer_rng = seed;
		memset(report, 0, sizeof(*report));
		trace_function(&run, OPTIONS(.terms = "lossless"), run_under_signals, &ref.result);

		EXPECT_EQ(0, run.status);
		EXPECT_EQ(0, run.flow.errors);
		EXPECT_EQ(0, report->wrong_results);
		for (size_t i = 0; i < report->signals; i++) {
			EXPECT_TRUE(landing_is_native(&ref, &run.flow.path, i))
				TH_LOG("signal %zu landed at %#llx", i, report->landings[i].ip);
			landed_inside += randprog_contains(&prog, report->landings[i].ip);
		}
		for (size_t i = 0; i < report->rounds * ref.path.count; i++)
			APPEND(&expected, ref.path.at[i % ref.path.count]);
		in_place += steps_in_place(&expected);
		may_step("instruction", in_place);
		path_keep_range(&run.flow.path, ADDR(prog.code), ADDR(prog.code + prog.size));
		EXPECT_TRUE(path_equal(&expected, &run.flow.path));
		ASSERT_TRUE(__test_passed(_metadata))
			TH_LOG("repeat with SEED=%lu; the program is at %p", seed, prog.code);

		path_free(&expected);
		path_free(&ref.path);
		path_free(&ref.states);
		run_free(&run);
		randprog_destroy(&prog);
	}
	TH_LOG("SEED=%lu: %zu signals landed in the programs", first, landed_inside);
	EXPECT_GE(landed_inside, PROGRAMS);
}

TEST_HARNESS_MAIN
