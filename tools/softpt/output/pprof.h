/* SPDX-License-Identifier: GPL-2.0 */
/* Profiles in files of pprof's format. */
#ifndef SOFTPT_PPROF_H
#define SOFTPT_PPROF_H

#include <stdio.h>

#include "analysis/profile.h"

/* @profile must be finished.  Returns false, with errno set, if @out cannot be written. */
bool pprof_write(FILE *out, struct profile *profile);

/* Whether @path starts as a pprof file does, rather than as a recording. */
bool pprof_probe(const char *path);

/*
 * Fills and finishes @profile, which is fresh from profile_init().  The file is not trusted.
 * Returns NULL, or else what is wrong with it, as the rest of a sentence about it.
 */
const char *pprof_read(struct profile *profile, const char *path);

#endif
