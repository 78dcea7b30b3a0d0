/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The packets that carry branches (Intel SDM, volume 3, "Trace Packets and Data
 * Types"). They are inline because the log drain writes millions a second.
 */
#ifndef SOFTPT_TRACE_PACKET_H
#define SOFTPT_TRACE_PACKET_H

#include "../portable.h"

#define SPT_PKT_TIP		0x0d
#define SPT_PKT_TIP_PGE		0x11
#define SPT_PKT_TIP_PGD		0x01
#define SPT_PKT_FUP		0x1d
#define SPT_PKT_LONG_TNT	0xa302

#define SPT_SHORT_TNT_BITS	6
#define SPT_LONG_TNT_BITS	47

/* Decoders keep this many return addresses. */
#define SPT_RETURN_DEPTH	64
/* Ours are in a ring that a byte indexes. What is above its top means nothing. */
#define SPT_RETURN_RING		256
/* Not canonical, so no return goes there. */
#define SPT_NO_RETURN		BIT_ULL(63)

/**
 * struct spt_stream - what changes with each branch; fits in registers
 * @pos: where the next byte goes. Up to eight bytes from it get scribbled on.
 * @tnt: pending taken and not-taken bits, the newest lowest; stale above @nr_tnt
 * @last_ip: what IP payloads are compressed against
 * @nr_tnt: less than SPT_LONG_TNT_BITS
 * @top: the newest entry of the return stack
 */
struct spt_stream {
	u8 *pos;
	u64 tnt;
	u64 last_ip;
	u32 nr_tnt;
	u8 top;
};

/* Append the low @size bytes of @value. */
static __always_inline void spt_put(struct spt_stream *s, u64 value, unsigned int size)
{
	__builtin_memcpy(s->pos, &value, sizeof(value));
	s->pos += size;
}

/* Take the oldest @nr pending bits, with a stop bit above them. */
static __always_inline u64 spt_take_tnt(struct spt_stream *s, unsigned int nr)
{
	s->nr_tnt -= nr;
	return ((s->tnt >> s->nr_tnt) & (BIT_ULL(nr) - 1)) | BIT_ULL(nr);
}

static __always_inline void spt_put_tnt(struct spt_stream *s, u64 bits, unsigned int nr)
{
	s->tnt = s->tnt << nr | bits;
	s->nr_tnt += nr;
	if (unlikely(s->nr_tnt >= SPT_LONG_TNT_BITS))
		spt_put(s, spt_take_tnt(s, SPT_LONG_TNT_BITS) << 16 | SPT_PKT_LONG_TNT, 8);
}

/* Short TNTs for the bits below the highest one of @tnt. */
static __always_inline void spt_put_short_tnts(struct spt_stream *s, u64 tnt)
{
	u64 later = 0;
	unsigned int size = 0;

	/* The oldest packet is the one that is not full, and @tnt has its stop bit. */
	for (; tnt >> (SPT_SHORT_TNT_BITS + 1); tnt >>= SPT_SHORT_TNT_BITS, size++)
		later = (later | (tnt << 1 & 0x7e) | 0x80) << 8;
	spt_put(s, later | tnt << 1, size + (tnt > 1));
}

static __always_inline void spt_flush_tnt(struct spt_stream *s)
{
	if (s->nr_tnt)
		spt_put_short_tnts(s, spt_take_tnt(s, s->nr_tnt));
}

/* A TIP, TIP.PGE, TIP.PGD or FUP, in the shortest form that @ip allows. */
static __always_inline void spt_put_ip(struct spt_stream *s, u8 opcode, u64 ip)
{
	u64 changed = ip ^ s->last_ip;

	spt_flush_tnt(s);
	s->last_ip = ip;
	if (!(changed >> 16)) {
		spt_put(s, ip << 8 | 1 << 5 | opcode, 3);
	} else if (!(changed >> 32)) {
		spt_put(s, ip << 8 | 2 << 5 | opcode, 5);
	} else if ((u64)((s64)(ip << 16) >> 16) == ip) {
		spt_put(s, ip << 8 | 3 << 5 | opcode, 7);
	} else {
		*s->pos++ = 6 << 5 | opcode;
		spt_put(s, ip, 8);
	}
}

/* The decoder's stack grows by @nr for a while, and drops what no longer fits. */
static __always_inline void spt_deepen_returns(struct spt_stream *s, u64 *returns, u8 nr)
{
	returns[(u8)(s->top + nr - SPT_RETURN_DEPTH)] = SPT_NO_RETURN;
}

static __always_inline void spt_push_return(struct spt_stream *s, u64 *returns, u64 ip)
{
	spt_deepen_returns(s, returns, 1);
	returns[++s->top] = ip;
}

/* No return to a call made so far will be compressed. */
static __always_inline void spt_forget_returns(struct spt_stream *s, u64 *returns)
{
	returns[s->top] = SPT_NO_RETURN;
}

/*
 * Can a return to @ip be compressed? On a mismatch, the entry is wiped and kept:
 * perf pops its stack at a return that is not compressed and libipt does not, so
 * nothing older can be relied on.
 */
static __always_inline bool spt_pop_return(struct spt_stream *s, u64 *returns, u64 ip)
{
	if (unlikely(ip != returns[s->top])) {
		spt_forget_returns(s, returns);
		return false;
	}
	s->top--;
	return true;
}

static __always_inline void spt_put_return(struct spt_stream *s, u64 *returns, u64 ip)
{
	if (spt_pop_return(s, returns, ip))
		spt_put_tnt(s, 1, 1);
	else
		spt_put_ip(s, SPT_PKT_TIP, ip);
}

#endif /* SOFTPT_TRACE_PACKET_H */
