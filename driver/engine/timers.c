// SPDX-License-Identifier: GPL-2.0
/*
 * We make signal handlers slower. If a timer fires again before its handler has
 * returned, time after time, the rest of the program would never run. So we then
 * hold signals back for a while, which to the program is as if it were faster.
 *
 * The thread is stepped meanwhile, so that it has its own mask again before any
 * system call, interrupt or context switch.
 */
#include <linux/sched/signal.h>

#include "cpu.h"

/* Handlers in a row with nothing between them. */
#define STARVED_AFTER	4
/* The longest delay, in case no interrupt ends it. */
#define MAX_STEPS	4096

/* A fault would take the default action if its signal were blocked. */
#define NEVER_HELD	(sigmask(SIGKILL) | sigmask(SIGSTOP) | sigmask(SIGSEGV) | \
			 sigmask(SIGBUS) | sigmask(SIGILL) | sigmask(SIGFPE) | sigmask(SIGTRAP))

static bool is_from_timer(const struct kernel_siginfo *info)
{
	return info->si_code == SI_TIMER ||
	       (info->si_code == SI_KERNEL &&
		(info->si_signo == SIGALRM || info->si_signo == SIGVTALRM ||
		 info->si_signo == SIGPROF));
}

static void find_due(const struct sigpending *pending, bool *timer, bool *other)
{
	const struct sigqueue *queued;

	list_for_each_entry(queued, &pending->list, list)
		if (!sigismember(&current->blocked, queued->info.si_signo))
			*(is_from_timer(&queued->info) ? timer : other) = true;
}

/* In the work, after a sigreturn, with interrupts off. Returns true if signals are held. */
bool spt_timers_hold(struct spt_cpu *cpu)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	struct spt_timers *timers = &cpu->timers;
	bool timer = false, other = false;

	spin_lock(&sighand->siglock);
	find_due(&current->pending, &timer, &other);
	find_due(&current->signal->shared_pending, &timer, &other);
	timers->in_a_row = timer && !other ? timers->in_a_row + 1 : 0;
	if (timers->in_a_row >= STARVED_AFTER) {
		timers->in_a_row = 0;
		timers->steps_left = MAX_STEPS;
		timers->own_mask = current->blocked;
		sigaddsetmask(&current->blocked, ~NEVER_HELD);
	}
	spin_unlock(&sighand->siglock);
	return timers->steps_left;
}

/*
 * Without the signal lock, which ranks above the scheduler's. Only the thread itself
 * writes its mask, and the flag makes it look for whatever a sender has queued.
 */
void spt_timers_release(struct spt_cpu *cpu)
{
	if (!cpu->timers.steps_left)
		return;
	cpu->timers.steps_left = 0;
	current->blocked = cpu->timers.own_mask;
	set_thread_flag(TIF_SIGPENDING);
}

/* The thread is about to return to user mode. */
void spt_timers_resume(struct spt_cpu *cpu)
{
	if (cpu->timers.steps_left > 1 && cpu->hold == SPT_STEPPING && cpu->stepper.own_trap_flag)
		cpu->timers.steps_left--;
	else
		spt_timers_release(cpu);
}
