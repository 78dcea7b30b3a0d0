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

#include "../../gfp.h"
#include "watch.h"

/**
 * struct spt_file_mark - serves all watches of an inode, until its first event or its last watch
 * @mark: holds no reference to the inode, and tells when that goes
 * @inode: only for comparing
 * @node: in the table, unless @retired; this and the rest are under watch_lock
 * @watches: its struct spt_watch
 * @retired: it is still being added, or is on its way out
 * @retired_link: for that
 */
struct spt_file_mark {
	struct fsnotify_mark mark;
	const struct inode *inode;
	struct hlist_node node;
	struct list_head watches;
	bool retired;
	struct llist_node retired_link;
};

static struct fsnotify_group *group;
static atomic_t nr_marks;
static DEFINE_SPINLOCK(watch_lock);
static DEFINE_HASHTABLE(marks, 10);
static LLIST_HEAD(retired_marks);

static struct spt_file_mark *to_ours(struct fsnotify_mark *mark)
{
	return container_of(mark, struct spt_file_mark, mark);
}

/* That takes the group's mutex, which neither reclaim nor a callback of ours may. */
static void destroy_retired(struct work_struct *unused)
{
	struct spt_file_mark *mark, *next;

	llist_for_each_entry_safe(mark, next, llist_del_all(&retired_marks), retired_link) {
		fsnotify_destroy_mark(&mark->mark, group);
		fsnotify_put_mark(&mark->mark);
		cond_resched();
	}
}

static DECLARE_WORK(destroyer, destroy_retired);

static void retire(struct spt_file_mark *mark)
{
	lockdep_assert_held(&watch_lock);

	if (mark->retired)
		return;
	mark->retired = true;
	hash_del(&mark->node);
	llist_add(&mark->retired_link, &retired_marks);
	schedule_work(&destroyer);
}

/* No thread runs an old copy of the file's code after this. */
static void fire_watches(struct spt_file_mark *mark)
{
	struct spt_watch *watch;

	/* spt_watch_stop() takes the lock, so each watch and its gate last while we have it. */
	spin_lock(&watch_lock);
	while ((watch = list_first_entry_or_null(&mark->watches, struct spt_watch, link))) {
		list_del(&watch->link);
		WRITE_ONCE(watch->mark, NULL);
		/* Whoever opens the gate again has to see which watch it was. */
		smp_mb__before_atomic();
		spt_gate_close(watch->gate, SPT_GATE_FILE_CHANGED);
		spt_gate_evict(watch->gate);
		cond_resched_lock(&watch_lock);
	}
	retire(mark);
	spin_unlock(&watch_lock);
}

static int spt_file_event(struct fsnotify_mark *mark, u32 mask, struct inode *inode,
			  struct inode *dir, const struct qstr *name, u32 cookie)
{
	if (!(mask & FS_OPEN) || (inode && inode_is_open_for_write(inode)))
		fire_watches(to_ours(mark));
	return 0;
}

/* Also when a file's last name has gone, which need not be the one that is mapped. */
static void spt_file_unmarked(struct fsnotify_mark *mark, struct fsnotify_group *unused)
{
	fire_watches(to_ours(mark));
}

static void spt_file_mark_free(struct fsnotify_mark *mark)
{
	kfree(to_ours(mark));
	if (atomic_dec_and_test(&nr_marks))
		wake_up_var(&nr_marks);
}

static const struct fsnotify_ops spt_fsnotify_ops = {
	.handle_inode_event	= spt_file_event,
	.freeing_mark		= spt_file_unmarked,
	.free_mark		= spt_file_mark_free,
};

static void add_watch(struct spt_file_mark *mark, struct spt_watch *watch)
{
	WRITE_ONCE(watch->mark, mark);
	list_add(&watch->link, &mark->watches);
}

static bool join_mark(struct spt_watch *watch, const struct inode *inode)
{
	struct spt_file_mark *mark;

	spin_lock(&watch_lock);
	hash_for_each_possible(marks, mark, node, (unsigned long)inode) {
		if (mark->inode == inode) {
			add_watch(mark, watch);
			break;
		}
	}
	spin_unlock(&watch_lock);
	return mark;
}

