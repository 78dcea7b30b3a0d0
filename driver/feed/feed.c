// SPDX-License-Identifier: GPL-2.0
/* Feeds and their images: their lifetimes and their memory. */
#include <linux/bitfield.h>
#include <linux/file.h>
#include <linux/fs_struct.h>
#include <linux/memcontrol.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "../params.h"
#include "internal.h"

/* The most that a chunk takes: where chunks lie far apart, or each is in a process of its own. */
#define CHUNK_COST	(SOFTPT_CODE_SIZE + sizeof(struct spt_chunk) + sizeof(struct xa_node) + \
			 sizeof(struct spt_image))
#define RETRY_JIFFIES	2

static_assert(sizeof(struct softpt_code) <= PAGE_SIZE, "a record is written whole or not at all");

/* By ID. */
static DEFINE_XARRAY_ALLOC1(feeds);
/* Makes finding a pipe's feed and adding one a single step. */
static DEFINE_MUTEX(open_mutex);

/* The reader keeps its copies, and prefers them to any file. So remember where they are. */
static void forget_chunks(struct spt_feed *feed, struct spt_image *image)
{
	struct spt_chunk *chunk;
	unsigned long index;

	raw_spin_lock_irq(&image->lock);
	image->forgotten = image->sent;
	image->emptying = true;
	raw_spin_unlock_irq(&image->lock);

	xa_for_each(&image->chunks, index, chunk) {
		feed->bytes -= CHUNK_COST;
		kfree(chunk->bytes);
		kfree(chunk);
		cond_resched();
	}
	xa_destroy(&image->chunks);
	list_move_tail(&image->link, &feed->empty);

	raw_spin_lock_irq(&image->lock);
	image->emptying = false;
	raw_spin_unlock_irq(&image->lock);
}

static void forget_oldest_chunks(struct spt_feed *feed)
{
	if (!list_empty(&feed->by_age))
		forget_chunks(feed, list_first_entry(&feed->by_age, struct spt_image, link));
}

static void drop_image(struct spt_feed *feed, struct spt_image *image)
{
	forget_chunks(feed, image);
	xa_erase(&feed->images, image->tgid);
	list_del(&image->link);
	kfree_rcu(image, rcu);
}

static void spt_feed_release(struct kref *ref)
{
	struct spt_feed *feed = container_of(ref, struct spt_feed, ref);
	struct spt_image *image;
	unsigned long tgid;

	if (feed->id)
		xa_erase(&feeds, feed->id);
	xa_for_each(&feed->images, tgid, image)
		drop_image(feed, image);
	xa_destroy(&feed->images);
	put_pid_ns(feed->pid_ns);
	mem_cgroup_put(feed->memcg);
	/* An event holds the module too, and spt_task_work_exit() waits for a task work. */
	spt_pipe_close(feed->pipe);
	kfree_rcu(feed, rcu);
}

static struct spt_feed *create_feed(struct file *file)
{
	struct spt_feed *feed = kzalloc(sizeof(*feed), GFP_KERNEL_ACCOUNT);

	if (!feed)
		return NULL;
	feed->pipe = spt_pipe_open(file);
	if (!feed->pipe) {
		kfree(feed);
		return NULL;
	}

	kref_init(&feed->ref);
	feed->inode = file_inode(file);
	feed->pid_ns = get_pid_ns(task_active_pid_ns(current));
	feed->memcg = get_mem_cgroup_from_mm(current->mm);
	/* It is only compared, and a reference would keep the mount busy. */
	get_fs_root(current->fs, &feed->root);
	path_put(&feed->root);
	feed->limit = spt_cache_limit();
	feed->retry_at = jiffies;
	mutex_init(&feed->mutex);
	xa_init_flags(&feed->images, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&feed->by_age);
	INIT_LIST_HEAD(&feed->empty);
	return feed;
}

static struct spt_feed *get_feed_of(const struct inode *pipe)
{
	struct spt_feed *feed;
	unsigned long id;

	rcu_read_lock();
	xa_for_each(&feeds, id, feed)
		if (feed->inode == pipe && kref_get_unless_zero(&feed->ref))
			break;
	rcu_read_unlock();
	return feed;
}

/* All users share open_mutex, so what can wait for a cgroup or a file system is outside it. */
static struct spt_feed *add_feed(struct file *file)
{
	struct spt_feed *feed, *new = create_feed(file);
	static u32 next_id;

	if (!new)
		return ERR_PTR(-ENOMEM);
	mutex_lock(&open_mutex);
	feed = get_feed_of(new->inode);
	if (!feed &&
	    xa_alloc_cyclic(&feeds, &new->id, new, xa_limit_32b, &next_id, GFP_KERNEL) >= 0)
		swap(feed, new);
	mutex_unlock(&open_mutex);
	spt_feed_put(new);
	return feed ?: ERR_PTR(-ENOMEM);
}

