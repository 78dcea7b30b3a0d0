// SPDX-License-Identifier: GPL-2.0
/* kernel_text_address() is not exported, and neither is the head of the list of modules. */
#include <linux/rculist.h>
#include <asm/pgtable.h>

#include "kernel_text.h"

static bool in_image(unsigned long address)
{
	return address >= __START_KERNEL_map && address < MODULES_VADDR;
}

/*
 * Is @ip, an instruction that is about to run, in the kernel's image or in a live module other
 * than ours? Preemption must be off, which keeps modules on their list. Safe in an NMI.
 */
bool spt_compat_is_kernel_text(unsigned long ip)
{
	const struct module *mod;

	if (in_image(ip))
		return true;

	/* The list is a ring, and its head is the one entry that lies in the image. */
	list_for_each_entry_lockless(mod, &THIS_MODULE->list, list)
		if (!in_image((unsigned long)&mod->list) && within_module_core(ip, mod))
			return mod->state == MODULE_STATE_LIVE;
	return false;
}
