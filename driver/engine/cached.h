/* SPDX-License-Identifier: GPL-2.0 */
/* The translate engine's kernel side. */
#ifndef SOFTPT_ENGINE_CACHED_H
#define SOFTPT_ENGINE_CACHED_H

#include "../mm/mm.h"
#include "retire.h"
#include "task_work.h"

/**
 * struct spt_translation - a request, made with interrupts off, for work that sleeps
 * @miss: what is needed
 * @smm: the process's caches, with a reference; or NULL
 * @owner: if it has none yet, a reference to the owner of new ones; or NULL
 */
struct spt_translation {
	struct spt_miss miss;
	struct spt_mm *smm;
	struct spt_owner *owner;
};

enum spt_entry {
	SPT_ENTRY_DONE,
	SPT_ENTRY_REFUSED,	/* the next instruction has to be stepped */
	SPT_ENTRY_BUSY,		/* other threads are in the way; the task work will wait for them */
};

void spt_cached_request(struct spt_translation *request, const struct pt_regs *regs,
			const struct spt_plan *plan, const struct spt_deferred *deferred);
bool spt_cached_translate(struct spt_translation *request, struct spt_deferred *deferred);
void spt_cached_finish(const struct spt_deferred *deferred);
void spt_cached_resume(const struct spt_deferred *deferred);
bool spt_cached_is_ready(const struct pt_regs *regs);

enum spt_entry spt_cached_enter(struct pt_regs *regs, const struct spt_plan *plan,
				enum softpt_fallback *why);
bool spt_cached_continue(struct pt_regs *regs);
bool spt_cached_owns_int3(const struct pt_regs *regs);
bool spt_cached_owns_fault(const struct pt_regs *regs, unsigned long address);
bool spt_cached_leave(struct pt_regs *regs, enum spt_trap trap);

#endif /* SOFTPT_ENGINE_CACHED_H */
