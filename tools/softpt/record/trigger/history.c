// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "decode/psb.h"
#include "record/recorder.h"
#include "scan.h"
#include "util/message.h"

/* Holds a PSB.  Decoders need one to start at, and one to join two snapshots by. */
#define OVERLAP		(64 * KIB)
/* The most of a CPU's trace in memory beyond history->size, and the most in one record. */
#define MAX_IN_MEMORY	(8 * MIB)

/* Goes through a CPU's pieces as scan_next() goes through one. */
struct cursor {
	const struct history *history;
	const struct cpu_history *cpu;
	size_t piece, switch_index;
	u8 *loaded;
	struct scan scan;
};

static struct cpu_history *of_cpu(struct history *history, int cpu)
{
	struct cpu_history *added;

	vector_each(known, &history->cpus)
		if (known->cpu == cpu)
			return known;
	added = vector_push(&history->cpus);
	*added = (struct cpu_history){ .cpu = cpu };
	return added;
}

static u64 end_of(const struct cpu_history *cpu)
{
	const struct history_piece *last = &cpu->pieces.at[cpu->pieces.len - 1];

	return last->offset + last->size;
}

void history_init(struct history *history, u64 size, const char *spill_beside,
		  struct tsc_conversion conv)
{
	*history = (struct history){ .size = size, .conv = conv, .spill.beside = spill_beside };
}

void history_add(struct history *history, int number, const struct span *piece)
{
	struct cpu_history *cpu = of_cpu(history, number);
	struct history_piece copy = { span_copy(piece), piece->offset, .size = piece->size };
	struct scan scan;

	scan_open(&scan, copy.bytes, copy.size, history->conv);
	if (scan_next(&scan) && scan.ns)
		copy.ns = scan.ns;
	else if (cpu->pieces.len)
		copy.ns = cpu->pieces.at[cpu->pieces.len - 1].ns;
	scan_close(&scan);
	*vector_push(&cpu->pieces) = copy;
}

void history_note_thread(struct history *history, int number, pid_t tid, u64 ns)
{
	struct cpu_history *cpu = of_cpu(history, number);

	if (!cpu->switches.len || cpu->switches.at[cpu->switches.len - 1].tid != tid)
		*vector_push(&cpu->switches) = (struct history_switch){ ns, tid };
}

/* The index of the piece in which the trace of @ns begins. */
static size_t piece_at(const struct cpu_history *cpu, u64 ns)
{
	size_t i = cpu->pieces.len - 1;

	while (i && cpu->pieces.at[i].ns >= ns)
		i--;
	return i;
}

/* The index of the first piece of a snapshot of what began at @from_ns. */
static size_t first_piece(const struct history *history, const struct cpu_history *cpu, u64 from_ns)
{
	u64 needed = cpu->pieces.at[piece_at(cpu, from_ns)].offset;
	size_t i = 0;

	/* What comes before a slow call has the usual ones, to compare it with. */
	for (; i + 1 < cpu->pieces.len; i++) {
		u64 next = cpu->pieces.at[i + 1].offset;

		if (next + OVERLAP > cpu->saved && next + max_u64(history->size, OVERLAP) > needed)
			break;
	}
	return i;
}

static void drop_pieces(struct history *history, struct cpu_history *cpu, size_t count)
{
	size_t switches = 0;

	for (const struct history_piece *old = cpu->pieces.at; old < cpu->pieces.at + count; old++) {
		if (!old->bytes)
			spill_drop(&history->spill, old->size, old->place);
		free(old->bytes);
	}
	vector_drop(&cpu->pieces, count);
	cpu->spilled -= min_u64(cpu->spilled, count);
	while (switches + 1 < cpu->switches.len &&
	       cpu->switches.at[switches + 1].ns <= cpu->pieces.at[0].ns)
		switches++;
	if (switches)
		vector_drop(&cpu->switches, switches);
}

