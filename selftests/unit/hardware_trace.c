// SPDX-License-Identifier: GPL-2.0
/* The rules are in the Intel SDM, volume 3; libipt writes the packets. */
#include <intel-pt.h>

#include "hardware_trace.h"
#include "unit.h"

#define MAX_DEFERRED	8
#define RETURNS		64

static struct {
	struct pt_encoder *encoder;
	u64 last_ip, tsc;
	u64 tnt;
	u8 nr_tnt;
	u64 deferred[MAX_DEFERRED];
	unsigned int nr_deferred;
	u64 returns[RETURNS];
	unsigned int nr_returns;
} cpu;

#define put(kind, ...) put_packet(&(struct pt_packet){ .type = kind, .payload = { __VA_ARGS__ } })

static void put_packet(const struct pt_packet *packet)
{
	if (pt_enc_next(cpu.encoder, packet) < 0)
		abort();
}

static void put_ip(enum pt_packet_type type, u64 ip)
{
	u64 changed = ip ^ cpu.last_ip;
	enum pt_ip_compression form = !(changed >> 16) && one_in(2) ? pt_ipc_update_16 :
				      !(changed >> 32) && one_in(2) ? pt_ipc_update_32 :
				      one_in(2) ? pt_ipc_update_48 :
				      one_in(2) ? pt_ipc_sext_48 : pt_ipc_full;

	put(type, .ip = { form, ip });
	cpu.last_ip = ip;
}

static void put_mode(enum spt_mode mode)
{
	put(ppt_mode, .mode = { pt_mol_exec, .bits.exec = { mode == SPT_MODE_64,
							     mode == SPT_MODE_32 } });
}

static void flush(void)
{
	if (cpu.nr_tnt)
		put(cpu.nr_tnt > 6 || one_in(9) ? ppt_tnt_64 : ppt_tnt_8, .tnt = { cpu.nr_tnt, cpu.tnt });
	for (unsigned int i = 0; i < cpu.nr_deferred; i++) {
		if (one_in(8))
			put(ppt_pad);
		if (one_in(8))
			put(ppt_cyc, .cyc = { 1 + random_below(5000) });
		put_ip(ppt_tip, cpu.deferred[i]);
	}
	cpu.tnt = 0;
	cpu.nr_tnt = 0;
	cpu.nr_deferred = 0;
}

static void put_bit(bool taken)
{
	cpu.tnt = cpu.tnt << 1 | taken;
	if (++cpu.nr_tnt == 47 || one_in(20))
		flush();
}

static void put_target(u64 ip)
{
	cpu.deferred[cpu.nr_deferred++] = ip;
	if (cpu.nr_deferred == MAX_DEFERRED || !cpu.nr_tnt || one_in(4))
		flush();
}

static void push_return(u64 ip)
{
	cpu.nr_returns %= RETURNS;
	cpu.returns[cpu.nr_returns++] = ip;
}

static void put_return(u64 ip)
{
	if (cpu.nr_returns && cpu.returns[cpu.nr_returns - 1] == ip) {
		cpu.nr_returns--;
		put_bit(true);
		return;
	}
	cpu.nr_returns = 0;
	flush();
	put_ip(ppt_tip, ip);
}

static void put_psb(const struct walk *walk)
{
	flush();
	put(ppt_psb);
	cpu.last_ip = 0;
	cpu.nr_returns = 0;
	cpu.tsc += 1 << 24;
	put(ppt_tsc, .tsc = { cpu.tsc });
	put(ppt_cbr, .cbr = { 24 });
	put(ppt_pip, .pip = { 0x1000 });
	put(ppt_mode, .mode = { pt_mol_tsx });
	put_mode(walk->mode);
	put_ip(ppt_fup, walk->ip);
	put(ppt_psbend);
}

/* Just after a branch, where libipt has no doubt about which visit of an address is meant. */
static void disturb(struct walk *walk)
{
	u64 from = walk->ip;

	flush();
	switch (random_below(6)) {
	case 0:
		put_psb(walk);
		break;
	case 1:
		put(ppt_mode, .mode = { pt_mol_tsx, .bits.tsx = { .intx = one_in(2) } });
		put_ip(ppt_fup, from);
		break;
	case 2:
		put(ppt_mode, .mode = { pt_mol_tsx, .bits.tsx = { .abrt = 1 } });
		fallthrough;
	case 3:
		walk->ip = walk_any_ip(walk);
		put_ip(ppt_fup, from);
		put_ip(ppt_tip, walk->ip);
		break;
	case 4:
		walk->ip = walk_any_ip(walk);
		put(ppt_ovf);
		cpu.last_ip = 0;
		cpu.nr_returns = 0;
		put_ip(ppt_fup, walk->ip);
		break;
	default:
		put(ppt_mnt, .mnt = { random_u64() });
		put(ppt_pwre, .pwre = { .state = 1 });
		put(ppt_exstop, .exstop = { .ip = 1 });
		put_ip(ppt_fup, from);
		put(ppt_pwrx, .pwrx = { .last = 1, .deepest = 1, .interrupt = 1 });
	}
}

/* Returns whether it has used a packet. */
static bool step(struct walk *walk)
{
	u64 after = walk->ip;
	struct spt_insn insn;
	enum spt_transfer transfer = walk_step(walk, &insn).transfer;

	after += insn.len;
	switch (transfer) {
	case SPT_FLOW_TAKEN:
	case SPT_FLOW_NOT_TAKEN:
		put_bit(transfer == SPT_FLOW_TAKEN);
		return true;
	case SPT_FLOW_CALL:
		if (walk->ip != after)
			push_return(after);
		return false;
	case SPT_FLOW_CALL_INDIRECT:
		push_return(after);
		fallthrough;
	case SPT_FLOW_JUMP_INDIRECT:
		put_target(walk->ip);
		return true;
	case SPT_FLOW_RETURN:
		put_return(walk->ip);
		return true;
	case SPT_FLOW_KERNEL:
		flush();
		put(ppt_tip_pgd);
		put(ppt_vmcs, .vmcs = { 0x2000 });
		put_ip(ppt_tip_pge, walk->ip);
		return false;
	case SPT_FLOW_FAR:
		flush();
		put_mode(walk->mode);
		put_ip(ppt_tip, walk->ip);
		return false;
	default:
		return false;
	}
}

size_t hardware_trace(struct walk *walk, int steps, u8 *trace, size_t room)
{
	struct pt_config config;
	uint64_t size;

	pt_config_init(&config);
	config.begin = trace;
	config.end = trace + room;
	memset(&cpu, 0, sizeof(cpu));
	cpu.encoder = pt_alloc_encoder(&config);
	put_psb(walk);
	while (steps--)
		if (step(walk) && one_in(20))
			disturb(walk);
	flush();
	put_ip(ppt_fup, walk->ip);
	put(ppt_tip_pgd);
	pt_enc_get_offset(cpu.encoder, &size);
	pt_free_encoder(cpu.encoder);
	return size;
}
