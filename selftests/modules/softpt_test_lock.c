// SPDX-License-Identifier: GPL-2.0
/*
 * Holds up a process's mmap_lock, as a FUSE or NFS server that never answers can. In debugfs,
 * a write to "hold" keeps the writer's lock until a signal comes; "holders" counts such writers.
 */
#include <linux/debugfs.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/signal.h>

static struct dentry *directory;
static atomic_t holders;

static ssize_t hold_write(struct file *file, const char __user *text, size_t size, loff_t *offset)
{
	mmap_write_lock(current->mm);
	atomic_inc(&holders);
	while (!signal_pending(current))
		schedule_timeout_interruptible(MAX_SCHEDULE_TIMEOUT);
	atomic_dec(&holders);
	mmap_write_unlock(current->mm);
	return -EINTR;
}

static const struct file_operations hold_operations = {
	.owner	= THIS_MODULE,
	.write	= hold_write,
};

static int __init lock_init(void)
{
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("hold", 0200, directory, NULL, &hold_operations);
	debugfs_create_atomic_t("holders", 0400, directory, &holders);
	return 0;
}
module_init(lock_init);

static void __exit lock_exit(void)
{
	debugfs_remove(directory);
}
module_exit(lock_exit);

MODULE_DESCRIPTION("Holds a process's mmap_lock, for softpt's tests");
MODULE_LICENSE("GPL");
