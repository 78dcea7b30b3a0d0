// SPDX-License-Identifier: GPL-2.0
/*
 * The sink that keeps a thread's last taken branches, or its open calls.
 *
 * For the last branches, only the end of a log matters: the last SPT_BRANCH_DEPTH entries that
 * have one of the right kind. A ring has no others. The open calls depend on all of a log, but
 * each exit has a summary of them.
 */
#include "branches.h"
#include "log.h"

/*
 * How many open calls one run may search for returns that skip some. That is enough for its
 * longjmp()s and signal handlers, and bounds the work for a forged log.
 */
#define PATIENCE	(8 * SPT_BRANCH_SLOTS)

_Static_assert(SPT_FLOW_RETURN < 8, "&spt_summary.transfers has a bit for each near branch");
_Static_assert(SPT_BRANCH_SLOTS > SPT_BRANCH_DEPTH, "keep() writes one slot too many");

static struct spt_branches *to_branches(struct spt_sink *sink)
{
	return container_of(sink, struct spt_branches, sink);
}

/* In the word of an exit, its kinds of branch get the bits that spt_counts_pack() leaves free. */
u64 spt_branches_pack(u8 transfers)
{
	unsigned int kind;
	u64 word = 0;

	for (kind = SPT_FLOW_TAKEN; kind <= SPT_FLOW_RETURN; kind++)
		word |= (u64)(transfers >> kind & 1) << (8 * (kind - SPT_FLOW_TAKEN) + 7);
	return word;
}

/* No branch depends on @wanted, as the program could make each mispredict. */
static __always_inline void keep(struct spt_branches *branches, struct spt_branch branch,
				 bool wanted)
{
	branches->slots[branches->top % SPT_BRANCH_SLOTS] = branch;
	branches->top += wanted;
	branches->nr = min(branches->nr + wanted, SPT_BRANCH_SLOTS);
}

/*
 * After a longjmp() or an exception, a return closes several calls. That of a signal handler
 * closes none.
 */
static __always_inline void close_calls(struct spt_branches *branches, u64 target)
{
	unsigned int age;

	for (age = 0; age < branches->nr; age++) {
		const struct spt_branch *call = spt_branches_get(branches, age);

		if (call->from + call->len == target) {
			branches->top -= age + 1;
			branches->nr -= age + 1;
			return;
		}
		if (!branches->patience)
			return;
		branches->patience--;
	}
}

static __always_inline void follow_calls(struct spt_branches *branches, struct spt_branch branch)
{
	/* A direct call to the next instruction only reads the IP. */
	if (branch.kind == SPT_FLOW_CALL && branch.to == branch.from + branch.len)
		return;
	if (BIT(branch.kind) & SPT_BRANCH_CALLS)
		keep(branches, branch, true);
	else if (BIT(branch.kind) & SPT_BRANCH_RETURNS)
		close_calls(branches, branch.to);
}

static void take_last(struct spt_branches *branches)
{
	if (branches->filter == SPT_BRANCH_CALL_STACK)
		follow_calls(branches, branches->last);
	else if (BIT(branches->last.kind) & branches->filter)
		keep(branches, branches->last, true);
	branches->last.kind = SPT_FLOW_NONE;
}

static void spt_branches_resume(struct spt_sink *sink, u64 ip, enum spt_mode mode, u64 tsc)
{
	to_branches(sink)->patience = PATIENCE;
	take_last(to_branches(sink));
}

static void spt_branches_retire(struct spt_sink *sink, struct spt_retired insn, u64 ip, u64 next,
				enum spt_mode next_mode)
{
	struct spt_branches *branches = to_branches(sink);
	u8 kind = insn.transfer;

	if (kind == SPT_FLOW_FAR && insn.counts & BIT(SPT_COUNT_CALLS))
		kind = SPT_BRANCH_FAR_CALL;
	else if (kind == SPT_FLOW_FAR && insn.counts & BIT(SPT_COUNT_RETURNS))
		kind = SPT_BRANCH_FAR_RETURN;
	take_last(branches);
	branches->last = (struct spt_branch){ ip, next, insn.len, kind };
}

/* Instruction @i of @slice, which may be no branch. A cache has no far ones. */
static __always_inline struct spt_branch branch_at(const struct spt_slice *slice,
						   unsigned int i)
{
	struct spt_block_insn insn = spt_slice_insn(slice, i);

	return (struct spt_branch){
		.from = spt_slice_ip(slice, i),
		.to = spt_slice_next(slice, i),
		.len = insn.len,
		.kind = insn.transfer,
	};
}

static void keep_slice(struct spt_branches *branches, const struct spt_slice *slice,
		       unsigned int first)
{
	unsigned int i;

	for (i = first; i < slice->nr; i++) {
		struct spt_branch branch = branch_at(slice, i);

		keep(branches, branch, branches->filter >> branch.kind & 1);
	}
}

/* The last entries of a log that have a wanted branch: @nr of them, from @first on, in a ring. */
struct finds {
	unsigned int first;
	unsigned int nr;
	u32 offset[2 * SPT_BRANCH_DEPTH];
};

