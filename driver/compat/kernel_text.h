/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_COMPAT_KERNEL_TEXT_H
#define SOFTPT_COMPAT_KERNEL_TEXT_H

#include <linux/module.h>

bool spt_compat_is_kernel_text(unsigned long ip);

#endif /* SOFTPT_COMPAT_KERNEL_TEXT_H */
