/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A cache of what a sequence did to a stack: the stack that it left, and its cost in each node.
 * A hit only counts itself, and effects_clear() multiplies that out.
 */
#ifndef SOFTPT_EFFECTS_H
#define SOFTPT_EFFECTS_H

#include "decode/sequences.h"
#include "stack.h"

#define EFFECT_BITS		16
/* Deeper stacks bypass the cache, since finding a context can take a lookup for each frame. */
#define MAX_CONTEXT_DEPTH	1024

/* A stack, which is kept once: equal stacks are the same pointer.  Its frames have no IDs. */
struct context {
	struct frame frame;
	const struct context *below;
	struct context *same_hash;
	u32 depth;			/* of @frame; 0 for the outermost */
};

/* One run of a sequence, and the call that follows it, if any. */
struct charge {
	struct node *node, *called_node;
	struct function *function, *called_function;
	u32 instructions;
};

struct effect {
	const struct context *before, *after;
	const struct sequence *sequence;
	u64 hits, ns;
	struct charge *charges;
	u32 count, instructions;
} __aligned(64);

struct effects {
	struct effect *slots;
	struct admission admission;
	struct context *contexts, **buckets;
	u32 used;			/* of @contexts */
	bool full;			/* it takes no more entries until effects_clear() */

	/* The contexts of the first @known frames of the stack in hand.  The rest are hints. */
	const struct context *path[MAX_CONTEXT_DEPTH];
	size_t known;
};

struct effects *effects_new(void);
const struct context *effects_context(struct effects *effects, const struct frames *frames);
void effects_restore(struct effects *effects, const struct context *context, struct stack *stack);
struct effect *effects_admit(struct effects *effects, const struct context *before,
			     const struct sequence *sequence);
void effects_clear(struct effects *effects);

static inline u64 effect_hash(const struct context *before, const struct sequence *sequence)
{
	return (unsigned long)before * 0x9e3779b97f4a7c15 +
	       (unsigned long)sequence * 0xc2b2ae3d27d4eb4f;
}

static inline struct effect *effects_find(struct effects *effects, const struct context *before,
					  const struct sequence *sequence)
{
	u64 index = effect_hash(before, sequence) >> (64 - EFFECT_BITS);
	struct effect *effect = &effects->slots[index];

	if (likely(effect->before == before && effect->sequence == sequence))
		return effect;
	effect = &effects->slots[index ^ 1];
	return effect->before == before && effect->sequence == sequence ? effect : NULL;
}

#endif
