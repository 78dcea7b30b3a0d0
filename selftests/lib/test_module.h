/* SPDX-License-Identifier: GPL-2.0 */
/* The modules of selftests/modules, which lie in test-modules/ beside SOFTPT_KO. */
#ifndef SELFTESTS_TEST_MODULE_H
#define SELFTESTS_TEST_MODULE_H

#include "util.h"

#define NO_TEST_MODULES "no test-modules/ beside SOFTPT_KO; see selftests/modules/build.sh"

/* Returns false if there is no such file. */
bool test_module_load(const char *name);

/* Waits until it is unused. It need not be loaded. */
void test_module_unload(const char *name);

#endif