/**
 * spt_feed_open() - find or make the feed of a pipe
 * @fd: the current process's descriptor of its writing end
 *
 * Context: Process context. May sleep.
 * Return: a reference; ERR_PTR(-EINVAL) if @fd is something else; or another error.
 */
struct spt_feed *spt_feed_open(int fd)
{
	struct spt_feed *feed = ERR_PTR(-EINVAL);
	struct file *file = fget(fd);

	if (!file)
		return feed;
	if (spt_pipe_is_writable(file))
		feed = get_feed_of(file_inode(file)) ?: add_feed(file);
	fput(file);
	return feed;
}

/* @feed may be NULL. */
struct spt_feed *spt_feed_get(struct spt_feed *feed)
{
	if (feed)
		kref_get(&feed->ref);
	return feed;
}

/* @feed may be NULL. May sleep. */
void spt_feed_put(struct spt_feed *feed)
{
	if (feed)
		kref_put(&feed->ref, spt_feed_release);
}

/*
 * NULL if the feed has gone. rcu_read_lock() keeps its memory, but not its pipe or its images'
 * chunks.
 */
struct spt_feed *spt_feed_find(u64 tag)
{
	return xa_load(&feeds, FIELD_GET(SPT_TAG_FEED, tag));
}

/*
 * The current process's image, or NULL. Needs rcu_read_lock() or @feed->mutex. The child of a
 * vfork() has an image of its own, since the reader goes by process IDs.
 */
struct spt_image *spt_image_find(struct spt_feed *feed)
{
	struct spt_image *image = xa_load(&feed->images, current->tgid);

	return image && image->mm_id == current->mm->context.ctx_id &&
	       image->start_time == current->group_leader->start_time ? image : NULL;
}

/**
 * spt_feed_plan() - say what the engines need to know of a feed
 * @feed: of an event that is about to trace the current thread
 * @may_read: the event has the right to read its memory
 * @state: filled in
 *
 * Context: Interrupts off.
 * Return: false if code cannot be sent at present, so that the thread must not be traced.
 */
bool spt_feed_plan(struct spt_feed *feed, bool may_read, struct spt_feed_state *state)
{
	const struct spt_image *image;

	if (time_before(jiffies, READ_ONCE(feed->retry_at)))
		return false;
	rcu_read_lock();
	image = spt_image_find(feed);
	state->tag = FIELD_PREP(SPT_TAG_FEED, feed->id) | FIELD_PREP(SPT_TAG_DENIED, !may_read) |
		     FIELD_PREP(SPT_TAG_IMAGE, image ? image->number : 0);
	state->changed_at = image ? READ_ONCE(image->changed_at) : 0;
	rcu_read_unlock();
	return true;
}

/*
 * Has no record been sent for the current process since spt_feed_plan() filled in @state?
 * Interrupts have been off since then, so the event still holds the feed.
 */
bool spt_feed_is_current(const struct spt_feed_state *state)
{
	const struct spt_image *image;
	u64 changed_at;

	rcu_read_lock();
	image = spt_image_find(spt_feed_find(state->tag));
	changed_at = image ? READ_ONCE(image->changed_at) : 0;
	rcu_read_unlock();
	return changed_at == state->changed_at;
}

/* What @tag was before its process had an image. */
u64 spt_feed_first_tag(u64 tag)
{
	return tag & ~SPT_TAG_IMAGE;
}

/* What @tag, from an earlier plan for the current thread, would be now. */
u64 spt_feed_current_tag(u64 tag)
{
	const struct spt_image *image;
	struct spt_feed *feed;

	rcu_read_lock();
	feed = spt_feed_find(tag);
	image = feed ? spt_image_find(feed) : NULL;
	if (image)
		tag = spt_feed_first_tag(tag) | FIELD_PREP(SPT_TAG_IMAGE, image->number);
	rcu_read_unlock();
	return tag;
}

static bool has_exited(const struct spt_image *image)
{
	const struct task_struct *leader;
	bool exited;

	rcu_read_lock();
	leader = pid_task(find_pid_ns(image->tgid, &init_pid_ns), PIDTYPE_TGID);
	exited = !leader || leader->start_time != image->start_time;
	rcu_read_unlock();
	return exited;
}

