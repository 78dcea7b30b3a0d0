// SPDX-License-Identifier: GPL-2.0
/* Prints code before and after translation, with the marks that give native state back. */
#include <Zydis/Zydis.h>
#include <ctype.h>
#include <err.h>

#include "jit/marks.h"
#include "jit/profile.h"
#include "random_text.h"

static const char usage[] =
	"usage: dump_block MODE [hot|writable] HEX...\n"
	"MODE is trace, cyc, counts or tally. HEX is the code, as in '48 ff c0 c3'.\n";

static const struct {
	const char *name;
	struct spt_demand demand;
} modes[] = {
	{ "trace", { .packets = true, .retcomp = true, .time = true } },
	{ "cyc", { .packets = true, .retcomp = true, .time = true, .fine_time = true } },
	{ "counts", { .counts = BIT(SPT_NR_COUNTS) - 1 } },
	{ "tally", { .counts = BIT(SPT_COUNT_INSTRUCTIONS) } },
};

static struct random_text text;

static void __attribute__((__noreturn__)) exit_with_usage(void)
{
	fputs(usage, stderr);
	exit(2);
}

static void read_code(char **words, u8 *code, const u8 *end)
{
	for (; *words; words++) {
		for (const char *at = *words; *at; at++) {
			if (isspace(*at))
				continue;
			if (!isxdigit(at[0]) || !isxdigit(at[1]))
				errx(2, "'%s' is not pairs of hexadecimal digits", *words);
			if (code == end)
				errx(2, "too much code; a block has at most %d instructions",
				     SPT_MAX_INSNS);
			*code++ = strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16);
			at++;
		}
	}
}

/* Returns the instruction's length. */
static unsigned int disassemble(char *line, size_t size, const u8 *bytes, u64 ip)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;
	ZydisFormatter formatter;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
				  ZYDIS_PADDING_DISABLED);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, SPT_INSN_MAX, &insn, operands))) {
		snprintf(line, size, "(unknown to Zydis)");
		return 1;
	}
	ZydisFormatterFormatInstruction(&formatter, &insn, operands, insn.operand_count_visible,
					line, size, ip, NULL);
	return insn.length;
}

static void print_original(const struct spt_cache *cache, const struct spt_block *block)
{
	char line[96];

	printf("Block at %llx:\n", block->ip);
	for (unsigned int i = 0; i < block->nr_insns; i++) {
		u64 ip = block->ip + spt_block_insns(cache, block)[i].offset;

		disassemble(line, sizeof(line), text.bytes + (ip - TEXT), ip);
		printf("%4u  %llx  %s\n", i, ip, line);
	}
}

static void print_mark(struct spt_mark mark)
{
	static const char *const progress[] = {
		[SPT_AT_INSN] = "before", [SPT_AT_COPIES] = "copies from",
		[SPT_AT_CHANGE_TRAP] = "changed from", [SPT_AT_SAMPLE_TRAP] = "sample at",
		[SPT_AT_EXIT] = "at edge", [SPT_PAST_EXIT] = "past edge",
		[SPT_IN_LOOKUP] = "in lookup", [SPT_PAST_LOOKUP] = "past lookup",
	};
	static const char *const names[] = { "ax", "cx", "dx", "bx", "sp", "bp", "si", "di" };

	fputs(progress[mark.progress], stdout);
	if (mark.progress < SPT_IN_LOOKUP)
		printf(" %u", mark.index);
	for (size_t reg = 0; reg < ARRAY_SIZE(names); reg++)
		if (spt_mark_borrowed(mark) & BIT(reg))
			printf(", r%s", names[reg]);
	if (mark.log_reg != SPT_LOG_REG_OURS)
		fputs(mark.log_reg == SPT_LOG_REG_NATIVE ? ", native r11" : ", spare r11", stdout);
}

static void print_fragment(const struct spt_cache *cache, const struct spt_tier *tier, u32 index)
{
	const struct spt_fragment *fragment = spt_fragment(tier, index);
	const struct spt_mark *mark = spt_mark(tier, fragment->marks);
	const struct spt_mark *end = spt_mark(tier, fragment[1].marks);
	const struct spt_block *block = spt_block(tier, fragment->block);
	u32 next = index + 1 < tier->fragments.nr ? fragment[1].code : tier->code_used;
	bool after_trap = false;
	unsigned int len;
	char line[96];

	if (fragment->code == block->code)
		print_original(cache, block);
	else
		printf("%s of %llx:\n", mark->progress == SPT_IN_LOOKUP ? "Lookup entry" : "Stub",
		       block->ip);
	for (u32 at = fragment->code; at < next; at += len) {
		bool marked = mark < end && mark->offset == at - fragment->code;
		bool trap;

		len = disassemble(line, sizeof(line), spt_area(cache, at), at);
		trap = !strcmp(line, "int3");
		/* More INT3s only keep room for a jump. */
		if (marked || !trap || !after_trap) {
			printf("%6x  %-*s", at, marked ? 40 : 0, line);
			if (marked)
				print_mark(*mark++);
			putchar('\n');
		}
		after_trap = trap;
		/* The rest is padding. */
		if (mark == end && (trap || !strncmp(line, "jmp", 3)))
			break;
	}
}

/* Leaves out the pools, and the lookup routine, which belongs to no block. */
static void print_tier(const struct spt_cache *cache, const struct spt_tier *tier)
{
	for (u32 i = 0; i < tier->fragments.nr; i++)
		if (spt_fragment(tier, i)->block && !(spt_fragment(tier, i)->block & SPT_POOL))
			print_fragment(cache, tier, i);
}

int main(int argc, char **argv)
{
	struct spt_cache_config config;
	const struct spt_block *block;
	bool writable = argc > 2 && !strcmp(argv[2], "writable");
	bool hot = argc > 2 && !strcmp(argv[2], "hot");
	int first = 2 + writable + hot;
	u64 ip = writable ? UNSTABLE_TEXT : TEXT;
	size_t mode = 0;

	if (argc <= first)
		exit_with_usage();
	while (strcmp(argv[1], modes[mode].name))
		if (++mode == ARRAY_SIZE(modes))
			exit_with_usage();

	spt_cache_config_init(&config, &modes[mode].demand, false);
	random_text_start(&text, &config, 2 << 20);
	memset(text.bytes, 0xcc, sizeof(text.bytes));
	read_code(argv + first, text.bytes + (ip - TEXT), text.bytes + TEXT_SIZE);
	/* A hot conditional branch is always taken if it goes backwards, and else never. */
	for (u64 at = ip; hot && at < ip + 1024 && spt_profile_start(&text.host.cache); at++)
		spt_profile_note(&text.host.cache, at, text.bytes[at - TEXT + 1] & 0x80,
				 SPT_HOT_WEIGHT);
	host_prepare(&text.thread, ip);
	block = spt_block_find_published(&text.host.cache, ip);
	if (!block || block->in_place)
		puts("The first instruction is not translated: it runs in place.");
	print_tier(&text.host.cache, &text.host.cache.tiers[SPT_HOT]);
	print_tier(&text.host.cache, &text.host.cache.tiers[SPT_COLD]);
	random_text_stop(&text);
	return 0;
}
