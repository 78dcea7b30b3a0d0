// SPDX-License-Identifier: GPL-2.0
/* Compares code with what a feed's reader has, and sends the chunks that differ. */
#include <linux/bitfield.h>
#include <linux/fs_struct.h>
#include <linux/mm.h>
#include <linux/hrtimer.h>
#include <linux/pkeys.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <asm/msr.h>

#include "internal.h"

/* Long enough for a reader that is inside read(). After that, the pipe counts as full. */
#define LOCKED_PIPE_RETRIES	100
#define LOCKED_PIPE_SLEEP_NS	(100 * NSEC_PER_USEC)

/**
 * struct code - bytes of the current process that lie in one chunk
 * @address: of the first
 * @size: how many
 * @bytes: those, unless @withheld
 * @origin: of their VMA
 * @withheld: as in struct softpt_code
 * @for_cache: the translator has read them
 */
struct code {
	u64 address;
	size_t size;
	const u8 *bytes;
	struct spt_code_origin origin;
	u32 withheld;
	bool for_cache;
};

static void (*drop_copies)(struct spt_span span) __ro_after_init;

/* No thread of the current process may run a translation of @span after @drop has returned. */
int spt_feeds_init(void (*drop)(struct spt_span span))
{
	drop_copies = drop;
	return spt_pipes_init();
}

void spt_feeds_exit(void)
{
	spt_pipes_exit();
}

static size_t chunk_offset(u64 address)
{
	return address % SOFTPT_CODE_SIZE;
}

static size_t part_in_chunk(u64 address, size_t size)
{
	return min(size, SOFTPT_CODE_SIZE - chunk_offset(address));
}

/*
 * Could a reader find the code of @vma in a file? Needs mmap_lock. One page that was copied on
 * write makes the whole VMA fileless, so no page need be looked up.
 */
struct spt_code_origin spt_code_origin(struct vm_area_struct *vma)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	return (struct spt_code_origin){
		.inode = inode,
		.fileless = vma_is_anonymous(vma) || READ_ONCE(vma->anon_vma) ||
			    vma->vm_flags & (VM_WRITE | VM_MAYSHARE) ||
			    (inode &&
			     (!READ_ONCE(inode->i_nlink) || inode_is_open_for_write(inode))),
	};
}

/* Under another root, or in another mount namespace, a file's name is of no use to the reader. */
static bool is_wanted(const struct spt_feed *feed, struct spt_code_origin origin)
{
	return origin.fileless ||
	       (origin.inode && (READ_ONCE(current->fs->root.mnt) != feed->root.mnt ||
				 READ_ONCE(current->fs->root.dentry) != feed->root.dentry));
}

/*
 * Complete @code from its address and size, as far as the thread could read it itself.
 * Returns false if the thread cannot run it before a page fault.
 */
static bool read_in_place(struct code *code, u8 *buffer, u64 tag)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, code->address);

	if (!vma || !(vma->vm_flags & VM_EXEC))
		return false;
	code->origin = spt_code_origin(vma);
	code->bytes = buffer;
	code->withheld = SOFTPT_CODE_UNREADABLE;
	if (tag & SPT_TAG_DENIED)
		code->withheld = SOFTPT_CODE_DENIED;
	else if (!(vma->vm_flags & VM_READ) || vma->vm_flags & VM_IO)
		return true;
	else if (!copy_from_user_nofault(buffer, u64_to_user_ptr(code->address), code->size))
		code->withheld = 0;
	else
		return vma_pkey(vma);
	return true;
}

static bool chunk_has(struct spt_chunk *chunk, const struct code *code)
{
	size_t offset = chunk_offset(code->address);

	if (!chunk->valid || chunk->inode != code->origin.inode ||
	    chunk->withheld != code->withheld ||
	    (!code->withheld && memcmp(chunk->bytes + offset, code->bytes, code->size)))
		return false;
	if (code->for_cache)
		bitmap_set(chunk->copied, offset, code->size);
	return true;
}

