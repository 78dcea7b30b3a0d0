/* SPDX-License-Identifier: GPL-2.0 */
/* A host for a code cache that runs: in any child that is forked after live_host_start(). */
#ifndef SOFTPT_LIVE_HOST_H
#define SOFTPT_LIVE_HOST_H

#include "jit/cache.h"
#include "reference.h"

struct live_host {
	struct spt_cache cache;
	const struct program *program;
	bool unstable;		/* say that the program's code can change */
	bool far;		/* put the cache out of reach of 32-bit displacements */
	void *mapping;
};

/* The caller sets @host->program, @host->unstable and @host->far, and zeroes the rest. */
void live_host_start(struct live_host *host, const struct spt_cache_config *config);
void live_host_stop(struct live_host *host);

#endif /* SOFTPT_LIVE_HOST_H */
