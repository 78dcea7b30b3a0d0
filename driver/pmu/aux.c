// SPDX-License-Identifier: GPL-2.0
/*
 * The encoder writes straight into the AUX pages. They are mapped twice in a row,
 * so it never sees the wrap, and the engines never run further than the room lasts.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../compat.h"
#include "../stats.h"
#include "aux.h"

/* With less room than this, the buffer counts as full. */
#define MIN_ROOM	512

/**
 * struct spt_buffer - an AUX area
 * @base: the pages, twice
 * @size: of the pages, once; a power of two
 * @snapshot: the newest trace overwrites the oldest
 * @full: the client has been told of a loss, which is still going on
 * @woken_at: the head when a thread last began to wait for room
 * @enc: the stream's state. It is the buffer's, because inherited events share it.
 */
struct spt_buffer {
	u8 *base;
	size_t size;
	bool snapshot;
	bool full;
	unsigned long woken_at;
	struct spt_encoder enc;
};

void *spt_buffer_create(void **pages, int nr_pages, bool snapshot)
{
	struct spt_buffer *buffer;
	struct page **twice;
	size_t i;

	/* perf maps only a power of two, and has charged it to the user. */
	buffer = kzalloc(sizeof(*buffer), GFP_KERNEL_ACCOUNT);
	twice = kvmalloc_array(nr_pages, 2 * sizeof(*twice), GFP_KERNEL_ACCOUNT);
	if (buffer && twice) {
		for (i = 0; i < 2UL * nr_pages; i++)
			twice[i] = virt_to_page(pages[i % nr_pages]);
		buffer->base = vmap(twice, i, VM_MAP, PAGE_KERNEL);
		buffer->size = (size_t)nr_pages << PAGE_SHIFT;
		buffer->snapshot = snapshot;
	}
	kvfree(twice);
	if (buffer && buffer->base)
		return buffer;
	kfree(buffer);
	return NULL;
}

void spt_buffer_destroy(void *data)
{
	struct spt_buffer *buffer = data;

	vunmap(buffer->base);
	kfree(buffer);
}

static size_t written(const struct spt_writer *w)
{
	return w->buffer->enc.stream.pos - w->start;
}

static void set_output(struct spt_writer *w, struct spt_buffer *buffer, unsigned long head)
{
	size_t space = buffer->snapshot ? buffer->size / 2 : w->handle.size;

	w->start = buffer->base + (head & (buffer->size - 1));
	spt_enc_set_output(&buffer->enc, w->start, space - min_t(size_t, space, SPT_ENC_SLACK));
}

static struct spt_buffer *begin(struct spt_writer *w)
{
	struct spt_buffer *buffer;

	/* A wild aux_tail. Each try raises an interrupt, which would lead to the next try. */
	if (time_is_after_jiffies(w->retry_at))
		return NULL;

	w->handle.rb = NULL;
	buffer = perf_aux_output_begin(&w->handle, w->event);
	if (!buffer && w->handle.rb) {
		spt_aux_stay_enabled(w->event);
		w->retry_at = jiffies + 1;
	}
	return buffer;
}

static void end(struct spt_writer *w)
{
	struct spt_buffer *buffer = w->buffer;
	size_t size = written(w);

	spt_stat_add(SPT_STAT_BYTES, size);
	if (buffer->snapshot) {
		/* As from hardware: the head is an offset, and all of the buffer is new. */
		w->handle.head = (buffer->enc.stream.pos - buffer->base) & (buffer->size - 1);
		size = buffer->size;
	}
	WRITE_ONCE(w->buffer, NULL);
	/* The data before aux_head, which x86 needs no fence for. */
	barrier();
	perf_aux_output_end(&w->handle, size);
	spt_aux_stay_enabled(w->event);
}

static void open_buffer(struct spt_writer *w)
{
	struct spt_buffer *buffer = begin(w);
	struct spt_enc_config config;
	bool cut_off;

	if (!buffer)
		return;

	/* A snapshot is of no use without a PSB in it. */
	memcpy(&config, w->config, sizeof(config));
	if (buffer->snapshot)
		config.psb_bytes = min_t(size_t, config.psb_bytes, buffer->size / 4);

	cut_off = buffer->enc.on;
	if (cut_off || memcmp(&config, &buffer->enc.config, sizeof(config))) {
		spt_enc_init(&buffer->enc, &config, w->ranges);
		buffer->enc.gap = cut_off;
	}
	if (cut_off)
		perf_aux_output_flag(&w->handle, PERF_AUX_FLAG_TRUNCATED);
	buffer->enc.ranges = w->ranges;
	set_output(w, buffer, w->handle.head);
	WRITE_ONCE(w->buffer, buffer);
}

