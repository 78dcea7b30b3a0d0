// SPDX-License-Identifier: GPL-2.0
/*
 * A lookup first tries the jump table (jump_table.c), which is quick but holds only hot targets,
 * and few with the same low bits. All others are in a hash table, which one routine searches.
 * That costs a target no code, and takes the same time for any number and layout of them.
 *
 * The routine cannot mask a hash, as it must keep the flags. So the table consists of subtables
 * of 64 KiB, in which an offset wraps in a 16-bit register, and a byte of the hash picks one from
 * a directory. Collisions are resolved by linear probing.
 */
#include "format.h"
#include "lookup.h"
#include "profile.h"

#define DIRECTORY	SPT_LOOKUP_HEADER
#define DIRECTORY_EIGHTH (DIRECTORY + SPT_MAX_SUBTABLES * sizeof(u64))
#define MIXERS_QUARTER	(SPT_JUMP_TABLE_HALF + sizeof(u64))

/* A target's negated address, or 0 if the slot is free, and the address of its code. */
struct slot {
	u64 key;
	u64 code;
};

#define SLOTS		(SPT_CHUNK_SIZE / sizeof(struct slot))
/* The table doubles when a subtable is so full; or sooner, if a search gets so long. */
#define MAX_USED	(SLOTS / 2)
#define MIN_USED	(SLOTS / 8)
#define LONG_SEARCH	16
/* Only a program that tries to gets a target so far from its first slot. It is left out. */
#define MAX_SEARCH	256

/* A table of random numbers. Each of bytes 1 to 4 of a target starts at its own place in it. */
#define HASHED_BYTES	4
#define NR_MIXERS	(256 + HASHED_BYTES + 1)

/*
 * emit_hash() computes the same. It is tabulation hashing, as the routine can only add, and a sum
 * of shifted addresses would pile up those of some strides.
 */
static u32 target_hash(const struct spt_cache *cache, u64 ip)
{
	const u32 *mixers = spt_area(cache, SPT_HASH_MIXERS);

	return (u32)ip + mixers[(u8)(ip >> 8) + 1] + mixers[(u8)(ip >> 16) + 2] +
	       mixers[(u8)(ip >> 24) + 3] + mixers[(u8)(ip >> 32) + 4];
}

/* Point RAX at the first slot for the target. */
static void emit_hash(struct spt_asm *a)
{
	unsigned int i;

	spt_asm_slot(a, X86_MOV_STORE, SPT_TARGET_REG, SPT_SLOT(target));
	for (i = 1; i <= HASHED_BYTES; i++) {
		ASM(a, X86_REX_W, X86_MOV_LOAD, 0x05);		/* mov x(%rip), %rax */
		asm_relative(a, MIXERS_QUARTER);
		ASM(a, X86_GS, 0x8a, 0x04, SIB_ABSOLUTE);	/* mov %gs:target+i, %al */
		asm_u32(a, SPT_SLOT(target) + i);
		ASM(a, X86_MOV_LOAD, 0x04, 0x85);		/* mov 4*i(,%rax,4), %eax */
		asm_u32(a, i * sizeof(u32));
		/* lea (%rdx,%rax), %ecx; later with %rcx */
		ASM(a, X86_LEA, 0x0c, MODRM(0, SPT_RAX, i == 1 ? SPT_TARGET_REG : SPT_RCX));
	}
	ASM(a, X86_LEA, 0x0c, 0xcd, 0, 0, 0, 0);		/* lea (,%rcx,8), %ecx */
	ASM(a, X86_LEA, 0x0c, 0x09);				/* lea (%rcx,%rcx), %ecx */
	ASM(a, X86_GS, X86_MOV_STORE, 0x0c, SIB_ABSOLUTE);	/* mov %ecx, %gs:hash */
	asm_u32(a, SPT_SLOT(hash));
	ASM(a, X86_REX_W, X86_MOV_LOAD, 0x05);			/* mov x(%rip), %rax */
	asm_relative(a, DIRECTORY_EIGHTH);
	ASM(a, X86_GS, 0x8a, 0x04, SIB_ABSOLUTE);		/* mov %gs:hash+2, %al */
	asm_u32(a, SPT_SLOT(hash) + 2);
	ASM(a, X86_REX_W, X86_MOV_LOAD, 0x04, 0xc5, 0, 0, 0, 0);	/* mov (,%rax,8), %rax */
	ASM(a, 0x66, X86_MOV_STORE, 0xc8);			/* mov %cx, %ax */
}

