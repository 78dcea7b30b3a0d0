/* SPDX-License-Identifier: GPL-2.0 */
/* For the subcommands that run a stock program with one of our libraries preloaded. */
#ifndef SOFTPT_PRELOAD_H
#define SOFTPT_PRELOAD_H

void preload_library(const char *name);

#endif
