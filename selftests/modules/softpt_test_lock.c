// SPDX-License-Identifier: GPL-2.0
/*
 * Holds up a process's mmap_lock, as a FUSE or NFS server that never answers can. In debugfs,
 * a write to "hold" keeps the writer's lock until a signal comes; "holders" counts such writers.
 *
 * After a write of an address to "stall", whoever invalidates a range that starts there in the
 * writer's address space is held up and counted likewise.
 */
#include <linux/debugfs.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/module.h>
#include <linux/sched/signal.h>

static struct dentry *directory;
static atomic_t holders;
static struct mmu_notifier notifier;
static unsigned long stall_address;

static void wait_for_signal(void)
{
	atomic_inc(&holders);
	while (!signal_pending(current))
		schedule_timeout_interruptible(MAX_SCHEDULE_TIMEOUT);
	atomic_dec(&holders);
}

static ssize_t hold_write(struct file *file, const char __user *text, size_t size, loff_t *offset)
{
	mmap_write_lock(current->mm);
	wait_for_signal();
	mmap_write_unlock(current->mm);
	return -EINTR;
}

static int stall_invalidation(struct mmu_notifier *unused, const struct mmu_notifier_range *range)
{
	if (range->start == stall_address && mmu_notifier_range_blockable(range))
		wait_for_signal();
	return 0;
}

static const struct mmu_notifier_ops notifier_operations = {
	.invalidate_range_start = stall_invalidation,
};

static int stall_set(void *unused, u64 address)
{
	if (notifier.mm)
		return -EBUSY;
	stall_address = address;
	notifier.ops = &notifier_operations;
	return mmu_notifier_register(&notifier, current->mm);
}
DEFINE_DEBUGFS_ATTRIBUTE(stall_operations, NULL, stall_set, "%llu\n");

static const struct file_operations hold_operations = {
	.owner	= THIS_MODULE,
	.write	= hold_write,
};

static int __init lock_init(void)
{
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("hold", 0200, directory, NULL, &hold_operations);
	debugfs_create_file_unsafe("stall", 0200, directory, NULL, &stall_operations);
	debugfs_create_atomic_t("holders", 0400, directory, &holders);
	return 0;
}
module_init(lock_init);

static void __exit lock_exit(void)
{
	debugfs_remove(directory);
	if (notifier.mm)
		mmu_notifier_unregister(&notifier, notifier.mm);
}
module_exit(lock_exit);

MODULE_DESCRIPTION("Holds a process's mmap_lock or an invalidation, for softpt's tests");
MODULE_LICENSE("GPL");
