// SPDX-License-Identifier: GPL-2.0
/*
 * --inline: a call tree in which inlined functions have nodes.  The model's tree does not tell
 * where in a function the cost or a call was, so this one is built beside it and then replaces it.
 */
#include <stdlib.h>
#include <string.h>

#include "executed.h"
#include "output/output.h"
#include "replay/model.h"

/* The inlined functions that some code is in. */
struct chain {
	struct function *function;
	struct chain *outer;
	struct node *base, *node;	/* the last answer of node_of() */
};

/* A block's instructions, in stretches of one chain each. */
struct stretches {
	/* What the block has cost in a call of @base, and has yet to be shared out. */
	struct node *base;
	u64 runs, ns;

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
	struct function *command;		/* that the nodes are under */

	u64 ns, *debtor;			/* who is charged the time since then */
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

static struct stretches *divide(struct block *block)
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

static struct stretches *stretches_of(struct block *block)
{
	return block->data ?: divide(block);
}

static struct node *top_node(const struct track *track)
{
	return track->levels.len ? track->levels.at[track->levels.len - 1].node : NULL;
}

static void share_out(const struct block *block)
{
	struct stretches *stretches = block->data;
	u64 left = block->instructions;

	for (int i = 0; stretches->base && i < stretches->len; i++) {
		const struct stretch *stretch = &stretches->at[i];
		struct node *node = node_of(stretches->base, stretch->chain);
		u64 ns = stretches->ns;

		if (stretch->instructions < left)
			ns = ns * stretch->instructions / left;
		node->self[INSTRUCTIONS] += stretches->runs * stretch->instructions;
		node->self[TIME] += ns;
		stretches->ns -= ns;
		left -= stretch->instructions;
	}
	stretches->runs = 0;
}

/* Where a call or a system call at the end of @block counts, within the call of @base. */
static struct node *end_of(struct block *block, struct node *base)
{
	const struct stretches *stretches = stretches_of(block);

	return node_of(base, stretches->at[stretches->len - 1].chain);
}

static void follow_rename(struct track *track, struct function *command)
{
	struct node *top = tree_child(&root, command);

	track->command = command;
	vector_each(level, &track->levels)
		*level = (struct level){ tree_moved(level->node, top),
					 tree_moved(level->caller, top) };
	if (track->left_caller)
		track->left_caller = tree_moved(track->left_caller, top);
}

static __always_inline struct track *settle(struct thread *thread)
{
	struct track *track = thread->data[slot];

	if (!track) {
		track = zalloc(sizeof(*track));
		thread->data[slot] = track;
	}
	if (track->debtor)
		*track->debtor += thread->ns - track->ns;
	track->ns = thread->ns;
	if (unlikely(track->command != thread->command))
		follow_rename(track, thread->command);
	return track;
}

static void run_block(struct thread *thread, struct block *block, u64 address, bool taken)
{
	struct stretches *stretches = stretches_of(block);
	struct track *track = settle(thread);
	/* With no call, the thread is in a PLT entry and its caller is unknown. */
	struct node *base = top_node(track) ?: tree_child(&root, thread->command);

	if (stretches->base != base) {
		share_out(block);
		stretches->base = base;
	}
	stretches->runs++;
	track->debtor = &stretches->ns;
}

static void enter(struct thread *thread, struct call *call, enum transfer how)
{
	struct track *track = settle(thread);
	struct node *caller = top_node(track), *node;

	if (call->tail && track->left_caller)
		caller = track->left_caller;
	else if (!caller)
		caller = thread->stack.root ? tree_child(&root, thread->stack.root->function) : &root;
	else if (call->site && call->site->function == call[-1].function)
		caller = end_of(call->site, caller);
	node = tree_child(caller, call->function);
	node->calls += call->entered && node != caller;
	track->debtor = &node->self[TIME];
	track->left_caller = NULL;
	*vector_push(&track->levels) = (struct level){ node, caller };
}

static void leave(struct thread *thread, struct call *call, enum transfer how)
{
	struct track *track = settle(thread);

	track->left_caller = track->levels.at[--track->levels.len].caller;
	track->debtor = track->levels.len ? &track->left_caller->self[TIME] : NULL;
	if (how == TRANSFER_NONE)
		track->left_caller = NULL;
}

/* A sleep belongs to the instruction that made it, and is not to be shared out. */
static void pause_track(struct thread *thread, enum pause why)
{
	struct track *track = settle(thread);
	struct node *node = top_node(track);

	if (node && thread->last && thread->last->function == node->function)
		node = end_of(thread->last, node);
	track->debtor = node ? &node->self[TIME] : NULL;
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
	for_each_block(block)
		if (block->data)
			share_out(block);
	tree_root.children = root.children;
	for (struct node *command = root.children; command; command = command->sibling)
		command->parent = &tree_root;
}
