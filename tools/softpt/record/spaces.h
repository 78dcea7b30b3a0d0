/* SPDX-License-Identifier: GPL-2.0 */
/* What the recording has said so far of each process's code. */
#ifndef SOFTPT_SPACES_H
#define SOFTPT_SPACES_H

#include "sources.h"

/* As much as perf reads for one instruction. */
#define TILE_TAIL 16

struct region {
	u64 start, end, offset;
	struct source_file *file;		/* NULL if anonymous */
};

/* SOFTPT_CODE_SIZE bytes that the driver has sent. */
struct tile {
	u64 address;
	u64 position;				/* in the recording; 0 if they are withheld */
	const struct source_file *over;		/* what was mapped there then */
	bool hidden;				/* something else is mapped there now */
	u8 head[TILE_TAIL];			/* the first of the bytes */
	u8 tail[TILE_TAIL];			/* what follows them in the recording */
};

struct code_space {
	pid_t pid;
	u64 threads;
	bool generates;
	DECLARE_VECTOR(struct region, regions);	/* later ones hide earlier ones */
	DECLARE_VECTOR(struct tile *, tiles);	/* by address */
};

struct code_space *spaces_get(pid_t pid);
void spaces_follow(const union record *record);
void spaces_map(struct code_space *space, struct region region);
bool spaces_has(const struct code_space *space, struct region region);
struct region spaces_region(const struct code_space *space, u64 address);
size_t spaces_first_tile(const struct code_space *space, u64 address);
struct tile *spaces_tile(const struct code_space *space, u64 address);
struct tile *spaces_add_tile(struct code_space *space, u64 address);

#endif
