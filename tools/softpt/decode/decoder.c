// SPDX-License-Identifier: GPL-2.0
/* What each packet means (Intel SDM, volume 3, "Trace Packets and Data Types"). */
#include <string.h>

#include "packet.h"
#include "sequences.h"
#include "walk.h"
#include "../../../driver/uapi/softpt.h"

void decoder_start(struct decoder *decoder, const struct trace_rates *rates)
{
	*decoder = (struct decoder){ .clock.rates = *rates, .tnt = NO_TNT, .bits = 64 };
}

/* Whether its input begins as a whole trace does, as far as there is any. */
bool decoder_is_at_psb(const struct decoder *decoder)
{
	const u8 *pos = decoder->pos;

	while (pos < decoder->end && !*pos)
		pos++;
	return !memcmp(pos, PSB, min_u64(decoder->end - pos, PSB_SIZE));
}

static bool find_psb(struct decoder *decoder)
{
	u64 size = decoder->end - decoder->pos, offset = psb_find(decoder->pos, size);

	/* Without one, keep the bytes that more input could complete to a PSB. */
	decoder->synced = offset < size;
	decoder->pos += decoder->synced ? offset : size - min_u64(size, PSB_WINDOW - 1);
	return decoder->synced;
}

static enum event take_time(struct decoder *decoder, const struct pt_packet *packet)
{
	u64 before = max_u64(decoder->last_tsc, decoder->due ?: decoder->tsc);

	trace_clock_update(&decoder->clock, packet);
	if (packet->type != ppt_tsc || decoder->in_psb)
		return EVENT_NONE;
	/* The driver gives the time twice when the step to it was its own. */
	if (decoder->clock.tsc == decoder->last_tsc && decoder->tsc_step && decoder->on) {
		decoder->overhead = decoder->tsc_step;
		decoder->tsc_step = 0;
		return EVENT_TIME;
	}
	decoder->last_tsc = decoder->clock.tsc;
	decoder->tsc_step = decoder->last_tsc - min_u64(before, decoder->last_tsc);
	return EVENT_NONE;
}

static void go_to(struct decoder *decoder, u64 ip)
{
	decoder->ip = ip;
	decoder->ip_bits = decoder->bits;
	decoder->idle = 0;
	decoder->unproven = false;
	decoder->after_mode = false;
}

static enum event enable(struct decoder *decoder, bool by_fup)
{
	go_to(decoder, decoder->last_ip);
	decoder->unproven = by_fup;
	decoder->on = true;
	decoder->after_overflow = false;
	decoder->overhead = decoder->next_overhead;
	decoder->next_overhead = 0;
	return EVENT_ENABLE;
}

static void disable(struct decoder *decoder)
{
	decoder->on = false;
	decoder->no_code = false;
	decoder->interrupted = false;
	decoder->unproven = false;
	decoder->after_mode = false;
	decoder->aborted = false;
	decoder->tnt = NO_TNT;
}

static enum event mismatch(struct decoder *decoder)
{
	decoder->event_ip = decoder->on && !decoder->no_code ? decoder->ip : decoder->last_ip;
	return EVENT_MISMATCH;
}

/* A packet says that control is at decoder->last_ip. */
static enum event look_for_code(struct decoder *decoder, struct graph *graph)
{
	if (!graph_fill(graph, graph_vertex(graph, decoder->last_ip, decoder->bits)))
		return decoder->clock.tsc == decoder->tsc ? EVENT_NONE : EVENT_TIME;
	go_to(decoder, decoder->last_ip);
	decoder->no_code = false;
	return EVENT_FOUND;
}

static enum event take_fup(struct decoder *decoder)
{
	if (decoder->in_psb) {
		decoder->psb_had_fup = true;
	} else if (decoder->skip_fup) {
		decoder->skip_fup = false;
	} else if (decoder->after_mode) {
		/* Event tracing tells so where the interrupt flag has changed. */
		decoder->after_mode = false;
	} else if (decoder->on) {
		decoder->interrupted = true;
		decoder->unproven = false;
		decoder->event_ip = decoder->last_ip;
	} else if (decoder->after_overflow) {
		return enable(decoder, true);
	}
	return EVENT_NONE;
}

static enum event take_psbend(struct decoder *decoder, struct graph *graph)
{
	bool had_fup = decoder->in_psb && decoder->psb_had_fup, was_in_psb = decoder->in_psb;

	decoder->in_psb = false;
	decoder->missed_calls = decoder->no_code;
	if (had_fup && !decoder->on)
		return enable(decoder, true);
	if (had_fup && decoder->no_code)
		return look_for_code(decoder, graph);
	/* The end of the flow is missing, as the OVF that comes next will say. */
	if (was_in_psb && !had_fup && decoder->on && !decoder->unproven) {
		if (decoder->end - decoder->pos < 4 || memcmp(decoder->pos + 2, "\2\363", 2))
			return mismatch(decoder);
	}
	return EVENT_NONE;
}

