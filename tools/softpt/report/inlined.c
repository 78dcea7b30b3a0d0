// SPDX-License-Identifier: GPL-2.0
/*
 * --inline: a call tree in which inlined functions have nodes.  The model's tree does not tell
 * where in a function the cost or a call was, so this one is built beside it and then replaces it.
 */
#include <stdlib.h>
#include <string.h>

#include "executed.h"
#include "model.h"
#include "output.h"

/* The inlined functions that some code is in. */
struct chain {
	struct function *function;
	struct chain *outer;
	struct node *base, *node;	/* the last answer of node_of() */
};

/* A block's instructions, in stretches of one chain each. */
struct stretches {
	int len;
	struct stretch {
		struct chain *chain;	/* NULL for the function's own code */
		u32 instructions;
	} at[];
};

struct level {
	struct node *node, *caller;
};

struct track {
	DECLARE_VECTOR(struct level, levels);	/* one for each of thread->calls */
	struct node *left_caller;		/* of the call that ended last */

	/* Time since @ns is owed to @block, or else to @node. */
	u64 ns;
	struct block *block;
	struct node *node;
};

static struct node root;
static int slot;

static struct chain *chain_of(struct scope *scope)
{
	struct chain *chain;

	if (!scope || !scope->outer)
		return NULL;
	if (!scope->data) {
		chain = zalloc(sizeof(*chain));
		chain->function = function_inlined(scope->symbol);
		chain->outer = chain_of(scope->outer);
		scope->data = chain;
	}
	return scope->data;
}

static struct node *node_of(struct node *base, struct chain *chain)
{
	if (!chain)
		return base;
	if (chain->base != base) {
		chain->node = tree_child(node_of(base, chain->outer), chain->function);
		chain->base = base;
	}
	return chain->node;
}

static const struct stretches *divide(struct block *block)
{
	struct stretch found[BLOCK_MAX_INSTRUCTIONS];
	struct stretches *stretches;
	struct source source = {};
	u64 offset = block->offset;
	int len = 0;

	for (int i = 0; i < block->instructions; offset += block->lengths[i++]) {
		if (offset >= source.end)
			source = binary_source(block->binary, offset);
		if (!len || found[len - 1].chain != chain_of(source.scope))
			found[len++] = (struct stretch){ chain_of(source.scope), 0 };
		found[len - 1].instructions++;
	}
	stretches = zalloc(sizeof(*stretches) + len * sizeof(*found));
	stretches->len = len;
	memcpy(stretches->at, found, len * sizeof(*found));
	block->data = stretches;
	return stretches;
}

static const struct stretches *stretches_of(struct block *block)
{
	return block->data ?: divide(block);
}

static struct node *top_node(const struct track *track)
{
	return track->levels.len ? track->levels.at[track->levels.len - 1].node : NULL;
}

/* Charges the last block, whose time is known only now. */
static struct track *settle(struct thread *thread)
{
	struct track *track = thread->data[slot] ?: zalloc(sizeof(*track));
	u64 ns = thread->ns - track->ns;

	thread->data[slot] = track;
	track->ns = thread->ns;
	if (track->block) {
		const struct stretches *stretches = stretches_of(track->block);

		for (int i = 0, left = track->block->instructions; i < stretches->len; i++) {
			const struct stretch *stretch = &stretches->at[i];
			u64 share = i + 1 < stretches->len ? ns * stretch->instructions / left : ns;

			track->node = node_of(top_node(track), stretch->chain);
			track->node->self[INSTRUCTIONS] += stretch->instructions;
			track->node->self[TIME] += share;
			left -= stretch->instructions;
			ns -= share;
		}
	} else if (track->node) {
		track->node->self[TIME] += ns;
	}
	track->block = NULL;
	return track;
}

static void run_block(struct thread *thread, struct block *block, u64 address, bool taken)
{
	struct track *track = settle(thread);

	/* With no call, the thread is in a PLT entry and its caller is unknown. */
	if (track->levels.len)
		track->block = block;
	else
		tree_child(&root, thread->command)->self[INSTRUCTIONS] += block->instructions;
}

static void enter(struct thread *thread, struct call *call, enum transfer how)
{
	struct track *track = settle(thread);
	struct node *caller = top_node(track);

	if (call->tail && track->left_caller) {
		caller = track->left_caller;
	} else if (!caller) {
		caller = thread->stack.root ? tree_child(&root, thread->stack.root->function) : &root;
	} else if (call->site && call->site->function == call[-1].function) {
		const struct stretches *stretches = stretches_of(call->site);

		caller = node_of(caller, stretches->at[stretches->len - 1].chain);
	}
	track->node = tree_child(caller, call->function);
	track->node->calls += call->entered && track->node != caller;
	track->left_caller = NULL;
	*vector_push(&track->levels) = (struct level){ track->node, caller };
}

static void leave(struct thread *thread, struct call *call, enum transfer how)
{
	struct track *track = settle(thread);

	track->left_caller = track->levels.at[--track->levels.len].caller;
	track->node = track->levels.len ? track->left_caller : NULL;
	if (how == TRANSFER_NONE)
		track->left_caller = NULL;
}

/* A sleep belongs to the instruction that made it, and is not to be shared out. */
static void pause_track(struct thread *thread, enum pause why)
{
	settle(thread);
}

static void release(struct thread *thread)
{
	struct track *track = thread->data[slot];

	if (track)
		free(track->levels.at);
	free(track);
}

void inlined_begin(void)
{
	static const struct observer observer = {
		.counts = true,
		.block = run_block,
		.enter = enter,
		.leave = leave,
		.pause = pause_track,
		.release = release,
	};

	slot = model_observe(&observer);
}

/* Before tree_finish(). */
void inlined_end(void)
{
	struct executed_files files = executed_files();

	say_what_has_no_lines(&files);
	tree_root.children = root.children;
	for (struct node *command = root.children; command; command = command->sibling)
		command->parent = &tree_root;
}
