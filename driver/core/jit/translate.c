// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the code that a thread has found missing, and then what it is likely to miss next.
 *
 * New code stays unpublished while the next block may still be written over its last jump. Then
 * publish() lets readers see its tables, and last makes the one link that leads into it.
 */
#include "emit.h"
#include "link.h"
#include "lookup.h"
#include "pages.h"
#include "profile.h"
#include "scratch.h"
#include "tier.h"
#include "window.h"

/* The work of one call is bounded, as a signal has to wait for it. */
#define MAX_BRANCHES		256
#define MAX_CONTINUATIONS	6
#define HOT_ALIGNMENT		16

/**
 * struct choice - what a pending branch needs
 * @target: the block that it can lead to, or NULL if one has to be made
 * @heat: which tier that is for
 * @entry: its SPT_ENTRY_*, if it is hot
 * @jump_table: it is a lookup, and a hot block would get an entry in the jump table
 */
struct choice {
	struct spt_block *target;
	enum spt_heat heat;
	u8 entry;
	bool jump_table;
};

static void publish(struct spt_cache *cache)
{
	struct spt_unpublished *new = &cache->scratch->unpublished;
	struct spt_block *target = spt_block_at(cache, new->target);

	if (!new->target)
		return;
	new->target = 0;
	spt_window_update(cache);
	spt_tier_publish(&cache->tiers[SPT_COLD]);
	if (cache->profile.biases.nr)
		spt_tier_publish(&cache->tiers[SPT_HOT]);
	if (target->in_place)
		return;

	if (new->branch.kind == SPT_BY_EDGE) {
		spt_link_edge(cache, new->branch.from, target);
		if (new->entry)
			spt_patch_branch(cache, new->side_jump, new->entry);
	} else if (new->branch.kind == SPT_BY_LOOKUP) {
		if (new->entry)
			spt_jump_table_publish(cache);
		else
			spt_targets_add(cache, target);
	}
}

/* Returns false if @branch needs nothing. */
static bool choose_target(struct spt_cache *cache, const struct spt_pending *branch,
			  struct choice *choice)
{
	struct spt_block *cold = spt_block_find(&cache->tiers[SPT_COLD], branch->ip, SPT_ENTRY_ANY);
	const struct spt_edge *edge = NULL;
	unsigned int entry;

	if (branch->kind == SPT_BY_EDGE) {
		edge = spt_edge_at(cache, branch->from);
		if (edge->linked)
			return false;
	}
	*choice = (struct choice){ .target = cold, .heat = SPT_MAKE_COLD };
	if (!cache->profile.biases.nr || (cold && cold->in_place))
		return true;

	if (branch->kind == SPT_BY_LOOKUP) {
		enum spt_jump_slot slot = spt_jump_table_find(cache, branch->ip, branch->view);
		enum spt_tip tip = spt_jump_table_tip(cache, branch->ip, branch->view);

		if (slot == SPT_JUMP_PRESENT)
			return false;
		choice->jump_table = slot == SPT_JUMP_FREE;
		if (choice->jump_table && tip != SPT_TIP_FAR)
			choice->entry = SPT_ENTRY_LOOKUP | (tip ? SPT_ENTRY_TIP : 0);
	} else if (edge && edge->kind == SPT_EDGE_PREDICTED && cache->format.has_tips) {
		/* Nothing but the block itself could supply the TIP. */
		choice->entry = SPT_ENTRY_TIP;
		choice->heat = SPT_MAKE_HOT;
	}
	/* The host fills the slots, and the drain skips the TIP of a log's first entry. */
	entry = branch->kind == SPT_BY_HOST ? SPT_ENTRY_ANY : choice->entry;
	choice->target = spt_block_find(&cache->tiers[SPT_HOT], branch->ip, entry);
	if (choice->target || choice->heat == SPT_MAKE_HOT)
		return true;

	if (cold && spt_block_is_current(cache, cold))
		choice->target = cold;
	else if (cold || cache->profile.counting)
		choice->heat = SPT_MAKE_HOT;
	else if (branch->kind == SPT_BY_HOST || (branch->from & 1) == SPT_HOT)
		choice->heat = SPT_ASK_PROFILE;
	return true;
}

static void align_hot_code(struct spt_cache *cache)
{
	struct spt_tier *hot = &cache->tiers[SPT_HOT];

	hot->code_used = round_up(hot->code_used, HOT_ALIGNMENT);
}

