// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the instructions of a block. Only leaving a block costs a log entry, so a hot path
 * runs on through jumps, calls, their returns, and the likelier side of each branch.
 *
 * Most code stays cold, and costs more to translate than to run. A cold path copies nothing
 * twice: it goes straight on, up to a jump, a call, or a place that a branch leads to.
 */
#include "block.h"

/* struct spt_block_insn has 32 bits for an offset. */
#define MAX_DISTANCE	BIT(30)
#define MAX_EPILOGUE	10
#define PAGE_BYTES	BIT_ULL(SPT_PAGE_SHIFT)
#define USER_BITS	47
#define XSTATE_PKRU	BIT(9)

/* The code that was read last. */
struct text {
	u64 ip;
	size_t size;
	bool unstable;
	u8 bytes[SPT_MAX_READ];
};

/**
 * struct walk - a path that is being chosen
 * @cache: that it is for
 * @path: so far
 * @sides: its conditional branches, bets and returns
 * @max_sides: how many it may have
 * @calls: its calls
 * @laps: how often it has come back to its start
 * @bytes: its size
 * @judged: it has had a branch, which says whether it is cold
 * @straight: it has the shape of a cold path
 * @join: if so, the nearest place ahead that one of its branches leads to
 * @text: see &struct text
 */
struct walk {
	struct spt_cache *cache;
	struct spt_path *path;
	unsigned int sides;
	unsigned int max_sides;
	unsigned int calls;
	unsigned int laps;
	unsigned int bytes;
	bool judged;
	bool straight;
	u64 join;
	struct text text;
};

static bool is_syscall(const struct spt_insn *insn)
{
	return insn->class == SPT_SYSCALL && insn->opcode == 0x05 && insn->len == 2;
}

/* Do the last two instructions load an XRSTOR mask without PKRU, as ld.so's resolver does? */
static bool mask_leaves_out_pkru(const struct spt_path *path)
{
	const struct spt_path_insn *next = &path->insns[path->nr];

	return path->nr >= 2 &&
	       next[-2].bytes[0] == 0xb8 && !(next[-2].insn.imm & XSTATE_PKRU) &&	/* mov $x, %eax */
	       next[-1].bytes[0] == 0x31 && next[-1].bytes[1] == 0xd2;		/* xor %edx, %edx */
}

/* A new PKRU can take away the access that generated code needs to its slots. */
static bool may_load_pkru(const struct spt_path *path, const struct spt_insn *insn)
{
	if (insn->encoding != SPT_LEGACY || insn->map != 1)
		return false;
	if (insn->opcode == 0xae && insn->flags & SPT_INSN_MEM && (insn->modrm >> 3 & 7) == 5)
		return !mask_leaves_out_pkru(path);			/* XRSTOR */
	return insn->opcode == 0x01 && insn->modrm == 0xef;		/* WRPKRU */
}

