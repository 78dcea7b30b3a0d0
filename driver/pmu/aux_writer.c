// SPDX-License-Identifier: GPL-2.0
/* The encoder writes straight into the AUX pages, and no engine runs further than they last. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "../compat/perf_buffer.h"
#include "../compat/version.h"
#include "../stats.h"
#include "aux_buffer.h"
#include "aux_writer.h"

/* With less room than this, the buffer counts as full. */
#define MIN_ROOM	512

static size_t bytes_written(const struct spt_writer *w)
{
	return spt_enc_position(&w->buffer->enc) - w->start;
}

static size_t head_offset(const struct spt_buffer *buffer)
{
	return spt_enc_position(&buffer->enc) - buffer->base;
}

static void set_output(struct spt_writer *w, struct spt_buffer *buffer, unsigned long head)
{
	size_t space = buffer->snapshot ? buffer->size / 2 : w->handle.size;

	w->start = buffer->base + (head & (buffer->size - 1));
	spt_enc_set_output(&buffer->enc, w->start, space - min_t(size_t, space, SPT_ENC_SLACK));
}

/*
 * A ring takes the events of one CPU or one task, and a CPU has one trace event at a time. But
 * the children of an inherited per-task event run anywhere. perf_mmap() refuses such an event a
 * ring, and PERF_EVENT_IOC_SET_OUTPUT forgets to. That ioctl can also lead to the AUX area of
 * another driver.
 */
static bool may_write(const struct perf_event *event)
{
	return !(event->attr.inherit && event->cpu == -1) &&
	       spt_buffer_find(READ_ONCE((event->parent ?: event)->rb));
}

static struct spt_buffer *begin_output(struct spt_writer *w)
{
	struct spt_buffer *buffer;

	/* A wild aux_tail. Each try raises an interrupt, which would lead to the next try. */
	if (time_is_after_jiffies(w->retry_at) || !may_write(w->event))
		return NULL;

	w->handle.rb = NULL;
	buffer = perf_aux_output_begin(&w->handle, w->event);
	if (!buffer && w->handle.rb) {
		spt_aux_stay_enabled(w->event);
		w->retry_at = jiffies + 1;
	}
	/* The event may have been given another ring since may_write(). */
	if (buffer && buffer != spt_buffer_find(w->handle.rb)) {
		perf_aux_output_end(&w->handle, 0);
		return NULL;
	}
	return buffer;
}