/* Erratum SKD010: the FUP behind an OVF can be missing, and with it the calls since then. */
static enum event resume_at_tip(struct decoder *decoder)
{
	decoder->missed_calls = true;
	return enable(decoder, false);
}

/* Errata BDM70 and APL12: a PSB or an OVF can have a FUP although tracing is off. */
static enum event take_entry(struct decoder *decoder)
{
	return !decoder->on || decoder->unproven ? enable(decoder, false) : mismatch(decoder);
}

static enum event take_interrupt(struct decoder *decoder, struct graph *graph, struct runs *runs,
				 bool disables)
{
	/* Erratum BDM64: the packet of the last branch before an abort can be wrong. */
	if (decoder->aborted && !walk_can_reach_interrupt(decoder, graph))
		decoder->ip = decoder->event_ip;
	decoder->aborted = false;
	/* Erratum SKD022: a VM entry that ends the trace has a FUP, as if it had not run. */
	if (disables && walk_interrupt_is_vm_entry(decoder, graph))
		return walk_to_exit(decoder, graph, runs, NULL);
	return walk_to_interrupt(decoder, graph, runs);
}

/* A TIP.PGD, or a TIP that no branch takes. */
static enum event take_exit(struct decoder *decoder, struct graph *graph, struct runs *runs,
			    bool disables, bool has_ip)
{
	enum event event = EVENT_DISABLE;

	decoder->after_mode = false;
	if (!decoder->on && decoder->after_overflow && !disables)
		return has_ip ? resume_at_tip(decoder) : EVENT_NONE;
	if (!decoder->on)
		return disables ? EVENT_NONE : mismatch(decoder);
	if (decoder->no_code && !disables) {
		decoder->interrupted = false;
		return has_ip ? look_for_code(decoder, graph) : EVENT_NONE;
	}
	if (!disables && (!has_ip || !decoder->interrupted))
		return mismatch(decoder);
	if (!decoder->no_code && decoder->interrupted)
		event = take_interrupt(decoder, graph, runs, disables);
	else if (!decoder->no_code)
		event = walk_to_exit(decoder, graph, runs, has_ip ? &decoder->last_ip : NULL);
	if (event != EVENT_DISABLE && event != EVENT_INTERRUPT)
		return event;
	decoder->interrupted = false;
	if (disables)
		disable(decoder);
	else
		go_to(decoder, decoder->last_ip);
	return event;
}

static bool take_ip(struct decoder *decoder, const struct pt_packet_ip *ip)
{
	decoder->last_ip = expand_ip(decoder->last_ip, ip->ipc, ip->ip);
	return ip->ipc != pt_ipc_suppressed;
}

static void take_mode(struct decoder *decoder, const struct pt_packet_mode *mode)
{
	bool in_flow = decoder->on && !decoder->in_psb;

	if (mode->leaf == pt_mol_exec) {
		decoder->bits = mode->bits.exec.csl ? 64 : mode->bits.exec.csd ? 32 : 16;
		decoder->after_mode = in_flow;
	} else if (in_flow) {
		decoder->aborted = mode->bits.tsx.abrt;
		decoder->skip_fup = !decoder->aborted;
	}
}

static enum event obey(struct decoder *decoder, struct graph *graph, struct runs *runs,
			      const struct pt_packet *packet)
{
	const struct pt_packet_ip *ip = &packet->payload.ip;

	switch (packet->type) {
	case ppt_tnt_8:
	case ppt_tnt_64:
		if (decoder->no_code || decoder->after_overflow || !packet->payload.tnt.bit_size)
			return EVENT_NONE;
		return mismatch(decoder);
	case ppt_tip:
	case ppt_tip_pgd:
		return take_exit(decoder, graph, runs, packet->type == ppt_tip_pgd,
				 take_ip(decoder, ip));
	case ppt_tip_pge:
		return take_ip(decoder, ip) ? take_entry(decoder) : mismatch(decoder);
	case ppt_fup:
		return take_ip(decoder, ip) ? take_fup(decoder) : EVENT_BAD_PACKET;
	case ppt_psb:
		decoder->in_psb = true;
		decoder->psb_had_fup = false;
		decoder->last_ip = 0;
		return EVENT_NONE;
	case ppt_psbend:
		return take_psbend(decoder, graph);
	case ppt_ovf:
		disable(decoder);
		decoder->in_psb = false;
		decoder->skip_fup = false;
		decoder->after_overflow = true;
		decoder->last_ip = 0;
		decoder->top = 0;
		return EVENT_OVERFLOW;
	case ppt_mode:
		take_mode(decoder, &packet->payload.mode);
		return EVENT_NONE;
	case ppt_ptw:
		decoder->skip_fup = packet->payload.ptw.ip;
		return EVENT_NONE;
	case ppt_mnt:
		if ((packet->payload.mnt.payload & ~SOFTPT_MNT_TICKS) == SOFTPT_MNT_OVERHEAD)
			decoder->next_overhead = packet->payload.mnt.payload & SOFTPT_MNT_TICKS;
		return EVENT_NONE;
	case ppt_exstop:
		decoder->skip_fup = packet->payload.exstop.ip;
		return EVENT_NONE;
	default:
		return take_time(decoder, packet);
	}
}