/* Returns false if the spill is full. */
static bool spill_pieces(struct history *history, struct cpu_history *cpu)
{
	for (; cpu->spilled + 1 < cpu->pieces.len; cpu->spilled++) {
		struct history_piece *piece = &cpu->pieces.at[cpu->spilled];

		if (end_of(cpu) - piece->offset <= history->size + MAX_IN_MEMORY)
			break;
		if (!spill_put(&history->spill, piece->bytes, piece->size, &piece->place))
			return false;
		free(piece->bytes);
		piece->bytes = NULL;
	}
	return true;
}

/* Drops the trace that no snapshot will need, given that none starts before @needed_ns. */
void history_trim(struct history *history, u64 needed_ns)
{
	history->needed_ns = needed_ns;
	vector_each(cpu, &history->cpus) {
		if (!cpu->pieces.len)
			continue;
		drop_pieces(history, cpu, first_piece(history, cpu, needed_ns));
		if (!spill_pieces(history, cpu))
			history->kept_ns = needed_ns + 1;
	}
}

static void copy_piece(const struct history *history, const struct history_piece *piece, u8 *to,
		       u64 size)
{
	if (piece->bytes)
		memcpy(to, piece->bytes, size);
	else
		spill_get(&history->spill, to, size, piece->place);
}

static void cursor_load(struct cursor *cursor)
{
	const struct history_piece *piece = &cursor->cpu->pieces.at[cursor->piece];

	cursor->loaded = must(realloc(cursor->loaded, piece->size));
	copy_piece(cursor->history, piece, cursor->loaded, piece->size);
	scan_continue(&cursor->scan, cursor->loaded, piece->size);
}

/* It starts no later than @ns.  The CPU has pieces. */
static struct cursor cursor_open(const struct history *history, const struct cpu_history *cpu,
				 u64 ns)
{
	struct cursor cursor = { history, cpu, piece_at(cpu, ns), .scan.conv = history->conv };

	cursor_load(&cursor);
	return cursor;
}

static bool cursor_next(struct cursor *cursor)
{
	while (!scan_next(&cursor->scan)) {
		if (cursor->piece + 1 == cursor->cpu->pieces.len)
			return false;
		cursor->piece++;
		cursor_load(cursor);
	}
	return true;
}

static pid_t cursor_tid(struct cursor *cursor)
{
	const struct cpu_history *cpu = cursor->cpu;

	while (cursor->switch_index + 1 < cpu->switches.len &&
	       cpu->switches.at[cursor->switch_index + 1].ns <= cursor->scan.ns)
		cursor->switch_index++;
	return cpu->switches.at[cursor->switch_index].tid;
}

static void cursor_close(struct cursor *cursor)
{
	scan_close(&cursor->scan);
	free(cursor->loaded);
}

/* When the thread first had the CPU from @ns on; ~0 if it has not. */
static u64 first_switch_to(const struct cpu_history *cpu, pid_t tid, u64 ns)
{
	u64 first = ~0ULL;

	for (size_t i = cpu->pieces.len ? cpu->switches.len : 0; i--;) {
		if (cpu->switches.at[i].tid == tid)
			first = max_u64(cpu->switches.at[i].ns, ns);
		if (cpu->switches.at[i].ns <= ns)
			break;
	}
	return first;
}

/* When the thread came back from the kernel after @ns; 0 until the trace shows it run on. */
u64 history_resumed(const struct history *history, pid_t tid, u64 ns)
{
	u64 earliest = ~0ULL;

	vector_each(cpu, &history->cpus) {
		u64 from_ns = first_switch_to(cpu, tid, ns), resumed = 0;
		struct cursor at;

		if (from_ns >= earliest)
			continue;
		at = cursor_open(history, cpu, from_ns);
		while (!resumed && cursor_next(&at))
			if (at.scan.ns > from_ns && cursor_tid(&at) == tid)
				resumed = at.scan.ns;
		while (resumed && cursor_next(&at) && !at.scan.ran)
			;
		if (resumed && at.scan.ran)
			earliest = min_u64(earliest, resumed);
		cursor_close(&at);
	}
	return earliest == ~0ULL ? 0 : earliest;
}