static void end_output(struct spt_writer *w)
{
	struct spt_buffer *buffer = w->buffer;
	size_t size = bytes_written(w);

	spt_stat_add(SPT_STAT_BYTES, size);
	if (buffer->snapshot) {
		/* As from hardware: the head is an offset, and all of the buffer is new. */
		w->handle.head = head_offset(buffer) & (buffer->size - 1);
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
	struct spt_buffer *buffer = begin_output(w);
	struct spt_enc_config config;

	if (!buffer)
		return;

	/* A snapshot is of no use without a PSB in it. */
	memcpy(&config, w->config, sizeof(config));
	if (buffer->snapshot)
		config.psb_bytes = min_t(size_t, config.psb_bytes, buffer->size / 4);

	if (spt_buffer_is_rewound(buffer, &w->handle)) {
		w->handle.head = 0;
		spt_enc_init(&buffer->enc, &config, w->ranges);
	}
	if (spt_enc_open(&buffer->enc, &config, w->ranges))
		perf_aux_output_flag(&w->handle, PERF_AUX_FLAG_TRUNCATED);
	set_output(w, buffer, w->handle.head);
	WRITE_ONCE(w->buffer, buffer);
}

/* Publish, and learn how far the reader has got. The flow goes on. */
static void restart_output(struct spt_writer *w)
{
	struct spt_buffer *buffer = w->buffer;

	end_output(w);
	if (!begin_output(w))
		return;
	if (perf_get_aux(&w->handle) != buffer) {
		perf_aux_output_end(&w->handle, 0);
		return;
	}
	set_output(w, buffer, w->handle.head);
	WRITE_ONCE(w->buffer, buffer);
}

/**
 * spt_writer_start() - begin to write an event's trace
 * @w: this CPU's, stopped
 * @event: on this CPU
 * @config: kept until spt_writer_stop()
 * @ranges: likewise
 *
 * Context: Interrupts off, not NMI.
 */
void spt_writer_start(struct spt_writer *w, struct perf_event *event,
		      const struct spt_enc_config *config, const struct spt_ranges *ranges)
{
	w->event = event;
	w->config = config;
	w->ranges = ranges;
	w->retry_at = jiffies;
	open_buffer(w);
}

/**
 * spt_writer_stop() - end the flow, and show the reader all that is written
 * @w: this CPU's
 *
 * Context: Interrupts off, not NMI, while no engine runs the thread.
 */
void spt_writer_stop(struct spt_writer *w)
{
	if (w->buffer) {
		spt_enc_switch(&w->buffer->enc);
		end_output(w);
	}
}

/**
 * spt_writer_encoder() - find the encoder, with or without room
 * @w: this CPU's
 *
 * Context: Interrupts off.
 * Return: the encoder, or NULL if there is no buffer.
 */
struct spt_encoder *spt_writer_encoder(struct spt_writer *w)
{
	return w->buffer ? &w->buffer->enc : NULL;
}

/**
 * spt_writer_size() - how much trace can the reader have yet to take?
 * @w: this CPU's
 *
 * Context: Interrupts off.
 * Return: the buffer's size; 0 if there is none, or if it is a snapshot.
 */
size_t spt_writer_size(const struct spt_writer *w)
{
	return w->buffer && !w->buffer->snapshot ? w->buffer->size : 0;
}

static bool has_room(const struct spt_buffer *buffer, size_t spare)
{
	/* After a loss, wait for enough room that the next one is not just ahead. */
	return spt_enc_room(&buffer->enc) >= spare + (buffer->full ? buffer->size / 4 : MIN_ROOM);
}

static void report_full(struct spt_writer *w)
{
	w->buffer->full = true;
	spt_enc_gap(&w->buffer->enc);
	perf_aux_output_flag(&w->handle, PERF_AUX_FLAG_TRUNCATED);
	spt_stat_add(SPT_STAT_LOSSES, 1);
	restart_output(w);
}

/**
 * spt_writer_reserve() - find the encoder, with room for the thread to make progress
 * @w: this CPU's, started
 * @may_wait: if the buffer is full; otherwise the reader is told of a loss
 * @spare: room that the thread will not use, and that must be there too
 *
 * Context: Interrupts off or a debug trap, while no engine runs the thread.
 * Return: the encoder, valid until the next call on @w; ERR_PTR(-EAGAIN) if the thread is to
 * wait; or NULL if there is no buffer or no room.
 */
struct spt_encoder *spt_writer_reserve(struct spt_writer *w, bool may_wait, size_t spare)
{
	if (!w->buffer)
		open_buffer(w);
	else if (!has_room(w->buffer, spare))
		restart_output(w);
	if (!w->buffer)
		return may_wait && time_is_after_jiffies(w->retry_at) ? ERR_PTR(-EAGAIN) : NULL;

	if (has_room(w->buffer, spare)) {
		w->buffer->full = false;
		return &w->buffer->enc;
	}
	if (may_wait) {
		/* The watermark may lie in the space that we keep free. */
		if (w->buffer->woken_at != w->handle.head)
			spt_compat_aux_wake(&w->handle);
		w->buffer->woken_at = w->handle.head;
		return ERR_PTR(-EAGAIN);
	}
	if (!w->buffer->full)
		report_full(w);
	return NULL;
}

/**
 * spt_writer_commit() - show the reader what was written, if that is due
 * @w: this CPU's
 * @last: the event will write no more, so it is due
 *
 * Context: Interrupts off or a debug trap, while no engine runs the thread.
 */
void spt_writer_commit(struct spt_writer *w, bool last)
{
	struct spt_buffer *buffer = w->buffer;
	size_t size = buffer ? bytes_written(w) : 0;

	if (!size)
		return;

	if (buffer->snapshot) {
		spt_stat_add(SPT_STAT_BYTES, size);
		set_output(w, buffer, head_offset(buffer));
	} else if (last || w->handle.head + size >= w->handle.wakeup || size >= buffer->size / 8) {
		/* Not more often, because each time costs a record in the data ring. */
		restart_output(w);
	}
}

/**
 * spt_writer_flag_partial() - tell the reader that the packets leave something out
 * @w: this CPU's
 *
 * Context: Interrupts off or a debug trap.
 */
void spt_writer_flag_partial(struct spt_writer *w)
{
	if (w->buffer)
		perf_aux_output_flag(&w->handle, PERF_AUX_FLAG_PARTIAL);
}

/**
 * spt_writer_gap() - mark that execution is missing, though not for lack of room
 * @w: this CPU's
 *
 * Context: Interrupts off, not NMI.
 */
void spt_writer_gap(struct spt_writer *w)
{
	if (w->buffer)
		spt_enc_gap(&w->buffer->enc);
	spt_writer_flag_partial(w);
}

/**
 * spt_writer_snapshot() - copy the newest trace into a sample
 * @w: this CPU's
 * @sample: has room for @size bytes
 * @size: it gets that much padding instead, unless this is a snapshot buffer
 *
 * Context: Interrupts off, or an NMI.
 */
void spt_writer_snapshot(struct spt_writer *w, struct perf_output_handle *sample, size_t size)
{
	const struct spt_buffer *buffer = READ_ONCE(w->buffer);
	const u8 *from = NULL;

	if (buffer && buffer->snapshot && size <= buffer->size)
		from = buffer->base + ((head_offset(buffer) - size) & (buffer->size - 1));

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
		if (!sample->size && !spt_compat_output_next_page(sample)) {
			pr_warn_once("AUX samples are cut short: this kernel's ring buffer is unknown\n");
			return;
		}
	}
}
