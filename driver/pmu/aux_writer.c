// SPDX-License-Identifier: GPL-2.0
/*
 * The encoder writes straight into the AUX pages, and no engine outruns the free space there.
 *
 * Unlike a hardware driver, we never let interrupts in between perf_aux_output_begin() and
 * perf_aux_output_end(). ring_buffer_attach() does not stop an event's children, and
 * perf_mmap_close() then misses them; an open handle would have the area freed in pmu->del(), or
 * under a new mapping. So a handle is open only to find the free space or to publish, and in
 * between the writer keeps the pages alive with its own reference.
 */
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

/* Points the encoder at @head, with @space bytes free. */
static void set_output(struct spt_writer *w, struct spt_buffer *buffer, unsigned long head,
		       size_t space)
{
	/* A snapshot buffer has no tail. Hand out half of it at a time. */
	if (buffer->snapshot)
		space = buffer->size / 2;
	w->head = head;
	w->start = buffer->base + (head & (buffer->size - 1));
	spt_enc_set_output(&buffer->enc, w->start, space - min_t(size_t, space, SPT_ENC_SLACK));
}

/*
 * A ring takes the events of one CPU or one task, and a CPU has one trace event at a time, so a
 * buffer has one writer. But the children of an inherited per-task event run anywhere.
 * perf_mmap() refuses such an event a ring, and PERF_EVENT_IOC_SET_OUTPUT forgets to. That ioctl
 * can also lead to the AUX area of another driver.
 */
static struct spt_buffer *buffer_of(const struct perf_event *event)
{
	if (event->attr.inherit && event->cpu == -1)
		return NULL;
	return spt_buffer_find(READ_ONCE((event->parent ?: event)->rb));
}

static void end_output(struct spt_writer *w, struct perf_output_handle *handle, size_t size)
{
	perf_aux_output_end(handle, size);
	spt_aux_stay_enabled(w->event);
}

/* Returns false if @buffer is no longer the event's, or if perf finds no space in it. */
static bool begin_output(struct spt_writer *w, struct perf_output_handle *handle,
			 const struct spt_buffer *buffer)
{
	void *found;

	/*
	 * perf finds no space at all only if the reader has written a bad aux_tail. It then raises
	 * an irq_work, and the return from that would bring us straight back, so wait a jiffy.
	 */
	if (time_is_after_jiffies(w->retry_at) || !buffer || buffer != buffer_of(w->event))
		return false;

	/* perf sets this before it looks for space, which tells its two failures apart. */
	handle->rb = NULL;
	found = perf_aux_output_begin(handle, w->event);
	if (!found && handle->rb) {
		spt_aux_stay_enabled(w->event);
		w->retry_at = jiffies + 1;
	}
	/* The event may have been given another ring since buffer_of(). */
	if (found && found != buffer)
		end_output(w, handle, 0);
	return found == buffer;
}

static void update_room(struct spt_writer *w, struct spt_buffer *buffer,
			struct perf_output_handle *handle)
{
	set_output(w, buffer, handle->head, handle->size);
	if (!buffer->snapshot)
		w->wakeup = handle->wakeup;
	end_output(w, handle, 0);
}

/*
 * Advances aux_head over what the encoder has written, and emits a PERF_RECORD_AUX. If that fails,
 * the next open_buffer() starts a new stream and reports the loss.
 */
static bool publish(struct spt_writer *w)
{
	struct spt_buffer *buffer = w->buffer;
	struct perf_output_handle handle;
	size_t size = bytes_written(w);

	if (!size && !w->flags && !buffer->snapshot)
		return true;
	if (!begin_output(w, &handle, buffer)) {
		buffer->publish_failed = true;
		return false;
	}
	spt_stat_add(SPT_STAT_BYTES, size);
	if (buffer->snapshot) {
		/* As from hardware: the head is an offset, and all of the buffer is new. */
		handle.head = head_offset(buffer) & (buffer->size - 1);
		size = buffer->size;
	}
	perf_aux_output_flag(&handle, w->flags);
	w->flags = 0;
	/* Order the trace before aux_head. x86 does not reorder stores, so no fence is needed. */
	barrier();
	end_output(w, &handle, size);
	return true;
}

static void open_buffer(struct spt_writer *w)
{
	struct spt_buffer *buffer = buffer_of(w->event);
	struct perf_output_handle handle;
	struct spt_enc_config config;
	bool rewound;

	if (!begin_output(w, &handle, buffer))
		return;

	/* A decoder can only start at a PSB, so make sure that a snapshot always has one. */
	memcpy(&config, w->config, sizeof(config));
	if (buffer->snapshot)
		config.psb_bytes = min_t(size_t, config.psb_bytes, buffer->size / 4);

	rewound = spt_buffer_is_rewound(buffer, &handle);
	if (rewound)
		handle.head = 0;
	if (rewound || buffer->publish_failed)
		spt_enc_init(&buffer->enc, &config, w->ranges);
	w->flags = 0;
	if (spt_enc_open(&buffer->enc, &config, w->ranges) || buffer->publish_failed)
		w->flags = PERF_AUX_FLAG_TRUNCATED;
	if (buffer->publish_failed)
		spt_enc_gap(&buffer->enc);
	buffer->publish_failed = false;

	refcount_inc(&buffer->refs);
	update_room(w, buffer, &handle);
	WRITE_ONCE(w->buffer, buffer);
}

static void close_buffer(struct spt_writer *w)
{
	/* Clear the pointer first: spt_writer_snapshot() can read it from an NMI. */
	spt_buffer_put(xchg(&w->buffer, NULL));
}

/* Publishes, and rereads aux_tail to find the free space. Tracing stays on. */
static void restart_output(struct spt_writer *w)
{
	struct perf_output_handle handle;

	if (publish(w) && begin_output(w, &handle, w->buffer))
		update_room(w, w->buffer, &handle);
	else
		close_buffer(w);
}

