// SPDX-License-Identifier: GPL-2.0
/*
 * No emulated CPU has shadow stacks. A write of 1 or 0 to "enabled", in debugfs, sets or clears
 * the flag by which the kernel knows that the writer has one. The thread must not fork, take a
 * signal or exit meanwhile, since the kernel would look for the stack itself.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <asm/prctl.h>

static struct dentry *directory;

#ifdef CONFIG_X86_USER_SHADOW_STACK
static int enabled_set(void *unused, u64 enabled)
{
	current->thread.features = enabled ? ARCH_SHSTK_SHSTK : 0;
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(enabled_operations, NULL, enabled_set, "%llu\n");
#endif

static int __init shstk_init(void)
{
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
#ifdef CONFIG_X86_USER_SHADOW_STACK
	debugfs_create_file_unsafe("enabled", 0200, directory, NULL, &enabled_operations);
#endif
	return 0;
}
module_init(shstk_init);

static void __exit shstk_exit(void)
{
	debugfs_remove(directory);
}
module_exit(shstk_exit);

MODULE_DESCRIPTION("Marks a thread as having a shadow stack, for softpt's tests");
MODULE_LICENSE("GPL");
