// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the instructions of a block. Only leaving a block costs a log entry,
 * so the path runs on through jumps, calls, their returns, and the likelier side
 * of each branch.
 */
#include "block.h"

/* struct spt_block_insn has 32 bits for an offset. */
#define MAX_DISTANCE	BIT(30)
#define MAX_EPILOGUE	10

/* @open_calls of @returns are those of the calls that have not returned on the path. */
struct walk {
	struct spt_cache *cache;
	struct spt_path *path;
	unsigned int sides;
	unsigned int calls;
	unsigned int laps;
	unsigned int open_calls;
	u64 returns[SPT_MAX_OPEN_CALLS];
};

static bool is_syscall(const struct spt_insn *insn)
{
	return insn->class == SPT_SYSCALL && insn->opcode == 0x05 && insn->len == 2;
}

/* WRPKRU can take away the access that generated code needs to its slots. */
static bool is_wrpkru(const struct spt_insn *insn)
{
	return insn->encoding == SPT_LEGACY && insn->map == 1 && insn->opcode == 0x01 &&
	       insn->modrm == 0xef;
}

static bool can_translate(const struct spt_insn *insn)
{
	/* The emitter cannot rewrite these prefixes. */
	if (insn->flags & SPT_INSN_APX)
		return false;

	switch (insn->class) {
	case SPT_PLAIN:
		return !is_wrpkru(insn);
	case SPT_PUSHF:
	case SPT_RDTSC:
		return true;
	case SPT_JCC:
	case SPT_LOOP:
	case SPT_JMP:
	case SPT_JMP_INDIRECT:
	case SPT_CALL:
	case SPT_CALL_INDIRECT:
	case SPT_RET:
		/* Vendors differ on a 66 prefix, unless REX.W overrides it. */
		return !(insn->flags & SPT_INSN_OPSIZE) || insn->rex & SPT_REX_W;
	default:
		return false;
	}
}

/*
 * A watchpoint traps after a load. If that load is the check of the original, or that of a
 * call's target before the push, the instruction has not retired. It would start again, and
 * trap again, for ever.
 */
static bool would_repeat_watchpoint(const struct spt_insn *insn, bool unstable)
{
	return unstable || (insn->class == SPT_CALL_INDIRECT && insn->flags & SPT_INSN_MEM);
}

static bool has_room_for(struct walk *walk, const struct spt_insn *insn)
{
	if (insn->class == SPT_JCC || insn->class == SPT_LOOP)
		return walk->sides++ < SPT_MAX_SIDES;
	if (insn->class == SPT_CALL || insn->class == SPT_CALL_INDIRECT)
		return walk->calls++ < SPT_MAX_CALLS && walk->open_calls < SPT_MAX_OPEN_CALLS;
	return true;
}

/* The path is back at its start. Unroll the loop if another whole lap fits. */
static bool another_lap_fits(struct walk *walk)
{
	unsigned int laps = ++walk->laps;

	return walk->path->nr * (laps + 1) <= SPT_MAX_INSNS * laps &&
	       walk->sides * (laps + 1) <= SPT_MAX_SIDES * laps &&
	       walk->calls * (laps + 1) <= SPT_MAX_CALLS * laps;
}

static bool is_on_path(const struct spt_path *path, u64 ip)
{
	unsigned int i;

	for (i = 0; i < path->nr; i++)
		if (path->insns[i].ip == ip)
			return true;
	return false;
}

/* Should the path go on at the target of the branch that was just added? */
static bool follow_branch(struct walk *walk, const struct spt_path_insn *branch)
{
	const struct spt_path *path = walk->path;

	if (path->checked)
		return false;
	if (path->end_ip == path->ip)
		return another_lap_fits(walk);
	if (branch->insn.class != SPT_JCC || branch->insn.imm >= 0)
		return true;
	/* A branch backwards may close a loop, which is better off in a block of its own. */
	return spt_bias(walk->cache, branch->ip)->taken && !is_on_path(path, path->end_ip);
}

/* Is there nothing but a function's epilogue at @ip? */
static bool returns_at_once(struct spt_cache *cache, u64 ip)
{
	struct spt_insn insn;
	u8 bytes[SPT_INSN_MAX];
	bool unstable = false;
	unsigned int i;

	for (i = 0; i < MAX_EPILOGUE; i++, ip += insn.len) {
		size_t size = spt_host_read(cache, ip, bytes, sizeof(bytes), &unstable);

		if (spt_insn_decode(&insn, bytes, size, SPT_MODE_64))
			return false;
		if (insn.class != SPT_PLAIN)
			return insn.class == SPT_RET;
	}
	return false;
}

