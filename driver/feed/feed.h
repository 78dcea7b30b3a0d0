/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Gives a trace's reader the code that it can find in no file.
 *
 * A *feed* is the pipe to one reader. For each process it has an *image*: a copy of the *chunks* of
 * code that the reader was sent. No engine runs such code unless it equals its chunk. The step
 * engine compares each instruction. The translator compares what it reads, and before a chunk
 * changes, the blocks that were made from it go. A cache's configuration has the image's *tag*,
 * so a cache that was filled for another image, or for none, is not used.
 *
 * A user can hold the pipe's mutex without end, so it is only ever tried. If the translator,
 * which holds its process's lock, finds it locked, the instruction goes to the step engine. There
 * spt_feed_send() waits briefly, killably and with nothing held.
 */
#ifndef SOFTPT_FEED_FEED_H
#define SOFTPT_FEED_FEED_H

#include <linux/mm_types.h>

#include "../span.h"

/* The most code that runs between two single-step traps. */
#define SPT_FEED_MAX_STEP	128

struct spt_feed;

/**
 * struct spt_feed_state - a feed's image of the current process, at one moment
 * @tag: names the feed and the image; 0 if nobody wants code
 * @changed_at: the TSC in the image's newest record, or 0
 */
struct spt_feed_state {
	u64 tag;
	u64 changed_at;
};

/**
 * struct spt_code_origin - what lies behind a VMA
 * @inode: of its file, or NULL; only for comparing
 * @fileless: its bytes may be other than those of a file that has a name
 */
struct spt_code_origin {
	const struct inode *inode;
	bool fileless;
};

/* feed.c */
struct spt_feed *spt_feed_open(int fd);
struct spt_feed *spt_feed_get(struct spt_feed *feed);
void spt_feed_put(struct spt_feed *feed);
bool spt_feed_plan(struct spt_feed *feed, bool may_read, struct spt_feed_state *state);
bool spt_feed_is_current(const struct spt_feed_state *state);
u64 spt_feed_first_tag(u64 tag);
u64 spt_feed_current_tag(u64 tag);

/* chunk.c */
int spt_feeds_init(void (*drop_copies)(struct spt_span span));
void spt_feeds_exit(void);
struct spt_code_origin spt_code_origin(struct vm_area_struct *vma);
bool spt_feed_has_sent(u64 tag, u64 address, size_t size);
void spt_feed_send(u64 tag, u64 address, size_t size);
size_t spt_feed_send_copy(u64 tag, struct spt_code_origin origin, u64 address, const u8 *bytes,
			  size_t size);

#endif /* SOFTPT_FEED_FEED_H */
