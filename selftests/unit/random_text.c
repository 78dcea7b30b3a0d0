// SPDX-License-Identifier: GPL-2.0
#include "../host/inspect.h"
#include "random_insn.h"
#include "random_text.h"
#include "unit.h"

static size_t read_text(struct host *host, u64 ip, u8 *bytes, size_t size,
			struct spt_origin *origin)
{
	const struct random_text *text = container_of(host, struct random_text, host);
	u64 offset = text->repeats ? ip % TEXT_SIZE : ip - TEXT;

	if (offset >= TEXT_SIZE)
		return 0;
	size = min(size, TEXT_SIZE - offset);
	memcpy(bytes, text->bytes + offset, size);
	origin->unstable |= TEXT + offset + size > UNSTABLE_TEXT;
	origin->segment = 1;
	return size;
}

static u64 peek_at_random(struct host *host, u64 address)
{
	return one_in(4) ? random_u64() >> random_below(64) : TEXT + random_below(TEXT_SIZE);
}

void random_text_profile(struct random_text *text)
{
	if (!spt_profile_start(&text->host.cache))
		return;
	for (u64 ip = TEXT; ip < TEXT + TEXT_SIZE; ip++)
		for (int taken = 0; taken < 2; taken++)
			if (!one_in(3))
				spt_profile_note(&text->host.cache, ip, taken,
						 1 + random_below(20));
}

/* Those that make the most code, marks or trace for their size. */
static void costly_insn(u8 *bytes)
{
	static const u8 costly[][SPT_INSN_MAX] = {
		"\x74\x02", "\x75\xe0", "\xe2\x02", "\x67\xe3\xf0", "\xeb\x02", "\xe8\x05", "\xc3",
		"\xc2\x08", "\x41\xff\xd3", "\x64\x67\xff\x15", "\xff\xe0", "\x0f\x31", "\x0f\x05",
		"\x4d\x01\xdb", "\x4c\x03\x1d", "\x2e\x2e\x2e\x2e\x49\xc7\x05", "\x90",
		"\xff\x15", "\xff\x25", "\x53", "\x5b", "\xe8\x01\0\0\0\xc3",
	};

	memcpy(bytes, random_of(costly), SPT_INSN_MAX);
}

/* In runs of the same few instructions, so that blocks reach each of their limits. */
static void fill_text(u8 *text)
{
	u8 few[3][SPT_INSN_MAX];
	unsigned int nr = 0;

	for (size_t at = 0; at < TEXT_SIZE;) {
		struct spt_insn insn;
		const u8 *bytes;
		size_t size;

		if (!nr || one_in(at < TEXT_SIZE / 2 ? 2 : 60)) {
			nr = 1 + random_below(ARRAY_SIZE(few));
			for (unsigned int i = 0; i < nr; i++)
				one_in(3) ? random_insn(few[i], SPT_MODE_64) : costly_insn(few[i]);
		}
		bytes = few[random_below(nr)];
		size = spt_insn_decode(&insn, bytes, SPT_INSN_MAX, SPT_MODE_64) ? 1 : insn.len;
		for (size_t i = 0; i < size && at < TEXT_SIZE; i++)
			text[at++] = bytes[i];
	}
}

void random_text_start(struct random_text *text, const struct spt_cache_config *config,
		       size_t bound)
{
	static const struct host_ops ops = { read_text, peek_at_random };

	text->repeats = false;
	fill_text(text->bytes);
	host_start(&text->host, &ops, config, bound, HOST_FAR);
	host_thread_start(&text->thread, &text->host);
}

void random_text_stop(struct random_text *text)
{
	host_thread_stop(&text->thread);
	host_stop(&text->host);
}
