/* SPDX-License-Identifier: GPL-2.0 */
/* A fixture for tests that unload the module. It is loaded again however the test ends. */
#ifndef SELFTESTS_UNLOADING_H
#define SELFTESTS_UNLOADING_H

#include "module.h"
#include "proc.h"
#include "selftest.h"

/* self->options loads the module as it was. @clean_up runs first in the teardown. */
#define UNLOADING_FIXTURE(fixture, clean_up)						\
	FIXTURE(fixture) { char options[256]; };					\
	FIXTURE_SETUP(fixture)								\
	{										\
		if (!MODULE_FILE)							\
			SKIP((void)0, "set SOFTPT_KO to softpt.ko to test unloading");	\
		snprintf(self->options, sizeof(self->options), "%s", module_options());	\
	}										\
	FIXTURE_TEARDOWN_PARENT(fixture)						\
	{										\
		clean_up;								\
		module_load(self->options);						\
	}										\
	struct takes_a_semicolon

/* The last references are dropped asynchronously. Dies unless the module is gone in the end. */
static inline void module_unload_when_free(void)
{
	int error;

	WAIT_UNTIL((error = module_unload()) != -EWOULDBLOCK);
	REQUIRE(!error || error == -ENOENT);
}

#endif
