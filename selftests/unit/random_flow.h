/* SPDX-License-Identifier: GPL-2.0 */
/* Random code that is never run, and random walks through it. */
#ifndef SOFTPT_RANDOM_FLOW_H
#define SOFTPT_RANDOM_FLOW_H

#include "flow/flow.h"

#define FLOW_REGIONS	4
#define FLOW_INSNS	64	/* in each region */
#define FLOW_STACK	256

/* The same bytes mean the same in 32-bit and 64-bit mode. */
struct flow_region {
	u64 base;
	u64 starts[FLOW_INSNS];
	u8 bytes[FLOW_INSNS * 6];
	size_t size;
};

struct walk {
	struct flow_region regions[FLOW_REGIONS];
	u64 ip;
	enum spt_mode mode;
	u64 stack[FLOW_STACK];
	unsigned int depth;
	unsigned int dive;	/* how many more calls to nest at once */
};

/* Makes new code, and starts somewhere in it. */
void walk_start(struct walk *walk);

/* The address of any instruction that can run in the walk's mode. */
u64 walk_any_ip(const struct walk *walk);

/* Copies up to @size bytes of the code at @ip. Returns how many there are. */
size_t walk_read(const struct walk *walk, u64 ip, u8 *bytes, size_t size);

/* Decodes the instruction at @walk->ip, and moves on as it might. */
struct spt_retired walk_step(struct walk *walk, struct spt_insn *insn);

#endif /* SOFTPT_RANDOM_FLOW_H */
