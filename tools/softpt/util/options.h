/* SPDX-License-Identifier: GPL-2.0 */
/* The command line. A mistake in it ends the command. */
#ifndef SOFTPT_OPTIONS_H
#define SOFTPT_OPTIONS_H

#include <getopt.h>

#include "types.h"

int next_option(int argc, char **argv, const char *letters, const struct option *options,
		const char *help);
u64 parse_number(const char *option, const char *text, u64 low, u64 high);
int parse_choice(const char *option, const char *text, const char *const *choices);

#endif
