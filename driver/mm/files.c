// SPDX-License-Identifier: GPL-2.0
/*
 * Lets a file's code run unchecked. A write to the page cache calls no MMU notifier, so the inode
 * gets an fsnotify mark. As soon as the file is opened for writing or is modified, its code is
 * stale in every cache, and it is checked if it is read again while the file is open so.
 *
 * Comparing times would not do: on tmpfs, a store through a shared mapping can leave them alone.
 */
#include <linux/fsnotify_backend.h>
#include <linux/hashtable.h>
#include <linux/llist.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "internal.h"

/**
 * struct watched_file - a mark, which serves until its first report or its last use
 * @mark: holds no reference to the inode, and tells when that goes
 * @inode: only for comparing
 * @node: in the table, unless @retired; this and the rest are under files_lock
 * @uses: its struct file_use
 * @retired: it is still being added, or is on its way out
 * @retired_link: for that
 */
struct watched_file {
	struct fsnotify_mark mark;
	const struct inode *inode;
	struct hlist_node node;
	struct list_head uses;
	bool retired;
	struct llist_node retired_link;
};

/**
 * struct file_use - a cache has unchecked code from a file
 * @link: in the mapping's list, the one read last at the front
 * @mapping: the cache. Its borrower owns the fields up to @file.
 * @inode: only for comparing
 * @span: covers the VMAs that the code is from
 * @read_in: the translation that read from it last
 * @file: NULL once the file has changed; written under files_lock
 * @file_link: in its list; likewise
 */
struct file_use {
	struct list_head link;
	struct spt_mapping *mapping;
	const struct inode *inode;
	struct spt_span span;
	u32 read_in;
	struct watched_file *file;
	struct list_head file_link;
};

static struct fsnotify_group *group;
static atomic_t nr_marks;
/* Ranks above each spt_mm's lock. */
static DEFINE_SPINLOCK(files_lock);
static DEFINE_HASHTABLE(files, 10);
static LLIST_HEAD(retired_files);

static struct watched_file *file_of(struct fsnotify_mark *mark)
{
	return container_of(mark, struct watched_file, mark);
}

/* That takes the group's mutex, which neither reclaim nor a callback of ours may. */
static void destroy_retired(struct work_struct *unused)
{
	struct watched_file *file, *next;

	llist_for_each_entry_safe(file, next, llist_del_all(&retired_files), retired_link) {
		fsnotify_destroy_mark(&file->mark, group);
		fsnotify_put_mark(&file->mark);
		cond_resched();
	}
}

static DECLARE_WORK(destroyer, destroy_retired);

static void retire(struct watched_file *file)
{
	lockdep_assert_held(&files_lock);

	if (file->retired)
		return;
	file->retired = true;
	hash_del(&file->node);
	llist_add(&file->retired_link, &retired_files);
	schedule_work(&destroyer);
}

/* No thread runs an old copy of the file's code after this. */
static void report_change(struct watched_file *file)
{
	struct file_use *use;

	spin_lock(&files_lock);
	while ((use = list_first_entry_or_null(&file->uses, struct file_use, file_link))) {
		list_del(&use->file_link);
		WRITE_ONCE(use->file, NULL);
		/* Pairs with spt_files_take_changed(). */
		smp_store_release(&use->mapping->file_changed, true);
		/* spt_spare_take() may be moving the mapping, whose last pool RCU then keeps. */
		spt_mm_evict(READ_ONCE(use->mapping->smm));
		cond_resched_lock(&files_lock);
	}
	retire(file);
	spin_unlock(&files_lock);
}

static int spt_file_event(struct fsnotify_mark *mark, u32 mask, struct inode *inode,
			  struct inode *dir, const struct qstr *name, u32 cookie)
{
	if (!(mask & FS_OPEN) || (inode && inode_is_open_for_write(inode)))
		report_change(file_of(mark));
	return 0;
}

/* Also when a file's last name has gone, which need not be the one that is mapped. */
static void spt_file_unmarked(struct fsnotify_mark *mark, struct fsnotify_group *unused)
{
	report_change(file_of(mark));
}

