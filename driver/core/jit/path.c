// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the instructions of a block. Only leaving a block costs a log entry, so a hot path
 * runs on through jumps, calls, their returns, and the likelier side of each branch.
 *
 * Most code stays cold, and costs more to translate than to run. A cold path copies nothing
 * twice: it goes straight on, up to a jump, a call, or a place that a branch leads to.
 */
#include "../pt/strings.h"
#include "../x86/skim.h"
#include "emit.h"
#include "profile.h"
#include "scratch.h"

/* A path follows a branch only so far from its start, so that any offset after it fits. */
#define MAX_DISTANCE	(BIT_ULL(SPT_OFFSET_BITS - 1) - SPT_MAX_INSNS * SPT_INSN_MAX)
#define MAX_EPILOGUE	10
#define PAGE_BYTES	BIT_ULL(SPT_PAGE_SHIFT)
#define USER_BITS	47
#define XSTATE_PKRU	BIT(9)

/**
 * struct walk - a path that is being chosen
 * @cache: that it is for
 * @path: so far
 * @text: see &struct spt_text
 * @max_insns: how many instructions it may have
 * @max_sides: and how many conditional branches, guards and returns
 * @calls: its calls
 * @laps: how often it has come back to its start
 * @bytes: its size, if it is checked
 * @zone: of the address filters, in which it starts
 * @judged: it has had a branch, which says whether it follows the profile
 * @straight: it has the shape of a cold path
 * @join: if so, the nearest place ahead that one of its branches leads to
 */
struct walk {
	struct spt_cache *cache;
	struct spt_path *path;
	struct spt_text *text;
	unsigned int max_insns;
	unsigned int max_sides;
	unsigned int calls;
	unsigned int laps;
	unsigned int bytes;
	enum spt_zone zone;
	bool judged;
	bool straight;
	u64 join;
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
	       next[-2].bytes[0] == 0xb8 &&				/* mov $x, %eax */
	       !(spt_log_load(next[-2].bytes + 1) & XSTATE_PKRU) &&
	       next[-1].bytes[0] == 0x31 && next[-1].bytes[1] == 0xd2;	/* xor %edx, %edx */
}

/* A quick test that is true of all that affects_slots() looks for. */
static bool may_affect_slots(const struct spt_insn *insn)
{
	return insn->map ? insn->opcode == 0x01 || (insn->opcode >= 0xa9 && insn->opcode <= 0xb5) :
			   insn->opcode == 0x8e;
}

/* Generated code needs GS to lead to its slots, and PKRU to let it at them. */
static bool affects_slots(const struct spt_path *path, const struct spt_insn *insn)
{
	unsigned int digit = insn->modrm >> 3 & 7;

	if (insn->encoding != SPT_LEGACY)
		return false;
	switch (insn->map << 8 | insn->opcode) {
	case 0x8e:		/* MOV to a segment register */
		return digit == SPT_GS;
	case 0x101:		/* WRPKRU */
		return insn->modrm == 0xef;
	case 0x1a9:		/* POP GS */
	case 0x1b5:		/* LGS */
		return true;
	case 0x1ae:		/* XRSTOR; RDGSBASE and WRGSBASE */
		if (insn->flags & SPT_INSN_MEM)
			return digit == 5 && !mask_leaves_out_pkru(path);
		return digit == 1 || digit == 3;
	default:
		return false;
	}
}