/* Publish, and learn how far the client has read. The flow goes on. */
static void refresh(struct spt_writer *w)
{
	struct spt_buffer *buffer = w->buffer;

	end(w);
	if (!begin(w))
		return;
	if (perf_get_aux(&w->handle) != buffer) {
		perf_aux_output_end(&w->handle, 0);
		return;
	}
	set_output(w, buffer, w->handle.head);
	WRITE_ONCE(w->buffer, buffer);
}

void spt_writer_start(struct spt_writer *w, struct perf_event *event,
		      const struct spt_enc_config *config, const struct spt_ranges *ranges)
{
	w->event = event;
	w->config = config;
	w->ranges = ranges;
	w->retry_at = jiffies;
	open_buffer(w);
}

void spt_writer_stop(struct spt_writer *w)
{
	if (w->buffer) {
		spt_enc_switch(&w->buffer->enc);
		end(w);
	}
}

struct spt_encoder *spt_writer_encoder(struct spt_writer *w)
{
	return w->buffer ? &w->buffer->enc : NULL;
}

static bool has_room(const struct spt_buffer *buffer)
{
	/* After a loss, wait for enough room that the next one is not just ahead. */
	return spt_enc_room(&buffer->enc) >= (buffer->full ? buffer->size / 4 : MIN_ROOM);
}

static void report_full(struct spt_writer *w)
{
	w->buffer->full = true;
	spt_enc_gap(&w->buffer->enc);
	perf_aux_output_flag(&w->handle, PERF_AUX_FLAG_TRUNCATED);
	spt_stat_add(SPT_STAT_LOSSES, 1);
	refresh(w);
}

struct spt_encoder *spt_writer_reserve(struct spt_writer *w, bool may_wait)
{
	if (!w->buffer)
		open_buffer(w);
	else if (!has_room(w->buffer))
		refresh(w);
	if (!w->buffer)
		return may_wait && time_is_after_jiffies(w->retry_at) ? ERR_PTR(-EAGAIN) : NULL;

	if (has_room(w->buffer)) {
		w->buffer->full = false;
		return &w->buffer->enc;
	}
	if (may_wait) {
		/* The watermark may lie in the space that we keep free. */
		if (w->buffer->woken_at != w->handle.head)
			spt_aux_wake(&w->handle);
		w->buffer->woken_at = w->handle.head;
		return ERR_PTR(-EAGAIN);
	}
	if (!w->buffer->full)
		report_full(w);
	return NULL;
}

void spt_writer_commit(struct spt_writer *w)
{
	struct spt_buffer *buffer = w->buffer;
	size_t size = buffer ? written(w) : 0;

	if (!size)
		return;

	if (buffer->snapshot) {
		spt_stat_add(SPT_STAT_BYTES, size);
		set_output(w, buffer, buffer->enc.stream.pos - buffer->base);
	} else if (w->handle.head + size >= w->handle.wakeup || size >= buffer->size / 8) {
		/* Not more often, because each time costs a record in the data ring. */
		refresh(w);
	}
}

void spt_writer_gap(struct spt_writer *w)
{
	if (!w->buffer)
		return;
	spt_enc_gap(&w->buffer->enc);
	perf_aux_output_flag(&w->handle, PERF_AUX_FLAG_PARTIAL);
}

void spt_writer_snapshot(struct spt_writer *w, struct perf_output_handle *sample, size_t size)
{
	const struct spt_buffer *buffer = READ_ONCE(w->buffer);
	const u8 *from = NULL;

	if (buffer && buffer->snapshot && size <= buffer->size)
		from = buffer->base +
		       ((buffer->enc.stream.pos - buffer->base - size) & (buffer->size - 1));

	while (size) {
		size_t part = min(size, sample->size);

		if (from) {
			memcpy(sample->addr, from, part);
			from += part;
		} else {
			memset(sample->addr, 0, part);
		}
		sample->addr += part;
		sample->size -= part;
		size -= part;
		if (!sample->size && !spt_output_next_page(sample)) {
			pr_warn_once("AUX samples are cut short: this kernel's ring buffer is unknown\n");
			return;
		}
	}
}
