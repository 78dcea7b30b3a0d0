// SPDX-License-Identifier: GPL-2.0
#include "flow.h"
#include "stream.h"
#include "util/alloc.h"

/* Direct jumps use no trace, so one that closes a loop would keep the decoder busy for ever. */
#define MAX_IDLE_BLOCKS 1000000

/* The state of one call of stream_run(). */
struct turn {
	struct stream *stream;
	struct decoding *decoding;
	struct thread *thread;	/* NULL while tracing is off */
	u64 tsc;
};

static void bind_thread(struct turn *turn)
{
	struct stream *stream = turn->stream;

	turn->thread = thread_get(stream->running_pid, stream->running_tid);
	pt_blk_set_image(stream->decoder, space_image(&turn->thread->process->space));
}

static void enable(struct turn *turn)
{
	struct stream *stream = turn->stream;

	stream->enabled = true;
	stream->running_pid = stream->pid;
	stream->running_tid = stream->tid;
	bind_thread(turn);
	if (stream->in_hole)
		flow_end(turn->thread, END_GAP);
	stream->in_hole = false;
	if (turn->decoding->timed)
		flow_time(turn->thread, stream->ns);
	flow_resume(turn->thread);
}

static void land(struct turn *turn, u64 address)
{
	struct stream *stream = turn->stream;

	if (stream->branch && turn->thread)
		flow_block(turn->thread, stream->branch, stream->branch_at,
			   address != stream->branch_at + stream->branch->size);
	stream->branch = NULL;
}

static void run_block(struct turn *turn, const struct pt_block *run)
{
	int bits = run->mode == ptem_64bit ? 64 : run->mode == ptem_32bit ? 32 : 16;
	u64 at = run->ip;

	for (int left = run->ninsn; left > 0;) {
		struct block *block = space_block(&turn->thread->process->space, at, run->end_ip, bits);

		if (!block)
			return;
		land(turn, at);
		turn->stream->branch = block->end == BLOCK_CONDITIONAL ? block : NULL;
		turn->stream->branch_at = at;
		if (!turn->stream->branch)
			flow_block(turn->thread, block, at, false);
		left -= block->instructions;
		at += block->size + (block->end == BLOCK_CONDITIONAL ? 0 : block->displacement);
	}
}

static void disable(struct turn *turn)
{
	if (turn->thread)
		flow_settle(turn->thread);
	turn->thread = NULL;
	turn->stream->enabled = false;
}

static void lose_track(struct turn *turn)
{
	land(turn, 0);
	if (turn->thread)
		flow_end(turn->thread, END_GAP);
	disable(turn);
	turn->stream->in_hole = true;
}

static void set_time(struct turn *turn, u64 tsc)
{
	struct stream *stream = turn->stream;
	u64 ns;

	if (!tsc || tsc == turn->tsc || !turn->decoding->timed)
		return;
	turn->tsc = tsc;
	/* A TSC packet lacks the top byte. */
	tsc += (turn->decoding->reference_tsc - tsc + (1ULL << 55)) & (0xffULL << 56);
	ns = tsc_to_ns(&turn->decoding->conv, tsc);
	if (ns <= stream->ns)
		return;
	stream->ns = ns;
	if (turn->thread)
		flow_time(turn->thread, ns);
}

static void handle_event(struct turn *turn, const struct pt_event *event)
{
	struct thread *thread = turn->thread;

	switch (event->type) {
	case ptev_enabled:
		enable(turn);
		break;
	case ptev_disabled:
		if (thread)
			flow_leave(thread);
		disable(turn);
		break;
	case ptev_async_disabled:
		if (thread)
			flow_interrupt(thread, event->variant.async_disabled.at);
		disable(turn);
		break;
	case ptev_async_branch:
		if (thread)
			flow_interrupt(thread, event->variant.async_branch.from);
		break;
	case ptev_overflow:
		turn->decoding->overflows++;
		lose_track(turn);
		break;
	default:
		break;
	}
}

static void note_missing_code(struct turn *turn, u64 address)
{
	const struct mapping *mapping = space_mapping(&turn->thread->process->space, address);
	struct decoding *decoding = turn->decoding;

	if (!mapping || !mapping->binary->problem) {
		decoding->unmapped = decoding->unmapped ?: address ?: 1;
	} else if (!mapping->binary->missed) {
		mapping->binary->missed = true;
		*vector_push(&decoding->missed) = mapping->binary;
	}
}

