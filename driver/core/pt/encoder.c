// SPDX-License-Identifier: GPL-2.0
/* Which packets each step of control flow needs. */
#include "internal.h"

#define PKT_PSB_HALF	0x8202820282028202ULL
#define PKT_PSBEND	0x2302
#define PKT_OVF		0xf302
#define PKT_STOP	0x8302
#define PKT_MODE	0x99
#define PKT_PTW		0x1202
#define PTW_8_BYTES	BIT(13)
#define PTW_WITH_FUP	BIT(15)

static void put_mode(struct spt_encoder *enc)
{
	static const u8 cs_bits[] = { [SPT_MODE_16] = 0, [SPT_MODE_32] = 2, [SPT_MODE_64] = 1 };

	spt_flush_tnt(&enc->stream);
	spt_put(&enc->stream, cs_bits[enc->mode] << 8 | PKT_MODE, 2);
}

static void put_psb(struct spt_encoder *enc)
{
	struct spt_stream *s = &enc->stream;

	spt_flush_tnt(s);
	enc->psb_at = s->pos + enc->config.psb_bytes;
	spt_put(s, PKT_PSB_HALF, 8);
	spt_put(s, PKT_PSB_HALF, 8);
	s->last_ip = 0;
	spt_forget_returns(s, enc->returns);
	spt_timing_restart(enc);
	if (enc->on) {
		put_mode(enc);
		/* Force a full IP: perf peeks at this FUP before the PSB has reset its last IP. */
		s->last_ip = ~enc->ip;
		spt_put_ip(s, SPT_PKT_FUP, enc->ip);
	}
	spt_put(s, PKT_PSBEND, 2);
	if (enc->gap) {
		spt_put(s, PKT_OVF, 2);
		/* The TIP.PGD that this time is relative to was lost in the gap. */
		enc->clock.overhead = 0;
	}
	enc->gap = false;
}

static void put_psb_if_due(struct spt_encoder *enc)
{
	if (enc->stream.pos >= enc->psb_at)
		put_psb(enc);
}

/* While tracing is off, time is only noted. Write the PSB and timing packets that are due. */
static void catch_up(struct spt_encoder *enc)
{
	put_psb_if_due(enc);
	spt_timing_advance(enc, true);
}

static void put_disable(struct spt_encoder *enc)
{
	spt_flush_tnt(&enc->stream);
	*enc->stream.pos++ = SPT_PKT_TIP_PGD;
	enc->translating = false;
	enc->on = false;
}

/* Tracing is off and the thread is at @ip. Turn it on, or stop, if the filters say so. */
static void enable_at(struct spt_encoder *enc, u64 ip, enum spt_mode mode)
{
	enum spt_zone zone = spt_ranges_zone(enc->ranges, ip);

	if (zone == SPT_ZONE_OUTSIDE || enc->stopped)
		return;

	catch_up(enc);
	if (zone == SPT_ZONE_STOP) {
		spt_put(&enc->stream, PKT_STOP, 2);
		enc->stopped = true;
	} else if (enc->config.branches) {
		enc->ip = ip;
		enc->mode = mode;
		enc->on = true;
		spt_timing_put_overhead(enc);
		put_mode(enc);
		spt_put_ip(&enc->stream, SPT_PKT_TIP_PGE, ip);
	}
}

static void leave_ranges(struct spt_encoder *enc, enum spt_transfer transfer, u64 next)
{
	if (transfer == SPT_FLOW_NOT_TAKEN)
		spt_put_tnt(&enc->stream, 0, 1);

	if (transfer == SPT_FLOW_NONE || transfer == SPT_FLOW_NOT_TAKEN) {
		/* No branch that a TIP.PGD could bind to. */
		enc->ip = next;
		spt_enc_interrupt(enc);
	} else {
		spt_put_ip(&enc->stream, SPT_PKT_TIP_PGD, next);
		enc->on = false;
	}
	/* The decoder will not see the calls and returns made out there. */
	spt_forget_returns(&enc->stream, enc->returns);
}

static void push_return(struct spt_encoder *enc, u64 ip)
{
	const u64 ips[2] = { ip };

	if (enc->config.retcomp)
		spt_push_returns(&enc->stream, enc->returns, ips, 1, 1);
}

static void put_branch(struct spt_encoder *enc, enum spt_transfer transfer, u64 after, u64 next,
		       enum spt_mode mode)
{
	struct spt_stream *s = &enc->stream;

	switch (transfer) {
	case SPT_FLOW_NOT_TAKEN:
	case SPT_FLOW_TAKEN:
		spt_put_tnt(s, transfer == SPT_FLOW_TAKEN, 1);
		break;
	case SPT_FLOW_CALL:
		/* A call to the next instruction only reads the IP. */
		if (next != after)
			push_return(enc, after);
		break;
	case SPT_FLOW_CALL_INDIRECT:
		push_return(enc, after);
		fallthrough;
	case SPT_FLOW_JUMP_INDIRECT:
		spt_put_ip(s, SPT_PKT_TIP, next);
		break;
	case SPT_FLOW_RETURN:
		spt_put_return(s, enc->returns, next);
		break;
	case SPT_FLOW_FAR:
		/* perf's return stack follows far calls and returns; libipt's does not. */
		spt_forget_returns(s, enc->returns);
		if (mode != enc->mode) {
			enc->mode = mode;
			put_mode(enc);
		}
		spt_put_ip(s, SPT_PKT_TIP, next);
		break;
	default:
		break;
	}
}