static bool can_translate(const struct spt_path *path, const struct spt_insn *insn)
{
	/* The emitter cannot rewrite these prefixes. */
	if (insn->flags & SPT_INSN_APX)
		return false;

	switch (insn->class) {
	case SPT_PLAIN:
		return !may_load_pkru(path, insn);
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

/* Calls on this very path that have not returned. */
static unsigned int own_frames(const struct spt_frames *frames)
{
	unsigned int i, nr = 0;

	for (i = 0; i < frames->nr; i++)
		nr += !!frames->frame[i].first;
	return nr;
}

static bool has_room_for(struct walk *walk, const struct spt_insn *insn)
{
	/* A twin has to fit in a piece with both kinds of check. */
	unsigned int most = SPT_MAX_CHECKED_INSNS / (walk->cache->config.countdown ? 2 : 1);
	const struct spt_frames *frames = &walk->path->frames;

	walk->bytes += insn->len;
	if (walk->path->checked && (walk->bytes > SPT_MAX_CHECKED_BYTES || walk->path->nr == most))
		return false;
	if (insn->class == SPT_JCC || insn->class == SPT_LOOP)
		return walk->sides++ < walk->max_sides;
	if (spt_is_call(insn))
		return walk->calls++ < SPT_MAX_CALLS && frames->nr < SPT_MAX_FRAMES &&
		       own_frames(frames) < SPT_MAX_OPEN_CALLS;
	return true;
}

/* The path is back at its start. Unroll the loop if another whole lap fits. */
static bool another_lap_fits(struct walk *walk)
{
	unsigned int laps = ++walk->laps;

	return !walk->path->checked &&
	       walk->path->nr * (laps + 1) <= spt_config_max_insns(&walk->cache->config) * laps &&
	       walk->sides * (laps + 1) <= walk->max_sides * laps &&
	       walk->calls * (laps + 1) <= SPT_MAX_CALLS * laps;
}

/* Returns @path->nr if there is no instruction at @ip. */
static unsigned int index_on_path(const struct spt_path *path, u64 ip)
{
	unsigned int i;

	for (i = 0; i < path->nr && path->insns[i].ip != ip; i++)
		;
	return i;
}

/* Should the path go on at the target of the branch that was just added? */
static bool follow_branch(struct walk *walk, const struct spt_path_insn *branch)
{
	const struct spt_path *path = walk->path;

	if (walk->straight)
		return false;
	if (path->end_ip == path->ip)
		return !path->sequel && another_lap_fits(walk);
	if (branch->insn.class != SPT_JCC || branch->insn.imm >= 0)
		return true;
	/* A branch backwards may close a loop, which is better off in a block of its own. */
	return spt_profile_bias(walk->cache, branch->ip).taken &&
	       index_on_path(path, path->end_ip) == path->nr;
}

/* A branch leaves a straight path. Returns false if that has to end before it, at a loop's head. */
static bool note_join(struct walk *walk, u64 target)
{
	struct spt_path *path = walk->path;
	unsigned int head;

	if (target >= path->end_ip) {
		if (target > path->end_ip)
			walk->join = min(walk->join, target);
		return true;
	}
	head = target > path->ip ? index_on_path(path, target) : path->nr;
	if (head == path->nr)
		return true;
	path->nr = head;
	path->end_ip = target;
	return false;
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
	struct spt_bias bias = spt_profile_bias(walk->cache, branch->ip);
	u64 after = spt_address_after(branch);

	if (!bias.taken && !bias.not_taken)
		return branch->insn.imm < 0;
	/* Where it is close, as in a recursion, a return that stays on the path saves a lookup. */
	if (walk->path->frames.nr && bias.taken < 2 * bias.not_taken &&
	    bias.not_taken < 2 * bias.taken) {
		if (returns_at_once(walk->cache, after + branch->insn.imm))
			return true;
		if (returns_at_once(walk->cache, after))
			return false;
	}
	return bias.taken > bias.not_taken;
}

/*
 * Can the branch that was just added have a bet? If that is lost, the branch starts a block
 * of its own, where it has none, and loads its target again.
 */
static bool can_bet(const struct walk *walk)
{
	return !walk->straight && walk->path->nr > 1 && walk->sides < walk->max_sides &&
	       !walk->cache->config.has_watchpoint;
}

/*
 * With address filters, an entry for an indirect branch has the target from a register. Only a
 * landing can log a string with a far TIP.
 */
static bool can_end_predicted(const struct walk *walk, u64 target)
{
	const struct spt_cache_config *config = &walk->cache->config;

	if (config->mode == SPT_LOG_STRINGS && spt_region(target) != spt_region(walk->path->ip))
		return false;
	return can_bet(walk) && !(walk->path->traced && spt_ranges_filter(&config->ranges));
}

/* Bet that a return goes back to the newest open call. Returns false if the path ends. */
static bool add_return(struct walk *walk, const struct spt_insn *ret)
{
	const struct spt_cache_config *config = &walk->cache->config;
	struct spt_path *path = walk->path;

	path->end = SPT_END_INDIRECT;
	if (!path->frames.nr || ret->imm)
		return false;
	/* A summary has no room for a TIP or a time in the middle. */
	if (can_bet(walk) && own_frames(&path->frames) &&
	    (!path->traced || (config->retcomp && config->time != SPT_TIME_FINE)))
		path->end = SPT_END_DIRECT;
	else if (can_end_predicted(walk, path->frames.frame[path->frames.nr - 1].ip))
		path->end = SPT_END_PREDICTED;
	else
		return false;
	walk->sides++;
	path->end_ip = spt_frames_return(path);
	return path->end == SPT_END_DIRECT;
}

/* A branch through a fixed address, as in the GOT, mostly goes where that points now. */
static void add_indirect(struct walk *walk, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	struct spt_path *path = walk->path;
	u64 target;

	path->end = SPT_END_INDIRECT;
	if (!(insn->flags & SPT_INSN_RIPREL) || insn->addr_bytes != 8 || insn->seg != SPT_NO_REG ||
	    walk->cache->config.has_watchpoint)
		return;
	target = spt_host_peek(walk->cache, spt_address_after(orig) + insn->disp);
	if (!target || target >> USER_BITS)
		return;
	path->likely_target = target;
	if (!can_end_predicted(walk, target))
		return;
	path->end = SPT_END_PREDICTED;
	path->end_ip = target;
}

/* A path is hot if the profile has seen its first branch. */
static void judge(struct walk *walk, const struct spt_path_insn *branch)
{
	struct spt_bias bias = spt_profile_bias(walk->cache, branch->ip);

	walk->judged = true;
	walk->path->cold = !bias.taken && !bias.not_taken;
	/* Code that counts its exits is there because the program is busy. */
	walk->straight = walk->path->cold && !walk->cache->profile.counts_exits;
}

/* Add the instruction just read. Returns false if the path ends with it. */
static bool add_insn(struct walk *walk, struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	struct spt_path *path = walk->path;

	path->nr++;
	path->end_ip = spt_address_after(orig);
	orig->taken = false;
	orig->certain = false;
	orig->in_leaf = false;
	if (insn->class != SPT_RET)
		spt_frames_step(path);
	if (insn->class == SPT_PLAIN || insn->class == SPT_PUSHF)
		return true;
	if (insn->class == SPT_RDTSC)
		return !walk->cache->config.time;
	if (!walk->judged)
		judge(walk, orig);

	switch (insn->class) {
	case SPT_LOOP:
	case SPT_JCC:
		if (walk->straight)
			return note_join(walk, path->end_ip + insn->imm);
		if (insn->class == SPT_LOOP || !likely_taken(walk, orig))
			return true;
		fallthrough;
	case SPT_JMP:
	case SPT_CALL:
		orig->taken = true;
		path->end_ip += insn->imm;
		return follow_branch(walk, orig);
	case SPT_RET:
		return add_return(walk, insn);
	default:
		add_indirect(walk, orig);
		return false;
	}
}

/*
 * Read the instruction at @orig->ip. Returns how many bytes there are. Only a read that ends
 * in its first page is shared by several instructions, as the next may be more or less stable.
 */
static size_t fetch(struct walk *walk, struct spt_path_insn *orig)
{
	struct text *text = &walk->text;
	u64 offset = orig->ip - text->ip;

	if (offset > text->size || text->size - offset < SPT_INSN_MAX) {
		size_t in_page = PAGE_BYTES - orig->ip % PAGE_BYTES;
		size_t size = in_page < SPT_INSN_MAX ? SPT_INSN_MAX : min(in_page, sizeof(text->bytes));

		text->ip = orig->ip;
		text->unstable = false;
		text->size = spt_host_read(walk->cache, text->ip, text->bytes, size,
					   &text->unstable);
		offset = 0;
	}
	__builtin_memcpy(orig->bytes, text->bytes + offset, SPT_INSN_MAX);
	return min(text->size - (size_t)offset, (size_t)SPT_INSN_MAX);
}

static bool can_go_on(const struct walk *walk, enum spt_zone zone)
{
	const struct spt_cache_config *config = &walk->cache->config;
	const struct spt_path *path = walk->path;
	u64 ip = path->end_ip;

	if (path->nr == spt_config_max_insns(config) ||
	    ip - path->ip + MAX_DISTANCE >= 2 * MAX_DISTANCE || spt_config_breaks_at(config, ip) ||
	    (config->ranges.nr && spt_ranges_zone(&config->ranges, ip) != zone))
		return false;
	return !walk->straight || !path->nr || (ip != walk->join && !spt_block_find(walk->cache, ip));
}

/**
 * spt_path_choose() - read the instructions for a new block
 * @cache: the cache
 * @path: gets them; none, if the first has to run in place
 * @ip: where the block starts
 * @entry: SPT_ENTRY_*
 * @sequel: @path is one that ended with SPT_END_PREDICTED at @ip; keep its open calls
 *
 * Context: Under spt_cache_translate(). May sleep in spt_host_read().
 * Return: 0, or -EFAULT if the first instruction cannot be read.
 */
int spt_path_choose(struct spt_cache *cache, struct spt_path *path, u64 ip, u8 entry,
		    bool sequel)
{
	const struct spt_cache_config *config = &cache->config;
	enum spt_zone zone = spt_ranges_zone(&config->ranges, ip);
	struct walk walk = {
		.cache = cache,
		.path = path,
		.straight = !cache->biases.items && !cache->profile.counts_exits,
		.max_sides = entry & SPT_ENTRY_TIP ? SPT_MAX_TNT_AFTER_TIP : SPT_MAX_SIDES,
		.join = ~0ULL,
	};

	path->ip = ip;
	path->end_ip = ip;
	path->likely_target = 0;
	path->end = SPT_END_DIRECT;
	path->nr = 0;
	path->checked = false;
	path->traced = spt_config_has_packets(config) && zone == SPT_ZONE_TRACED;
	path->cold = walk.straight;
	path->sequel = sequel;
	path->entry = entry;
	if (!path->sequel)
		path->frames.nr = 0;

	while (zone != SPT_ZONE_STOP && can_go_on(&walk, zone)) {
		struct spt_path_insn *orig = &path->insns[path->nr];
		bool unstable;
		int err;

		orig->ip = path->end_ip;
		err = spt_insn_decode(&orig->insn, orig->bytes, fetch(&walk, orig), SPT_MODE_64);
		unstable = walk.text.unstable;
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
		if (!can_translate(path, &orig->insn) || !has_room_for(&walk, &orig->insn) ||
		    !add_insn(&walk, orig))
			break;
	}
	if (path->end == SPT_END_PREDICTED)
		spt_frames_hand_on(path);
	return 0;
}
