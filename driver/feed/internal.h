/* SPDX-License-Identifier: GPL-2.0 */
/* What feed.c and chunk.c share. */
#ifndef SOFTPT_FEED_INTERNAL_H
#define SOFTPT_FEED_INTERNAL_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/path.h>
#include <linux/xarray.h>

#include "../gfp.h"
#include "../uapi/softpt.h"
#include "feed.h"
#include "pipe.h"

/* The parts of a tag. */
#define SPT_TAG_FEED	GENMASK_ULL(63, 32)
#define SPT_TAG_IMAGE	GENMASK_ULL(31, 1)	/* 0 until the process has one */
#define SPT_TAG_DENIED	BIT_ULL(0)		/* the event may not read the process's memory */

/* Differs from &softpt_code.withheld of any record. */
#define SPT_CHUNK_UNKNOWN	U32_MAX

/**
 * struct spt_chunk - what the reader was last told of SOFTPT_CODE_SIZE bytes
 * @bytes: those; zeroes if @withheld
 * @inode: that was mapped there
 * @withheld: as in the record, or SPT_CHUNK_UNKNOWN
 * @valid: false before the first record, and while another is on its way
 * @copied: a bit for each byte that a cache may have a copy of
 */
struct spt_chunk {
	u8 *bytes;
	const struct inode *inode;
	u32 withheld;
	bool valid;
	DECLARE_BITMAP(copied, SOFTPT_CODE_SIZE);
};

/**
 * struct spt_image - what one reader knows of one process; lookups find it under RCU
 * @link: in one of the feed's two lists
 * @tgid: of the process
 * @start_time: of the process, whose ID may be used again
 * @mm_id: of its address space, which is never used again
 * @number: for the tag
 * @changed_at: as in &struct spt_feed_state
 * @sent: covers every chunk that it has ever had
 * @rcu: frees it
 * @lock: for the rest, and for the chunks. A change needs the feed's mutex too, but for
 *	setting bits in &spt_chunk.copied.
 * @forgotten: covers the chunks that the reader has, and that we have freed to make room
 * @emptying: @chunks is being freed, and must not be looked at
 * @chunks: by address / SOFTPT_CODE_SIZE
 */
struct spt_image {
	struct list_head link;
	pid_t tgid;
	u64 start_time;
	u64 mm_id;
	u32 number;
	u64 changed_at;
	struct spt_span sent;
	struct rcu_head rcu;

	raw_spinlock_t lock;
	struct spt_span forgotten;
	bool emptying;
	struct xarray chunks;
};

/**
 * struct spt_feed - the channel to one reader; lookups find it under RCU
 * @ref: one for each event, and for each thread that is sending
 * @id: for the tag
 * @pipe: our end of it, which holds the module
 * @inode: of that pipe; only for comparing
 * @pid_ns: the reader's
 * @memcg: the reader's, which pays for the images and for the pipe's pages
 * @root: the reader's; only for comparing
 * @limit: on @bytes; cache_mb when it was made
 * @retry_at: sending has failed, so nothing is traced before this jiffy
 * @rcu: frees it
 * @mutex: for the rest. Its holder waits for no lock that a user can hold.
 * @images: by thread group ID
 * @by_age: the images that have chunks, the one that changed last at the end
 * @empty: the others, which are kept while their processes live
 * @bytes: of memory that those in @by_age have
 * @last_image: the newest one's number
 * @record: the one that is being sent
 */
struct spt_feed {
	struct kref ref;
	u32 id;
	struct spt_pipe *pipe;
	const struct inode *inode;
	struct pid_namespace *pid_ns;
	struct mem_cgroup *memcg;
	struct path root;
	size_t limit;
	unsigned long retry_at;
	struct rcu_head rcu;

	struct mutex mutex;
	struct xarray images;
	struct list_head by_age;
	struct list_head empty;
	size_t bytes;
	u32 last_image;
	struct softpt_code record;
};

/* feed.c */
struct spt_feed *spt_feed_find(u64 tag);
struct spt_image *spt_image_find(struct spt_feed *feed);
struct spt_chunk *spt_feed_provide_chunk(struct spt_feed *feed, u64 address,
					 struct spt_image **image);
int spt_feed_write(struct spt_feed *feed);
void spt_feed_fail(struct spt_feed *feed);

#endif /* SOFTPT_FEED_INTERNAL_H */