/* Moves the output to @pos. Engines may use @room bytes; SPT_ENC_SLACK more must be writable. */
void spt_enc_set_output(struct spt_encoder *enc, u8 *pos, size_t room)
{
	/* Keep the distance to the next PSB. */
	enc->psb_at = pos + (enc->psb_at > enc->stream.pos ? enc->psb_at - enc->stream.pos : 0);
	enc->stream.pos = pos;
	enc->end = pos + room;
}

/*
 * Returns true once each time a stop range is reached. The encoder would trace again after that,
 * so the caller has to keep the stop in effect.
 */
bool spt_enc_take_stop(struct spt_encoder *enc)
{
	bool stopped = enc->stopped;

	enc->stopped = false;
	return stopped;
}

/* What follows happens at @tsc. Unless @exact, a small advance may be rounded down or omitted. */
void spt_enc_time(struct spt_encoder *enc, u64 tsc, bool exact)
{
	enc->clock.now = tsc;
	if (enc->on) {
		spt_timing_advance(enc, exact);
	} else if (!enc->config.branches && !enc->stopped) {
		put_psb_if_due(enc);
		spt_timing_advance(enc, exact);
	}
}

/*
 * The thread is about to execute the instruction at @ip. If the decoder expects just that, as
 * after a trap of the engine's own, only a PSB that is due is written.
 */
void spt_enc_resume(struct spt_encoder *enc, u64 ip, enum spt_mode mode)
{
	if (enc->on && enc->ip == ip && enc->mode == mode) {
		put_psb_if_due(enc);
		return;
	}
	spt_enc_interrupt(enc);
	enable_at(enc, ip, mode);
}

/*
 * An instruction has retired, some time after spt_enc_resume(). The thread continues at @next, in
 * @mode. @after is the address after the instruction, and matters only for calls.
 */
void spt_enc_retire(struct spt_encoder *enc, enum spt_transfer transfer, u64 after, u64 next,
		    enum spt_mode mode)
{
	if (transfer == SPT_FLOW_KERNEL) {
		if (enc->on)
			put_disable(enc);
		return;
	}

	if (enc->on && spt_ranges_zone(enc->ranges, next) != SPT_ZONE_TRACED)
		leave_ranges(enc, transfer, next);

	if (enc->on) {
		put_branch(enc, transfer, after, next, mode);
		enc->ip = next;
	} else if (enc->config.branches) {
		enable_at(enc, next, mode);
	}
}

/* The kernel took over before the next instruction: FUP and TIP.PGD. No TNT bits stay pending. */
void spt_enc_interrupt(struct spt_encoder *enc)
{
	if (!enc->on)
		return;
	spt_put_ip(&enc->stream, SPT_PKT_FUP, enc->ip);
	put_disable(enc);
}

/*
 * For noirq: hides the context switch that follows, by turning tracing off without a packet. The
 * buffer must be one thread's alone, and spt_enc_open() turns tracing on again. If that never
 * happens, the trace lacks the instructions since its last packet.
 */
void spt_enc_suspend(struct spt_encoder *enc)
{
	spt_flush_tnt(&enc->stream);
	enc->suspended |= enc->on;
	enc->on = false;
}

/* Like spt_enc_interrupt(), when another thread may be traced next. */
void spt_enc_switch(struct spt_encoder *enc)
{
	spt_enc_interrupt(enc);
	spt_forget_returns(&enc->stream, enc->returns);
	enc->clock.overhead = 0;
}

/* Like spt_enc_interrupt(), when what runs next is lost. Tracing resumes with PSB+ and OVF. */
void spt_enc_gap(struct spt_encoder *enc)
{
	spt_enc_interrupt(enc);
	enc->gap = true;
	enc->psb_at = enc->stream.pos;
}

/* The PTWRITE at @ip is about to retire. @size is that of its operand, 4 or 8. */
void spt_enc_ptwrite(struct spt_encoder *enc, u64 ip, u64 payload, unsigned int size)
{
	struct spt_stream *s = &enc->stream;
	bool fup = enc->config.fup_on_ptw;

	if (enc->stopped || spt_ranges_zone(enc->ranges, ip) != SPT_ZONE_TRACED)
		return;

	spt_flush_tnt(s);
	spt_put(s, PKT_PTW | (size == 8 ? PTW_8_BYTES : 0) | (fup ? PTW_WITH_FUP : 0), 2);
	spt_put(s, payload, size);
	if (fup)
		spt_put_ip(s, SPT_PKT_FUP, ip);
}