/* For how long the driver stalled the thread in that range, to translate or to wait for us. */
u64 history_overhead_ns(const struct history *history, pid_t tid, u64 from_ns, u64 to_ns)
{
	u64 sum = 0;

	vector_each(cpu, &history->cpus) {
		u64 first_ns = first_switch_to(cpu, tid, from_ns);
		struct cursor at;

		if (first_ns > to_ns)
			continue;
		at = cursor_open(history, cpu, first_ns);
		while (cursor_next(&at) && at.scan.ns <= to_ns)
			if (at.scan.overhead_ns && at.scan.ns > from_ns && cursor_tid(&at) == tid)
				sum += min_u64(at.scan.overhead_ns, at.scan.ns - from_ns);
		cursor_close(&at);
	}
	return sum;
}

/* The offset at which the trace has got as far as @range, or else ends. */
static u64 find_end(const struct history *history, const struct cpu_history *cpu,
		    const struct time_range *range)
{
	struct cursor at = cursor_open(history, cpu, range->ns);
	bool past = false, found = false;
	u64 end;

	while (!found && cursor_next(&at)) {
		found = range->until_resumed ? past && at.scan.ran : at.scan.ns > range->ns;
		past |= at.scan.ns > range->ns;
	}
	end = found ? cpu->pieces.at[at.piece].offset + at.scan.end : end_of(cpu);
	cursor_close(&at);
	return end;
}

/*
 * perf joins two snapshots at the first PSB that has the time of the earlier one's last.  Several
 * in a row can have the same, so start at the very one.
 */
static u64 last_psb(const u8 *bytes, u64 size)
{
	u64 last = 0;

	for (u64 at = psb_find(bytes, size); at < size; at += psb_find(bytes + at, size - at)) {
		last = at;
		at += 2;
	}
	return last;
}

/* Writes from @piece up to the offset @end.  To perf, each record is a snapshot. */
static void write_snapshot(struct recorder *recorder, struct ring *ring,
			const struct history_piece *piece, u64 end)
{
	struct cpu_history *cpu = of_cpu(&recorder->history, ring->cpu);
	struct span whole = { .offset = piece->offset, .size = end - piece->offset };
	u8 *bytes = zalloc(whole.size);

	for (u64 done = 0; done < whole.size; done += piece++->size)
		copy_piece(&recorder->history, piece, bytes + done,
			   min_u64(piece->size, whole.size - done));
	whole.parts[0] = (struct iovec){ bytes, whole.size };
	if (cpu->saved > whole.offset) {
		u64 skip = last_psb(bytes, cpu->saved - whole.offset);

		whole = span_slice(&whole, skip, whole.size - skip);
	}
	drain_write(recorder, ring, &whole);
	cpu->saved = end;
	free(bytes);
}

static void save_ring(struct recorder *recorder, struct ring *ring, const struct time_range *range)
{
	struct history *history = &recorder->history;
	struct cpu_history *cpu = of_cpu(history, ring->cpu);
	u64 end = cpu->pieces.len ? find_end(history, cpu, range) : 0;

	while (cpu->saved < end) {
		const struct history_piece *first, *next;

		first = &cpu->pieces.at[first_piece(history, cpu, range->from_ns)];
		for (next = first; next < cpu->pieces.at + cpu->pieces.len; next++)
			if (next->offset > max_u64(first->offset, cpu->saved) + MAX_IN_MEMORY)
				break;
		write_snapshot(recorder, ring, first,
			       min_u64(end, next[-1].offset + next[-1].size));
	}
}

void history_save(struct recorder *recorder, const struct time_range *range)
{
	vector_each(ring, &recorder->events.rings)
		save_ring(recorder, ring, range);
	drain_end_round(recorder);
}

/* Includes the calls that a trigger is timing, as no later snapshot can start before this one. */
void history_save_until(struct recorder *recorder, u64 ns)
{
	drain_flushed(recorder);
	history_save(recorder, &(struct time_range){ min_u64(ns, recorder->history.needed_ns),
						.ns = ns });
}
