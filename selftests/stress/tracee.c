// SPDX-License-Identifier: GPL-2.0
/* A tracee does chores whose results it knows, and aborts if one comes out wrong. */
#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "lib/event.h"
#include "lib/jit.h"
#include "lib/randprog.h"
#include "lib/registers.h"
#include "lib/test_cgroup.h"
#include "lib/unprivileged.h"
#include "stress.h"

#define PROGRAMS 8

char clean_start[32];
static char family[32];

static struct randprog programs[PROGRAMS];
static struct randprog_state results[PROGRAMS];
static volatile struct tracee *self;
static uint64_t rng;

void tracees_prepare(uint64_t seed)
{
	for (int i = 0; i < PROGRAMS; i++) {
		MUST(randprog_create(&programs[i], seed + i));
		randprog_run(&programs[i]);
		results[i] = *programs[i].state;
	}
	for (int i = 0; i < TRACEES; i++)
		MUST(sem_init((sem_t *)&board->tracees[i].ordered, true, 0));
	/* By descriptor, as nobody may have no way to its directory. */
	snprintf(clean_start, sizeof(clean_start), "/proc/self/fd/%ld",
		 MUST(open(prog_path("clean_start"), O_RDONLY)));
	snprintf(family, sizeof(family), "/proc/self/fd/%ld",
		 MUST(open(prog_path("family"), O_RDONLY)));
}

static void compute(void)
{
	int i = rng_below(&rng, PROGRAMS);

	for (int n = 1 << rng_below(&rng, 7); n; n--) {
		randprog_run(&programs[i]);
		REQUIRE(!memcmp(programs[i].state, &results[i], sizeof(results[i])));
	}
}

static void compile_and_run(void)
{
	long blocks = rng_below(&rng, rng_one_in(&rng, 50) ? 20000 : 200);

	jit_chain(blocks);
	if (rng_one_in(&rng, 3))
		MUST(mprotect(JIT_AREA, PAGE_BYTES, rng_one_in(&rng, 2) ? PROT_RWX : PROT_EXEC));
	REQUIRE(jit_call(JIT_AREA, 0) == blocks);
}

ASM_FUNCTION(count32,
	     ".code32; xor %eax, %eax; mov $50, %ecx; 1: inc %eax; loop 1b; lret; .code64");

static void switch_to_32_bits(void)
{
	REQUIRE(jit_call32(count32, count32_end) == 50);
}

/* The OOM killer may take a child. */
static void expect_success(pid_t pid)
{
	int status;

	if (pid < 0)
		return;
	self->tids[1] = pid;
	status = wait_for(pid);
	if (status && status != SIGKILL)
		die("a tracee's child ended with wait status %#x", status);
}

static void fork_and_compute(void)
{
	pid_t pid = fork();

	if (!pid) {
		compute();
		_exit(0);
	}
	if (pid > 0 && rng_one_in(&rng, 4))
		kill(pid, SIGKILL);
	expect_success(pid);
}

static void *execute(void *unused)
{
	execl(clean_start, "clean_start", NULL);
	_exit(errno != ENOMEM);
}

static void vfork_and_exec(void)
{
	pid_t pid = vfork();

	if (!pid)
		execute(NULL);
	expect_success(pid);
}

/* The thread takes over the leader's process ID, and the leader is killed in mid-flight. */
static void exec_from_a_thread(void)
{
	pid_t pid = fork();
	pthread_t thread;

	if (!pid) {
		if (pthread_create(&thread, NULL, execute, NULL))
			_exit(0);
		for (;;)
			compute();
	}
	expect_success(pid);
}

static void *spin(void *stop)
{
	__u64 turns;

	self->tids[1] = gettid();
	REQUIRE(!spin_checking_registers(stop, &turns));
	return NULL;
}

static void work_beside_a_thread(void)
{
	pthread_t thread;
	int stop = 0;

	if (pthread_create(&thread, NULL, spin, &stop))
		return;
	compile_and_run();
	usleep(rng_below(&rng, 5000));
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	REQUIRE(!pthread_join(thread, NULL));
}

static void *call_until_stopped(void *stop)
{
	while (!__atomic_load_n((int *)stop, __ATOMIC_RELAXED))
		REQUIRE(jit_call(JIT_AREA, 0) == 20);
	return NULL;
}

/* Each store finds the page protected, or about to be. */
static void write_beside_running_code(void)
{
	volatile int *data = (int *)(JIT_AREA + PAGE_BYTES / 2);
	pthread_t thread;
	int stop = 0;

	jit_chain(20);
	MUST(mprotect(JIT_AREA, PAGE_BYTES, PROT_RWX));
	if (pthread_create(&thread, NULL, call_until_stopped, &stop))
		return;
	for (int i = 0; i < 4; i++) {
		usleep(rng_below(&rng, 30000));
		REQUIRE((*data)++ == i);
	}
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	REQUIRE(!pthread_join(thread, NULL));
}