/*
 * Wakes the reader once for each head. perf does so only at the watermark, which may lie in the
 * space that we keep free and so never be reached.
 */
static void wake_reader(struct spt_writer *w)
{
	struct perf_output_handle handle;

	if (w->buffer->woken_at == w->head || !begin_output(w, &handle, w->buffer))
		return;
	w->buffer->woken_at = w->head;
	spt_compat_aux_wake(&handle);
	end_output(w, &handle, 0);
}

/* Starts writing @event's trace. @config and @ranges must last until spt_writer_stop(). */
void spt_writer_start(struct spt_writer *w, struct perf_event *event,
		      const struct spt_enc_config *config, const struct spt_ranges *ranges)
{
	w->event = event;
	w->config = config;
	w->ranges = ranges;
	w->retry_at = jiffies;
	open_buffer(w);
}

/* Turns tracing off, and publishes everything. */
void spt_writer_stop(struct spt_writer *w)
{
	if (w->buffer) {
		spt_enc_switch(&w->buffer->enc);
		publish(w);
		close_buffer(w);
	}
}

/* The encoder, even if the buffer is full; NULL if there is no buffer. */
struct spt_encoder *spt_writer_encoder(struct spt_writer *w)
{
	return w->buffer ? &w->buffer->enc : NULL;
}

/* The buffer's size; 0 if there is none, or if it is a snapshot and so never fills. */
size_t spt_writer_size(const struct spt_writer *w)
{
	return w->buffer && !w->buffer->snapshot ? w->buffer->size : 0;
}

/* The buffer's reader, valid until the next call on @w; NULL if there is no buffer. */
struct spt_reader *spt_writer_reader(struct spt_writer *w)
{
	const struct perf_buffer *ring = READ_ONCE((w->event->parent ?: w->event)->rb);

	if (!w->buffer || w->buffer != spt_buffer_find(ring))
		return NULL;
	if (!w->buffer->reader.page)
		spt_reader_set_page(&w->buffer->reader, spt_compat_user_page(ring));
	return &w->buffer->reader;
}

static bool has_room(const struct spt_buffer *buffer, size_t headroom)
{
	/* After a loss, wait until a quarter is free, or the next loss would follow at once. */
	return spt_enc_room(&buffer->enc) >=
	       headroom + (buffer->full ? buffer->size / 4 : MIN_ROOM);
}

static void report_full(struct spt_writer *w)
{
	w->buffer->full = true;
	spt_enc_gap(&w->buffer->enc);
	w->flags |= PERF_AUX_FLAG_TRUNCATED;
	spt_stat_add(SPT_STAT_LOSSES, 1);
	restart_output(w);
}

/**
 * spt_writer_reserve() - get the encoder, with enough room for the thread to make progress
 * @w: this CPU's writer, started
 * @may_wait: a full buffer makes the thread wait; otherwise the reader is told of a loss
 * @headroom: bytes that must be free beyond those that the thread will use
 *
 * Context: Interrupts off or a debug trap, outside a run.
 * Return: the encoder, valid until the next call on @w; ERR_PTR(-EAGAIN) if the thread must wait;
 * or NULL if there is no buffer or no room.
 */
struct spt_encoder *spt_writer_reserve(struct spt_writer *w, bool may_wait, size_t headroom)
{
	if (!w->buffer)
		open_buffer(w);
	else if (!has_room(w->buffer, headroom))
		restart_output(w);
	if (!w->buffer)
		return may_wait && time_is_after_jiffies(w->retry_at) ? ERR_PTR(-EAGAIN) : NULL;

	if (has_room(w->buffer, headroom)) {
		w->buffer->full = false;
		return &w->buffer->enc;
	}
	if (may_wait) {
		wake_reader(w);
		return ERR_PTR(-EAGAIN);
	}
	if (!w->buffer->full)
		report_full(w);
	return NULL;
}

/*
 * Publishes if @now, at the watermark, or after an eighth of the buffer. Doing so at each call
 * would fill the data ring with PERF_RECORD_AUX. May be called from a debug trap.
 */
void spt_writer_commit(struct spt_writer *w, bool now)
{
	struct spt_buffer *buffer = w->buffer;
	size_t size = buffer ? bytes_written(w) : 0;

	if (!size)
		return;

	if (buffer->snapshot) {
		spt_stat_add(SPT_STAT_BYTES, size);
		set_output(w, buffer, head_offset(buffer), 0);
	} else if (now || w->head + size >= w->wakeup || size >= buffer->size / 8) {
		restart_output(w);
	}
}

/* Sets @flags in the next PERF_RECORD_AUX. May be called from a debug trap. */
void spt_writer_flag(struct spt_writer *w, u64 flags)
{
	w->flags |= flags;
}

/* Emits a PERF_RECORD_AUX with @flags now, even if there is no new trace, and wakes the reader. */
void spt_writer_notify(struct spt_writer *w, u64 flags)
{
	if (!w->buffer)
		return;
	w->flags |= flags;
	restart_output(w);
	if (w->buffer)
		wake_reader(w);
}

/* Records that execution is missing from the trace, for another reason than a full buffer. */
void spt_writer_gap(struct spt_writer *w)
{
	if (w->buffer)
		spt_enc_gap(&w->buffer->enc);
	spt_writer_flag(w, PERF_AUX_FLAG_PARTIAL);
}

/*
 * Copies the newest @size bytes of trace into @sample, or zeroes unless this is a snapshot buffer.
 * perf_output_copy_aux() is not exported. May be called from an NMI.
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
		if (!sample->size)
			spt_compat_output_next_page(sample);
	}
}
