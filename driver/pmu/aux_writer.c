// SPDX-License-Identifier: GPL-2.0
/*
 * The encoder writes straight into the AUX pages, and no engine runs further than they last.
 *
 * Unlike a hardware driver, we never let interrupts in between perf_aux_output_begin() and
 * perf_aux_output_end(). ring_buffer_attach() does not stop an event's children, and
 * perf_mmap_close() then misses them; an open handle would have the area freed in pmu->del(), or
 * under a new mapping. So a handle only finds the room or publishes, and in between the writer
 * holds the pages by a reference of its own.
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

static void set_output(struct spt_writer *w, struct spt_buffer *buffer, unsigned long head,
		       size_t space)
{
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

/* Returns false if @buffer is not the event's now, or if the core finds no space in it. */
static bool begin_output(struct spt_writer *w, struct perf_output_handle *handle,
			 const struct spt_buffer *buffer)
{
	void *found;

	/* A wild aux_tail. Each try raises an interrupt, which would lead to the next try. */
	if (time_is_after_jiffies(w->retry_at) || !buffer || buffer != buffer_of(w->event))
		return false;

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

static void learn_room(struct spt_writer *w, struct spt_buffer *buffer,
		       struct perf_output_handle *handle)
{
	set_output(w, buffer, handle->head, handle->size);
	if (!buffer->snapshot)
		w->wakeup = handle->wakeup;
	end_output(w, handle, 0);
}

static bool publish(struct spt_writer *w)
{
	struct spt_buffer *buffer = w->buffer;
	struct perf_output_handle handle;
	size_t size = bytes_written(w);

	if (!size && !w->flags && !buffer->snapshot)
		return true;
	if (!begin_output(w, &handle, buffer)) {
		buffer->torn = true;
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
	/* The data before aux_head, which x86 needs no fence for. */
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

	/* A snapshot is of no use without a PSB in it. */
	memcpy(&config, w->config, sizeof(config));
	if (buffer->snapshot)
		config.psb_bytes = min_t(size_t, config.psb_bytes, buffer->size / 4);

	rewound = spt_buffer_is_rewound(buffer, &handle);
	if (rewound)
		handle.head = 0;
	if (rewound || buffer->torn)
		spt_enc_init(&buffer->enc, &config, w->ranges);
	w->flags = 0;
	if (spt_enc_open(&buffer->enc, &config, w->ranges) || buffer->torn)
		w->flags = PERF_AUX_FLAG_TRUNCATED;
	if (buffer->torn)
		spt_enc_gap(&buffer->enc);
	buffer->torn = false;

	refcount_inc(&buffer->refs);
	learn_room(w, buffer, &handle);
	WRITE_ONCE(w->buffer, buffer);
}

static void close_buffer(struct spt_writer *w)
{
	/* spt_writer_snapshot() can run in an NMI. */
	spt_buffer_put(xchg(&w->buffer, NULL));
}

/* Publish, and learn how far the reader has got. The flow goes on. */
static void restart_output(struct spt_writer *w)
{
	struct perf_output_handle handle;

	if (publish(w) && begin_output(w, &handle, w->buffer))
		learn_room(w, w->buffer, &handle);
	else
		close_buffer(w);
}

/* The watermark may lie in the space that we keep free. */
static void wake_reader(struct spt_writer *w)
{
	struct perf_output_handle handle;

	if (w->buffer->woken_at == w->head || !begin_output(w, &handle, w->buffer))
		return;
	w->buffer->woken_at = w->head;
	spt_compat_aux_wake(&handle);
	end_output(w, &handle, 0);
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
		publish(w);
		close_buffer(w);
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

/**
 * spt_writer_reader() - find out who empties the buffer
 * @w: this CPU's
 *
 * Context: Interrupts off.
 * Return: the reader, valid until the next call on @w; or NULL if there is no buffer.
 */
struct spt_reader *spt_writer_reader(struct spt_writer *w)
{
	const struct perf_buffer *ring = READ_ONCE((w->event->parent ?: w->event)->rb);

	if (!w->buffer || w->buffer != spt_buffer_find(ring))
		return NULL;
	if (!w->buffer->reader.page)
		spt_reader_set_page(&w->buffer->reader, spt_compat_user_page(ring));
	return &w->buffer->reader;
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
	w->flags |= PERF_AUX_FLAG_TRUNCATED;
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
		wake_reader(w);
		return ERR_PTR(-EAGAIN);
	}
	if (!w->buffer->full)
		report_full(w);
	return NULL;
}

/**
 * spt_writer_commit() - show the reader what was written, if that is due
 * @w: this CPU's
 * @now: it is due, as when the event will write no more
 *
 * Context: Interrupts off or a debug trap, while no engine runs the thread.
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
		/* Not more often, because each time costs a record in the data ring. */
		restart_output(w);
	}
}

/**
 * spt_writer_flag() - tell the reader that the packets leave something out
 * @w: this CPU's
 * @flags: for the next PERF_RECORD_AUX
 *
 * Context: Interrupts off or a debug trap.
 */
void spt_writer_flag(struct spt_writer *w, u64 flags)
{
	w->flags |= flags;
}

/**
 * spt_writer_announce() - show the reader what was written, and wake it
 * @w: this CPU's
 * @flags: for the PERF_RECORD_AUX, which then comes even if there is no new trace
 *
 * Context: Interrupts off, not NMI, while no engine runs the thread.
 */
void spt_writer_announce(struct spt_writer *w, u64 flags)
{
	if (!w->buffer)
		return;
	w->flags |= flags;
	restart_output(w);
	if (w->buffer)
		wake_reader(w);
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
	spt_writer_flag(w, PERF_AUX_FLAG_PARTIAL);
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
		if (!sample->size)
			spt_compat_output_next_page(sample);
	}
}