/* Called for each new image. It looks at two, so those of dead processes cannot pile up. */
static void reap_empty_images(struct spt_feed *feed)
{
	struct spt_image *image;
	unsigned int i;

	for (i = 0; i < 2 && !list_empty(&feed->empty); i++) {
		image = list_first_entry(&feed->empty, struct spt_image, link);
		if (has_exited(image))
			drop_image(feed, image);
		else
			list_move_tail(&image->link, &feed->empty);
	}
}

static struct spt_image *add_image(struct spt_feed *feed)
{
	struct spt_image *image = xa_load(&feed->images, current->tgid);

	if (image)
		drop_image(feed, image);
	reap_empty_images(feed);
	image = kmalloc(sizeof(*image), SPT_GFP);
	if (!image)
		return NULL;
	feed->last_image = feed->last_image % FIELD_MAX(SPT_TAG_IMAGE) + 1;
	image->number = feed->last_image;
	image->tgid = current->tgid;
	image->start_time = current->group_leader->start_time;
	image->mm_id = current->mm->context.ctx_id;
	raw_spin_lock_init(&image->lock);
	xa_init_flags(&image->chunks, XA_FLAGS_ACCOUNT);
	if (xa_insert(&feed->images, image->tgid, image, SPT_GFP & ~__GFP_ZERO)) {
		kfree(image);
		return NULL;
	}
	image->sent.start = U64_MAX;
	list_add_tail(&image->link, &feed->empty);
	return image;
}

static struct spt_chunk *add_chunk(struct spt_feed *feed, struct spt_image *image,
				   unsigned long index)
{
	struct spt_span span = { index * SOFTPT_CODE_SIZE, (index + 1) * SOFTPT_CODE_SIZE };
	struct spt_chunk *chunk = kmalloc(sizeof(*chunk), SPT_GFP);

	if (!chunk)
		return NULL;
	if (spt_spans_overlap(span, image->forgotten)) {
		/* Caches may have copies of any of its bytes, and we no longer know of which. */
		chunk->withheld = SPT_CHUNK_UNKNOWN;
		bitmap_fill(chunk->copied, SOFTPT_CODE_SIZE);
	}
	chunk->bytes = kmalloc(SOFTPT_CODE_SIZE, SPT_GFP);
	if (!chunk->bytes || xa_insert(&image->chunks, index, chunk, SPT_GFP & ~__GFP_ZERO)) {
		kfree(chunk->bytes);
		kfree(chunk);
		return NULL;
	}
	image->sent.start = min(image->sent.start, span.start);
	image->sent.end = max(image->sent.end, span.end);
	feed->bytes += CHUNK_COST;
	return chunk;
}

/**
 * spt_feed_provide_chunk() - find or make a chunk of the current process
 * @feed: that it is for
 * @address: in the chunk
 * @image: gets the image that it is in
 *
 * To make room it forgets other chunks, perhaps this process's.
 *
 * Context: @feed->mutex is held. May sleep.
 * Return: the chunk, or NULL if memory is short.
 */
struct spt_chunk *spt_feed_provide_chunk(struct spt_feed *feed, u64 address,
					 struct spt_image **image)
{
	unsigned long index = address / SOFTPT_CODE_SIZE;
	struct spt_chunk *chunk = NULL;
	struct mem_cgroup *payer;

	lockdep_assert_held(&feed->mutex);

	while (feed->bytes + CHUNK_COST > feed->limit)
		forget_oldest_chunks(feed);

	payer = set_active_memcg(feed->memcg);
	*image = spt_image_find(feed) ?: add_image(feed);
	if (*image)
		chunk = xa_load(&(*image)->chunks, index) ?: add_chunk(feed, *image, index);
	set_active_memcg(payer);
	if (chunk)
		list_move_tail(&(*image)->link, &feed->by_age);
	else
		forget_oldest_chunks(feed);
	return chunk;
}

/* Send @feed->record as the current thread's. May sleep, but never for the reader. */
int spt_feed_write(struct spt_feed *feed)
{
	struct softpt_code *record = &feed->record;
	struct mem_cgroup *payer;
	int err;

	lockdep_assert_held(&feed->mutex);

	record->pid = task_tgid_nr_ns(current, feed->pid_ns);
	record->tid = task_pid_nr_ns(current, feed->pid_ns);
	payer = set_active_memcg(feed->memcg);
	err = spt_pipe_write(feed->pipe, record, sizeof(*record));
	set_active_memcg(payer);
	if (!err)
		record->delays = 0;
	return err;
}

/* Code could not be sent, so have spt_feed_plan() refuse for a while. */
void spt_feed_fail(struct spt_feed *feed)
{
	lockdep_assert_held(&feed->mutex);

	feed->record.delays++;
	WRITE_ONCE(feed->retry_at, jiffies + RETRY_JIFFIES);
}