/* Two threads may do this for one inode at once, which does no harm. */
static int add_mark(struct spt_watch *watch, struct inode *inode)
{
	struct spt_file_mark *mark = kmalloc(sizeof(*mark), SPT_GFP);
	unsigned int flags;
	int err;

	if (!mark)
		return -ENOMEM;
	atomic_inc(&nr_marks);
	fsnotify_init_mark(&mark->mark, group);
	mark->mark.mask = FS_OPEN | FS_MODIFY;
	mark->mark.flags |= FSNOTIFY_MARK_FLAG_NO_IREF;
	mark->inode = inode;
	INIT_LIST_HEAD(&mark->watches);

	/* An event can come at once, and must not retire it while it is still ours alone. */
	mark->retired = true;
	/* Evicting an inode takes the group's mutex. */
	flags = memalloc_nofs_save();
	err = fsnotify_add_inode_mark(&mark->mark, inode, 0);
	memalloc_nofs_restore(flags);
	if (err) {
		fsnotify_put_mark(&mark->mark);
		return err;
	}

	spin_lock(&watch_lock);
	mark->retired = false;
	/* fsnotify_detach_mark() clears this before spt_file_unmarked() takes the lock. */
	if (READ_ONCE(mark->mark.flags) & FSNOTIFY_MARK_FLAG_ATTACHED) {
		hash_add(marks, &mark->node, (unsigned long)inode);
		add_watch(mark, watch);
	} else {
		retire(mark);
		err = -ENOENT;
	}
	spin_unlock(&watch_lock);
	return err;
}

/* memfd_create() does not count its descriptor in i_writecount, and need not report its writes. */
bool spt_file_can_be_watched(const struct file *file)
{
	const struct inode *inode = file_inode(file);

	return S_ISREG(inode->i_mode) && !inode_is_open_for_write(inode) &&
	       (inode->i_nlink || inode->i_sb->s_bdev);
}

/**
 * spt_watch_start() - from now on, note changes to a file
 * @watch: not started, or stopped
 * @file: for which spt_file_can_be_watched() has just been true
 * @gate: to close at the first change
 *
 * Context: May sleep.
 * Return: 0; -ENOMEM; or another error if the file's code has to be checked.
 */
int spt_watch_start(struct spt_watch *watch, const struct file *file, struct spt_gate *gate)
{
	/* Where fsnotify_file() reports. Under overlayfs, that is the real inode only from 6.7. */
	struct inode *inode = d_inode(file->f_path.dentry);
	int err;

	watch->gate = gate;
	err = join_mark(watch, inode) ? 0 : add_mark(watch, inode);
	if (err)
		return err;
	/* An opener raises i_writecount and then looks for marks, so one of us sees the other. */
	smp_mb();
	if (spt_file_can_be_watched(file))
		return 0;
	spt_watch_stop(watch);
	return -ETXTBSY;
}

/* Safe in reclaim. */
void spt_watch_stop(struct spt_watch *watch)
{
	spin_lock(&watch_lock);
	if (watch->mark) {
		list_del(&watch->link);
		if (list_empty(&watch->mark->watches))
			retire(watch->mark);
		WRITE_ONCE(watch->mark, NULL);
	}
	spin_unlock(&watch_lock);
}

int spt_watches_init(void)
{
	/* A retired mark may still be on the inode when the next is added. */
	group = fsnotify_alloc_group(&spt_fsnotify_ops, FSNOTIFY_GROUP_DUPS);
	return PTR_ERR_OR_ZERO(group);
}

/* No watch is left, so every mark has been retired. */
void spt_watches_exit(void)
{
	flush_work(&destroyer);
	/* A task that is evicting an inode can still have its mark. */
	wait_var_event(&nr_marks, !atomic_read(&nr_marks));
	fsnotify_wait_marks_destroyed();
	fsnotify_put_group(group);
}
