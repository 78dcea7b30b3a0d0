/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Code and files that a recording holds itself.  As with an ending, they are updates of an event
 * to perf, which passes over them.
 *
 * Generated code is mapped by MMAP2 records that name the recording as their file, with the
 * offset of the bytes in it, so that perf decodes it too.
 */
#ifndef SOFTPT_SAVED_H
#define SOFTPT_SAVED_H

#include <string.h>

#include "format.h"

#define SAVED_RECORD_TYPE	78			/* PERF_RECORD_EVENT_UPDATE */
#define SAVED_UPDATE		0x7661532074706f73ULL	/* "sopt Sav" */
#define SAVED_MAX_DATA		(60 * KIB)
/* The traced program chooses its files, and a sparse one costs it nothing. */
#define SAVED_MAX_FILE		(4096 * MIB)

/* How the build IDs start that we make up. */
#define GENERATED_ID		"softptGC"	/* for generated code; the rest is random */
#define INVENTED_ID		"softptID"	/* in format 2, for a saved file that has none */
/*
 * For a file that has none; the rest is its size, its CRC-32 and its Adler-32.  perf takes no
 * symbols from a file that lacks a mapping's build ID.  So where perf can find the file, the ID
 * stands in the place of the device and the inode, without PERF_RECORD_MISC_MMAP_BUILD_ID.
 */
#define CONTENT_ID		"softptCH"

/* The path in a mapping of code that the driver was not to show. */
#define WITHHELD_PATH		"//softpt-withheld"

#define PERF_MAP		"/tmp/perf-%d.map"
#define JITDUMP_PATTERN		"*/jit-[0-9]*.dump"

/* Folders of saved files.  Each has a "kcore" and a "kallsyms", as perf's kcore_dir does. */
#define SAVED_KERNEL		"//kernel"		/* from before the trace began */
#define SAVED_LATE_MODULES	"//kernel/late"		/* from after it ended */

enum saved_kind {
	SAVED_CODE,	/* @position is where the data was written in the recording */
	SAVED_FILE,	/* the data is a file's name, and @position its size */
	SAVED_SYMBOLS,	/* likewise, for the separate debug file of the file of that name */
	SAVED_PART,	/* the data of the last of those two, from @position on */
};

struct saved_record {
	struct perf_event_header header;
	u64 update;
	u64 event_id;	/* any of the recording's */
	u32 kind;
	u32 size;	/* of @data, without its padding */
	u64 position;
	struct build_id id;
	u8 data[];
};

bool content_id(const char *path, struct build_id *id);

static inline bool build_id_starts(const struct build_id *id, const char *prefix)
{
	return id->size == BUILD_ID_MAX && !memcmp(id->bytes, prefix, strlen(prefix));
}

static inline bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size == b->size && !memcmp(a->bytes, b->bytes, min_u64(a->size, BUILD_ID_MAX));
}

#endif
