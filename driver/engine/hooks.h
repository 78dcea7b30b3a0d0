/* SPDX-License-Identifier: GPL-2.0 */
/* Where the kernel tells us that a thread has come in. */
#ifndef SOFTPT_ENGINE_HOOKS_H
#define SOFTPT_ENGINE_HOOKS_H

int spt_hooks_register(void);
void spt_hooks_unregister(void);

#endif /* SOFTPT_ENGINE_HOOKS_H */
