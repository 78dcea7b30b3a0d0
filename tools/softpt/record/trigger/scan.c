// SPDX-License-Identifier: GPL-2.0
#include <intel-pt.h>
#include <softpt/softpt.h>
#include <x86intrin.h>

#include "scan.h"
#include "util/alloc.h"

/* @bytes start with a whole packet, and are at least one. */
void scan_open(struct scan *scan, const u8 *bytes, u64 size, struct tsc_conversion conv)
{
	*scan = (struct scan){ .conv = conv };
	scan_continue(scan, bytes, size);
}

/* With the next piece of the same trace.  Offsets count from its start. */
void scan_continue(struct scan *scan, const u8 *bytes, u64 size)
{
	struct pt_config config;

	pt_config_init(&config);
	config.begin = (u8 *)bytes;
	config.end = config.begin + size;
	pt_pkt_free_decoder(scan->decoder);
	scan->decoder = must(pt_pkt_alloc_decoder(&config));
	scan->end = 0;
	pt_pkt_sync_set(scan->decoder, 0);
}

static void read_time(struct scan *scan, u64 tsc, bool follows_tsc)
{
	/* A TSC packet lacks the top byte. */
	u64 whole = tsc + ((__rdtsc() - tsc + (1ULL << 55)) & (0xffULL << 56));

	if (tsc != scan->tsc) {
		scan->earlier_ns = scan->ns;
		scan->ns = tsc_to_ns(&scan->conv, whole);
		scan->tsc = tsc;
	} else if (follows_tsc && scan->earlier_ns && scan->earlier_ns < scan->ns) {
		scan->overhead_ns = scan->ns - scan->earlier_ns;
		scan->earlier_ns = scan->ns;
	}
}

/* Returns false at the end. */
bool scan_next(struct scan *scan)
{
	struct pt_packet packet;
	bool first = scan->found;
	int size;

	scan->overhead_ns = 0;
	scan->ran &= !first;
	for (; (size = pt_pkt_next(scan->decoder, &packet, sizeof(packet))) > 0; first = false) {
		scan->start = scan->end;
		scan->end += size;
		scan->stop = packet.type == ppt_stop;
		scan->ran |= packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64 ||
			     packet.type == ppt_tip || packet.type == ppt_tip_pgd;
		if (packet.type == ppt_tsc)
			read_time(scan, packet.payload.tsc.tsc, first);
		if (packet.type == ppt_mnt)
			scan->overhead_ns =
				(__uint128_t)(packet.payload.mnt.payload & SOFTPT_MNT_TICKS) *
				scan->conv.mult >> scan->conv.shift;
		scan->found = packet.type == ppt_tsc || packet.type == ppt_mnt || scan->stop;
		if (scan->found)
			return true;
	}
	scan->found = false;
	return false;
}

void scan_close(struct scan *scan)
{
	pt_pkt_free_decoder(scan->decoder);
}
