// SPDX-License-Identifier: GPL-2.0
/* Prints a block before and after translation, with the marks that give native state back. */
#include <Zydis/Zydis.h>
#include <ctype.h>
#include <err.h>

#include "fake_host.h"
#include "jit/block.h"

static const char usage[] =
	"usage: dump_block MODE [writable] HEX...\n"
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

static struct fake_host host;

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
static unsigned int disassemble(char *text, size_t size, const u8 *bytes, u64 ip)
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
		snprintf(text, size, "(unknown to Zydis)");
		return 1;
	}
	ZydisFormatterFormatInstruction(&formatter, &insn, operands, insn.operand_count_visible,
					text, size, ip, NULL);
	return insn.length;
}

static void print_original(const struct spt_path *path)
{
	char text[96];

	puts("Original:");
	for (unsigned int i = 0; i < path->nr; i++) {
		disassemble(text, sizeof(text), path->insns[i].bytes, path->insns[i].ip);
		printf("%4u  %llx  %s\n", i, path->insns[i].ip, text);
	}
}

static void print_mark(struct spt_mark mark)
{
	static const char *const progress[] = {
		[SPT_AT_INSN] = "before", [SPT_AT_EXIT] = "at exit",
		[SPT_PAST_EXIT] = "past exit", [SPT_IN_LOOKUP] = "in lookup",
	};
	static const char *const names[] = { "ax", "cx", "dx", "bx", "sp", "bp", "si", "di" };

	fputs(progress[mark.progress], stdout);
	if (mark.progress != SPT_IN_LOOKUP)
		printf(" %u", mark.index);
	for (size_t reg = 0; reg < ARRAY_SIZE(names); reg++)
		if (mark.borrowed & BIT(reg))
			printf(", r%s", names[reg]);
	if (mark.native_log_reg)
		fputs(", native r11", stdout);
}

static void print_copy(const struct spt_cache *cache, const struct spt_block *block)
{
	const struct spt_mark *mark = spt_marks(cache, block), *end = mark + block->nr_marks;
	bool after_trap = false;
	unsigned int len;
	char text[96];

	puts("Copy, with each mark and the registers that it has in slots:");
	for (u32 at = block->code; at < cache->code_used; at += len) {
		bool marked = mark < end && mark->offset == at - block->code;
		bool trap = *spt_code(cache, at) == 0xcc;

		len = disassemble(text, sizeof(text), spt_code(cache, at),
				  spt_code_address(cache, at));
		/* More INT3s only keep room for a jump. */
		if (marked || !trap || !after_trap) {
			printf("%llx  %-*s", spt_code_address(cache, at), marked ? 40 : 0, text);
			if (marked)
				print_mark(*mark++);
			putchar('\n');
		}
		after_trap = trap;
	}
}

int main(int argc, char **argv)
{
	struct spt_cache_config config;
	const struct spt_block *block;
	bool writable = argc > 2 && !strcmp(argv[2], "writable");
	u64 ip = writable ? FAKE_UNSTABLE : FAKE_TEXT;
	size_t mode = 0;

	if (argc < 3 + writable)
		exit_with_usage();
	while (strcmp(argv[1], modes[mode].name))
		if (++mode == ARRAY_SIZE(modes))
			exit_with_usage();

	spt_cache_config_init(&config, &modes[mode].demand, false);
	fake_host_start(&host, &config, 1 << 20);
	memset(host.text, 0xcc, sizeof(host.text));
	read_code(argv + 2 + writable, host.text + (ip - FAKE_TEXT), host.text + FAKE_TEXT_SIZE);
	spt_cache_translate(&host.cache, ip);
	block = spt_block_find(&host.cache, ip);
	if (!block || block->in_place) {
		puts("The first instruction is not translated: it runs in place.");
	} else {
		print_original(&host.cache.scratch->path);
		print_copy(&host.cache, block);
	}
	fake_host_stop(&host);
	return 0;
}
