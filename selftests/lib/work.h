/* SPDX-License-Identifier: GPL-2.0 */
/* Work to count. Each function takes a number, and does the same each time it gets it. */
#ifndef SELFTESTS_WORK_H
#define SELFTESTS_WORK_H

#define WORK_STRAIGHT_TURN	4096	/* instructions */
#define WORK_SPAWN_TURNS	100
#define WORK_ARENA_BYTES	4096

#ifndef __ASSEMBLER__
#include <signal.h>

#include "region.h"

/* The instructions of a region that runs work_loop(), and of each side of work_spawn(). */
#define LOOP_COST(turns)	(REGION_COST + 2 * (turns) + 1)
#define SPAWN_PARENT_COST	(REGION_COST + 4 * WORK_SPAWN_TURNS + 13)
#define SPAWN_CHILD_COST	(4 * WORK_SPAWN_TURNS + 7)

/* Two instructions a turn, and a return. */
long work_loop(void *turns);

/* WORK_STRAIGHT_TURN instructions a turn, and a return. */
long work_straight(void *turns);

/* An indirect jump a turn, at work_indirect_jump. */
long work_indirect(void *turns);
extern const char work_indirect_jump[];

/* Three conditional branches to the next instruction, two of them taken, and a return. */
long work_branch_to_next(void *unused);

/* Clones. Both sides yield WORK_SPAWN_TURNS times; the parent then reaps the child. */
long work_spawn(void *clone_flags);

/* One store to @page and a return. */
long work_store(void *page);

/* A SA_SIGINFO handler of six instructions that makes the faulting page writable. */
void work_unprotect(int signal, siginfo_t *info, void *context);

long work_branches(void *turns);
long work_far_branches(void *turns);
long work_strings(void *turns);
long work_kernel_entries(void *turns);

/* Loads and stores of many forms. Where each one goes is in work_accesses. */
long work_memory(void *turns);

/* Offsets into work_arena, or -1. An entry with no @ip ends the table. */
extern const struct work_access {
	__u64 ip;
	__s32 load, store;
} work_accesses[];
extern char work_arena[WORK_ARENA_BYTES];

#endif
#endif
