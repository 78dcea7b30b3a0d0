/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sink that decodes while the program runs.  The recorder's thread queues copies of what it
 * delivers, and another thread feeds them to a live recording.  If that falls behind, the recorder
 * waits, and then so does the program.
 */
#ifndef SOFTPT_LIVE_SINK_H
#define SOFTPT_LIVE_SINK_H

#include <pthread.h>

#include "record/file_sink.h"
#include "replay/live.h"

struct deliveries {
	struct delivery *at;
	size_t len, room;
	u64 bytes;
};

struct live_sink {
	struct sink sink;
	struct live live;		/* the decoding thread's, until live_sink_finish() */
	struct file_sink *copy;		/* if not NULL, it gets everything too */

	/* The recorder's thread's. */
	struct deliveries round;
	void *sent_files;		/* a search tree of names and build IDs */
	u64 copied_bytes;		/* of those files */
	int code_fd;			/* has the generated code; -1 until there is any */
	u64 code_size;
	struct build_id code_id;
	bool new_code;

	pthread_t decoder;
	pthread_mutex_t lock;		/* for @queue */
	pthread_cond_t changed;
	struct deliveries queue;	/* whole rounds */
};

void live_sink_init(struct live_sink *sink, struct file_sink *copy);
void live_sink_finish(struct live_sink *sink);

#endif
