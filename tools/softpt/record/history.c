// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "recorder.h"
#include "scan.h"

/* Holds a PSB.  Decoders need one to start at, and one to join two snapshots by. */
#define OVERLAP (64 * KIB)

#define vector_drop(v, count) do {						\
	(v)->len -= (count);							\
	memmove((v)->at, (v)->at + (count), (v)->len * sizeof(*(v)->at));	\
} while (0)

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

void history_add(struct history *history, int number, const struct stretch *piece)
{
	struct cpu_history *cpu = of_cpu(history, number);
	struct history_piece copy = { stretch_copy(piece), piece->offset, piece->size, 0 };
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

	if (!cpu->turns.len || cpu->turns.at[cpu->turns.len - 1].tid != tid)
		*vector_push(&cpu->turns) = (struct history_turn){ ns, tid };
}

/* The index of the piece in which the trace of @ns begins. */
static size_t piece_at(const struct cpu_history *cpu, u64 ns)
{
	size_t i = cpu->pieces.len - 1;

	while (i && cpu->pieces.at[i].ns >= ns)
		i--;
	return i;
}

/* The index of the first piece of a snapshot that ends at the offset @end. */
static size_t first_piece(const struct history *history, const struct cpu_history *cpu, u64 end,
			  u64 from_ns)
{
	u64 needed = cpu->pieces.at[piece_at(cpu, from_ns)].offset;
	size_t i = 0;

	for (; i + 1 < cpu->pieces.len; i++) {
		u64 next = cpu->pieces.at[i + 1].offset, size = history->size;

		if (next + OVERLAP > needed)
			size = max_u64(size, HISTORY_MAX_SIZE);
		if (next + OVERLAP > cpu->saved && next + size > end)
			break;
	}
	return i;
}

/* Forgets what no snapshot will have, given that none has to reach back beyond @needed_ns. */
void history_trim(struct history *history, u64 needed_ns)
{
	vector_each(cpu, &history->cpus) {
		size_t old, turns = 0;

		if (!cpu->pieces.len)
			continue;
		old = first_piece(history, cpu, end_of(cpu), needed_ns);
		for (size_t i = 0; i < old; i++)
			free(cpu->pieces.at[i].bytes);
		vector_drop(&cpu->pieces, old);
		while (turns + 1 < cpu->turns.len &&
		       cpu->turns.at[turns + 1].ns <= cpu->pieces.at[0].ns)
			turns++;
		if (turns)
			vector_drop(&cpu->turns, turns);
	}
}

/* Returns whether the trace gets as far as @moment; if not, @end is where it ends. */
static bool find_end(const struct history *history, const struct cpu_history *cpu,
		     const struct moment *moment, u64 *end)
{
	bool past = false, found = false;

	for (size_t i = piece_at(cpu, moment->ns); i < cpu->pieces.len && !found; i++) {
		const struct history_piece *piece = &cpu->pieces.at[i];
		struct scan scan;

		scan_open(&scan, piece->bytes, piece->size, history->conv);
		while (!found && scan_next(&scan)) {
			found = moment->go_on ? past && scan.ran : scan.ns > moment->ns;
			past |= scan.ns > moment->ns;
		}
		*end = piece->offset + (found ? scan.end : piece->size);
		scan_close(&scan);
	}
	return found;
}

/* The driver shows a running thread's trace only now and then. */
bool history_has(struct history *history, int number, const struct moment *moment)
{
	const struct cpu_history *cpu = of_cpu(history, number);
	u64 end;

	return cpu->pieces.len && find_end(history, cpu, moment, &end);
}

static u64 translating_on(const struct history *history, const struct cpu_history *cpu, pid_t tid,
			  u64 from_ns, u64 to_ns)
{
	size_t turn = 0;
	u64 sum = 0;

	for (size_t i = piece_at(cpu, from_ns); i < cpu->pieces.len; i++) {
		const struct history_piece *piece = &cpu->pieces.at[i];
		struct scan scan;

		scan_open(&scan, piece->bytes, piece->size, history->conv);
		while (scan_next(&scan) && scan.ns <= to_ns) {
			if (!scan.translating_ns || scan.ns <= from_ns)
				continue;
			while (turn + 1 < cpu->turns.len && cpu->turns.at[turn + 1].ns <= scan.ns)
				turn++;
			if (cpu->turns.at[turn].tid == tid)
				sum += min_u64(scan.translating_ns, scan.ns - from_ns);
		}
		scan_close(&scan);
		if (scan.ns > to_ns)
			break;
	}
	return sum;
}

/* How much of that time the driver spent on translating for the thread. */
u64 history_translating(struct history *history, pid_t tid, u64 from_ns, u64 to_ns)
{
	u64 sum = 0;

	vector_each(cpu, &history->cpus)
		if (cpu->pieces.len && cpu->turns.len)
			sum += translating_on(history, cpu, tid, from_ns, to_ns);
	return sum;
}

/*
 * perf joins two snapshots at the first PSB that has the time of the earlier one's last.  Several
 * in a row can have the same, so start at the very one.
 */
static u64 last_psb(const u8 *bytes, u64 size)
{
	u64 last = 0;

	for (u64 at = find_psb(bytes, size); at < size; at += find_psb(bytes + at, size - at)) {
		last = at;
		at += 2;
	}
	return last;
}

/* To perf, a snapshot is one record. */
static void save_ring(struct recorder *recorder, struct ring *ring, const struct moment *moment)
{
	struct history *history = &recorder->history;
	struct cpu_history *cpu = of_cpu(history, ring->cpu);
	const struct history_piece *piece;
	struct stretch whole = {};
	u64 end = 0;
	u8 *bytes;

	if (!cpu->pieces.len)
		return;
	find_end(history, cpu, moment, &end);
	if (end <= cpu->saved)
		return;
	piece = &cpu->pieces.at[first_piece(history, cpu, end, moment->from_ns)];
	whole.offset = piece->offset;
	whole.size = end - piece->offset;
	bytes = zalloc(whole.size);
	for (u64 done = 0; done < whole.size; done += piece++->size)
		memcpy(bytes + done, piece->bytes, min_u64(piece->size, whole.size - done));
	whole.parts[0] = (struct iovec){ bytes, whole.size };
	if (cpu->saved > whole.offset) {
		u64 skip = last_psb(bytes, cpu->saved - whole.offset);

		whole = stretch_narrow(&whole, skip, whole.size - skip);
	}
	drain_write(recorder, ring, &whole);
	cpu->saved = end;
	free(bytes);
}

void history_save(struct recorder *recorder, const struct moment *moment)
{
	vector_each(ring, &recorder->events.rings)
		save_ring(recorder, ring, moment);
	writer_commit(&recorder->writer);
}

void history_save_newest(struct recorder *recorder)
{
	history_save(recorder, &(struct moment){ .from_ns = ~0ULL, .ns = ~0ULL });
}

/* The driver shows all of a running thread's trace only when its event is switched off. */
void history_save_now(struct recorder *recorder)
{
	events_switch(&recorder->events, TRACE, false);
	events_switch(&recorder->events, TRACE, true);
	drain(recorder);
	history_save_newest(recorder);
}
