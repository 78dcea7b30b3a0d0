// SPDX-License-Identifier: GPL-2.0
/*
 * libipt parses most packets.  Version 2.0 knows none of event tracing, triggers or PEBS.  They
 * say nothing about the flow, so here they become a PAD of their size, or else, if a FUP belongs
 * to them, an EXSTOP that has one.
 */
#include <string.h>

#include "packet.h"
#include "util/alloc.h"

#define EXTENDED	0x02
#define EXT_CFE		0x13
#define EXT_BEP		0x33
#define EXT_EVD		0x53
#define EXT_BBP		0x63
#define EXT_TMA		0x73
#define EXT_OVF		0xf3
#define TRIG		0xd9
#define HAS_FUP		0x80
#define TRIG_HAS_COUNT	0x40
#define BBP_SHORT_ITEMS	0x80
#define BIP_MASK	0x07
#define BIP		0x04
#define LONG_CYC	0x07

static int aside(struct pt_packet *packet, int size, bool has_fup)
{
	*packet = (struct pt_packet){ .type = has_fup ? ppt_exstop : ppt_pad, .size = size };
	packet->payload.exstop.ip = has_fup;
	return size;
}

static int parse_with_libipt(const u8 *pos, struct pt_packet *packet)
{
	static __thread struct pt_packet_decoder *parser;
	static __thread u8 bytes[DECODER_SLACK];

	if (!parser) {
		struct pt_config config;

		pt_config_init(&config);
		config.begin = bytes;
		config.end = bytes + sizeof(bytes);
		parser = must(pt_pkt_alloc_decoder(&config));
	}
	memcpy(bytes, pos, sizeof(bytes));
	pt_pkt_sync_set(parser, 0);
	return pt_pkt_next(parser, packet, sizeof(*packet));
}

/* @item_size is that of a BIP, which looks like a TNT, or 0 outside a block of PEBS data. */
static int parse(const u8 *pos, struct pt_packet *packet, u8 *item_size)
{
	if (*item_size && (pos[0] & BIP_MASK) == BIP)
		return aside(packet, *item_size, false);
	if (pos[0] == TRIG)
		return aside(packet, pos[1] & TRIG_HAS_COUNT ? 5 : 3, pos[1] & HAS_FUP);
	switch (pos[0] == EXTENDED ? pos[1] : 0) {
	case EXT_CFE:
		return aside(packet, 4, pos[2] & HAS_FUP);
	case EXT_EVD:
		return aside(packet, 11, false);
	case EXT_BBP:
		*item_size = pos[2] & BBP_SHORT_ITEMS ? 5 : 9;
		return aside(packet, 3, false);
	case EXT_BEP:
	case EXT_BEP | HAS_FUP:
		*item_size = 0;
		return aside(packet, 2, pos[1] & HAS_FUP);
	case EXT_OVF:
		*item_size = 0;
		break;
	case EXT_TMA:
		/* Erratum SKZ84: in a guest it can be garbled, and is then a byte longer. */
		if (pos[4] || pos[6] > 1)
			return aside(packet, 8, false);
		break;
	}
	return parse_with_libipt(pos, packet);
}

/* Returns EVENT_NONE if there is a whole packet at decoder->pos. */
enum event packet_peek(struct decoder *decoder, struct pt_packet *packet)
{
	const u8 *pos = decoder->pos;
	u8 item_size = decoder->item_size;
	int size = parse(pos, packet, &item_size), needed = size < 0 ? PSB_SIZE : size;

	/* Erratum SKD007: an OVF can take the place of all but the first byte of a CYC. */
	if (decoder->clock.rates.skd007 && (pos[0] & LONG_CYC) == LONG_CYC && pos[1] == EXTENDED) {
		needed = 3;
		if (pos[2] == EXT_OVF)
			aside(packet, 1, false);
	}
	if (decoder->end - pos < needed)
		return EVENT_NEED_INPUT;
	decoder->item_size = size < 0 ? 0 : item_size;
	return size < 0 ? EVENT_BAD_PACKET : EVENT_NONE;
}
