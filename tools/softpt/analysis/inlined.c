// SPDX-License-Identifier: GPL-2.0
/*
 * The replay's tree does not tell where in a function the cost or a call was.  So a second tree is
 * built beside it, and then replaces it.
 */
#include <stdlib.h>
#include <string.h>

#include "executed.h"
#include "image/locate.h"
#include "inlined.h"

/* The inlined functions that some code is in. */
struct chain {
	struct function *function;
	struct chain *outer;
	struct node *base, *node;	/* the last answer of node_of() */
};

/* A block's instructions, in slices of one chain each. */
struct slices {
	/* What the block has cost in a call of @base, and has yet to be shared out. */
	struct node *base;
	u64 runs, ns;

	int len;
	struct slice {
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
	struct node *left;			/* that call's own */
	struct function *command;		/* that the nodes are under */

	u64 ns, *time_target;			/* the counter that gets the time since then */
};

struct inlining {
	struct observer observer;
	struct recording *recording;
	struct tree tree;
	bool everywhere;
};

static struct tree *tree_of(struct observer *self)
{
	return &container_of(self, struct inlining, observer)->tree;
}

static struct chain *chain_of(struct functions *functions, struct scope *scope)
{
	struct chain *chain;

	if (!scope || !scope->outer)
		return NULL;
	if (!scope->data) {
		chain = zalloc(sizeof(*chain));
		chain->function = function_inlined(functions, scope->symbol);
		chain->function->file = scope->declared.file;
		chain->function->line = scope->declared.line;
		chain->outer = chain_of(functions, scope->outer);
		scope->data = chain;
	}
	return scope->data;
}

static struct node *node_of(struct tree *tree, struct node *base, struct chain *chain)
{
	if (!chain)
		return base;
	if (chain->base != base) {
		chain->node = tree_child(tree, node_of(tree, base, chain->outer), chain->function);
		chain->base = base;
	}
	return chain->node;
}

static struct slices *divide(struct block *block, bool everywhere)
{
	struct functions *functions = block->function->owner;
	struct slice found[BLOCK_MAX_INSTRUCTIONS];
	struct slices *slices;
	struct source source = {};
	u64 offset = block->offset;
	int len = 0;

	for (int i = 0; i < block->instructions; offset += block->lengths[i++]) {
		if (offset >= source.end && (everywhere || !is_of_distribution(block->binary)))
			source = binary_source(block->binary, offset);
		if (!len || found[len - 1].chain != chain_of(functions, source.scope))
			found[len++] = (struct slice){ chain_of(functions, source.scope), 0 };
		found[len - 1].instructions++;
	}
	slices = zalloc(sizeof(*slices) + len * sizeof(*found));
	slices->len = len;
	memcpy(slices->at, found, len * sizeof(*found));
	block->data = slices;
	return slices;
}

static struct slices *slices_of(struct tree *tree, struct block *block)
{
	return block->data ?: divide(block, container_of(tree, struct inlining, tree)->everywhere);
}

static struct node *top_node(const struct track *track)
{
	return track->levels.len ? track->levels.at[track->levels.len - 1].node : NULL;
}

static void share_out(struct tree *tree, const struct block *block)
{
	struct slices *slices = block->data;
	u64 left = block->instructions;

	for (int i = 0; slices->base && i < slices->len; i++) {
		const struct slice *slice = &slices->at[i];
		struct node *node = node_of(tree, slices->base, slice->chain);
		u64 ns = slices->ns;

		if (slice->instructions < left)
			ns = ns * slice->instructions / left;
		node->self[INSTRUCTIONS] += slices->runs * slice->instructions;
		node->self[TIME] += ns;
		slices->ns -= ns;
		left -= slice->instructions;
	}
	slices->runs = 0;
}

/* Where a call or a system call at the end of @block counts, within the call of @base. */
static struct node *end_of(struct tree *tree, struct block *block, struct node *base)
{
	const struct slices *slices = slices_of(tree, block);