static void spt_file_free(struct fsnotify_mark *mark)
{
	kfree(file_of(mark));
	if (atomic_dec_and_test(&nr_marks))
		wake_up_var(&nr_marks);
}

static const struct fsnotify_ops spt_fsnotify_ops = {
	.handle_inode_event	= spt_file_event,
	.freeing_mark		= spt_file_unmarked,
	.free_mark		= spt_file_free,
};

static bool join_watch(struct file_use *use)
{
	struct watched_file *file;

	spin_lock(&files_lock);
	hash_for_each_possible(files, file, node, (unsigned long)use->inode) {
		if (file->inode == use->inode) {
			use->file = file;
			list_add(&use->file_link, &file->uses);
			break;
		}
	}
	spin_unlock(&files_lock);
	return file;
}

/* Two threads may do this for one inode at once, which does no harm. */
static int start_watch(struct file_use *use, struct inode *inode)
{
	struct watched_file *file = kmalloc(sizeof(*file), SPT_GFP);
	unsigned int flags;
	int err;

	if (!file)
		return -ENOMEM;
	atomic_inc(&nr_marks);
	fsnotify_init_mark(&file->mark, group);
	file->mark.mask = FS_OPEN | FS_MODIFY;
	file->mark.flags |= FSNOTIFY_MARK_FLAG_NO_IREF;
	file->inode = inode;
	INIT_LIST_HEAD(&file->uses);

	/* A report can come at once, and must not retire it while it is still ours alone. */
	file->retired = true;
	/* Evicting an inode takes the group's mutex. */
	flags = memalloc_nofs_save();
	err = fsnotify_add_inode_mark(&file->mark, inode, 0);
	memalloc_nofs_restore(flags);
	if (err) {
		fsnotify_put_mark(&file->mark);
		return err;
	}

	spin_lock(&files_lock);
	file->retired = false;
	/* fsnotify_detach_mark() clears this before spt_file_unmarked() takes the lock. */
	if (READ_ONCE(file->mark.flags) & FSNOTIFY_MARK_FLAG_ATTACHED) {
		hash_add(files, &file->node, (unsigned long)inode);
		use->file = file;
		list_add(&use->file_link, &file->uses);
	} else {
		retire(file);
		err = -ENOENT;
	}
	spin_unlock(&files_lock);
	return err;
}

static int add_use(struct spt_mapping *mapping, struct inode *inode, struct spt_span span)
{
	struct file_use *use = kmalloc(sizeof(*use), SPT_GFP);
	int err;

	if (!use)
		return -ENOMEM;
	use->mapping = mapping;
	use->inode = inode;
	use->span = span;
	use->read_in = mapping->nr_translations;
	err = join_watch(use) ? 0 : start_watch(use, inode);
	if (err)
		kfree(use);
	else
		list_add(&use->link, &mapping->files);
	return err;
}

static bool renew_use(struct spt_mapping *mapping, const struct inode *inode, struct spt_span span)
{
	struct file_use *use;

	list_for_each_entry(use, &mapping->files, link) {
		if (use->inode != inode || !READ_ONCE(use->file))
			continue;
		use->span.start = min(use->span.start, span.start);
		use->span.end = max(use->span.end, span.end);
		use->read_in = mapping->nr_translations;
		list_move(&use->link, &mapping->files);
		return true;
	}
	return false;
}

static void drop_use(struct file_use *use)
{
	spin_lock(&files_lock);
	if (use->file) {
		list_del(&use->file_link);
		if (list_empty(&use->file->uses))
			retire(use->file);
	}
	spin_unlock(&files_lock);
	list_del(&use->link);
	kfree(use);
}

/* memfd_create() does not count its descriptor in i_writecount, and need not report its writes. */
static bool can_change_unseen(const struct inode *inode)
{
	return !S_ISREG(inode->i_mode) || inode_is_open_for_write(inode) ||
	       (!inode->i_nlink && !inode->i_sb->s_bdev);
}

