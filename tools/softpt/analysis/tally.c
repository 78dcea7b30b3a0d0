// SPDX-License-Identifier: GPL-2.0
#include "replay/model.h"
#include "tally.h"

static struct tallies tallies;

static struct tally *tally_of(struct function *function)
{
	if (!function->tally) {
		function->tally = zalloc(sizeof(struct tally));
		function->tally->function = function;
		*vector_push(&tallies) = function->tally;
	}
	return function->tally;
}

static void count_call(struct thread *thread, struct call *call, enum transfer how)
{
	tally_of(call->function)->calls += call->entered;
}

void tally_begin(void)
{
	static const struct observer observer = { .counts = true, .enter = count_call };

	model_observe(&observer);
}

static void add_children(const struct node *parent, bool inlined)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		struct tally *tally = tally_of(node->function);
		bool recursive = tally->open;

		if (!recursive)
			tally->total += node->total[INSTRUCTIONS];
		if (inlined)
			tally->self[INSTRUCTIONS] += node->self[INSTRUCTIONS];
		tally->self[TIME] += node->self[TIME];
		tally->open = true;
		add_children(node, inlined);
		tally->open = recursive;
	}
}

/* After tree_finish().  A block does not tell what is @inlined in it, so then the tree has to. */
struct tallies *tally_end(bool inlined)
{
	for (const struct node *command = tree_root.children; command; command = command->sibling)
		add_children(command, inlined);
	for_each_block(block) {
		if (block->runs && !inlined) {
			struct tally *tally = tally_of(block->function);

			tally->self[INSTRUCTIONS] += block->runs * block->instructions;
			tally->binary = block->binary;
		}
	}
	/* The tree has no node for PLT entries, nor for what is too deep. */
	vector_each(tally, &tallies)
		(*tally)->total = max_u64((*tally)->total, (*tally)->self[INSTRUCTIONS]);
	return &tallies;
}
