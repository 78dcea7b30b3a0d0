// SPDX-License-Identifier: GPL-2.0
/* What Intel's CPUs write by mistake, or only since lately, must decode to what they ran. */
#include <stdio.h>

#include "decode/decoder.h"
#include "image/binary.h"
#include "image/ranges.h"
#include "libipt_flow.h"
#include "unit.h"

#define USER	0x401000
#define KERNEL	0xffffffff81000000
#define TRACED	0x40		/* bytes of the code, if there is a filter */

static const u8 code[0x80] = {
	[0x00] = 0x90, 0x90,			/* nop; nop */
	[0x02] = 0x74, 0x02,			/* je 6 */
	[0x04] = 0x90, 0xc3,			/* nop; ret */
	[0x06] = 0xff, 0xe0,			/* jmp *%rax */
	[0x08] = 0x90, 0xeb, 0x45,		/* nop; jmp 50 */
	[0x10] = 0x90, 0x0f, 0x01, 0xc2,	/* nop; vmlaunch */
	[0x20] = 0x0f, 0x01, 0xca,		/* clac */
	[0x23] = 0xf3, 0x0f, 0x01, 0xca,	/* eretu */
	[0x50] = 0x90, 0x0f, 0x05,		/* nop; syscall */
};

struct example {
	const char *name;
	const char *packets;	/* addresses are offsets in the code, in hexadecimal */
	const char *ran;
	bool judged;		/* libipt 2.0 knows of it */
	bool filtered, in_kernel;
};

#define START	"psb mode fup:0 psbend "

static const struct example examples[] = {
	{ "BDM70", "psb mode fup:20 psbend pge:0 tnt:1 tip:50 pgd", "0 1 2 6 50 51", true },
	{ "BDM70, later", "psb mode fup:50 psbend pgd psb mode fup:8 psbend cbr pge:50 pgd",
	  "50 51 50 51", true },
	{ "a TIP.PGE in the flow", START "tnt:1 pge:50 pgd", "0 1 2 error" },
	{ "BDM64", START "tnt:0 abort fup:6 tip:50 pgd", "0 1 2 50 51", true },
	{ "an abort", START "tnt:0 abort fup:5 tip:50 pgd", "0 1 2 4 50 51", true },
	{ "an interrupt out of reach", START "tnt:0 fup:6 tip:50 pgd", "0 1 2 error" },
	{ "APL11", START "ovf pgd:8 mode pge:50 pgd", "overflow 50 51", true },
	{ "APL12", START "ovf fup:8 mode pge:50 pgd", "overflow 50 51", true },
	{ "APL12, with a PSB", START "ovf fup:8 psb psbend mode pge:50 pgd", "overflow 50 51",
	  true },
	{ "SKD007", START "raw:0f ovf fup:50 pgd", "overflow 50 51" },
	{ "SKD010", START "ovf tip:50 pgd", "overflow 50 51", true },
	{ "SKD010, with a TNT", START "ovf tnt:1 tip:50 pgd", "overflow 50 51" },
	{ "a TIP while off", "psb mode psbend tip:50 pgd", "error" },
	{ "SKD022", "psb mode fup:10 psbend fup:11 pgd", "10 11", true, .in_kernel = true },
	{ "a VMLAUNCH that faults", "psb mode fup:10 psbend fup:11 pgd", "10" },
	{ "SKL014", "psb mode fup:8 psbend pgd", "8 9", true, .filtered = true },
	{ "a jump with no filter", "psb mode fup:8 psbend pgd", "8 9 50 51", true },
	{ "SKZ84", START "raw:0273a1b2c3d4e5f6 tnt:1 tip:50 pgd", "0 1 2 6 50 51" },
	{ "ERETU", "psb mode fup:20 psbend tip:50 pgd", "20 23 50 51" },
	{ "a page fault's EVD and CFE", START "raw:0253000102030405060708 raw:0213010e fup:1 pgd",
	  "0" },
	{ "a CFE with a FUP", "psb mode fup:20 psbend raw:02138200 fup:23 pgd", "20 23" },
	{ "a change of the interrupt flag", START "mode fup:1 tnt:1 mode tip:50 fup:51 pgd",
	  "0 1 2 6 50" },
	{ "TRIG", START "raw:d90001 tnt:1 raw:d9c0010200 fup:6 tip:50 pgd", "0 1 2 6 50 51" },
	{ "PEBS", START "raw:026301040102030405060708 raw:0263840c06060606 raw:02b3 fup:1 tnt:1",
	  "0 1 2" },
};

static const struct example *example;
static struct binary binary = { .name = "/program" };
static u8 trace[256];
static size_t trace_size;
static u64 base;

static struct pt_packet packet_for(const char *name, u64 value, bool has_value)
{
	static const struct {
		const char *name;
		struct pt_packet packet;
	} known[] = {
		{ "psb", { ppt_psb } }, { "psbend", { ppt_psbend } }, { "ovf", { ppt_ovf } },
		{ "fup", { ppt_fup } }, { "tip", { ppt_tip } }, { "tnt", { ppt_tnt_8 } },
		{ "pge", { ppt_tip_pge } }, { "pgd", { ppt_tip_pgd } },
		{ "cbr", { ppt_cbr, .payload.cbr = { 24 } } },
		{ "mode", { ppt_mode, .payload.mode = { pt_mol_exec, .bits.exec.csl = 1 } } },
		{ "abort", { ppt_mode, .payload.mode = { pt_mol_tsx, .bits.tsx.abrt = 1 } } },
	};
	struct pt_packet packet = { ppt_invalid };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(name, known[i].name))
			packet = known[i].packet;
	if (packet.type == ppt_tnt_8)
		packet.payload.tnt = (struct pt_packet_tnt){ 1, value };
	else if (has_value)
		packet.payload.ip = (struct pt_packet_ip){ pt_ipc_full, base + value };
	return packet;
}

