// SPDX-License-Identifier: GPL-2.0
/* Where the module's test of write protection fails at loading, generated code is checked. */
#include <sys/klog.h>

#include "lib/jit.h"
#include "lib/unloading.h"
#include "lib/watch.h"

#define SYSLOG_READ_ALL	3

UNLOADING_FIXTURE(unprotected, module_unload_when_free());

TEST_F(unprotected, code_is_checked_and_the_log_says_so)
{
	static char log[KIB(4)];
	char options[sizeof(self->options) + 16];

	/* That leaves the migration entry alone, so the test fails as on a kernel that differs. */
	snprintf(options, sizeof(options), "%s protect=0", self->options);
	module_unload_when_free();
	ASSERT_EQ(0, module_load(options));
	MUST(klogctl(SYSLOG_READ_ALL, log, sizeof(log) - 1));
	EXPECT_NE(NULL, strstr(log, "softpt: cannot write-protect pages"));

	jit_map(JIT_SIZE, PROT_RWX);
	watch(0, "translate", "instructions");
	for (int version = 1; version <= 3; version++) {
		memcpy(JIT_AREA, jit_version(version), JIT_VERSION_BYTES);
		EXPECT_EQ(version, jit_call(JIT_AREA, 0));
	}
	EXPECT_EQ(0, statistic("protections"));
}

TEST_HARNESS_MAIN
