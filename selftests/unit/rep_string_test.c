// SPDX-License-Identifier: GPL-2.0
/* Runs each REP string in place and as the cache has it ready-made, on this CPU. */
#include <err.h>
#include <sys/mman.h>

#include "../host/host.h"
#include "tracee.h"
#include "unit.h"

#define DATA_SIZE	256
#define ZERO_FLAG	0x40
#define DIRECTION_FLAG	0x400

struct outcome {
	struct spt_regs regs;
	bool faulted;
	u8 data[DATA_SIZE];
};

static struct host host;
static struct tracee tracee;
/* Shared with the tracee, and within reach of 32-bit addresses. */
static struct {
	u8 code[SPT_INSN_MAX];
	u8 data[DATA_SIZE];
} *shared;

static size_t read_nothing(struct host *unused, u64 ip, u8 *bytes, size_t size,
			   struct spt_origin *origin)
{
	return 0;
}

/* The IP of the result is 1 if the instruction has completed, and 0 if not. */
static struct outcome run(u64 ip, unsigned int len, const struct outcome *before)
{
	struct outcome after = {};

	memcpy(shared->data, before->data, DATA_SIZE);
	tracee.regs = before->regs;
	tracee.regs.ip = ip;
	while (!after.faulted && tracee.regs.ip == ip)
		after.faulted = !tracee_step(&tracee);
	expect(after.faulted || tracee.regs.ip == ip + len, "it does not have %u bytes", len);
	after.regs = tracee.regs;
	after.regs.ip = tracee.regs.ip != ip;
	memcpy(after.data, shared->data, DATA_SIZE);
	return after;
}

/* Nearly all bytes are the same, so that a comparison or a scan goes on for a while. */
static struct outcome any_start(const struct spt_insn *insn)
{
	struct outcome start = { .regs.gs_base = 8 };
	u64 *gpr = start.regs.gpr, junk = insn->addr_bytes == 4 ? random_u64() << 32 : 0;

	for (size_t i = 0; i < DATA_SIZE; i++)
		start.data[i] = one_in(insn->opcode < 0xa6 ? 1 : 16) ? random_u64() : 0;
	gpr[SPT_RAX] = one_in(2) ? random_u64() : 0;
	gpr[SPT_RCX] = junk + 2 + random_below(4);
	gpr[SPT_RSI] = junk + (u64)shared->data + 64;
	gpr[SPT_RDI] = junk + (u64)shared->data + 192;
	if (insn->seg == SPT_FS && !junk)
		gpr[SPT_RSI] -= tracee.raw.fs_base;
	start.regs.flags = random_u64() & (ZERO_FLAG | DIRECTION_FLAG);
	return start;
}

static void check_string(size_t size)
{
	struct spt_insn insn;
	unsigned int len;
	u64 address;

	spt_insn_decode(&insn, shared->code, size, SPT_MODE_64);
	address = spt_cache_rep_string(&host.cache, &insn, &len);
	if (!expect(address || insn.seg != SPT_NO_REG || insn.addr_bytes == 4,
		    "%s is not ready-made", hex(shared->code, size)) || !address)
		return;
	expect(((const u8 *)address)[len] == 0xcc, "no INT3 follows %s", hex(shared->code, size));
	for (unsigned long left = unit_rounds(2); left; left--) {
		struct outcome start = any_start(&insn);
		struct outcome right = run((u64)shared->code, size, &start);
		struct outcome made = run(address, len, &start);

		expect(made.faulted == right.faulted &&
		       !memcmp(&made.regs, &right.regs, sizeof(made.regs)) &&
		       !memcmp(made.data, right.data, DATA_SIZE),
		       "%s has another effect", hex(shared->code, size));
	}
}

static void check_all_strings(void)
{
	static const char *const segments[] = { "", "\x2e", "\x64", "\x65" };
	static const char *const repeats[] = { "\xf3", "\xf2", "\xf2\xf3" };
	static const char *const sizes[] = { "", "\x66", "\x48", "\x66\x48", "\x45" };
	static const u8 opcodes[] = { 0xa4, 0xa5, 0xa6, 0xa7, 0xaa, 0xab, 0xac, 0xad, 0xae, 0xaf };

	tracee_call(&tracee, 0, 0);
	for (unsigned int i = 0; i < 2 * ARRAY_SIZE(segments) * ARRAY_SIZE(repeats); i++)
		for (unsigned int j = 0; j < ARRAY_SIZE(sizes) * ARRAY_SIZE(opcodes); j++)
			check_string(sprintf((char *)shared->code, "%s%s%s%s%c",
					     i % 2 ? "\x67" : "",
					     segments[i / 2 % ARRAY_SIZE(segments)],
					     repeats[i / 2 / ARRAY_SIZE(segments)],
					     sizes[j % ARRAY_SIZE(sizes)],
					     opcodes[j / ARRAY_SIZE(sizes)]));
	tracee_kill(&tracee);
}

static void each_ready_made_string_does_the_same_after_a_reset_and_a_move(void)
{
	static const struct host_ops ops = { read_nothing };
	struct spt_cache_config config;

	spt_cache_config_init(&config, &(struct spt_demand){ .counts = 1 }, false);
	host_start(&host, &ops, &config, 1 << 20, 0);
	spt_cache_reset(&host.cache, &config);
	host_relocate(&host, HOST_FAR, host.cache.size);
	check_all_strings();
	host_stop(&host);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(each_ready_made_string_does_the_same_after_a_reset_and_a_move),
	};

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE | PROT_EXEC,
		      MAP_SHARED | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	if (shared == MAP_FAILED)
		err(1, "cannot map the strings");
	tracee_share_cpu();
	return unit_run(tests, ARRAY_SIZE(tests));
}
