/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Runs generated code on this CPU, one instruction at a time, with this process as its host.
 * At each one, a copy of the cache is left as if for an interrupt, and must give the registers,
 * counts and trace of the original. Now and then the cache itself is left and entered again.
 */
#ifndef SOFTPT_STEPPED_RUN_H
#define SOFTPT_STEPPED_RUN_H

#include "../host/inspect.h"
#include "../lib/randprog.h"
#include "witness.h"

#define INT3		0xcc
#define LOW_ADDRESS	0x10000000ULL

/* The features of a run. */
enum {
	TRACE		= BIT(0),
	CYC		= BIT(1),
	NO_RETCOMP	= BIT(2),
	FILTERS		= BIT(3),
	COUNTS		= BIT(4),
	ONE_COUNT	= BIT(5),
	ANY_BRANCH	= BIT(6),
	CHECKED		= BIT(7),	/* the code may change unnoticed */
	COMPACT		= BIT(8),
	PROFILED	= BIT(9),	/* each run is as if after a long time */
	HOT		= BIT(10),	/* the profile knows all branches */
	COLD		= BIT(11),	/* it knows none */
	SAMPLED		= BIT(12),	/* one of the counts */
	DROPPED		= BIT(13),	/* blocks are dropped all the time */
	USES_GS		= BIT(14),
	SOME_BRANCHES	= BIT(15),
	CALL_STACK	= BIT(16),
	RING		= BIT(17),	/* the one count allows that */
	NO_WRGSBASE	= BIT(18),	/* the cache may not use it */
	INSTRUCTIONS	= BIT(19),	/* are the one count */
};

/* The test sets these. @second_segment is where that starts, if the program has two. */
extern struct program program;
extern u64 second_segment;

extern struct reference reference;
extern struct host host;
extern struct host_thread thread;
extern struct tracee tracee;
extern struct witness whole;
extern unsigned long nr_probes, nr_samples;

/* How often the rarer kinds of code were made, in the caches that count_shapes() has seen. */
extern struct shapes {
	unsigned long continuations, lookup_blocks, guards, failed_guards;
} shapes;

/* Make @program a random one, at @address if that is free. */
void create_program(struct randprog *random, u64 seed, u64 address);

/* Step @program in place, and make a cache for it. With @ranges, those are the filters. */
void start_host(unsigned int features, const struct spt_ranges *ranges);
void run_once(void);
void count_shapes(void);
void stop_host(void);

/* All of those. The first run translates and links, and the second follows the links. */
void run_twice(unsigned int features);

#endif /* SOFTPT_STEPPED_RUN_H */