/* The reader prefers a chunk to any file, so once it has one, every byte there is compared. */
static bool reader_has(u64 tag, const struct code *code)
{
	struct spt_span span = { code->address, code->address + code->size };
	struct spt_feed *feed;
	struct spt_image *image;
	struct spt_chunk *chunk;
	unsigned long flags;
	bool has;

	rcu_read_lock();
	feed = spt_feed_find(tag);
	image = feed ? spt_image_find(feed) : NULL;
	has = feed && !is_wanted(feed, code->origin);
	if (image) {
		raw_spin_lock_irqsave(&image->lock, flags);
		chunk = image->emptying ? NULL :
		       xa_load(&image->chunks, code->address / SOFTPT_CODE_SIZE);
		/* A cache with another tag may outlive the image, or go to another process. */
		if (chunk)
			has = (!code->for_cache ||
			       image->number == FIELD_GET(SPT_TAG_IMAGE, tag)) &&
			      chunk_has(chunk, code);
		else if (spt_spans_overlap(span, image->forgotten))
			has = false;
		raw_spin_unlock_irqrestore(&image->lock, flags);
	}
	rcu_read_unlock();
	return has;
}

/* Drop the translations of the bytes that change. The chunk is not valid, so it needs no lock. */
static void drop_outdated_copies(struct spt_chunk *chunk, const struct softpt_code *record)
{
	unsigned int i, first = SOFTPT_CODE_SIZE, end = 0;

	for_each_set_bit(i, chunk->copied, SOFTPT_CODE_SIZE) {
		if (chunk->bytes[i] != record->bytes[i] || chunk->withheld != record->withheld) {
			first = min(first, i);
			end = i + 1;
		}
	}
	if (!end)
		return;
	drop_copies((struct spt_span){ record->address + first, record->address + end });
	bitmap_clear(chunk->copied, first, end - first);
}

/* See that the reader has @code, a whole chunk. Returns 0, or an error of spt_pipe_write(). */
static int replace_chunk(struct spt_feed *feed, const struct code *code)
{
	struct softpt_code *record = &feed->record;
	struct spt_image *image;
	struct spt_chunk *chunk = spt_feed_provide_chunk(feed, code->address, &image);
	int err;

	if (!chunk)
		return -ENOMEM;
	/* Another thread was first. */
	if (chunk_has(chunk, code))
		return 0;
	raw_spin_lock_irq(&image->lock);
	chunk->valid = false;
	raw_spin_unlock_irq(&image->lock);

	record->address = code->address;
	record->withheld = code->withheld;
	if (code->withheld)
		memset(record->bytes, 0, SOFTPT_CODE_SIZE);
	else
		memcpy(record->bytes, code->bytes, SOFTPT_CODE_SIZE);
	drop_outdated_copies(chunk, record);
	/* This comes after all runs of the old code, and before any of the new. */
	record->tsc = rdtsc_ordered();
	err = spt_feed_write(feed);
	if (err)
		return err;

	raw_spin_lock_irq(&image->lock);
	WRITE_ONCE(image->changed_at, record->tsc);
	memcpy(chunk->bytes, record->bytes, SOFTPT_CODE_SIZE);
	chunk->inode = code->origin.inode;
	chunk->withheld = code->withheld;
	chunk->valid = true;
	raw_spin_unlock_irq(&image->lock);
	return 0;
}

/* As read_in_place(), with no lock held. */
static bool lock_and_read(struct code *code, u8 *buffer, u64 tag)
{
	bool present;

	if (mmap_read_lock_killable(current->mm))
		return false;
	present = read_in_place(code, buffer, tag);
	mmap_read_unlock(current->mm);
	return present;
}

/*
 * Make @chunk the whole of the one that @code is in. The translator holds mmap_lock already, and
 * its chunk has to have @code's bytes as they were read.
 */
static bool read_chunk(struct code *chunk, u8 *buffer, u64 tag, const struct code *code)
{
	*chunk = *code;
	chunk->address = round_down(code->address, SOFTPT_CODE_SIZE);
	chunk->size = SOFTPT_CODE_SIZE;
	chunk->for_cache = false;
	if (!code->for_cache)
		return lock_and_read(chunk, buffer, tag);
	if (!read_in_place(chunk, buffer, tag))
		return false;
	memcpy(buffer + chunk_offset(code->address), code->bytes, code->size);
	chunk->origin = code->origin;
	return true;
}

/*
 * Try once to send the chunk that @code is in.
 * Returns true if the pipe was locked and that was not counted as a failure, since @may_retry.
 */
