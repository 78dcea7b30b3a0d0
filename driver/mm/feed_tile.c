// SPDX-License-Identifier: GPL-2.0
/* Compares code with what a feed's reader has, and sends the tiles that differ. */
#include <linux/bitfield.h>
#include <linux/fs_struct.h>
#include <linux/pkeys.h>
#include <linux/uaccess.h>
#include <asm/msr.h>

#include "feed_internal.h"
#include "internal.h"

/**
 * struct code - bytes of the current process that lie in one tile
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

static size_t tile_offset(u64 address)
{
	return address % SOFTPT_CODE_SIZE;
}

static size_t part_in_tile(u64 address, size_t size)
{
	return min(size, SOFTPT_CODE_SIZE - tile_offset(address));
}

/**
 * spt_code_origin() - judge whether a reader could find a VMA's code in a file
 * @vma: an executable one
 *
 * One page that was copied on write makes all of it fileless, so no page need be looked up.
 *
 * Context: mmap_lock is held.
 * Return: the verdict.
 */
struct spt_code_origin spt_code_origin(struct vm_area_struct *vma)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	return (struct spt_code_origin){
		.inode = inode,
		.fileless = vma_is_anonymous(vma) || READ_ONCE(vma->anon_vma) ||
			    vma->vm_flags & (VM_WRITE | VM_SHARED) ||
			    (inode && (!READ_ONCE(inode->i_nlink) || inode_is_open_for_write(inode))),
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

static bool tile_has(struct spt_tile *tile, const struct code *code)
{
	size_t offset = tile_offset(code->address);

	if (!tile->valid || tile->inode != code->origin.inode || tile->withheld != code->withheld ||
	    (!code->withheld && memcmp(tile->bytes + offset, code->bytes, code->size)))
		return false;
	if (code->for_cache)
		bitmap_set(tile->copied, offset, code->size);
	return true;
}

/* Once the reader has a tile, it takes that over any file. So then every byte is compared. */
static bool reader_has(u64 tag, const struct code *code)
{
	struct spt_feed *feed;
	struct spt_view *view;
	struct spt_tile *tile;
	unsigned long flags;
	bool has;

	rcu_read_lock();
	feed = spt_feed_find(tag);
	view = feed ? spt_view_find(feed) : NULL;
	has = feed && !is_wanted(feed, code->origin);
	if (view) {
		raw_spin_lock_irqsave(&view->lock, flags);
		tile = view->dead ? NULL : xa_load(&view->tiles, code->address / SOFTPT_CODE_SIZE);
		/* A cache with another tag may outlive the view, or go to another process. */
		if (tile)
			has = (!code->for_cache || view->number == FIELD_GET(SPT_TAG_VIEW, tag)) &&
			      tile_has(tile, code);
		raw_spin_unlock_irqrestore(&view->lock, flags);
	}
	rcu_read_unlock();
	return has;
}

/* As if the MMU notifier had reported it. No thread runs a copy of @span after this. */
static void drop_copies(struct spt_span span)
{
	struct spt_mapping *mapping;
	struct spt_mm *smm;

	rcu_read_lock();
	local_irq_disable();
	smm = spt_table_find();
	if (smm) {
		raw_spin_lock(&smm->lock);
		list_for_each_entry(mapping, &smm->mappings, link)
			spt_sources_note_change(mapping, span);
		raw_spin_unlock(&smm->lock);
	}
	local_irq_enable();
	if (smm)
		spt_mm_evict(smm);
	rcu_read_unlock();
}

/* Nobody else touches a tile that is not valid. */
static void drop_outdated_copies(struct spt_tile *tile, const struct softpt_code *record)
{
	unsigned int i, first = SOFTPT_CODE_SIZE, end = 0;

	for_each_set_bit(i, tile->copied, SOFTPT_CODE_SIZE) {
		if (tile->bytes[i] != record->bytes[i] || tile->withheld != record->withheld) {
			first = min(first, i);
			end = i + 1;
		}
	}
	if (!end)
		return;
	drop_copies((struct spt_span){ record->address + first, record->address + end });
	bitmap_clear(tile->copied, first, end - first);
}

/* Returns false if the reader should have been told of @code, a whole tile, and was not. */
static bool replace_tile(struct spt_feed *feed, const struct code *code)
{
	struct softpt_code *record = &feed->record;
	struct spt_view *view;
	struct spt_tile *tile = spt_feed_provide_tile(feed, code->address, &view);

	if (!tile)
		return false;
	/* Another thread was first. */
	if (tile_has(tile, code))
		return true;
	raw_spin_lock_irq(&view->lock);
	tile->valid = false;
	raw_spin_unlock_irq(&view->lock);

	record->address = code->address;
	record->withheld = code->withheld;
	if (code->withheld)
		memset(record->bytes, 0, SOFTPT_CODE_SIZE);
	else
		memcpy(record->bytes, code->bytes, SOFTPT_CODE_SIZE);
	drop_outdated_copies(tile, record);
	/* This comes after all runs of the old code, and before any of the new. */
	record->tsc = rdtsc_ordered();
	if (!spt_feed_write(feed))
		return false;

	raw_spin_lock_irq(&view->lock);
	WRITE_ONCE(view->changed_at, record->tsc);
	memcpy(tile->bytes, record->bytes, SOFTPT_CODE_SIZE);
	tile->inode = code->origin.inode;
	tile->withheld = code->withheld;
	tile->valid = true;
	raw_spin_unlock_irq(&view->lock);
	return true;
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

/* Send the tile that @code is in. The translator's bytes go in as it has read them. */
static void send_tile(u64 tag, const struct code *code)
{
	struct code tile = {
		.address = round_down(code->address, SOFTPT_CODE_SIZE),
		.size = SOFTPT_CODE_SIZE,
	};
	struct spt_feed *feed;
	u8 *buffer;

	rcu_read_lock();
	feed = spt_feed_find(tag);
	if (feed && !kref_get_unless_zero(&feed->ref))
		feed = NULL;
	rcu_read_unlock();
	if (!feed)
		return;

	/* Before the mutex, which other processes need: one can hold its mmap_lock for ever. */
	buffer = kmalloc(SOFTPT_CODE_SIZE, SPT_GFP & ~__GFP_ACCOUNT);
	if ((!buffer || lock_and_read(&tile, buffer, tag)) && !mutex_lock_killable(&feed->mutex)) {
		if (buffer && code->for_cache)
			memcpy(buffer + tile_offset(code->address), code->bytes, code->size);
		if (!buffer || !replace_tile(feed, &tile))
			spt_feed_fail(feed);
		mutex_unlock(&feed->mutex);
	}
	kfree(buffer);
	spt_feed_put(feed);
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
		code.size = part_in_tile(code.address, size);
		has = !read_in_place(&code, buffer, tag) || reader_has(tag, &code);
	}
	mmap_read_unlock(current->mm);
	return has;
}

/**
 * spt_feed_send() - send what spt_feed_has_sent() has missed
 * @tag: as there
 * @address: likewise
 * @size: likewise
 *
 * Context: The task work. May sleep, and takes mmap_lock.
 */
void spt_feed_send(u64 tag, u64 address, size_t size)
{
	struct code code = { .address = address };
	u8 buffer[SPT_FEED_MAX_STEP];

	if (WARN_ON_ONCE(size > sizeof(buffer)))
		return;
	for (; size; code.address += code.size, size -= code.size) {
		code.size = part_in_tile(code.address, size);
		if (lock_and_read(&code, buffer, tag) && !reader_has(tag, &code))
			send_tile(tag, &code);
	}
}

/**
 * spt_feed_send_copy() - see that a reader has the code that the translator has read
 * @tag: of the cache's configuration; not 0
 * @origin: of the code
 * @address: where it is
 * @bytes: what was read there
 * @size: how much
 *
 * Context: Under spt_host_read(), without mmap_lock. May sleep.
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
		code.size = part_in_tile(code.address, size - done);
		if (reader_has(tag, &code))
			continue;
		send_tile(tag, &code);
		if (!reader_has(tag, &code))
			break;
	}
	return done;
}
