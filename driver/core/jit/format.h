/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The formats in which generated code can record its exits. config.c chooses one, and fills in
 * &struct spt_format. The rest of the translator goes by that.
 */
#ifndef SOFTPT_JIT_FORMAT_H
#define SOFTPT_JIT_FORMAT_H

#include "asm.h"

/**
 * struct spt_record - what the code of one exit has to record
 * @name: of the exit
 * @advance: what it adds to SPT_LOG_REG
 * @timed: the entry has the TSC
 * @has_target: it has the target of an indirect branch
 * @in_ring: the entry goes to a ring
 */
struct spt_record {
	u32 name;
	u32 advance;
	bool timed;
	bool has_target;
	bool in_ring;
};

/**
 * struct spt_format_ops - one format
 * @add_exit: for a new exit, add the word or the summary that the sinks need, and complete a
 *	record that has its name and says if it is timed
 * @emit: write the code for a record, apart from its time. The last instruction has to be the
 *	one that changes SPT_LOG_REG, as the exit counts from then on.
 * @advance: what that adds for an indirect edge
 * @entry_size: of an entry in a log, for the profile; 0 if that is hard to tell
 * @last_indirect: the name of the last indirect exit, by the account of a thread in a lookup
 * @find_entries: complete a log with what lies between two values of SPT_LOG_REG. Returns false
 *	if they make no sense.
 * @skip_syscall: make such a value pay for a system call that is reported later. Returns false if
 *	it cannot.
 */
struct spt_format_ops {
	void (*add_exit)(struct spt_cache *cache, const struct spt_block *block,
			 const struct spt_edge *edge, struct spt_record *record);
	void (*emit)(struct spt_asm *a, const struct spt_record *record);
	u32 (*advance)(const struct spt_cache *cache, const struct spt_edge *edge);
	u32 (*entry_size)(const struct spt_log *log, u32 name);
	u32 (*last_indirect)(const struct spt_context *context, u64 pointer);
	bool (*find_entries)(const struct spt_context *context, u64 first, u64 pointer,
			     struct spt_log *log);
	bool (*skip_syscall)(const struct spt_cache *cache, const struct spt_context *context,
			     u64 *pointer);
};

extern const struct spt_format_ops spt_log_ops, spt_strings_ops, spt_tally_ops;

/* config.c */
void spt_format_init(struct spt_format *format, const struct spt_cache_config *config);

/* summary.c */
struct spt_summary *spt_summarize(struct spt_cache *cache, const struct spt_block *block,
				  const struct spt_edge *edge, bool timed);

/* format_log.c */
u32 spt_indirect_from_slot(const struct spt_context *context, u64 pointer);
bool spt_log_find_entries(const struct spt_context *context, u64 first, u64 pointer,
			  struct spt_log *log);
bool spt_log_skip_syscall(const struct spt_cache *cache, const struct spt_context *context,
			  u64 *pointer);

/* format_strings.c */
void spt_strings_emit_target(struct spt_asm *a);
void spt_strings_emit_far_tip(struct spt_asm *a);

/* Returns the name of a new exit for edge number @edge of @block. */
static inline u32 spt_exit_add(struct spt_tier *tier, const struct spt_block *block,
			       unsigned int edge)
{
	*spt_exit(tier, tier->exits.nr) =
		(struct spt_exit){ .block = block - spt_block(tier, 0), .edge = edge };
	return tier->exits.nr++ << SPT_NAME_SHIFT | block->tier;
}

static inline void spt_word_add(struct spt_tier *tier, u64 word)
{
	/* A forged name may lead a reader to a word that is not published. */
	WRITE_ONCE(((u64 *)tier->words.items)[tier->words.nr], word);
	tier->words.nr++;
}

#endif /* SOFTPT_JIT_FORMAT_H */
