/* SPDX-License-Identifier: GPL-2.0 */
/* What --repeatable and --runtime-names change for the command. */
#ifndef SOFTPT_ENVIRONMENT_H
#define SOFTPT_ENVIRONMENT_H

#include <stdbool.h>

void environment_make_repeatable(bool quiet);
void environment_add_runtime_names(void);

#endif
