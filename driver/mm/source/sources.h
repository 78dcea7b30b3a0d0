/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The pages of a program that its caches have code from, and what keeps that code valid.
 * spt_mm.lock serializes all calls but those that say otherwise.
 */
#ifndef SOFTPT_MM_SOURCES_H
#define SOFTPT_MM_SOURCES_H

#include <linux/jiffies.h>
#include <linux/xarray.h>

#include "../../core/jit/cache.h"
#include "../account.h"
#include "changes.h"

/* A process needs a second one only if its threads or its events differ in what they record. */
#define SPT_MAX_CACHES	4

/*
 * What has kept a page from being read. The program can draw out each of the waits that these
 * need, so none is done under spt_mm.lock: the caller unlocks for spt_sources_overcome().
 */
enum spt_obstacle_kind {
	SPT_NO_OBSTACLE,
	SPT_NO_ROOM,		/* there is no memory for its record */
	SPT_PAGE_CHANGED,	/* spt_sources_refresh() has to come first */
	SPT_PAGE_DETACHED,	/* an earlier process has left code from its file */
	SPT_PAGE_IN_FLIGHT,	/* an invalidation of it may not have ended */
	SPT_PAGE_WRITABLE,	/* it is worth write-protecting */
	SPT_PAGE_ABSENT,	/* it is in the page cache, but not mapped */
};

struct spt_obstacle {
	enum spt_obstacle_kind kind;
	u64 address;
};

/**
 * struct spt_sources - where one process's translated code came from
 * @account: pays for the records
 * @changes: the notifier's reports
 * @caches: those that have such code; the others are NULL
 * @pages: by page number, a struct spt_page. The notifier looks them up under RCU.
 * @recent: some of those that the current translation has opened, by page number; or NULL
 * @unverified: those that are yet to be compared with what was translated
 * @segments: each struct spt_segment
 * @segment_ids: a bit for each &spt_origin.segment that is in use
 * @obstacle: the first that the current translation has met
 * @has_retry: some page is checked only until it may be write-protected
 * @next_retry: the jiffy at which the first of those may
 * @has_private_code: not all code that was ever read is a file's
 */
struct spt_sources {
	struct spt_account *account;
	struct spt_changes *changes;
	struct spt_cache *caches[SPT_MAX_CACHES];
	struct xarray pages;
	struct spt_page *recent[8];
	struct list_head unverified;
	struct list_head segments;
	DECLARE_BITMAP(segment_ids, SPT_MAX_SEGMENTS + 1);
	struct spt_obstacle obstacle;
	bool has_retry;
	unsigned long next_retry;
	bool has_private_code;
};

/* pages.c */
void spt_sources_init(struct spt_sources *sources, struct spt_account *account,
		      struct spt_changes *changes);
void spt_sources_clear(struct spt_sources *sources);
bool spt_sources_overlap(struct spt_sources *sources, struct spt_span span);

/* segments.c */
void spt_sources_detach(struct spt_sources *sources);

/* refresh.c */
struct spt_obstacle spt_sources_refresh(struct spt_sources *sources, bool may_wait);

/* read.c */
size_t spt_sources_read(struct spt_sources *sources, u64 tag, u64 ip, u8 *bytes, size_t size,
			struct spt_origin *origin);
int spt_sources_translate(struct spt_sources *sources, struct spt_cache *cache, u64 ip,
			  struct spt_position *position, struct spt_obstacle *obstacle);
bool spt_sources_overcome(struct spt_sources *sources, struct spt_obstacle obstacle, long timeout);

/* Would spt_sources_refresh() drop checked code, so that it is protected? Needs no lock. */
static inline bool spt_sources_retry_is_due(const struct spt_sources *sources)
{
	return READ_ONCE(sources->has_retry) &&
	       time_is_before_eq_jiffies(READ_ONCE(sources->next_retry));
}

#endif /* SOFTPT_MM_SOURCES_H */