	return node_of(tree, base, slices->at[slices->len - 1].chain);
}

static void follow_rename(struct tree *tree, struct track *track, struct function *command)
{
	struct node *top = tree_child(tree, tree->root, command);

	track->command = command;
	vector_each(level, &track->levels)
		*level = (struct level){ tree_moved(tree, level->node, top),
					 tree_moved(tree, level->caller, top) };
	if (track->left_caller) {
		track->left_caller = tree_moved(tree, track->left_caller, top);
		track->left = tree_moved(tree, track->left, top);
	}
}

static __always_inline struct track *settle(struct observer *self, struct thread *thread)
{
	struct track *track = thread->data[self->slot];

	if (!track) {
		track = zalloc(sizeof(*track));
		thread->data[self->slot] = track;
	}
	if (track->time_target)
		*track->time_target += thread->ns - track->ns;
	track->ns = thread->ns;
	if (unlikely(track->command != thread->command))
		follow_rename(tree_of(self), track, thread->command);
	return track;
}

static void run_block(struct observer *self, struct thread *thread, struct block *block,
		      u64 address, bool taken)
{
	struct tree *tree = tree_of(self);
	struct slices *slices = slices_of(tree, block);
	struct track *track = settle(self, thread);
	/* With no call, the thread is in a PLT entry and its caller is unknown. */
	struct node *base = top_node(track) ?: tree_child(tree, tree->root, thread->command);

	if (slices->base != base) {
		share_out(tree, block);
		slices->base = base;
	}
	slices->runs++;
	track->time_target = &slices->ns;
}

static void enter(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct tree *tree = tree_of(self);
	struct track *track = settle(self, thread);
	struct node *caller = top_node(track), *parent = NULL, *node;

	if (call->tail && track->left_caller && track->left != track->left_caller)
		parent = tree_jump(tree, call->site &&
					 call->site->function == track->left->function ?
					 end_of(tree, call->site, track->left) : track->left);
	if (call->tail && track->left_caller)
		caller = track->left_caller;
	else if (!caller)
		caller = !thread->stack.root ? tree->root :
			 tree_child(tree, tree->root, thread->stack.root->function);
	else if (call->site && call->site->function == call[-1].function)
		caller = end_of(tree, call->site, caller);
	parent = parent ?: caller;
	node = tree_child(tree, parent, call->function);
	node->calls += call->entered && node != parent;
	track->time_target = &node->self[TIME];
	track->left_caller = NULL;
	*vector_push(&track->levels) = (struct level){ node, caller };
}

static void leave(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct track *track = settle(self, thread);

	track->left = top_node(track);
	track->left_caller = track->levels.at[--track->levels.len].caller;
	track->time_target = track->levels.len ? &track->left_caller->self[TIME] : NULL;
	if (how == TRANSFER_NONE)
		track->left_caller = NULL;
}

/* A sleep belongs to the instruction that made it, and is not to be shared out. */
static void pause_track(struct observer *self, struct thread *thread, enum pause why)
{
	struct track *track = settle(self, thread);
	struct node *node = top_node(track);

	if (node && thread->last && thread->last->function == node->function)
		node = end_of(tree_of(self), thread->last, node);
	track->time_target = node ? &node->self[TIME] : NULL;
}

static void release(struct observer *self, struct thread *thread)
{
	struct track *track = thread->data[self->slot];

	if (track)
		free(track->levels.at);
	free(track);
}

/*
 * Before the replay.  Unless @everywhere, it leaves the distribution's files alone, and does not
 * ask for DWARF.  This takes the blocks' @data.
 */
struct inlining *inlined_begin(struct recording *recording, bool everywhere)
{
	struct inlining *inlining = zalloc(sizeof(*inlining));

	inlining->observer = (struct observer){
		.counts = true,
		.block = run_block,
		.enter = enter,
		.leave = leave,
		.pause = pause_track,
		.release = release,
	};
	inlining->recording = recording;
	inlining->everywhere = everywhere;
	tree_init(&inlining->tree);
	inlining->tree.is_dispensable = recording->profile.tree.is_dispensable;
	recording_observe(recording, &inlining->observer);
	return inlining;
}

/* After the replay.  The profile then needs profile_finish() again. */
void inlined_end(struct inlining *inlining)
{
	struct recording *recording = inlining->recording;
	struct executed_files files = executed_files(&recording->image);
	struct profile *profile = &recording->profile;
	struct tree plain = profile->tree;

	if (inlining->everywhere)
		say_what_has_no_lines(&files);
	for_each_block(block, &recording->image.blocks)
		if (block->data)
			share_out(&inlining->tree, block);
	profile->tree = inlining->tree;
	inlining->tree = plain;
	profile->inlined = true;
	profile_count_from_tree(profile);
}