/* Where there are words, all entries have the same size. */
static void find_backwards(struct finds *finds, const struct spt_log *log, u16 filter)
{
	const u8 *pos = log->end;
	u64 wanted = spt_branches_pack(filter);
	unsigned int first = SPT_BRANCH_DEPTH;

	while (first && pos > log->start) {
		pos -= SPT_LOG_ENTRY_MIN;
		if (spt_log_word(log, spt_log_name(pos)) & wanted)
			finds->offset[--first] = pos - log->start;
	}
	finds->first = first;
	finds->nr = SPT_BRANCH_DEPTH - first;
}

static void find_forwards(struct finds *finds, const struct spt_log *log, u16 filter)
{
	const u8 *pos = log->start;
	unsigned int nr = 0;

	while (pos < log->end) {
		const struct spt_summary *exit = spt_log_peek(log, pos);

		finds->offset[nr % ARRAY_SIZE(finds->offset)] = pos - log->start;
		nr += !!(exit->transfers & filter);
		pos += SPT_LOG_ENTRY_MIN + exit->extra;
	}
	finds->nr = min(nr, SPT_BRANCH_DEPTH);
	finds->first = nr - finds->nr;
}

static bool has_wanted(const struct spt_branches *branches, const struct spt_slice *slice)
{
	unsigned int i, kinds = 0;

	for (i = 0; i < slice->nr; i++)
		kinds |= BIT(slice->insns[i].transfer);
	return kinds & branches->filter;
}

static void drain_ring(struct spt_branches *branches, const struct spt_log *log)
{
	/* With no branch to report twice, the first block may have written no entry. */
	unsigned int first = has_wanted(branches, &log->resumed) ? log->resumed.nr : 0;
	u32 i = log->nr_ring - min(log->nr_ring, SPT_BRANCH_DEPTH);
	struct spt_slice slice;

	for (; i < log->nr_ring; i++) {
		spt_log_read_ring(log, i, &slice);
		keep_slice(branches, &slice, i ? 0 : first);
	}
	keep_slice(branches, &log->tail, i ? 0 : first);
}

static bool drain_last_branches(struct spt_sink *sink, const struct spt_log *log)
{
	struct spt_branches *branches = to_branches(sink);
	const u8 *pos = log->start;
	struct spt_slice slice;
	struct finds finds;
	unsigned int i;

	take_last(branches);
	if (log->ring) {
		drain_ring(branches, log);
		return true;
	}
	if (spt_log_has_words(log))
		find_backwards(&finds, log, branches->filter);
	else
		find_forwards(&finds, log, branches->filter);

	for (i = finds.first; i < finds.first + finds.nr; i++) {
		u32 offset = finds.offset[i % ARRAY_SIZE(finds.offset)];

		pos = log->start + offset;
		if (!spt_log_read(log, &pos, &slice))
			return false;
		keep_slice(branches, &slice, offset ? 0 : log->resumed.nr);
	}
	keep_slice(branches, &log->tail, log->start < log->end ? 0 : log->resumed.nr);
	return true;
}

static void follow_slice(struct spt_branches *branches, const struct spt_slice *slice,
			 unsigned int first)
{
	unsigned int i;

	for (i = first; i < slice->nr; i++)
		follow_calls(branches, branch_at(slice, i));
}

static __always_inline void follow_exit(struct spt_branches *branches,
					const struct spt_summary *exit,
					const struct spt_slice *slice)
{
	unsigned int i;

	for (i = 0; i < SPT_MAX_OPEN_CALLS && exit->open_len[i]; i++) {
		bool last = exit->open_len[i] & SPT_OPEN_CALL_IS_LAST;

		keep(branches, (struct spt_branch){
			.from = exit->ip + exit->open[i].from,
			.to = last ? slice->next : exit->ip + exit->open[i].to,
			.len = exit->open_len[i] & ~SPT_OPEN_CALL_IS_LAST,
			.kind = last ? exit->last : SPT_FLOW_CALL,
		}, true);
	}
	if (exit->last == SPT_FLOW_RETURN)
		close_calls(branches, slice->next);
}

static bool drain_calls(struct spt_sink *sink, const struct spt_log *log)
{
	struct spt_branches *branches = to_branches(sink);
	const u8 *pos = log->start;
	unsigned int first = log->resumed.nr;

	take_last(branches);
	for (; pos < log->end; first = 0) {
		struct spt_slice slice;
		const struct spt_summary *exit = spt_log_read(log, &pos, &slice);

		if (!exit)
			return false;
		if (unlikely(first || log->packets)) {
			/* A copy, so that @slice can stay in registers. */
			const struct spt_slice rest = slice;

			follow_slice(branches, &rest, first);
		} else {
			follow_exit(branches, exit, &slice);
		}
	}
	follow_slice(branches, &log->tail, first);
	return true;
}

static const struct spt_sink_ops last_branches_ops = {
	.resume	= spt_branches_resume,
	.retire	= spt_branches_retire,
	.drain	= drain_last_branches,
};

static const struct spt_sink_ops calls_ops = {
	.resume	= spt_branches_resume,
	.retire	= spt_branches_retire,
	.drain	= drain_calls,
};

/*
 * Starts with no branches. @filter is a part of SPT_BRANCH_ANY, or SPT_BRANCH_CALL_STACK. Each run
 * needs spt_flow_add() and spt_branches_demand().
 */
void spt_branches_init(struct spt_branches *branches, u16 filter)
{
	branches->sink.ops = filter == SPT_BRANCH_CALL_STACK ? &calls_ops : &last_branches_ops;
	branches->filter = filter;
	branches->top = 0;
	spt_branches_clear(branches);
}