/* Write the routine, which jumps to the plain block for the address in SPT_TARGET_REG, or traps. */
bool spt_lookup_emit_routine(struct spt_cache *cache)
{
	struct spt_lookup *lookup = &cache->lookup;
	u32 i, *mixers = spt_area(cache, SPT_HASH_MIXERS);
	struct spt_asm a;

	for (i = 0; i < NR_MIXERS; i++)
		mixers[i] = spt_hash(i);
	spt_asm_start(&a, cache, spt_block(&cache->tiers[SPT_COLD], 0));
	asm_progress(&a, SPT_IN_LOOKUP, 0);
	a.borrowed = BIT(SPT_TARGET_REG);
	asm_borrow(&a, SPT_RCX);
	lookup->routine = asm_offset(&a);
	spt_jump_table_emit_jump(&a, 0);

	lookup->search = asm_offset(&a);
	asm_borrow(&a, SPT_RAX);
	emit_hash(&a);
	ASM(&a, X86_REX_W, X86_MOV_LOAD, 0x08);			/* 1: mov (%rax), %rcx */
	ASM(&a, X86_JRCXZ, 12);					/* jrcxz 2f */
	ASM(&a, X86_REX_W, X86_LEA, 0x0c, 0x11);		/* lea (%rcx,%rdx), %rcx */
	ASM(&a, X86_JRCXZ, 7);					/* jrcxz 3f */
	ASM(&a, 0x66, X86_LEA, 0x40, sizeof(struct slot));	/* lea 16(%rax), %ax */
	ASM(&a, X86_JMP_SHORT, (u8)-17);			/* jmp 1b */
	ASM(&a, X86_INT3);					/* 2: */
	ASM(&a, X86_REX_W, X86_MOV_LOAD, 0x40, 8);		/* 3: mov 8(%rax), %rax */
	spt_asm_slot(&a, X86_MOV_STORE, SPT_RAX, SPT_SLOT(found));
	asm_give_back(&a, SPT_RAX);
	if (cache->format.has_tips)
		spt_strings_emit_target(&a);

	asm_progress(&a, SPT_PAST_LOOKUP, 0);
	asm_give_back_some(&a, ~cache->format.borrowed);
	ASM(&a, X86_GS, 0xff, 0x24, SIB_ABSOLUTE);		/* jmp *%gs:found */
	asm_u32(&a, SPT_SLOT(found));
	return spt_asm_finish(&a);
}

/* Go to the address in SPT_TARGET_REG. The routine starts by borrowing RCX, in nine bytes. */
void spt_lookup_emit(struct spt_asm *a)
{
	unsigned int borrow_size = a->borrowed & BIT(SPT_RCX) ? 0 : 9;

	asm_progress(a, SPT_IN_LOOKUP, 0);
	if (a->block->tier == SPT_COLD) {
		asm_jump(a, a->cache->lookup.routine - borrow_size);
		return;
	}
	asm_borrow(a, SPT_RCX);
	spt_jump_table_emit_jump(a, spt_jump_table_view(a->cache, a->block));
}

static unsigned int subtable_of(const struct spt_cache *cache, u32 hash)
{
	return hash / SLOTS & (cache->lookup.nr_subtables - 1);
}

static struct slot *slots_of(const struct spt_cache *cache, unsigned int subtable)
{
	return (struct slot *)spt_chunk(cache, cache->lookup.subtables[subtable].chunk)->alias;
}

/* How far from its first slot @ip is, or else the free slot for it; at most MAX_SEARCH. */
static u32 search(const struct slot *slots, u32 hash, u64 ip)
{
	u32 distance;

	for (distance = 0; distance < MAX_SEARCH; distance++) {
		u64 key = slots[(hash + distance) % SLOTS].key;

		if (!key || key == -ip)
			break;
	}
	return distance;
}

static void insert(struct spt_cache *cache, u64 ip, u64 code)
{
	u32 hash = target_hash(cache, ip), subtable = subtable_of(cache, hash);
	struct slot *slots = slots_of(cache, subtable);
	u32 distance = search(slots, hash, ip);
	struct slot *slot = &slots[(hash + distance) % SLOTS];
	u16 *used = &cache->lookup.subtables[subtable].used;

	/* A search has to end, so a slot stays free. Lookups of what is left out trap. */
	if (!ip || distance == MAX_SEARCH || *used == SLOTS - 1)
		return;
	*used += !slot->key;
	WRITE_ONCE(slot->code, code);
	/* The routine reads the key first. */
	smp_store_release(&slot->key, -ip);
}

