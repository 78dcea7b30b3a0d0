/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which thread took a fatal signal, if it was not the main one.  No record says so.  But before
 * any thread exits, the kernel has all the others go to sleep, so that this one can write a core
 * file; and it does that whether or not one is wanted.
 */
#ifndef SOFTPT_VICTIM_H
#define SOFTPT_VICTIM_H

void victim_watch(int pid);
int victim_tid(void);

#endif