static bool send_chunk(u64 tag, const struct code *code, bool may_retry)
{
	struct spt_feed *feed;
	bool retry = false;
	struct code chunk;
	u8 *buffer;
	int err;

	rcu_read_lock();
	feed = spt_feed_find(tag);
	if (feed && !kref_get_unless_zero(&feed->ref))
		feed = NULL;
	rcu_read_unlock();
	if (!feed)
		return false;

	/* Before the mutex, which other processes need: one can hold its mmap_lock for ever. */
	buffer = kmalloc(SOFTPT_CODE_SIZE, SPT_GFP & ~__GFP_ACCOUNT);
	if ((!buffer || read_chunk(&chunk, buffer, tag, code)) &&
	    !mutex_lock_killable(&feed->mutex)) {
		err = buffer ? replace_chunk(feed, &chunk) : -ENOMEM;
		/* Only one wait for each time that the reader gets stuck. */
		retry = err == -EBUSY && may_retry && !feed->record.delays;
		if (err && !retry)
			spt_feed_fail(feed);
		mutex_unlock(&feed->mutex);
	}
	kfree(buffer);
	spt_feed_put(feed);
	return retry;
}

/* Polls a locked pipe, since a mutex has no timed wait. Each try reads the code again. */
static void send_chunk_and_wait(u64 tag, const struct code *code)
{
	/* An event that may not read a process may not stall it: see spt_access_may_stall(). */
	unsigned int retries = tag & SPT_TAG_DENIED ? 0 : LOCKED_PIPE_RETRIES;

	while (send_chunk(tag, code, retries--) && !fatal_signal_pending(current)) {
		ktime_t timeout = ns_to_ktime(LOCKED_PIPE_SLEEP_NS);

		set_current_state(TASK_KILLABLE);
		schedule_hrtimeout(&timeout, HRTIMER_MODE_REL);
	}
}

/**
 * spt_feed_has_sent() - does a reader have the code that the current thread is about to run?
 * @tag: from spt_feed_plan()
 * @address: of the code
 * @size: at most SPT_FEED_MAX_STEP
 *
 * Context: The user-return notifier, which holds no lock.
 * Return: false if spt_feed_send() has to run first.
 */
bool spt_feed_has_sent(u64 tag, u64 address, size_t size)
{
	struct code code = { .address = address };
	u8 buffer[SPT_FEED_MAX_STEP];
	bool has = true;

	if (WARN_ON_ONCE(size > sizeof(buffer)))
		return true;
	if (!mmap_read_trylock(current->mm))
		return false;
	for (; size && has; code.address += code.size, size -= code.size) {
		code.size = part_in_chunk(code.address, size);
		has = !read_in_place(&code, buffer, tag) || reader_has(tag, &code);
	}
	mmap_read_unlock(current->mm);
	return has;
}

/*
 * In the task work, with no lock held: send what spt_feed_has_sent() has found missing. Sleeps
 * killably, and takes mmap_lock.
 */
void spt_feed_send(u64 tag, u64 address, size_t size)
{
	struct code code = { .address = address };
	u8 buffer[SPT_FEED_MAX_STEP];

	if (WARN_ON_ONCE(size > sizeof(buffer)))
		return;
	for (; size; code.address += code.size, size -= code.size) {
		code.size = part_in_chunk(code.address, size);
		if (lock_and_read(&code, buffer, tag) && !reader_has(tag, &code))
			send_chunk_and_wait(tag, &code);
	}
}

/**
 * spt_feed_send_copy() - see that a reader has the code that the translator has read
 * @tag: of the cache's configuration; not 0
 * @origin: of the VMA that the code is in
 * @address: where it is
 * @bytes: what was read there
 * @size: how much
 *
 * Context: Under spt_host_read(). May sleep, but waits for no lock that a user can hold.
 * Return: how many of the bytes may go into the cache.
 */
size_t spt_feed_send_copy(u64 tag, struct spt_code_origin origin, u64 address, const u8 *bytes,
			  size_t size)
{
	struct code code = {
		.origin = origin,
		.withheld = tag & SPT_TAG_DENIED ? SOFTPT_CODE_DENIED : 0,
		.for_cache = true,
	};
	size_t done;

	for (done = 0; done < size; done += code.size) {
		code.address = address + done;
		code.bytes = bytes + done;
		code.size = part_in_chunk(code.address, size - done);
		if (reader_has(tag, &code))
			continue;
		send_chunk(tag, &code, true);
		if (!reader_has(tag, &code))
			break;
	}
	return done;
}
