/* SPDX-License-Identifier: GPL-2.0 */
/* Giving up root. */
#ifndef SELFTESTS_UNPRIVILEGED_H
#define SELFTESTS_UNPRIVILEGED_H

#include <linux/capability.h>

#include "util.h"

/* Becomes nobody, with just the bits of @caps. It stays dumpable, and dies with its parent. */
void drop_privileges(__u64 caps);

#endif
