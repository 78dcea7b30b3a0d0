// SPDX-License-Identifier: GPL-2.0
#include "advice.h"
#include "util/alloc.h"
#include "util/file.h"

#define MAX_CACHE_MB 1024

/* A process keeps the bound that was set when it got its cache, so it has to start again. */
char *cache_mb_fix(void)
{
	u64 now = read_long(CACHE_MB_PATH, 0);

	if (now >= MAX_CACHE_MB)
		return format("cache_mb is at its limit; trace less of the program");
	return format("raise cache_mb from %llu, and restart the program: echo %llu | sudo tee %s",
		      now, min_u64(max_u64(4 * now, 64), MAX_CACHE_MB), CACHE_MB_PATH);
}
