/* SPDX-License-Identifier: GPL-2.0 */
/* Each process's code, as a decoder sees it after the records that the sink has had so far. */
#ifndef SOFTPT_SPACES_H
#define SOFTPT_SPACES_H

#include "files.h"
#include "util/mappings.h"

/* As many bytes as perf reads for one instruction. */
#define CHUNK_TAIL 16

/* SOFTPT_CODE_SIZE bytes that the driver has sent. */
struct chunk {
	u64 address;
	u64 position;				/* in the recording; 0 if they are withheld */
	const struct code_file *over;		/* what was mapped there then */
	bool hidden;				/* something else is mapped there now */
	u8 head[CHUNK_TAIL];			/* the first of the bytes */
	u8 tail[CHUNK_TAIL];			/* what follows them in the recording */
};

struct code_space {
	pid_t pid;
	u64 threads;
	bool generates;				/* it has run code that is in no ELF file */
	struct mappings mappings;		/* the file is NULL if anonymous */
	DECLARE_VECTOR(struct chunk *, chunks);	/* by address */
};

struct spaces {
	void *root;	/* a tree, by process ID */
};

struct code_space *spaces_get(struct spaces *spaces, pid_t pid);
void spaces_follow(struct spaces *spaces, const union record *record);
void spaces_map(struct code_space *space, const struct mapping *mapping);
bool spaces_has(const struct code_space *space, const struct mapping *mapping);
struct code_file *spaces_file(const struct code_space *space, u64 address);
size_t spaces_first_chunk(const struct code_space *space, u64 address);
struct chunk *spaces_chunk(const struct code_space *space, u64 address);
struct chunk *spaces_add_chunk(struct code_space *space, u64 address);

#endif
