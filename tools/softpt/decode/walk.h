/* SPDX-License-Identifier: GPL-2.0 */
/* Follows the graph from decoder->ip.  Only the decoder uses this. */
#ifndef SOFTPT_WALK_H
#define SOFTPT_WALK_H

#include <string.h>

#include "decoder.h"

#define NO_TNT		(1ULL << 63)
#define LONG_TNT	0xa302
#define TIP		0x0d

/* Of the packet that starts with @byte, or 0 unless it is a TIP with an address. */
static __always_inline unsigned int tip_size(u8 byte)
{
	static const u8 sizes[256] = {
		[1 << 5 | TIP] = 3, [2 << 5 | TIP] = 5, [3 << 5 | TIP] = 7, [4 << 5 | TIP] = 7,
		[6 << 5 | TIP] = 9,
	};

	return sizes[byte];
}

/* Where the next return address goes.  RETURNS_SLACK of them fit there. */
static __always_inline u64 *returns_room(struct decoder *decoder)
{
	if (unlikely(decoder->top > RETURNS_ROOM)) {
		u32 dropped = decoder->top - RETURNS_DEPTH;

		memcpy(decoder->returns, decoder->returns + dropped, RETURNS_DEPTH * sizeof(u64));
		decoder->top = RETURNS_DEPTH;
		if (decoder->mark != NO_MARK)
			decoder->mark = decoder->mark < dropped ? NO_MARK : decoder->mark - dropped;
	}
	return decoder->returns + decoder->top;
}

static inline void walk_has_branched(struct decoder *decoder)
{
	decoder->branched = true;
	decoder->unproven = false;
	decoder->after_mode = false;
}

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