/*
 * Start new code with the stub or the lookup entry that @branch lacks, if any. If @adjacent,
 * @target has no code yet and gets it next. Returns false if the room was not enough.
 */
static bool begin_unpublished(struct spt_cache *cache, const struct spt_pending *branch,
			      const struct choice *choice, struct spt_block *target, bool adjacent)
{
	struct spt_unpublished *new = &cache->scratch->unpublished;

	*new = (struct spt_unpublished){ *branch, spt_block_ref(cache, target) };
	if (target->in_place)
		return true;
	if (target->tier == SPT_HOT)
		align_hot_code(cache);
	if (branch->kind == SPT_BY_EDGE) {
		struct spt_edge *edge = spt_edge_at(cache, branch->from);

		if (edge->exit)
			return true;
		new->entry = cache->tiers[edge->tier].code_used;
		new->side_jump = edge->jump;
		return spt_emit_stub(cache, edge);
	}
	if (!choice->jump_table || target->tier == SPT_COLD)
		return true;
	new->entry = cache->tiers[SPT_HOT].code_used;
	return spt_jump_table_emit_entry(cache, target, branch->view, adjacent);
}

/* Make the room that @branch needs outside the block of @tier that it will lead to. */
static bool reserve_link(struct spt_cache *cache, const struct spt_pending *branch,
			 const struct choice *choice, enum spt_tier_id tier, bool tier_has_room)
{
	enum spt_tier_id needed = tier;

	if (branch->kind == SPT_BY_HOST)
		return true;
	if (branch->kind == SPT_BY_EDGE)
		needed = branch->from & 1;
	else if (!choice->jump_table || tier == SPT_COLD)
		return spt_targets_reserve(cache, branch->ip);
	return (needed == tier && tier_has_room) || spt_tier_reserve_exit(cache, needed);
}

static int connect(struct spt_cache *cache, const struct spt_pending *branch,
		   const struct choice *choice)
{
	const struct spt_block *target = choice->target;
	u32 ref = spt_block_ref(cache, target);

	if (target->in_place || branch->kind == SPT_BY_HOST)
		return 0;
	publish(cache);
	if (!reserve_link(cache, branch, choice, target->tier, false))
		return -ENOSPC;
	if (!begin_unpublished(cache, branch, choice, spt_block_at(cache, ref), false))
		return -EOVERFLOW;
	return 0;
}

/* Does the code of @tier end with the jump of @branch, which no thread can have reached? */
static bool ends_with(const struct spt_cache *cache, const struct spt_tier *tier,
		      const struct spt_pending *branch)
{
	const struct spt_edge *edge = spt_edge_at(cache, branch->from);

	return branch->kind == SPT_BY_EDGE && edge->exit && edge->jump == tier->code_used &&
	       tier->fragments.nr > tier->fragments.published;
}

/*
 * Have @block written over that jump, if it can be. When a block is dropped, a jump takes its
 * first bytes back, so each has to keep that many. Segments are detached apart.
 */
static bool fall_through(struct spt_cache *cache, const struct spt_pending *branch,
			 const struct spt_block *block)
{
	struct spt_tier *tier = &cache->tiers[block->tier];
	struct spt_edge *edge = spt_edge_at(cache, branch->from);
	u32 jump = cache->scratch->last_jump;
	const struct spt_block *from;

	if (block->in_place || !ends_with(cache, tier, branch))
		return false;
	from = spt_edge_block(cache, edge);
	if (jump - from->code < X86_JMP_SIZE ||
	    (from->segment != block->segment && block->tier == SPT_COLD))
		return false;
	tier->code_used = jump;
	edge->jump = jump + X86_JMP_SIZE;
	return true;
}

static struct spt_block *start_block(struct spt_cache *cache, const struct spt_path *path)
{
	const struct spt_cache_config *config = &cache->config;
	struct spt_tier *tier = &cache->tiers[path->tier];
	struct spt_block *block = spt_block(tier, tier->blocks.nr);
	struct spt_block_insn *insns = (struct spt_block_insn *)tier->insns.items + tier->insns.nr;
	unsigned int i, nr = path->nr;

