/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_GFP_H
#define SOFTPT_GFP_H

#include <linux/gfp.h>

/*
 * For memory that a traced process makes us allocate, and that it could run without. With
 * __GFP_NORETRY, neither try_charge_memcg() nor the page allocator calls the OOM killer.
 */
#define SPT_GFP		(GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NORETRY | __GFP_NOWARN)

#endif /* SOFTPT_GFP_H */
