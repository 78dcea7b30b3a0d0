/* SPDX-License-Identifier: GPL-2.0 */
/* Loading and unloading the module. SOFTPT_KO names its file. */
#ifndef SELFTESTS_MODULE_H
#define SELFTESTS_MODULE_H

#include <stdlib.h>

#define MODULE_FILE getenv("SOFTPT_KO")

/* Both return 0 or a negative errno. */
int module_load(const char *options);
int module_unload(void);

/* The options that would load it as it is now. Never freed. */
char *module_options(void);

#endif
