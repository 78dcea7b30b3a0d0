// SPDX-License-Identifier: GPL-2.0
#include "addresses.h"

static __u64 expand(__u64 last, const struct pt_packet_ip *packet)
{
	switch (packet->ipc) {
	case pt_ipc_update_16:
		return last >> 16 << 16 | packet->ip;
	case pt_ipc_update_32:
		return last >> 32 << 32 | packet->ip;
	case pt_ipc_update_48:
		return last >> 48 << 48 | packet->ip;
	case pt_ipc_sext_48:
		return (__s64)(packet->ip << 16) >> 16;
	default:
		return packet->ip;
	}
}

bool trace_has_ip(const struct bytes *trace, __u64 low, __u64 high)
{
	struct packets packets;
	bool found = false;
	__u64 ip = 0;

	decode_packets(&packets, trace);
	for (size_t i = 0; i < packets.count && !found; i++) {
		const struct pt_packet *packet = &packets.at[i];

		switch (packet->type) {
		case ppt_psb:
		case ppt_ovf:
			ip = 0;
			break;
		case ppt_tip:
		case ppt_tip_pge:
		case ppt_tip_pgd:
		case ppt_fup:
			if (packet->payload.ip.ipc == pt_ipc_suppressed)
				break;
			ip = expand(ip, &packet->payload.ip);
			found = ip >= low && ip < high;
			break;
		default:
			break;
		}
	}
	packets_free(&packets);
	return found;
}
