// SPDX-License-Identifier: GPL-2.0
/*
 * We make signal handlers slower. If a timer fires again before its handler has
 * returned, time after time, the rest of the program would never run. So we then
 * block signals for a while, which to the program is as if it were faster.
 *
 * The thread is stepped meanwhile, so that it has its own mask again before any
 * system call, interrupt or context switch.
 */
#include <linux/percpu.h>
#include <linux/sched/signal.h>

#include "signal_defer.h"

/* Handlers in a row with nothing between them. */
#define STARVED_AFTER	4
/* The longest delay, in case no interrupt ends it. */
#define MAX_STEPS	4096
/* Of each queue. A program with more signals waiting than this is left alone. */
#define MAX_QUEUED	32

#define UNBLOCKABLE	(sigmask(SIGKILL) | sigmask(SIGSTOP))
/* force_sig_info_to_task() resets the handler of a fault's signal if that is blocked. */
#define FAULTS		(sigmask(SIGSEGV) | sigmask(SIGBUS) | sigmask(SIGILL) | sigmask(SIGFPE) | \
			 sigmask(SIGTRAP))

/**
 * struct signals_cpu - about the current thread; only this CPU uses it, with interrupts off
 * @in_a_row: signal handlers that have returned to find a timer's signal waiting
 * @steps_left: signals are blocked for so many more instructions, or 0
 * @own_mask: the thread's signal mask, while they are
 */
struct signals_cpu {
	unsigned int in_a_row;
	unsigned int steps_left;
	sigset_t own_mask;
};

static DEFINE_PER_CPU(struct signals_cpu, signals_cpu);

static bool is_from_timer(const struct kernel_siginfo *info)
{
	return info->si_code == SI_TIMER ||
	       (info->si_code == SI_KERNEL &&
		(info->si_signo == SIGALRM || info->si_signo == SIGVTALRM ||
		 info->si_signo == SIGPROF));
}

static void find_due_signals(const struct sigpending *pending, bool *timer, bool *other)
{
	const struct sigqueue *queued;
	unsigned int nr = 0;

	list_for_each_entry(queued, &pending->list, list) {
		if (++nr > MAX_QUEUED) {
			*other = true;
			return;
		}
		if (!sigismember(&current->blocked, queued->info.si_signo))
			*(is_from_timer(&queued->info) ? timer : other) = true;
	}
}

/**
 * spt_signals_defer_if_starved() - block the thread's signals if timers leave it no time
 *
 * Context: The task work after a sigreturn, with interrupts off. Takes the signal lock.
 * Return: true if they are blocked.
 */
bool spt_signals_defer_if_starved(void)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	struct signals_cpu *cpu = this_cpu_ptr(&signals_cpu);
	bool timer = false, other = false;

	spin_lock(&sighand->siglock);
	find_due_signals(&current->pending, &timer, &other);
	find_due_signals(&current->signal->shared_pending, &timer, &other);
	cpu->in_a_row = timer && !other ? cpu->in_a_row + 1 : 0;
	if (cpu->in_a_row >= STARVED_AFTER) {
		cpu->in_a_row = 0;
		cpu->steps_left = MAX_STEPS;
		cpu->own_mask = current->blocked;
		/*
		 * FAULTS too, for now. If one were sent before get_signal() has finished, its
		 * frame would save this mask. Any later get_signal() runs our task work first.
		 */
		sigaddsetmask(&current->blocked, ~UNBLOCKABLE);
	}
	spin_unlock(&sighand->siglock);
	return cpu->steps_left;
}

/* While this is true, the thread has to be stepped. */
bool spt_signals_deferred(void)
{
	return __this_cpu_read(signals_cpu.steps_left);
}

/*
 * Give the current thread its own mask back. This may run under the run queue's lock, and so cannot
 * take the signal lock. It need not: only a thread itself writes its mask, and TIF_SIGPENDING makes
 * it look for whatever a sender has queued.
 */
void spt_signals_restore(void)
{
	struct signals_cpu *cpu = this_cpu_ptr(&signals_cpu);

	if (!cpu->steps_left)
		return;
	cpu->steps_left = 0;
	current->blocked = cpu->own_mask;
	set_thread_flag(TIF_SIGPENDING);
}

/*
 * In the user-return notifier: defer signals for one more instruction, if a trap of ours will
 * follow that (@stepping). Otherwise stop.
 */
void spt_signals_before_user_mode(bool stepping)
{
	struct signals_cpu *cpu = this_cpu_ptr(&signals_cpu);

	if (cpu->steps_left <= 1 || !stepping) {
		spt_signals_restore();
		return;
	}
	cpu->steps_left--;
	sigdelsetmask(&current->blocked, FAULTS & ~cpu->own_mask.sig[0]);
}

/* The thread leaves the CPU, or returns to user mode with no signal, so it is not starved. */
void spt_signals_reset_starvation(void)
{
	__this_cpu_write(signals_cpu.in_a_row, 0);
}
