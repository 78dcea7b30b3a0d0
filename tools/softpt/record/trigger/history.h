/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The newest trace of each CPU, kept in our own memory until there is cause to save it.  Unlike
 * a buffer that the kernel overwrites, this can be read while the program stays traced, and can
 * be cut at a range that we learn of later.
 */
#ifndef SOFTPT_HISTORY_H
#define SOFTPT_HISTORY_H

#include "record/events.h"
#include "spill.h"

struct history_piece {
	u8 *bytes;	/* NULL if they are at @place in the spill */
	u64 offset, size, place;
	u64 ns;		/* its first timestamp, or else that of the piece before */
};

/* From @ns on, the CPU ran @tid. */
struct history_switch {
	u64 ns;
	pid_t tid;
};

struct cpu_history {
	int cpu;
	DECLARE_VECTOR(struct history_piece, pieces);
	DECLARE_VECTOR(struct history_switch, switches);
	size_t spilled;	/* how many of the first pieces are in the spill file */
	u64 saved;	/* the offset up to which the file has it */
};

struct history {
	u64 size;	/* to keep for each CPU; 0 if the trace goes straight to the file */
	struct tsc_conversion conv;
	struct spill spill;
	u64 needed_ns;	/* as of the last trim; 0 before the first */
	u64 kept_ns;	/* for lack of room, no snapshot is sure to reach back beyond this */
	DECLARE_VECTOR(struct cpu_history, cpus);
};

/* What a snapshot covers. */
struct time_range {
	u64 from_ns;	/* it reaches back at least this far, if the history does */
	u64 ns;
	bool until_resumed;	/* it ends once a thread has run again after @ns, not just before */
};

struct recorder;

void history_init(struct history *history, u64 size, const char *spill_beside,
		  struct tsc_conversion conv);
void history_add(struct history *history, int cpu, const struct span *piece);
void history_note_thread(struct history *history, int cpu, pid_t tid, u64 ns);
void history_trim(struct history *history, u64 needed_ns);
u64 history_resumed(const struct history *history, pid_t tid, u64 ns);
u64 history_overhead_ns(const struct history *history, pid_t tid, u64 from_ns, u64 to_ns);
void history_save(struct recorder *recorder, const struct time_range *range);
void history_save_until(struct recorder *recorder, u64 ns);

#endif
