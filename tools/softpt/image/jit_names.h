/* SPDX-License-Identifier: GPL-2.0 */
/* What a process calls the code that it generates, in /tmp/perf-PID.map or in a jitdump file. */
#ifndef SOFTPT_JIT_NAMES_H
#define SOFTPT_JIT_NAMES_H

#include "contents.h"
#include "space.h"

struct jit_names *jit_names_new(struct image *image, int pid, struct jit_names *parent);
struct jit_names *jit_names_get(struct jit_names *names);
void jit_names_put(struct jit_names *names);
bool is_jitdump(const struct binary *binary);
void jit_names_use_dump(struct jit_names *names, struct binary *dump);
bool jit_names_find(struct jit_names *names, struct place *place, struct contents code, u64 *reach);

#endif
