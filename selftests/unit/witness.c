// SPDX-License-Identifier: GPL-2.0
#include <intel-pt.h>

#include "unit.h"
#include "witness.h"

void witness_start(struct witness *witness, const struct witness_setup *setup,
		   const struct reference *reference, size_t first)
{
	witness->setup = setup;
	witness->reference = reference;
	witness->first = first;
	witness->flow = (struct spt_flow){};
	witness->demand = (struct spt_demand){
		.room = sizeof(witness->trace) - SPT_ENC_SLACK,
		.counts = setup->counts,
	};

	spt_enc_init(&witness->encoder, &setup->packets, &setup->ranges);
	spt_enc_set_output(&witness->encoder, witness->trace, witness->demand.room);
	spt_enc_demand(&setup->packets, &setup->ranges, &witness->demand);
	spt_flow_add(&witness->flow, &witness->encoder.sink);

	spt_counts_init(&witness->counts, setup->counts);
	spt_flow_add(&witness->flow, &witness->counts.sink);

	if (setup->branch_filter) {
		spt_branches_init(&witness->branches, setup->branch_filter);
		spt_branches_demand(setup->branch_filter, &witness->demand);
		spt_flow_add(&witness->flow, &witness->branches.sink);
	}
}

/* Puts the index of each branch that should be kept into @kept. Returns how many there are. */
static size_t right_branches(const struct witness *witness, size_t end, size_t *kept)
{
	const struct reference_insn *insns = witness->reference->insns;
	u16 filter = witness->setup->branch_filter;
	size_t nr = 0;

	for (size_t i = witness->first; i < end; i++) {
		bool to_next = insns[i].next == insns[i].ip + insns[i].len;
		u16 kind = BIT(insns[i].kind);

		if (filter != SPT_BRANCH_CALL_STACK) {
			if (kind & filter)
				kept[nr++] = i;
		} else if (kind & SPT_BRANCH_CALLS) {
			if (!to_next || insns[i].kind != SPT_FLOW_CALL)
				kept[nr++] = i;
		} else if (kind & SPT_BRANCH_RETURNS) {
			size_t open = nr;

			while (open && insns[kept[open - 1]].ip + insns[kept[open - 1]].len != insns[i].next)
				open--;
			nr = open ? open - 1 : nr;
		}
	}
	return nr;
}

static void check_branches(struct witness *witness, size_t end)
{
	size_t *kept = malloc((end - witness->first + 1) * sizeof(*kept));
	size_t nr = right_branches(witness, end, kept);
	struct spt_branches *branches = &witness->branches;

	branches->sink.ops->resume(&branches->sink, 0, SPT_MODE_64, 0);
	expect(spt_branches_count(branches) == min(nr, SPT_BRANCH_DEPTH), "%u of %zu branches",
	       spt_branches_count(branches), nr);
	for (unsigned int age = 0; age < spt_branches_count(branches) && !unit_failed(); age++) {
		const struct reference_insn *right = &witness->reference->insns[kept[nr - 1 - age]];
		const struct spt_branch *seen = spt_branches_get(branches, age);

		expect(seen->from == right->ip && seen->to == right->next && seen->kind == right->kind,
		       "branch %u is %#llx to %#llx (%u), not %#llx to %#llx (%u)", age,
		       seen->from, seen->to, seen->kind, right->ip, right->next, right->kind);
	}
	free(kept);
}

static void check_counts(const struct witness *witness, size_t end)
{
	for (unsigned int count = 0; count < SPT_NR_COUNTS; count++) {
		u64 right = 0;

		if (!(witness->setup->counts & BIT(count)))
			continue;
		for (size_t i = witness->first; i < end; i++)
			right += witness->reference->insns[i].counts >> count & 1;
		expect(witness->counts.value[count] == right, "count %u is %llu, not %llu", count,
		       witness->counts.value[count], right);
	}
}

static bool is_traced(const struct spt_ranges *ranges, u64 ip)
{
	for (u32 i = 0; i < ranges->nr; i++)
		if (ranges->range[i].first <= ip && ip <= ranges->range[i].last)
			return true;
	return !ranges->nr;
}

/* The first instruction from @at on that belongs in the trace, or @end. */
static size_t next_traced(const struct witness *witness, size_t at, size_t end)
{
	while (at < end && !is_traced(&witness->setup->ranges, witness->reference->insns[at].ip))
		at++;
	return at;
}

static int read_code(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t ip,
		     void *program)
{
	return program_read(program, ip, bytes, size) ?: -pte_nomap;
}

static struct pt_insn_decoder *new_decoder(struct witness *witness, const struct program *program)
{
	const struct spt_enc_config *packets = &witness->setup->packets;
	struct pt_insn_decoder *decoder;
	struct pt_config config;

	pt_config_init(&config);
	config.begin = witness->trace;
	config.end = spt_enc_position(&witness->encoder);
	config.cpuid_0x15_eax = packets->ctc_den;
	config.cpuid_0x15_ebx = packets->ctc_num;
	config.mtc_freq = packets->mtc_period;
	config.nom_freq = packets->cbr;
	decoder = pt_insn_alloc_decoder(&config);
	pt_image_set_callback(pt_insn_get_image(decoder), read_code, (void *)program);
	return decoder;
}

static void check_trace(struct witness *witness, const struct program *program, size_t end)
{
	size_t at = next_traced(witness, witness->first, end);
	struct pt_insn_decoder *decoder;
	int status;

	if (spt_enc_position(&witness->encoder) == witness->trace) {
		expect(at == end, "the trace is empty");
		return;
	}
	decoder = new_decoder(witness, program);
	for (status = pt_insn_sync_forward(decoder); status >= 0 && !unit_failed();) {
		struct pt_insn insn = {};
		struct pt_event event;

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			continue;
		}
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		if (insn.iclass == ptic_error)
			continue;
		if (expect(at < end && insn.ip == witness->reference->insns[at].ip,
			   "instruction %zu of the trace is %#lx", at, insn.ip))
			at = next_traced(witness, at + 1, end);
	}
	expect(status == -pte_eos && at == end, "'%s' at instruction %zu of %zu",
	       pt_errstr(pt_errcode(status)), at, end);
	pt_insn_free_decoder(decoder);
}

void witness_check(struct witness *witness, const struct program *program, size_t end)
{
	spt_flow_interrupt(&witness->flow, __builtin_ia32_rdtsc());
	check_counts(witness, end);
	if (witness->setup->branch_filter)
		check_branches(witness, end);
	if (witness->demand.packets)
		check_trace(witness, program, end);
}
