// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "effects.h"

#define CONTEXT_BITS	17
#define MAX_CONTEXTS	(1 << CONTEXT_BITS)

_Static_assert(offsetof(struct frame, id) + sizeof(u64) == sizeof(struct frame) &&
	       offsetof(struct frame, set_jump) + 1 == offsetof(struct frame, id),
	       "is_context() needs the ID last, and no padding");

struct effects *effects_new(void)
{
	struct effects *effects = zalloc(sizeof(*effects));

	effects->slots = zalloc_table(sizeof(*effects->slots) << EFFECT_BITS);
	effects->contexts = zalloc(MAX_CONTEXTS * sizeof(*effects->contexts));
	effects->buckets = zalloc(MAX_CONTEXTS * sizeof(*effects->buckets));
	return effects;
}

static bool is_context(const struct context *context, const struct context *below,
		       const struct frame *frame)
{
	return context->below == below &&
	       !memcmp(&context->frame, frame, offsetof(struct frame, id));
}

static const struct context *intern(struct effects *effects, const struct context *below,
				    const struct frame *frame)
{
	u64 key = ((unsigned long)below * 31 + (unsigned long)frame->node) * 1021 + frame->site_ip +
		  frame->resume_at;
	struct context **bucket, *context;

	bucket = &effects->buckets[key * 0x9e3779b97f4a7c15 >> (64 - CONTEXT_BITS)];
	for (context = *bucket; context; context = context->same_hash)
		if (is_context(context, below, frame))
			return context;
	effects->full = effects->used == MAX_CONTEXTS;
	if (effects->full)
		return NULL;
	context = &effects->contexts[effects->used++];
	*context = (struct context){ *frame, below, *bucket, below ? below->depth + 1 : 0 };
	*bucket = context;
	return context;
}

/* NULL if the stack is too deep, or the cache is full. */
const struct context *effects_context(struct effects *effects, const struct frames *frames)
{
	const struct context *context = NULL;

	if (frames->len > MAX_CONTEXT_DEPTH)
		return NULL;
	if (effects->known)
		context = effects->path[effects->known - 1];
	for (; effects->known < frames->len; effects->known++) {
		const struct context *hint = effects->path[effects->known];
		const struct frame *frame = &frames->at[effects->known];

		if (hint && is_context(hint, context, frame))
			context = hint;
		else
			context = intern(effects, context, frame);
		if (!context)
			return NULL;
		effects->path[effects->known] = context;
	}
	return context;
}

/* Hits have led from the last effects_context() to @context.  Brings the frames there too. */
void effects_restore(struct effects *effects, const struct context *context, struct stack *stack)
{
	struct frames *frames = &stack->frames;
	size_t known = effects->known;

	while (frames->len <= context->depth)
		vector_push(frames);
	frames->len = context->depth + 1;
	effects->known = frames->len;
	for (; context && (context->depth >= known || effects->path[context->depth] != context);
	     context = context->below) {
		effects->path[context->depth] = context;
		frames->at[context->depth] = context->frame;
		frames->at[context->depth].id = ++*stack->last_id;
	}
}

/* Its time is shared out by instructions, as that between two readings is. */
static void flush(struct effect *effect)
{
	u64 done = 0, spent = 0;

	for (u32 i = 0; effect->hits && i < effect->count; i++) {
		const struct charge *charge = &effect->charges[i];
		u64 before = spent;

		done += charge->instructions;
		spent = (__uint128_t)effect->ns * done / effect->instructions;
		charge->node->self[INSTRUCTIONS] += effect->hits * charge->instructions;
		charge->node->self[TIME] += spent - before;
		charge->function->self[INSTRUCTIONS] += effect->hits * charge->instructions;
		if (charge->called_node)
			charge->called_node->calls += effect->hits;
		if (charge->called_function)
			charge->called_function->calls += effect->hits;
	}
	effect->hits = 0;
	effect->ns = 0;
}

static void evict(struct effect *effect)
{
	flush(effect);
	free(effect->charges);
	*effect = (struct effect){};
}

/* After a miss: a free slot for the caller to fill, or NULL if the key is still too rare. */
struct effect *effects_admit(struct effects *effects, const struct context *before,
			     const struct sequence *sequence)
{
	u64 hash = effect_hash(before, sequence), index = hash >> (64 - EFFECT_BITS);
	struct effect *effect = &effects->slots[index], *other = &effects->slots[index ^ 1];

	if (effect->before && (!other->before || other->hits < effect->hits))
		effect = other;
	if (!admission_miss(&effects->admission, hash, effect->before))
		return NULL;
	evict(effect);
	return effect;
}

/* Adds all hits to the profile, and forgets all entries and contexts. */
void effects_clear(struct effects *effects)
{
	for (size_t i = 0; i < 1 << EFFECT_BITS; i++)
		if (effects->slots[i].before)
			evict(&effects->slots[i]);
	memset(effects->buckets, 0, MAX_CONTEXTS * sizeof(*effects->buckets));
	memset(effects->path, 0, sizeof(effects->path));
	effects->used = 0;
	effects->full = false;
}
