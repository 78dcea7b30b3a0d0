/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The packets that carry branches (Intel SDM, volume 3, "Trace Packets and Data
 * Types"). They are inline because the log drain writes millions a second.
 */
#ifndef SOFTPT_PT_PACKET_H
#define SOFTPT_PT_PACKET_H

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
/* Ours are indexed by a byte, with slack at both ends, so that any index is safe. */
#define SPT_RETURN_SLOTS	(SPT_RETURN_DEPTH + 256 + 2)
#define SPT_RETURN_HIGH		250
/* Not canonical, so no return goes there. */
#define SPT_NO_RETURN		BIT_ULL(63)

/* The state that changes with each branch. It is small, so that a drain keeps it in registers. */
struct spt_stream {
	u8 *pos;			/* the next byte; eight from here get clobbered */
	u64 tnt;			/* pending bits, newest lowest; stale above @nr_tnt */
	u64 last_ip;			/* what IP payloads are compressed against */
	u32 nr_tnt;			/* less than SPT_LONG_TNT_BITS */
	u8 top;				/* the newest entry of the return stack */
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

	if (likely(!(tnt >> (SPT_SHORT_TNT_BITS + 1)))) {
		spt_put(s, tnt << 1, tnt > 1);
		return;
	}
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
	/* Bits 5 to 7 of the header are IPBytes: 1 and 2 update the low bits, 3 sign-extends. */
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

/* The newest return address. What is above it means nothing. */
static __always_inline u64 *spt_top_return(const struct spt_stream *s, u64 *returns)
{
	return returns + SPT_RETURN_DEPTH + s->top;
}

/*
 * Push @nr of the two @ips. The decoder's stack grows by @deepest meanwhile, and
 * drops what no longer fits.
 */
static __always_inline void spt_push_returns(struct spt_stream *s, u64 *returns, const u64 *ips,
					     unsigned long nr, long deepest)
{
	u64 *top = spt_top_return(s, returns);
	unsigned int i;

	s->top += nr;
	top[deepest - SPT_RETURN_DEPTH] = SPT_NO_RETURN;
	top[1] = ips[0];
	top[2] = ips[1];
	if (likely(s->top < SPT_RETURN_HIGH))
		return;
	/*
	 * The index is near its limit, so move the entries that the decoder still has to the
	 * bottom. READ_ONCE() keeps the compiler from calling memmove(), across which
	 * encode_fast() could not keep its state in registers.
	 */
	for (i = 0; i <= SPT_RETURN_DEPTH; i++)
		returns[SPT_RETURN_DEPTH + i] = READ_ONCE(returns[s->top + i]);
	s->top = SPT_RETURN_DEPTH;
}

/* No return to a call made so far will be compressed. */
static __always_inline void spt_forget_returns(struct spt_stream *s, u64 *returns)
{
	*spt_top_return(s, returns) = SPT_NO_RETURN;
}

/*
 * Can a return to @ip be compressed? On a mismatch, the entry is wiped and kept:
 * perf pops its stack at a return that is not compressed and libipt does not, so
 * nothing older can be relied on.
 */
static __always_inline bool spt_pop_return(struct spt_stream *s, u64 *returns, u64 ip)
{
	if (unlikely(ip != *spt_top_return(s, returns))) {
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

#endif /* SOFTPT_PT_PACKET_H */
