// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel updates a thread's rseq area under the thread's own PKRU, and sends SIGSEGV if that
 * fails. A program can still turn key 0 off for a moment, because the update comes only after a
 * preemption. But resume_user_mode_work() also makes it after our task work, and a stepped thread
 * is preempted far more often. So we allow key 0 from the task work until the return to user mode.
 *
 * The thread must not see that. Its signals are blocked meanwhile, as a signal frame would save
 * the changed PKRU, and a context switch revokes the key before the PKRU is saved.
 */
#include <linux/module.h>
#include <linux/percpu.h>
#include <linux/sched/signal.h>
#include <asm/pkru.h>

#include "../compat/task_work.h"
#include "pkey.h"

#define UNBLOCKABLE	(sigmask(SIGKILL) | sigmask(SIGSTOP))

/**
 * struct pkey_cpu - about the current thread; only this CPU uses it, with interrupts off
 * @own_pkru: its PKRU while key 0 is granted, else 0
 * @own_mask: and its signal mask
 */
struct pkey_cpu {
	u32 own_pkru;
	sigset_t own_mask;
};

static DEFINE_PER_CPU(struct pkey_cpu, pkey_cpu);

/* TIF_SIGPENDING will not do: spt_pkey_revoke() always sets it. Needs the signal lock. */
static bool has_deliverable_signal(void)
{
	sigset_t pending;

	sigorsets(&pending, &current->pending.signal, &current->signal->shared_pending.signal);
	sigandnsets(&pending, &pending, &current->blocked);
	return !sigisemptyset(&pending);
}

/**
 * spt_pkey_grant() - let the kernel write the current thread's memory under key 0
 * @regs: the thread's
 *
 * A thread with a signal to take keeps its PKRU, as it would without us.
 *
 * Context: The end of the task work, with interrupts off. Takes the signal lock.
 */
void spt_pkey_grant(const struct pt_regs *regs)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	struct pkey_cpu *cpu = this_cpu_ptr(&pkey_cpu);
	u32 pkru = read_pkru();

	/* restore_saved_sigmask() would replace the mask under us. */
	if (__pkru_allows_write(pkru, 0) || !spt_compat_task_work_precedes_user_mode(regs) ||
	    test_restore_sigmask())
		return;

	spin_lock(&sighand->siglock);
	/* The last event may be gone by now, and the module's hooks have to revoke the key. */
	if (!has_deliverable_signal() && try_module_get(THIS_MODULE)) {
		cpu->own_pkru = pkru;
		cpu->own_mask = current->blocked;
		sigaddsetmask(&current->blocked, ~UNBLOCKABLE);
		write_pkru(pkru & ~(PKRU_AD_BIT | PKRU_WD_BIT));
	}
	spin_unlock(&sighand->siglock);
}

bool spt_pkey_is_granted(void)
{
	return __this_cpu_read(pkey_cpu.own_pkru);
}

static void restore_thread(struct pkey_cpu *cpu)
{
	write_pkru(cpu->own_pkru);
	current->blocked = cpu->own_mask;
	cpu->own_pkru = 0;
	/* spt_task_work_exit() waits for RCU, and so for this section with interrupts off. */
	module_put(THIS_MODULE);
}

/*
 * Undo spt_pkey_grant() in the sched_switch tracepoint. The signal lock ranks above the run
 * queue's, so set TIF_SIGPENDING to have the thread look for whatever was sent meanwhile.
 */
void spt_pkey_revoke(void)
{
	restore_thread(this_cpu_ptr(&pkey_cpu));
	set_thread_flag(TIF_SIGPENDING);
}

/*
 * Undo spt_pkey_grant() in the user-return notifier, now that rseq is done. Returns true if a
 * signal was sent meanwhile, and the thread has to enter the kernel again for it.
 */
bool spt_pkey_revoke_before_user_mode(void)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);

	spin_lock(&sighand->siglock);
	restore_thread(this_cpu_ptr(&pkey_cpu));
	recalc_sigpending();
	spin_unlock(&sighand->siglock);
	return task_sigpending(current);
}