static enum event take_packet(struct decoder *decoder, struct graph *graph, struct runs *runs,
			      const struct pt_packet *packet)
{
	bool walks = decoder->on && !decoder->no_code &&
		     (packet->type == ppt_tip || packet->type == ppt_tip_pgd);
	enum event event = obey(decoder, graph, runs, packet);

	/* A walk that has stopped on its way needs the packet again. */
	if (!walks || (event != EVENT_FULL && event != EVENT_NO_CODE && event != EVENT_TIME))
		decoder->pos += packet->size;
	return event;
}

static bool is_branch(const struct pt_packet *packet)
{
	return packet->type == ppt_tnt_8 || packet->type == ppt_tnt_64 || packet->type == ppt_tip;
}

static bool leaves_flow(const struct decoder *decoder, const struct pt_packet *packet)
{
	return packet->type == ppt_tip_pgd ||
	       (packet->type == ppt_fup && !decoder->in_psb && !decoder->skip_fup &&
		!decoder->after_mode);
}

/*
 * Times apply where libipt's block decoder has them: after the first branch that follows them, or,
 * if tracing is about to end, after the last that went before.  Returns one that is due, or 0.
 */
static u64 time_before(const struct decoder *decoder, const struct pt_packet *packet)
{
	if (decoder->branched && leaves_flow(decoder, packet))
		return decoder->clock.tsc == decoder->tsc ? 0 : decoder->clock.tsc;
	if (is_branch(packet) ||
	    (packet->type == ppt_tsc && packet->payload.tsc.tsc == decoder->last_tsc))
		return decoder->due;
	return 0;
}

static enum event tell_time(struct decoder *decoder, u64 tsc)
{
	decoder->due = tsc;
	return EVENT_TIME;
}

static enum event step(struct decoder *decoder, struct graph *graph, struct runs *runs)
{
	struct pt_packet packet;
	enum event event;
	u64 tsc;

	if (runs->next == runs->end)
		return EVENT_FULL;
	if (!decoder->synced && !find_psb(decoder))
		return EVENT_NEED_INPUT;
	if (decoder->on && !decoder->no_code && !decoder->interrupted && !decoder->in_psb &&
	    !decoder->due && !decoder->item_size) {
		bool one = decoder->clock.tsc != decoder->tsc;

		if (runs->sequences && runs->detail != RUNS_SINGLE && !one)
			event = sequences_walk(decoder, graph, runs);
		else
			event = walk_branches(decoder, graph, runs, one);
		if (event == EVENT_TIME)
			decoder->due = decoder->clock.tsc;
		else if (event)
			return event;
	}
	if (decoder->due && decoder->tnt != NO_TNT)
		return EVENT_TIME;
	if (runs->next == runs->end)
		return EVENT_FULL;
	event = packet_peek(decoder, &packet);
	if (event)
		return event;
	tsc = time_before(decoder, &packet);
	if (tsc)
		return tell_time(decoder, tsc);
	/* Bits are left only while their branches wait for a TIP. */
	if (decoder->tnt != NO_TNT && (is_branch(&packet) || leaves_flow(decoder, &packet)))
		return mismatch(decoder);
	return take_packet(decoder, graph, runs, &packet);
}

enum event decoder_next(struct decoder *decoder, struct graph *graph, struct runs *runs)
{
	enum event event;

	decoder->overhead = 0;
	do {
		event = step(decoder, graph, runs);
	} while (!event);

	if (event == EVENT_NEED_INPUT || event == EVENT_FULL)
		return event;
	if (event == EVENT_NO_CODE || event == EVENT_RETURN_UNKNOWN) {
		decoder->no_code = true;
		decoder->missed_calls = true;
		decoder->tnt = NO_TNT;
		decoder->top = 0;
	} else if (event == EVENT_BAD_PACKET || event == EVENT_MISMATCH) {
		disable(decoder);
		decoder->synced = false;
		decoder->item_size = 0;
		decoder->skip_fup = false;
		decoder->top = 0;
		decoder->in_psb = false;
	}
	/* The time that comes with an overflow is that of its end. */
	if (event != EVENT_OVERFLOW)
		decoder->tsc = event == EVENT_TIME && decoder->due ? decoder->due : decoder->clock.tsc;
	decoder->due = 0;
	decoder->branched &= event == EVENT_TIME;
	return event;
}