/* Decoding goes on at the next PSB. */
static void fail(struct turn *turn, int error, u64 address)
{
	struct stream *stream = turn->stream;
	uint64_t offset = 0;

	if (error == -pte_nomap && turn->thread)
		note_missing_code(turn, address);
	else if (error != -pte_eos && !turn->decoding->errors++)
		turn->decoding->first_error = error;
	if (error != -pte_eos || turn->thread)
		lose_track(turn);
	pt_blk_get_offset(stream->decoder, &offset);
	stream->search_from = max_u64(stream->search_from, min_u64(offset, stream->window.end));
	stream->status = error;
}

static void next_stretch(struct turn *turn)
{
	struct stream *stream = turn->stream;
	struct pt_config config = turn->decoding->config;
	struct window *window = &stream->window;
	bool first = !stream->decoder;

	pt_blk_free_decoder(stream->decoder);
	stream->decoder = NULL;
	stream->finished = !window_next_stretch(window);
	if (stream->finished)
		return;
	stream->in_hole = !first || window->pieces.at[0].offset;
	config.begin = window->base;
	config.end = window->base + window->size;
	stream->decoder = must(pt_blk_alloc_decoder(&config));
	stream->search_from = 0;
	stream->status = -pte_nosync;
}

static void synchronize(struct turn *turn)
{
	struct stream *stream = turn->stream;
	uint64_t tsc;
	u64 psb = stream->search_from;

	if (!stream->decoder || !window_find_psb(&stream->window, &psb)) {
		next_stretch(turn);
		return;
	}
	stream->search_from = psb + 1;
	stream->status = pt_blk_sync_set(stream->decoder, psb);
	if (stream->status >= 0 && !pt_blk_time(stream->decoder, &tsc, NULL, NULL))
		set_time(turn, tsc);
}

static void next_event(struct turn *turn)
{
	struct stream *stream = turn->stream;

	stream->status = pt_blk_event(stream->decoder, &stream->event, sizeof(stream->event));
	if (stream->status < 0) {
		fail(turn, stream->status, 0);
		return;
	}
	stream->has_event = true;
	if (stream->event.type == ptev_disabled)
		land(turn, stream->event.variant.disabled.ip);
	else if (stream->event.type == ptev_async_disabled)
		land(turn, stream->event.variant.async_disabled.at);
	else if (stream->event.type == ptev_async_branch)
		land(turn, stream->event.variant.async_branch.from);
	if (stream->event.has_tsc)
		set_time(turn, stream->event.tsc);
}

static void next_block(struct turn *turn)
{
	struct stream *stream = turn->stream;
	struct pt_block block;
	uint64_t tsc;

	/* Decoding has started in the middle of a thread's run. */
	if (!turn->thread && !(stream->status & pts_ip_suppressed))
		enable(turn);
	stream->status = pt_blk_next(stream->decoder, &block, sizeof(block));
	if (block.ninsn && stream->branch) {
		land(turn, block.ip);
		set_time(turn, stream->branch_tsc);
	}
	if (block.ninsn && turn->thread)
		run_block(turn, &block);
	if (stream->status < 0)
		fail(turn, stream->status, block.ninsn ? block.end_ip : block.ip);
	else if (pt_blk_time(stream->decoder, &tsc, NULL, NULL))
		return;
	else if (stream->branch)
		stream->branch_tsc = tsc;
	else
		set_time(turn, tsc);
}

static void keep_window(struct turn *turn)
{
	struct stream *stream = turn->stream;
	uint64_t offset;

	pt_blk_get_offset(stream->decoder, &offset);
	if (offset == stream->offset) {
		if (++stream->idle_blocks % MAX_IDLE_BLOCKS == 0)
			fail(turn, stream->status & pts_eos ? -pte_eos : -pte_bad_query, 0);
		return;
	}
	stream->offset = offset;
	stream->idle_blocks = 0;
	/* It has read through a long run of padding into memory that is not filled yet. */
	if (offset > stream->window.end)
		fail(turn, -pte_bad_packet, 0);
	else
		window_move(&stream->window, offset);
}

/* Decodes until the trace's time is past @until_ns. */
void stream_run(struct stream *stream, struct decoding *decoding, u64 until_ns)
{
	struct turn turn = { .stream = stream, .decoding = decoding };

	if (stream->enabled)
		bind_thread(&turn);
	while (!stream->finished && stream->ns <= until_ns) {
		if (stream->has_event) {
			stream->has_event = false;
			handle_event(&turn, &stream->event);
			continue;
		}
		if (!stream->decoder || stream->status < 0)
			synchronize(&turn);
		else if (stream->status & pts_event_pending)
			next_event(&turn);
		else
			next_block(&turn);
		if (stream->decoder && stream->status >= 0 && !stream->has_event)
			keep_window(&turn);
	}
	if (turn.thread)
		flow_settle(turn.thread);
}