/**
 * spt_files_watch() - from now on, note changes to a mapped file
 * @mapping: borrowed by the caller, who is about to read from the file
 * @vma: maps it
 *
 * Context: Process context, with mmap_lock held. May sleep.
 * Return: 0; -ENOMEM; or another error if its code has to be checked.
 */
int spt_files_watch(struct spt_mapping *mapping, const struct vm_area_struct *vma)
{
	/* Where fsnotify_file() reports. Under overlayfs, that is the real inode only from 6.7. */
	struct inode *inode = d_inode(vma->vm_file->f_path.dentry);
	struct spt_span span = { vma->vm_start, vma->vm_end };
	int err;

	if (can_change_unseen(file_inode(vma->vm_file)))
		return -ETXTBSY;
	if (renew_use(mapping, inode, span))
		return 0;
	err = add_use(mapping, inode, span);
	if (err)
		return err;
	/* An opener raises i_writecount and then looks for marks, so one of us sees the other. */
	smp_mb();
	if (!can_change_unseen(file_inode(vma->vm_file)))
		return 0;
	drop_use(list_first_entry(&mapping->files, struct file_use, link));
	return -ETXTBSY;
}

/**
 * spt_files_take_changed() - learn of one file that has changed, and stop tracking it
 * @mapping: borrowed by the caller, who calls this until it returns false
 * @span: gets what has to be invalidated
 *
 * Context: Process context.
 * Return: false if there is none.
 */
bool spt_files_take_changed(struct spt_mapping *mapping, struct spt_span *span)
{
	struct file_use *use;

	if (!READ_ONCE(mapping->file_changed) || !xchg(&mapping->file_changed, false))
		return false;
	list_for_each_entry(use, &mapping->files, link) {
		if (READ_ONCE(use->file))
			continue;
		*span = use->span;
		drop_use(use);
		/* There may be more. */
		WRITE_ONCE(mapping->file_changed, true);
		return true;
	}
	return false;
}

/**
 * spt_files_let_go() - stop tracking the files that lie within some addresses
 * @mapping: borrowed by the caller
 * @span: from which its cache no longer has code
 *
 * Context: Process context.
 */
void spt_files_let_go(struct spt_mapping *mapping, struct spt_span span)
{
	struct file_use *use, *next;

	list_for_each_entry_safe(use, next, &mapping->files, link)
		if (span.start <= use->span.start && use->span.end <= span.end)
			drop_use(use);
}

/**
 * spt_files_drop_unread() - track only the files of the latest translation
 * @mapping: borrowed by the caller. Its cache was emptied before that.
 *
 * Context: Process context.
 */
void spt_files_drop_unread(struct spt_mapping *mapping)
{
	struct file_use *use, *next;

	list_for_each_entry_safe(use, next, &mapping->files, link)
		if (use->read_in != mapping->nr_translations)
			drop_use(use);
}

/**
 * spt_files_drop_all() - track no file
 * @mapping: borrowed by the caller. Its cache is empty, or is compared before it runs again.
 *
 * Context: Process context, reclaim included.
 */
void spt_files_drop_all(struct spt_mapping *mapping)
{
	spt_files_let_go(mapping, (struct spt_span){ 0, U64_MAX });
}

/**
 * spt_files_init() - make the group of all marks
 *
 * Context: Module init.
 * Return: 0 or -ENOMEM.
 */
int spt_files_init(void)
{
	/* A retired mark may still be on the inode when the next is added. */
	group = fsnotify_alloc_group(&spt_fsnotify_ops, FSNOTIFY_GROUP_DUPS);
	return PTR_ERR_OR_ZERO(group);
}

/**
 * spt_files_exit() - undo spt_files_init()
 *
 * Context: Module exit. No cache is left, so every mark has been retired.
 */
void spt_files_exit(void)
{
	flush_work(&destroyer);
	/* A task that is evicting an inode can still have its mark. */
	wait_var_event(&nr_marks, !atomic_read(&nr_marks));
	fsnotify_wait_marks_destroyed();
	fsnotify_put_group(group);
}