	*block = (struct spt_block){
		.ip = path->ip,
		.insns = tier->insns.nr,
		.segment = path->segment,
		.nr_insns = path->nr,
		.tier = path->tier,
		.in_place = spt_path_in_place(path),
		.entry = path->entry,
		.checked = path->checked,
		.traced = path->traced,
		.continuation = path->continuation,
		.pinned = path->tier == SPT_HOT || !path->segment || path->checked ||
			  config->ranges.nr || config->breakpoints[0],
	};
	for (i = 0; i < nr; i++)
		insns[i] = path->records[i];
	tier->insns.nr += path->nr;
	if (path->tier == SPT_HOT)
		spt_jump_table_add_region(cache, block);
	return block;
}

/* Make a block of the path in the scratch space, right behind the way to it. */
static int add_block(struct spt_cache *cache, const struct spt_pending *branch,
		     const struct choice *choice)
{
	const struct spt_path *path = &cache->scratch->path;
	struct spt_tier *tier = &cache->tiers[path->tier];
	struct spt_block *block;
	bool falls_in;

	if (!spt_tier_reserve_block(cache, path) ||
	    !reserve_link(cache, branch, choice, path->tier, true))
		return -ENOSPC;
	if (!path->continuation && spt_block_chain_full(tier, path->ip))
		return -ESTALE;
	block = start_block(cache, path);
	/* Each call needs a constant in each copy, and a system call needs one. */
	spt_pool_reserve(cache, tier, path->nr_sides + 1,
			 (path->tier == SPT_HOT ? 2 * SPT_MAX_CALLS : 2) + 1);
	falls_in = fall_through(cache, branch, block);
	if (!falls_in) {
		publish(cache);
		if (!begin_unpublished(cache, branch, choice, block, true))
			return -EOVERFLOW;
		fall_through(cache, branch, block);
	}
	if (!block->in_place && !spt_emit_block(cache, block, path))
		return -EOVERFLOW;

	spt_pages_add(tier, path);
	tier->blocks.nr++;
	if (!path->continuation)
		spt_block_hash(tier, block);
	if (falls_in)
		spt_link_edge(cache, branch->from, block);
	if (!block->in_place)
		spt_ahead_add(cache, block, path, branch->chance);
	cache->nr_translated++;
	cache->nr_copied += path->nr;
	return 0;
}

static int choose_path(struct spt_cache *cache, u64 ip, const struct choice *choice,
		       bool continuation)
{
	struct spt_path *path = &cache->scratch->path;

	path->ip = ip;
	path->entry = choice->entry;
	path->continuation = continuation;
	return spt_path_choose(cache, path, choice->heat);
}

/* Past a predicted branch, a block of its own can still predict the returns of the open calls. */
static int add_continuations(struct spt_cache *cache, u32 chance)
{
	const struct choice choice = {
		.heat = SPT_MAKE_HOT,
		.entry = cache->format.has_tips ? SPT_ENTRY_TIP : 0,
	};
	const struct spt_path *path = &cache->scratch->path;
	unsigned int i;
	int err = 0;

	for (i = 0; !err && i < MAX_CONTINUATIONS; i++) {
		const struct spt_pending branch = {
			path->end_ip, spt_ref(SPT_HOT, cache->tiers[SPT_HOT].edges.nr - 1), chance,
			SPT_BY_EDGE,
		};

		if (path->end != SPT_EDGE_PREDICTED || !path->frames.nr ||
		    choose_path(cache, branch.ip, &choice, true) || spt_path_in_place(path))
			break;
		err = add_block(cache, &branch, &choice);
	}
	return err == -EOVERFLOW ? err : 0;
}

/* Give @branch its link, and a block to lead to if that is worth it. */
static int resolve(struct spt_cache *cache, const struct spt_pending *branch)
{
	const struct spt_path *path = &cache->scratch->path;
	struct choice choice;
	int err;

	/* choose_target() has to see the last link, unless @branch starts behind that. */
	if (!ends_with(cache, &cache->tiers[branch->from & 1], branch) ||
	    branch->from == cache->scratch->unpublished.branch.from)
		publish(cache);
	if (!choose_target(cache, branch, &choice))
		return 0;
	if (choice.target)
		return connect(cache, branch, &choice);
	if (branch->chance < SPT_WORTH_A_BLOCK)
		return 0;
	err = choose_path(cache, branch->ip, &choice, false) ?: add_block(cache, branch, &choice);
	if (err || path->end != SPT_EDGE_PREDICTED)
		return err;
	return add_continuations(cache, branch->chance);
}

