/* SPDX-License-Identifier: GPL-2.0 */
/* The translate engine's kernel side. */
#ifndef SOFTPT_ENGINE_CACHED_H
#define SOFTPT_ENGINE_CACHED_H

#include "../core/jit/cache.h"
#include "retire.h"
#include "task_work.h"

/**
 * struct spt_translation - a request, made with interrupts off, for a step that sleeps
 * @config: for the cache
 * @ip: the code
 * @missed_ip: more of it, or 0
 * @smm: the process's pool, joined, or NULL
 * @owner: if there is no pool yet, a reference to the owner of a new one; or NULL
 */
struct spt_translation {
	struct spt_cache_config config;
	u64 ip;
	u64 missed_ip;
	struct spt_mm *smm;
	struct spt_owner *owner;
};

void spt_cached_request(struct spt_translation *request, const struct pt_regs *regs,
			const struct spt_plan *plan, const struct spt_deferred *deferred);
void spt_cached_translate(struct spt_translation *request);
bool spt_cached_finish(const struct spt_deferred *deferred, const struct pt_regs *regs);
bool spt_cached_is_ready(const struct pt_regs *regs);

bool spt_cached_enter(struct pt_regs *regs, const struct spt_plan *plan, enum softpt_fallback *why);
bool spt_cached_continue(struct pt_regs *regs);
bool spt_cached_owns_int3(const struct pt_regs *regs);
bool spt_cached_owns_fault(const struct pt_regs *regs, unsigned long address);
bool spt_cached_leave(struct pt_regs *regs, enum spt_trap trap);

#endif /* SOFTPT_ENGINE_CACHED_H */
