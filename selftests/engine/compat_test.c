// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate same_code_runs_in_both_modes)
/* 32-bit code: whole programs, and switches of mode inside one process. */
#include <sys/mman.h>

#include "lib/branches.h"
#include "lib/selftest.h"

#define USER32_CS	((void *)0x23)
#define USER_CS		((void *)0x33)

/* A page of code, then a stack. */
#define LOW_SIZE	KIB(64)

static char *low;

FIXTURE(compat) {
};

ENGINE_VARIANTS(compat);

FIXTURE_SETUP(compat) {
	/* A far call has three far branches, and in 32-bit code 28 instructions. */
	may_step("instruction", 3 * 3);
	may_step("compat", 2 * 28);
	low = mmap(NULL, LOW_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT,
		   -1, 0);
	ASSERT_NE(MAP_FAILED, low);
	memcpy(low, low_far_call, low_far_call_end - low_far_call);
	ASSERT_EQ(0, mprotect(low, PAGE_BYTES, PROT_READ | PROT_EXEC));
}

FIXTURE_TEARDOWN(compat) {
}

static long far_call(void *code_segment)
{
	return ((long (*)(void *, void *))low)(low + LOW_SIZE, code_segment);
}

static long far_calls_in_both_modes(void *unused)
{
	return far_call(USER32_CS) + far_call(USER_CS) + far_call(USER32_CS);
}

TEST_F(compat, far_jump_and_call_in_64_bit_mode) {
	EXPECT_TRUE(traces_as_stepped(OPTIONS(), far_call, USER_CS));
}

TEST_F(compat, same_code_runs_in_both_modes) {
	EXPECT_TRUE(traces_as_stepped(OPTIONS(), far_calls_in_both_modes, NULL));
}

TEST_F(compat, each_switch_has_a_mode_packet) {
	enum pt_exec_mode mode = ptem_64bit;
	size_t switches = 0;
	struct run run;

	trace_function(&run, OPTIONS(), far_calls_in_both_modes, NULL);
	for (size_t i = 0; i < run.flow.events.count; i++) {
		const struct pt_event *event = &run.flow.events.at[i].event;

		if (event->type == ptev_exec_mode && event->variant.exec_mode.mode != mode) {
			mode = event->variant.exec_mode.mode;
			switches++;
		}
	}
	EXPECT_EQ(10, run.result);
	EXPECT_EQ(4, switches);
}

TEST(whole_32_bit_program_under_both_engines) {
	char *const argv[] = { prog_path("fib_32"), "8", NULL };

	/* All of it: 32-bit code is always stepped. With Debian 13's libc that is 171,000. */
	may_step("compat", 250000);
	clearenv();
	EXPECT_TRUE(program_traces_as_stepped(argv));
}

TEST_HARNESS_MAIN