/* How a thread has come to @ip. */
static struct spt_pending missed_branch(const struct spt_cache *cache, u64 ip,
					const struct spt_position *position)
{
	struct spt_pending branch = { .ip = ip, .chance = SPT_CERTAIN, .kind = SPT_BY_HOST };
	const struct spt_block *from = spt_block_checked(cache, position->block);
	const struct spt_edge *edge;

	if (position->ip != ip)
		return branch;
	if (position->reason == SPT_STOP_LOOKUP) {
		branch.kind = SPT_BY_LOOKUP;
		branch.from = from ? position->block : 0;
		branch.view = from ? spt_jump_table_view(cache, from) : 0;
	} else if (position->reason == SPT_STOP_EDGE && from && position->index < from->nr_edges) {
		edge = spt_block_edges(cache, from) + position->index;
		if (spt_edge_can_link(edge) && spt_edge_target(from, edge) == ip && !edge->linked) {
			branch.kind = SPT_BY_EDGE;
			branch.from = spt_ref(from->tier, from->edges + position->index);
		}
	}
	return branch;
}

/* An instruction in place may have changed unnoticed, as when a breakpoint is removed. */
static int recheck_in_place(struct spt_cache *cache, u64 ip)
{
	struct spt_block *block = spt_block_find(&cache->tiers[SPT_COLD], ip, SPT_ENTRY_ANY);
	const struct spt_path *path = &cache->scratch->path;
	const struct choice choice = { .heat = SPT_MAKE_COLD };
	int err;

	if (!block || !spt_block_may_be_stale(block))
		return 0;
	err = choose_path(cache, ip, &choice, false);
	if (!err && !(spt_path_in_place(path) && path->checked))
		spt_block_invalidate(cache, block);
	return err;
}

/* Failures here are left for the thread to find, if it ever gets there. */
static int translate_ahead(struct spt_cache *cache)
{
	struct spt_ahead *ahead = &cache->scratch->ahead;
	unsigned int i;

	for (i = 0; i < MAX_BRANCHES && ahead->nr; i++) {
		const struct spt_pending branch = ahead->branches[--ahead->nr];
		int err = resolve(cache, &branch);

		if (err == -EOVERFLOW)
			return err;
		if (err == -ENOSPC)
			break;
	}
	return 0;
}

/**
 * spt_cache_translate() - see that spt_cache_enter() knows what to do at an address
 * @cache: the cache
 * @ip: where a thread is about to run
 * @position: of that thread
 *
 * Context: A writer.
 * Return: 0; -EFAULT if there is no code to read at @ip; -ENOSPC if the cache is full; or -ESTALE
 * if it is mostly dead code, or a hash chain is at its limit. After the last two, call
 * spt_cache_reset(), and then this again, which cannot fail so.
 */
int spt_cache_translate(struct spt_cache *cache, u64 ip, struct spt_position *position)
{
	struct spt_pending branch;
	int err;

	if (position->reason == SPT_STOP_CHANGED)
		spt_cache_invalidate(cache, position->ip, position->ip);
	if (READ_ONCE(cache->profile.due) || spt_tier_is_mostly_dead(&cache->tiers[SPT_HOT]))
		spt_promote(cache);
	branch = missed_branch(cache, ip, position);
	if (position->reason == SPT_STOP_CHANGED ||
	    (position->ip == ip && spt_position_missed(position)))
		position->reason = SPT_STOP_NONE;
	if (branch.kind == SPT_BY_HOST && spt_cache_knows(cache, ip, position))
		return 0;
	if (spt_tier_is_mostly_dead(&cache->tiers[SPT_COLD]))
		return -ESTALE;

	cache->all_detached = false;
	cache->scratch->text.size = 0;
	cache->scratch->ahead.nr = 0;
	err = recheck_in_place(cache, ip) ?: resolve(cache, &branch) ?: translate_ahead(cache);
	/* spt_path_choose() keeps to limits within which any block fits. */
	if (WARN_ON_ONCE(err == -EOVERFLOW)) {
		cache->scratch->unpublished.target = 0;
		spt_cache_reset(cache, &cache->config);
		return -EFAULT;
	}
	publish(cache);
	return err;
}
