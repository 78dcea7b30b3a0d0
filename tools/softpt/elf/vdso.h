/* SPDX-License-Identifier: GPL-2.0 */
/* The running kernel's vDSO, which no file holds. */
#ifndef SOFTPT_VDSO_H
#define SOFTPT_VDSO_H

#include "util/types.h"

#define VDSO_NAME "[vdso]"

const char *vdso_path(u64 mapped_at);

#endif
