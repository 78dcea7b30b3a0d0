// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "edges.h"

/* Calls along one edge that will return together.  Tail calls in a circle make several. */
struct open_edge {
	struct edge *edge;
	u64 calls, sum_of_starts;
	size_t first;		/* the index of the real call that these took over from */
};

struct track {
	DECLARE_VECTOR(struct open_edge, open);
	bool left;		/* the innermost call has ended, unless a tail call follows */
	u64 left_at;
};

/* The list is kept in order of last use, since an indirect call can have many callees. */
static struct edge *edge_of(struct edges *edges, struct block *site, struct function *callee)
{
	struct edge **list = site ? (struct edge **)&site->data : &edges->without_site;
	struct edge **link = list, *edge;

	while (*link && (*link)->callee != callee)
		link = &(*link)->same_site;
	edge = *link;
	if (edge) {
		*link = edge->same_site;
	} else {
		edge = zalloc(sizeof(*edge));
		*edge = (struct edge){ .site = site, .callee = callee };
		*vector_push(edges) = edge;
	}
	edge->same_site = *list;
	*list = edge;
	return edge;
}

static void close_left(struct track *track)
{
	size_t first;

	if (!track->left)
		return;
	first = track->open.at[track->open.len - 1].first;
	while (track->open.len > first) {
		const struct open_edge *open = &track->open.at[--track->open.len];

		open->edge->instructions += open->calls * track->left_at - open->sum_of_starts;
	}
	track->left = false;
}

static void enter(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct edges *edges = container_of(self, struct edges, observer);
	struct track *track = thread->data[self->slot] ?: zalloc(sizeof(*track));
	struct edge *edge = edge_of(edges, call->site, call->function);
	struct open_edge *open;
	size_t first;

	thread->data[self->slot] = track;
	if (!call->tail)
		close_left(track);
	first = track->left ? track->open.at[track->open.len - 1].first : track->open.len;
	track->left = false;
	if (edge->opened_at < first || edge->opened_at >= track->open.len ||
	    track->open.at[edge->opened_at].edge != edge) {
		edge->opened_at = track->open.len;
		*vector_push(&track->open) = (struct open_edge){ .edge = edge, .first = first };
	}
	open = &track->open.at[edge->opened_at];
	open->calls++;
	open->sum_of_starts += thread->instructions;
	/* A frame that comes back into view, as after a switch of stacks, is no new call. */
	edge->calls += call->site ? how != TRANSFER_NONE : call->entered;
}

static void leave(struct observer *self, struct thread *thread, struct call *call,
		  enum transfer how)
{
	struct track *track = thread->data[self->slot];

	close_left(track);
	track->left = true;
	track->left_at = thread->instructions;
}

static void release(struct observer *self, struct thread *thread)
{
	struct track *track = thread->data[self->slot];

	if (!track)
		return;
	close_left(track);
	free(track->open.at);
	free(track);
}

/* The list is complete after the replay.  This takes the blocks' @data. */
struct edges *edges_observe(struct recording *recording)
{
	struct edges *edges = zalloc(sizeof(*edges));

	edges->observer = (struct observer){
		.counts = true, .enter = enter, .leave = leave, .release = release
	};
	recording_observe(recording, &edges->observer);
	return edges;
}