/* @block has no SPT_ENTRY_*, and is published. */
void spt_targets_add(struct spt_cache *cache, struct spt_block *block)
{
	block->is_target = true;
	insert(cache, block->ip, cache->base + block->code);
}

/* Readers are stopped. Later slots of the cluster move back, so that no search ends too soon. */
void spt_targets_remove(struct spt_cache *cache, const struct spt_block *block)
{
	u32 hash = target_hash(cache, block->ip), subtable = subtable_of(cache, hash), gap, i;
	struct slot *slots = slots_of(cache, subtable);

	gap = hash + search(slots, hash, block->ip);
	if (slots[gap % SLOTS].code != cache->base + block->code)
		return;
	for (i = gap + 1; i - gap < MAX_SEARCH && slots[i % SLOTS].key; i++) {
		if ((i - target_hash(cache, -slots[i % SLOTS].key)) % SLOTS >= i - gap) {
			slots[gap % SLOTS] = slots[i % SLOTS];
			gap = i;
		}
	}
	slots[gap % SLOTS] = (struct slot){};
	cache->lookup.subtables[subtable].used--;
}

/* Readers are stopped. Also renews all that depends on the address of the area. */
static void clear_targets(struct spt_cache *cache)
{
	struct spt_lookup *lookup = &cache->lookup;
	u64 *directory = spt_area(cache, DIRECTORY);
	unsigned int i;

	*(u64 *)spt_area(cache, MIXERS_QUARTER) = (cache->base + SPT_HASH_MIXERS) / sizeof(u32);
	*(u64 *)spt_area(cache, DIRECTORY_EIGHTH) = (cache->base + DIRECTORY) / sizeof(u64);
	for (i = 0; i < SPT_MAX_SUBTABLES; i++)
		directory[i] = cache->base + (u64)SPT_CHUNK_SIZE *
			       lookup->subtables[i & (lookup->nr_subtables - 1)].chunk;
	for (i = 0; i < lookup->nr_subtables; i++) {
		if (lookup->subtables[i].used)
			memset(slots_of(cache, i), 0, SPT_CHUNK_SIZE);
		lookup->subtables[i].used = 0;
	}
}

/* Likewise, and put in the targets that are current. */
void spt_targets_rebuild(struct spt_cache *cache)
{
	struct spt_block *block;
	struct spt_tier *tier;

	clear_targets(cache);
	if (cache->all_detached)
		return;
	for (tier = cache->tiers; tier < cache->tiers + SPT_NR_TIERS; tier++)
		spt_for_each_block(tier, block)
			if (block->is_target && spt_block_is_current(cache, block))
				insert(cache, block->ip, cache->base + block->code);
}

/* Get chunks for the subtables from number @first up to @end, which then need a rebuild. */
static bool add_subtables(struct spt_cache *cache, u32 first, u32 end)
{
	struct spt_lookup *lookup = &cache->lookup;
	u32 i, mapped = cache->chunks.nr;

	for (i = first; i < end; i++) {
		int chunk = spt_chunk_take(cache, 1, SPT_CHUNK_HASH_TABLE);

		if (chunk < 0) {
			while (i-- > first)
				spt_chunk(cache, lookup->subtables[i].chunk)->use = SPT_CHUNK_FREE;
			return false;
		}
		lookup->subtables[i].chunk = chunk;
		/* One that is new has only zeroes. */
		lookup->subtables[i].used = chunk < mapped;
	}
	lookup->nr_subtables = end;
	return true;
}

/* Start with one subtable, which needs a rebuild. This can fail only the first time. */
bool spt_targets_init(struct spt_cache *cache)
{
	spt_chunks_release(cache, SPT_CHUNK_HASH_TABLE);
	return add_subtables(cache, 0, 1);
}

/* Make room for @ip. Returns false if there is none to be had. */
bool spt_targets_reserve(struct spt_cache *cache, u64 ip)
{
	u32 hash = target_hash(cache, ip), subtable = subtable_of(cache, hash);
	u32 used = cache->lookup.subtables[subtable].used, nr = cache->lookup.nr_subtables;

	if (used < MIN_USED ||
	    (used < MAX_USED && search(slots_of(cache, subtable), hash, ip) < LONG_SEARCH))
		return true;
	if (nr == SPT_MAX_SUBTABLES || !add_subtables(cache, nr, 2 * nr))
		return used < SLOTS * 7 / 8;
	spt_host_stop_readers(cache);
	spt_targets_rebuild(cache);
	return true;
}