static bool likely_taken(const struct walk *walk, const struct spt_path_insn *branch)
{
	struct spt_bias bias = *spt_bias(walk->cache, branch->ip);
	u64 after = branch->ip + branch->insn.len;

	if (!bias.taken && !bias.not_taken)
		return branch->insn.imm < 0;
	/* Where it is close, as in a recursion, a return that stays on the path saves a lookup. */
	if (bias.taken < 2 * bias.not_taken && bias.not_taken < 2 * bias.taken) {
		if (returns_at_once(walk->cache, after + branch->insn.imm))
			return true;
		if (returns_at_once(walk->cache, after))
			return false;
	}
	return bias.taken > bias.not_taken;
}

/* Can the path bet that this return goes back to a call on it? */
static bool follow_return(struct walk *walk, const struct spt_insn *ret)
{
	const struct spt_cache_config *config = &walk->cache->config;

	if (!walk->open_calls || ret->imm || walk->sides == SPT_MAX_SIDES)
		return false;
	/* A summary has no room for a TIP or a time in the middle. */
	if (walk->path->traced && (!config->retcomp || config->time == SPT_TIME_FINE))
		return false;
	walk->sides++;
	walk->path->end_ip = walk->returns[--walk->open_calls];
	return true;
}

/* Add the instruction just read. Returns false if the path ends with it. */
static bool add_insn(struct walk *walk, struct spt_path_insn *orig, bool timed)
{
	const struct spt_insn *insn = &orig->insn;
	struct spt_path *path = walk->path;

	path->nr++;
	path->end_ip = orig->ip + insn->len;
	orig->taken = false;

	/* To a decoder, a call to the next instruction is none. */
	if (insn->class == SPT_CALL && insn->imm)
		walk->returns[walk->open_calls++] = path->end_ip;

	switch (insn->class) {
	case SPT_JCC:
		if (!likely_taken(walk, orig))
			return true;
		fallthrough;
	case SPT_JMP:
	case SPT_CALL:
		orig->taken = true;
		path->end_ip += insn->imm;
		return follow_branch(walk, orig);
	case SPT_RET:
		if (follow_return(walk, insn))
			return true;
		fallthrough;
	case SPT_JMP_INDIRECT:
	case SPT_CALL_INDIRECT:
		path->end = SPT_END_INDIRECT;
		return false;
	case SPT_RDTSC:
		return !timed;
	default:
		/* A store may change the next instruction, so that needs a new check. */
		return !(path->checked && insn->flags & SPT_INSN_STORE);
	}
}

static bool within_reach(const struct spt_path *path, u64 ip)
{
	if (path->checked)
		return ip - path->ip <= SPT_MAX_CHECKED_BYTES - SPT_INSN_MAX;
	return ip - path->ip + MAX_DISTANCE < 2 * MAX_DISTANCE;
}

/**
 * spt_path_choose() - read the instructions for a new block
 * @cache: the cache
 * @path: gets them; none, if the first has to run in place
 * @ip: where the block starts
 *
 * Context: Under spt_cache_translate(). May sleep in spt_host_read().
 * Return: 0, or -EFAULT if the first instruction cannot be read.
 */
int spt_path_choose(struct spt_cache *cache, struct spt_path *path, u64 ip)
{
	const struct spt_cache_config *config = &cache->config;
	enum spt_zone zone = spt_ranges_zone(&config->ranges, ip);
	struct walk walk = { .cache = cache, .path = path };
	struct spt_path_insn *orig;

	path->ip = ip;
	path->end_ip = ip;
	path->end = SPT_END_DIRECT;
	path->nr = 0;
	path->checked = false;
	path->traced = spt_config_has_packets(config) && zone == SPT_ZONE_TRACED;

	while (path->nr < SPT_MAX_INSNS && zone != SPT_ZONE_STOP) {
		bool unstable = false;
		size_t size;
		int err;

		orig = &path->insns[path->nr];
		orig->ip = path->end_ip;
		if (!within_reach(path, orig->ip) || spt_config_breaks_at(config, orig->ip) ||
		    spt_ranges_zone(&config->ranges, orig->ip) != zone)
			break;

		size = spt_host_read(cache, orig->ip, orig->bytes, SPT_INSN_MAX, &unstable);
		err = spt_insn_decode(&orig->insn, orig->bytes, size, SPT_MODE_64);
		if (!path->nr && err == -ENODATA)
			return -EFAULT;
		if (!path->nr)
			path->checked = unstable;
		if (err || unstable != path->checked)
			break;

		if (config->has_watchpoint && would_repeat_watchpoint(&orig->insn, unstable))
			break;
		/* The exit jumps to the SYSCALL unchecked, so that must not be able to change. */
		if (is_syscall(&orig->insn) && !unstable) {
			path->end = SPT_END_SYSCALL;
			break;
		}
		if (!can_translate(&orig->insn) || !has_room_for(&walk, &orig->insn) ||
		    !add_insn(&walk, orig, config->time))
			break;
	}
	return 0;
}