static void assemble(void)
{
	char *text = strdup(example->packets), *rest = text;
	struct pt_encoder *encoder;
	struct pt_config config;

	pt_config_init(&config);
	config.begin = trace;
	config.end = trace + sizeof(trace) - DECODER_SLACK;
	encoder = pt_alloc_encoder(&config);
	trace_size = 0;
	for (char *value; (value = strsep(&rest, " "));) {
		const char *name = strsep(&value, ":");
		struct pt_packet packet;

		if (!strcmp(name, "raw")) {
			for (; sscanf(value, "%2hhx", &trace[trace_size]) == 1; value += 2)
				trace_size++;
			continue;
		}
		packet = packet_for(name, strtoull(value ?: "", NULL, 16), value);
		pt_enc_sync_set(encoder, trace_size);
		trace_size += pt_enc_next(encoder, &packet);
	}
	pt_free_encoder(encoder);
	free(text);
}

static struct blocks blocks;
static struct ranges filters;

static struct block *read_block(struct graph *graph, u64 address, u8 bits, bool *entry)
{
	union draft draft = { .block = { &binary, .offset = address - base, .bits = bits } };
	struct block *block = &draft.block;

	for (u64 at = block->offset; at < sizeof(code) && !block->end &&
	     block->instructions < BLOCK_MAX_INSTRUCTIONS; at = block->offset + block->size)
		if (!block_append(block, code + at, sizeof(code) - at))
			break;
	if (!block->instructions)
		return NULL;
	/* Blocks that differ only in this must not be shared. */
	block->function = example->filtered ? (void *)&binary : NULL;
	block->leaves_filters = example->filtered && ranges_are_left_by(&filters, block, address);
	return block_keep(graph->blocks, block);
}

static void print_run(FILE *out, const struct run *run)
{
	const struct block *block = run->last->block;
	u64 offset = run->last->address - base;

	for (int i = 0; i < block->instructions; offset += block->lengths[i++])
		fprintf(out, " %llx", offset);
}

/* The trace comes @piece bytes at a time. */
static void decode(FILE *out, size_t piece)
{
	struct run queue[16];
	struct runs runs = { queue, queue + ARRAY_SIZE(queue), .detail = RUNS_SINGLE };
	struct decoder decoder;
	struct graph graph;
	enum event event;

	graph_init(&graph, &blocks, read_block);
	decoder_start(&decoder, &(struct trace_rates){ .skd007 = true });
	decoder.pos = trace;
	decoder.end = trace;
	do {
		decoder.end += min_u64(piece, trace + trace_size - decoder.end);
		do {
			event = decoder_next(&decoder, decoder.on ? &graph : NULL, &runs);
			for (const struct run *run = queue; run < runs.next; run++)
				print_run(out, run);
			runs.next = queue;
			if (event >= EVENT_OVERFLOW)
				fputs(event == EVENT_OVERFLOW ? " overflow" : " error", out);
		} while (event != EVENT_NEED_INPUT);
	} while (decoder.end < trace + trace_size);
	graph_release(&graph);
}

static int read_for_libipt(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t ip,
			   void *unused)
{
	if (ip - base >= sizeof(code))
		return -pte_nomap;
	size = min_u64(size, sizeof(code) - (ip - base));
	memcpy(bytes, code + (ip - base), size);
	return size;
}

static void take_instruction(const struct pt_insn *insn, void *out)
{
	fprintf(out, " %llx", insn->ip - base);
}

static void take_event(const struct pt_event *event, void *out)
{
	if (event->type == ptev_overflow)
		fputs(" overflow", out);
}

static void decode_with_libipt(FILE *out, size_t unused)
{
	const struct libipt_client client = { read_for_libipt, take_instruction, take_event };
	struct pt_config config;

	pt_config_init(&config);
	config.begin = trace;
	config.end = trace + trace_size;
	config.errata = (struct pt_errata){
		.bdm70 = 1, .bdm64 = 1, .skd010 = 1, .skd022 = 1, .skl014 = 1, .apl11 = 1,
		.apl12 = !strncmp(example->name, "APL12", 5),
	};
	config.addr_filter.config.ctl.addr0_cfg = example->filtered;
	config.addr_filter.addr0_a = base;
	config.addr_filter.addr0_b = base + TRACED - 1;
	if (libipt_decode(&config, &client, out) != -pte_eos)
		fputs(" error", out);
}

static void check_all(void (*decoder)(FILE *out, size_t piece), size_t piece)
{
	for (example = examples; example < examples + ARRAY_SIZE(examples); example++) {
		char ran[256] = "";
		FILE *out;

		if (decoder == decode_with_libipt && !example->judged)
			continue;
		base = example->in_kernel ? KERNEL : USER;
		assemble();
		out = fmemopen(ran, sizeof(ran), "w");
		decoder(out, piece);
		fclose(out);
		expect(!strcmp(ran + 1, example->ran), "%s: '%s', not '%s'", example->name, ran + 1,
		       example->ran);
	}
}

static void each_decodes_to_what_ran(void)
{
	check_all(decode, sizeof(trace));
}

static void each_decodes_to_what_ran_a_byte_at_a_time(void)
{
	check_all(decode, 1);
}

static void libipt_agrees(void)
{
	check_all(decode_with_libipt, 0);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(each_decodes_to_what_ran),
		UNIT_TEST(each_decodes_to_what_ran_a_byte_at_a_time),
		UNIT_TEST(libipt_agrees),
	};

	ranges_parse(&filters,
		     "filter 0x50/0x10@/other,stop 0x50/0x1@/program, filter 0x0/0x40@/program");
	return unit_run(tests, ARRAY_SIZE(tests));
}