/* A tracee generates code, so only another program's children take over caches. */
static void run_a_family(void)
{
	pid_t pid = fork();

	if (!pid) {
		execl(family, "family", NULL);
		_exit(errno != ENOMEM);
	}
	if (pid > 0 && rng_one_in(&rng, 4)) {
		usleep(rng_below(&rng, 200000));
		kill(pid, SIGKILL);
	}
	expect_success(pid);
}

static void migrate(void)
{
	cpu_set_t cpus;

	memset(&cpus, rng_next(&rng), sizeof(cpus));
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void page_out_own_code(void)
{
	madvise((void *)(ADDR(compute) & -PAGE_BYTES), PAGE_BYTES, MADV_PAGEOUT);
}

static void toggle_dumpable(void)
{
	MUST(prctl(PR_SET_DUMPABLE, 0));
	compute();
	MUST(prctl(PR_SET_DUMPABLE, 1));
}

static void make_system_calls(void)
{
	pid_t pid = getpid();

	for (int n = rng_below(&rng, 200); n; n--)
		REQUIRE(getpid() == pid);
}

static void compute_under_a_breakpoint(void)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT, .size = sizeof(attr), .exclude_kernel = 1,
		.bp_type = HW_BREAKPOINT_X, .bp_addr = ADDR(compute), .bp_len = sizeof(long),
	};
	int fd = event_open(&attr, 0, -1, -1);

	compute();
	if (fd >= 0)
		close(fd);
}

static void nap(void)
{
	usleep(rng_below(&rng, 20000));
}

/* Sometimes sleeps, so that its frame outlives an event or the module. */
static void check_frame(int signal, siginfo_t *info, void *context)
{
	int error = errno;

	REQUIRE(!(saved_regs(context)[REG_EFL] & TRAP_FLAG));
	if (saved_regs(context)[REG_RIP] % 16 == 1)
		usleep(20000);
	errno = error;
}

static void *spin_on_a_cpu(void *cpu)
{
	move_to_cpu(ADDR(cpu));
	/* A context switch would stop its events before the fuzzer can. Only a roamer's may. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param) { 1 });
	self->tids[1] = gettid();
	self->spinning = true;
	tally(SPINNERS, 1);
	for (__u64 end = now_ns() + 200000000; self->spinning && now_ns() < end;)
		;
	self->spinning = false;
	return NULL;
}

/* Either inherits the events that the tracee has now. */
static void start_a_spinner(long cpu)
{
	pthread_t thread;
	pid_t pid;

	if (rng_one_in(&rng, 8)) {
		pid = fork();
		if (!pid)
			_exit(!!spin_on_a_cpu((void *)cpu));
		expect_success(pid);
	} else if (!pthread_create(&thread, NULL, spin_on_a_cpu, (void *)cpu)) {
		REQUIRE(!pthread_join(thread, NULL));
	}
}

void tracee_order(volatile struct tracee *tracee, int order)
{
	sem_t *ordered = (sem_t *)&tracee->ordered;

	tracee->order = order;
	/* It has not got round to the last one. */
	if (!sem_trywait(ordered))
		order = CHORE;
	sem_post(ordered);
	for (int i = 0; i < 50 && order != CHORE && !tracee->spinning; i++)
		usleep(1000);
}

void run_tracee(int index, uint64_t seed)
{
	static void (*const chores[])(void) = {
		compile_and_run, compile_and_run, switch_to_32_bits,
		fork_and_compute, vfork_and_exec, exec_from_a_thread, work_beside_a_thread,
		migrate, page_out_own_code, toggle_dumpable, make_system_calls,
		compute_under_a_breakpoint, write_beside_running_code, run_a_family, nap,
	};

	rng = seed;
	self = &board->tracees[index];
	self->tids[0] = self->tids[1] = getpid();
	self->spinning = false;
	if (board->has_cgroup)
		test_cgroup_add(0);
	if (index < 2 * ROAMERS)
		setrlimit(RLIMIT_RTPRIO, &(struct rlimit) { 1, 1 });
	drop_privileges(0);
	on_signal(SIGUSR1, check_frame, SA_RESTART);
	while (!board->finish) {
		int order = CHORE;

		if (index < 2 * FUZZERS) {
			move_to_cpu(index / 2);
			if (sem_wait((sem_t *)&self->ordered))
				continue;
			order = self->order;
		}
		if (order != CHORE) {
			start_a_spinner(order);
			continue;
		}
		/* The other chores are mostly the kernel's work, and give the engines little. */
		compute();
		rng_pick(&rng, chores)();
		if (board->kernel)
			make_varied_calls(&rng);
		tally(CHORES, 1);
	}
}
