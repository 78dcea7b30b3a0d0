/* SPDX-License-Identifier: GPL-2.0 */
/* The hooks that tell of a thread's entry to the kernel. */
#ifndef SOFTPT_ENGINE_HOOKS_H
#define SOFTPT_ENGINE_HOOKS_H

int spt_hooks_register(void);
void spt_hooks_unregister(void);

#endif /* SOFTPT_ENGINE_HOOKS_H */
