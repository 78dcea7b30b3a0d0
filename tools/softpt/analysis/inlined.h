/* SPDX-License-Identifier: GPL-2.0 */
/* Gives inlined functions nodes of their own in a recording's call tree. */
#ifndef SOFTPT_INLINED_H
#define SOFTPT_INLINED_H

#include "replay/recording.h"

struct inlining *inlined_begin(struct recording *recording, bool everywhere);
void inlined_end(struct inlining *inlining);

#endif