static bool can_translate(const struct spt_path *path, const struct spt_insn *insn)
{
	/* The emitter cannot rewrite these prefixes. */
	if (insn->flags & SPT_INSN_APX)
		return false;
	if (insn->seg == SPT_GS && !spt_can_emit_gs_operand(insn))
		return false;

	switch (insn->class) {
	case SPT_PLAIN:
		return !affects_slots(path, insn);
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
	const struct spt_frames *frames = &walk->path->frames;

	/* Its code is so long that it counts twice. */
	if (insn->seg == SPT_GS)
		walk->max_insns--;
	if (insn->class == SPT_JCC || insn->class == SPT_LOOP) {
		if (walk->path->nr_sides == walk->max_sides)
			return false;
		walk->path->nr_sides++;
	}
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
	       walk->path->nr * (laps + 1) <= walk->max_insns * laps &&
	       walk->path->nr_sides * (laps + 1) <= walk->max_sides * laps &&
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

static bool is_within(const struct spt_path *path, u64 ip, u64 distance)
{
	return ip - path->ip + distance < 2 * distance;
}

/* Should the path go on at the target of the branch that was just added? */
static bool follow_branch(struct walk *walk, const struct spt_path_insn *branch)
{
	const struct spt_path *path = walk->path;

	if (walk->straight || !is_within(path, path->end_ip, MAX_DISTANCE))
		return false;
	if (path->end_ip == path->ip)
		return !path->continuation && another_lap_fits(walk);
	if (branch->insn.class != SPT_JCC || branch->insn.imm >= 0)
		return true;
	/* A branch backwards may close a loop, which is better off in a block of its own. */
	return spt_profile_bias(walk->cache, branch->ip).taken &&
	       index_on_path(path, path->end_ip) == path->nr;
}

/* A branch leaves a straight path. Returns false if that has to end earlier, at a loop's head. */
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
	struct spt_origin origin = {};
	unsigned int i;

	for (i = 0; i < MAX_EPILOGUE; i++, ip += insn.len) {
		size_t size = spt_host_read(cache, ip, bytes, sizeof(bytes), &origin);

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
 * Can the branch that was just added have a guard? If that fails, the branch starts a block
 * of its own, where it has none, and loads its target again.
 */
static bool can_guard(const struct walk *walk)
{
	return !walk->straight && walk->path->nr > 1 && walk->path->nr_sides < walk->max_sides &&
	       !walk->cache->config.has_watchpoint;
}

/*
 * With address filters, an entry for an indirect branch has the target from a register. Only a
 * lookup can log a far TIP.
 */
static bool can_end_predicted(const struct walk *walk, u64 target)
{
	const struct spt_cache_config *config = &walk->cache->config;

	if (!is_within(walk->path, target, BIT_ULL(SPT_DISTANCE_BITS - 1)) ||
	    (walk->cache->format.has_tips && spt_region(target) != spt_region(walk->path->ip)))
		return false;
	return can_guard(walk) && !(walk->path->traced && spt_ranges_filter(&config->ranges));
}

/* Predict that a return goes back to the newest open call. Returns false if the path ends. */
static bool add_return(struct walk *walk, const struct spt_insn *ret)
{
	const struct spt_cache_config *config = &walk->cache->config;
	struct spt_path *path = walk->path;

	path->end = SPT_EDGE_INDIRECT;
	if (!path->frames.nr || ret->imm)
		return false;
	/* A summary has no room for a TIP or a time in the middle. */
	if (can_guard(walk) && own_frames(&path->frames) &&
	    (!path->traced || (config->retcomp && config->time != SPT_TIME_FINE)))
		path->end = SPT_EDGE_DIRECT;
	else if (can_end_predicted(walk, path->frames.frame[path->frames.nr - 1].ip))
		path->end = SPT_EDGE_PREDICTED;
	else
		return false;
	path->nr_sides++;
	path->end_ip = spt_frames_return(path);
	return path->end == SPT_EDGE_DIRECT;
}

/* A branch through a fixed address, as in the GOT, mostly goes where that points now. */
static void add_indirect(struct walk *walk, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	struct spt_path *path = walk->path;
	u64 target;

	path->end = SPT_EDGE_INDIRECT;
	if (!(insn->flags & SPT_INSN_RIPREL) || insn->addr_bytes != 8 || insn->seg != SPT_NO_REG ||
	    walk->cache->config.has_watchpoint)
		return;
	target = spt_host_peek(walk->cache, spt_address_after(orig) + insn->disp);
	if (!target || target >> USER_BITS)
		return;
	path->likely_target = target;
	if (!can_end_predicted(walk, target))
		return;
	path->end = SPT_EDGE_PREDICTED;
	path->end_ip = target;
	path->nr_sides++;
}

static void judge(struct walk *walk, const struct spt_path_insn *branch)
{
	walk->judged = true;
	walk->path->profiled = spt_profile_is_hot(walk->cache, branch->ip);
	/* Code that counts its exits is there because the program is busy. */
	walk->straight = !walk->path->profiled && !walk->cache->profile.counting;
}

/* Add the instruction just read. Returns false if the path ends with it. */
static bool add_insn(struct walk *walk, struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	struct spt_path *path = walk->path;

	path->nr++;
	path->end_ip = spt_address_after(orig);
	if (insn->class != SPT_RET && (path->frames.nr || spt_is_call(insn)))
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

/* Only a read that ends in its first page serves several instructions: the next may differ. */
static void read_text(struct spt_cache *cache, struct spt_text *text, u64 ip)
{
	size_t in_page = PAGE_BYTES - ip % PAGE_BYTES;
	size_t size = in_page < SPT_INSN_MAX ? SPT_INSN_MAX : min_t(size_t, in_page, SPT_MAX_READ);

	text->ip = ip;
	text->origin = (struct spt_origin){};
	text->size = spt_host_read(cache, ip, text->bytes, size, &text->origin);
}

/* Returns as spt_insn_decode() does. */
static int decode(const struct spt_text *text, struct spt_path_insn *orig, u64 ip)
{
	u64 offset = ip - text->ip;

	orig->ip = ip;
	orig->verbatim = false;
	orig->taken = false;
	orig->certain = false;
	orig->in_leaf = false;
	__builtin_memcpy(orig->bytes, text->bytes + offset, SPT_INSN_BUFFER);
	return spt_insn_decode(&orig->insn, text->bytes + offset, text->size - offset, SPT_MODE_64);
}

static bool config_stops_at(const struct walk *walk, u64 ip)
{
	const struct spt_cache_config *config = &walk->cache->config;

	return spt_config_breaks_at(config, ip) || walk->zone == SPT_ZONE_STOP ||
	       spt_ranges_zone(&config->ranges, ip) != walk->zone;
}

static __always_inline bool at_join(const struct walk *walk, u64 ip)
{
	const struct spt_tier *cold = &walk->cache->tiers[SPT_COLD];

	return ip == walk->join ||
	       (spt_block_may_start(cold, ip) && spt_block_find(cold, ip, SPT_ENTRY_ANY));
}

/* The first instruction says what kind of memory the path is from. */
static void take_origin(struct walk *walk)
{
	struct spt_path *path = walk->path;

	path->segment = walk->text->origin.segment;
	path->checked = walk->text->origin.unstable;
	/* A countdown copy has to fit in a fragment with both kinds of check. */
	if (path->checked)
		walk->max_insns = SPT_MAX_CHECKED_INSNS / (walk->cache->config.countdown ? 2 : 1);
}

/* Any instruction but the most common kind. Returns false if the path ends before or with it. */
static bool add_other(struct walk *walk, struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	struct spt_path *path = walk->path;

	if (walk->cache->config.has_watchpoint && would_repeat_watchpoint(insn, path->checked))
		return false;
	if (path->checked) {
		walk->bytes += insn->len;
		if (walk->bytes > SPT_MAX_CHECKED_BYTES)
			return false;
	} else if (is_syscall(insn) && walk->cache->has_wrgsbase) {
		/* The exit jumps to the SYSCALL unchecked, so that must not be able to change. */
		path->end = SPT_EDGE_SYSCALL;
		return false;
	}
	return can_translate(path, insn) && has_room_for(walk, insn) && add_insn(walk, orig) &&
	       is_within(path, path->end_ip, MAX_DISTANCE);
}

static bool is_verbatim(const struct spt_insn *insn)
{
	return insn->class == SPT_PLAIN && !(insn->flags & SPT_INSN_RIPREL) &&
	       !(insn->regs & BIT(SPT_LOG_REG)) && insn->seg != SPT_GS && !may_affect_slots(insn);
}

static void add_record(struct spt_path *path, unsigned int index)
{
	static const u8 transfers[SPT_IN_PLACE + 1] = {
		[SPT_JCC]		= SPT_FLOW_NOT_TAKEN,
		[SPT_LOOP]		= SPT_FLOW_NOT_TAKEN,
		[SPT_JMP]		= SPT_FLOW_JUMP,
		[SPT_JMP_INDIRECT]	= SPT_FLOW_JUMP_INDIRECT,
		[SPT_CALL]		= SPT_FLOW_CALL,
		[SPT_CALL_INDIRECT]	= SPT_FLOW_CALL_INDIRECT,
		[SPT_RET]		= SPT_FLOW_RETURN,
	};
	const struct spt_path_insn *orig = &path->insns[index];
	unsigned int transfer = transfers[orig->insn.class];

	if (transfer == SPT_FLOW_NOT_TAKEN && orig->taken)
		transfer = SPT_FLOW_TAKEN;
	path->records[index] = (struct spt_block_insn){
		.transfer = transfer,
		.loads = !!(orig->insn.flags & SPT_INSN_LOAD),
		.stores = !!(orig->insn.flags & SPT_INSN_STORE),
		.len = orig->insn.len,
		.offset = orig->ip - path->ip,
	};
}

/* If there is a Jcc forwards at @bytes that the path has room for, add it. Returns its length. */
static __always_inline unsigned int skim_branch(struct walk *walk, struct spt_path_insn *orig,
						const u8 *bytes, u64 ip)
{
	unsigned int len = 2;
	u8 opcode = bytes[0];
	s32 distance = (s8)bytes[1];

	if (opcode == 0x0f && (bytes[1] & 0xf0) == 0x80) {
		len = 6;
		opcode = bytes[1];
		__builtin_memcpy(&distance, bytes + 2, sizeof(distance));
	} else if ((opcode & 0xf0) != 0x70) {
		return 0;
	}
	if (distance <= 0 || walk->path->nr_sides == walk->max_sides)
		return 0;
	walk->path->nr_sides++;
	walk->join = min(walk->join, ip + len + distance);
	orig->insn.class = SPT_JCC;
	orig->insn.opcode = opcode;
	orig->insn.imm = distance;
	orig->verbatim = false;
	orig->taken = false;
	return len;
}

/*
 * Most instructions of a cold path need no decoding. Add as many such as the text has. Returns
 * false if the path ends with them.
 */
static noinline bool skim_insns(struct walk *walk)
{
	struct spt_path *path = walk->path;
	struct spt_path_insn *orig = &path->insns[path->nr];
	struct spt_block_insn *record = &path->records[path->nr];
	const struct spt_block_insn *end = &path->records[walk->max_insns];
	const u8 *bytes = walk->text->bytes + (path->end_ip - walk->text->ip);
	const u8 *last = walk->text->bytes + walk->text->size - SPT_INSN_MAX;
	u64 ip = path->end_ip;
	bool goes_on = true;

	while (bytes <= last) {
		unsigned int len = spt_insn_skim(bytes, SPT_LOG_REG);
		enum spt_transfer transfer = SPT_FLOW_NONE;

		if (len) {
			orig->insn.class = SPT_PLAIN;
			orig->verbatim = true;
		} else {
			len = skim_branch(walk, orig, bytes, ip);
			if (!len)
				break;
			transfer = SPT_FLOW_NOT_TAKEN;
		}
		orig->ip = ip;
		orig->insn.len = len;
		orig->in_leaf = false;
		__builtin_memcpy(orig->bytes, bytes, SPT_INSN_BUFFER);
		*record = (struct spt_block_insn){
			.transfer = transfer, .len = len, .offset = ip - path->ip,
		};
		orig++;
		bytes += len;
		ip += len;
		if (++record == end || at_join(walk, ip)) {
			goes_on = false;
			break;
		}
	}
	path->nr = record - path->records;
	path->end_ip = ip;
	return goes_on;
}

static int add_insns(struct walk *walk)
{
	const struct spt_cache_config *config = &walk->cache->config;
	bool has_stops = config->breakpoints[0] || config->ranges.nr;
	bool skims = walk->straight && !has_stops && walk->cache->format.may_skim;
	struct spt_text *text = walk->text;
	struct spt_path *path = walk->path;

	while (!has_stops || !config_stops_at(walk, path->end_ip)) {
		u64 offset = path->end_ip - text->ip;
		unsigned int index = path->nr;
		struct spt_path_insn *orig;
		bool goes_on = true;
		int err;

		if (offset > text->size || text->size - offset < SPT_INSN_MAX)
			read_text(walk->cache, text, path->end_ip);
		if (!index)
			take_origin(walk);
		if (text->origin.unstable != path->checked ||
		    (text->origin.segment != path->segment && !path->profiled))
			break;
		if (skims && !path->checked) {
			if (!skim_insns(walk))
				break;
			if (path->nr > index && text->ip + text->size - path->end_ip < SPT_INSN_MAX)
				continue;
			index = path->nr;
		}

		orig = &path->insns[index];
		err = decode(text, orig, path->end_ip);
		if (err)
			return !index && err == -ENODATA ? -EFAULT : 0;
		if (is_verbatim(&orig->insn) && !path->checked) {
			orig->verbatim = true;
			path->nr++;
			path->end_ip += orig->insn.len;
			if (path->frames.nr)
				spt_frames_step(path);
		} else {
			goes_on = add_other(walk, orig);
		}
		add_record(path, index);
		if (!goes_on || path->nr >= walk->max_insns ||
		    (walk->straight && at_join(walk, path->end_ip)))
			break;
	}
	return 0;
}

/**
 * spt_path_choose() - read the instructions for a new block
 * @cache: the cache
 * @path: gets them; none, if the first has to run in place
 * @heat: which tier it is for
 *
 * Return: 0, or -EFAULT if the first instruction cannot be read.
 */
int spt_path_choose(struct spt_cache *cache, struct spt_path *path, enum spt_heat heat)
{
	struct walk walk = {
		.cache = cache,
		.path = path,
		.text = &cache->scratch->text,
		.max_insns = cache->format.max_insns,
		.max_sides = path->entry & SPT_ENTRY_TIP ? SPT_MAX_TNT_AFTER_TIP : SPT_MAX_SIDES,
		.zone = spt_ranges_zone(&cache->config.ranges, path->ip),
		.judged = heat == SPT_MAKE_COLD,
		.straight = heat == SPT_MAKE_COLD,
		.join = ~0ULL,
	};
	int err;

	path->end_ip = path->ip;
	path->likely_target = 0;
	path->end = SPT_EDGE_DIRECT;
	path->nr = 0;
	path->nr_sides = 0;
	path->segment = 0;
	path->checked = false;
	path->traced = cache->format.packets && walk.zone == SPT_ZONE_TRACED;
	path->profiled = false;
	if (!path->continuation)
		path->frames.nr = 0;

	err = add_insns(&walk);
	if (path->end == SPT_EDGE_PREDICTED)
		spt_frames_hand_on(path);
	path->tier = (heat == SPT_MAKE_HOT || path->profiled) && !spt_path_in_place(path) ?
		     SPT_HOT : SPT_COLD;
	if (path->tier == SPT_COLD)
		path->entry = 0;
	return err;
}
