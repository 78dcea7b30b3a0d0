/* SPDX-License-Identifier: GPL-2.0 */
/* Follows the graph from decoder->ip.  Only the decoder uses this. */
#ifndef SOFTPT_WALK_H
#define SOFTPT_WALK_H

#include "decoder.h"

#define NO_TNT (1ULL << 63)

/* @payload holds the bytes behind the packet's first, and @form is the top three bits of that. */
static inline u64 expand_ip(u64 last_ip, unsigned int form, u64 payload)
{
	static const u64 given[8] = { 0, 0xffff, 0xffffffff, ~0ULL, ~0ULL >> 16, 0, ~0ULL };

	payload = form == 3 ? (u64)((s64)(payload << 16) >> 16) : payload;
	return (last_ip & ~given[form]) | (payload & given[form]);
}

enum event walk_branches(struct decoder *decoder, struct graph *graph, struct runs *runs, bool one);
bool walk_can_reach_interrupt(const struct decoder *decoder, struct graph *graph);
bool walk_interrupt_is_vm_entry(const struct decoder *decoder, struct graph *graph);
enum event walk_to_interrupt(struct decoder *decoder, struct graph *graph, struct runs *runs);
enum event walk_to_exit(struct decoder *decoder, struct graph *graph, struct runs *runs,
			const u64 *target);

#endif
