/* SPDX-License-Identifier: GPL-2.0 */
/* A fixture that sets generic=1, and runs each test under both engines. */
#ifndef SELFTESTS_GENERIC_H
#define SELFTESTS_GENERIC_H

#include "selftest.h"

FIXTURE(generic) {
	char *old_generic, *old_engine;
};

ENGINE_VARIANTS(generic);

/* These codes have no room for the engine, so the module parameter chooses it. */
FIXTURE_SETUP(generic)
{
	char type[16];

	if (!pmu_read("cpu", "type", type, sizeof(type)) ||
	    !pmu_read("cpu_core", "type", type, sizeof(type)))
		SKIP(return, "the CPU's own PMU serves the generic events");
	self->old_generic = param_get("generic");
	self->old_engine = param_get("engine");
	MUST(param_set("generic", "1"));
	MUST(param_set("engine", variant->engine));
}

FIXTURE_TEARDOWN(generic)
{
	if (!self->old_generic)
		return;
	MUST(param_set("generic", self->old_generic));
	MUST(param_set("engine", self->old_engine));
}

#endif
