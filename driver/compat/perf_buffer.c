// SPDX-License-Identifier: GPL-2.0
/* Mirrors the start of struct perf_buffer, and checks the mirror at each use. */
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/poll.h>

#include "perf_buffer.h"

struct spt_perf_buffer {
	refcount_t refcount;
	struct rcu_head rcu_head;
	int nr_pages;
	int overwrite;
	int paused;
	atomic_t poll;
};

/* The most words that can come before data_pages[], at its end. */
#define MAX_HEADER_WORDS	256

static struct spt_perf_buffer *checked_mirror(const struct perf_output_handle *handle)
{
	struct spt_perf_buffer *rb = (struct spt_perf_buffer *)handle->rb;

	if ((rb->nr_pages && !is_power_of_2(rb->nr_pages)) || (rb->overwrite | rb->paused) & ~1 ||
	    atomic_read(&rb->poll) & ~(__force int)(EPOLLIN | EPOLLRDNORM))
		return NULL;
	return rb;
}

/**
 * spt_compat_aux_wake() - perf_output_wakeup(), although the watermark is not reached
 * @handle: between perf_aux_output_begin() and perf_aux_output_end()
 *
 * Context: Interrupts off.
 */
void spt_compat_aux_wake(struct perf_output_handle *handle)
{
	struct spt_perf_buffer *rb = checked_mirror(handle);

	if (!rb)
		return;
	atomic_set(&rb->poll, (__force int)EPOLLIN);
	handle->event->pending_wakeup = 1;
	irq_work_queue(&handle->event->pending_irq);
}

/**
 * spt_compat_output_next_page() - move on to the next page, as perf_output_copy() does
 * @handle: has just filled a page of the data ring
 *
 * Context: Any, inside perf_output_sample().
 * Return: false if the ring is not laid out as we expect.
 */
bool spt_compat_output_next_page(struct perf_output_handle *handle)
{
	struct spt_perf_buffer *rb = checked_mirror(handle);
	void **pages = (void **)handle->rb;

	if (!rb || handle->page >= rb->nr_pages)
		return false;

	/* The array starts where it has the page that we are on, so we never read past it. */
	while (pages[handle->page] != handle->addr - PAGE_SIZE)
		if (++pages == (void **)rb + MAX_HEADER_WORDS)
			return false;

	handle->page = (handle->page + 1) & (rb->nr_pages - 1);
	handle->addr = pages[handle->page];
	handle->size = PAGE_SIZE;
	return true;
}

/**
 * spt_compat_user_page() - find the control page that the reader has mapped
 * @handle: between perf_aux_output_begin() and perf_aux_output_end()
 *
 * Context: Any.
 * Return: the page, which the reader can write, or NULL if the ring is not laid out as we expect.
 */
const struct perf_event_mmap_page *spt_compat_user_page(struct perf_output_handle *handle)
{
	void **word = (void **)handle->rb, *aux_priv = perf_get_aux(handle);

	/* user_page follows aux_priv, and a user can put no pointer into an earlier field. */
	while (*word++ != aux_priv)
		if (word == (void **)handle->rb + MAX_HEADER_WORDS)
			return NULL;
	return PAGE_ALIGNED(*word) && virt_addr_valid(*word) ? *word : NULL;
}
