// SPDX-License-Identifier: GPL-2.0
/* Creates and frees AUX buffers, and tracks which perf rings have one of ours. */
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "../compat/perf_buffer.h"
#include "aux_buffer.h"

/* Indexed by the ring's address. An entry stays after pmu->free_aux(), until free_buffer(). */
static DEFINE_XARRAY_FLAGS(buffers, XA_FLAGS_ACCOUNT);
static LLIST_HEAD(unused_buffers);

static unsigned long index_of(const struct perf_buffer *ring)
{
	return (unsigned long)ring / sizeof(long);
}

/*
 * Maps the pages twice in a row, so that a write past the end lands at the start and the encoder
 * needs no wrap check. Takes a reference to each page, since perf frees them at munmap().
 */
static u8 *map_twice(void **pages, size_t nr_pages)
{
	struct page **twice = kvmalloc_array(nr_pages, 2 * sizeof(*twice), GFP_KERNEL_ACCOUNT);
	u8 *base;
	size_t i;

	if (!twice)
		return NULL;
	for (i = 0; i < 2 * nr_pages; i++)
		twice[i] = virt_to_page(pages[i % nr_pages]);
	base = vmap(twice, i, VM_MAP, PAGE_KERNEL);
	for (i = 0; base && i < nr_pages; i++)
		get_page(twice[i]);
	kvfree(twice);
	return base;
}

static void free_buffer(struct spt_buffer *buffer)
{
	size_t offset;

	spt_reader_exit(&buffer->reader);
	/* The ring may have a new AUX area by now, whose entry must stay. */
	xa_cmpxchg(&buffers, index_of(buffer->ring), buffer, NULL, 0);
	for (offset = 0; buffer->base && offset < buffer->size; offset += PAGE_SIZE)
		put_page(vmalloc_to_page(buffer->base + offset));
	vunmap(buffer->base);
	kfree_rcu(buffer, rcu);
}

static void spt_free_unused_buffers(struct work_struct *unused)
{
	struct spt_buffer *buffer, *next;

	llist_for_each_entry_safe(buffer, next, llist_del_all(&unused_buffers), unused)
		free_buffer(buffer);
}

static DECLARE_WORK(free_work, spt_free_unused_buffers);

static void spt_queue_free_work(struct irq_work *unused)
{
	schedule_work(&free_work);
}

/* schedule_work() wakes a task, and pmu->del() can run under the run queue's lock. */
static DEFINE_IRQ_WORK(free_irq_work, spt_queue_free_work);

/**
 * spt_buffer_create() - create the buffer for pmu->setup_aux()
 * @event: the event whose ring gets the AUX area
 * @pages: the area's pages, which perf has charged to the user
 * @nr_pages: a power of two
 * @snapshot: the mapping is read-only
 *
 * Any event on the ring can map the area again, so it can outlive all of our events. It therefore
 * takes its own reference to the module.
 *
 * Context: Process context, under mmap_lock and @event->mmap_mutex. May sleep.
 * Return: the buffer, or NULL.
 */
void *spt_buffer_create(struct perf_event *event, void **pages, int nr_pages, bool snapshot)
{
	struct spt_buffer *buffer;

	/*
	 * The pages of buffers that wait for free_work are no longer charged to anybody. Free them
	 * now, or a loop of mmap() and munmap() could pile them up.
	 */
	spt_free_unused_buffers(NULL);

	buffer = kzalloc(sizeof(*buffer), GFP_KERNEL_ACCOUNT);
	if (!buffer)
		return NULL;
	refcount_set(&buffer->refs, 1);
	buffer->ring = event->rb;
	buffer->size = (size_t)nr_pages << PAGE_SHIFT;
	buffer->snapshot = snapshot;
	spt_reader_init(&buffer->reader);
	buffer->base = map_twice(pages, nr_pages);
	if (!buffer->base ||
	    xa_is_err(xa_store(&buffers, index_of(buffer->ring), buffer, GFP_KERNEL))) {
		free_buffer(buffer);
		return NULL;
	}
	__module_get(THIS_MODULE);
	return buffer;
}

/* Drops the ring's or a writer's reference, in any context. vunmap() has to wait for a worker. */
void spt_buffer_put(struct spt_buffer *buffer)
{
	if (refcount_dec_and_test(&buffer->refs) && llist_add(&buffer->unused, &unused_buffers))
		irq_work_queue(&free_irq_work);
}

/* pmu->free_aux(). Called by perf_mmap_close() or the last perf_aux_output_end(): any context. */
void spt_buffer_destroy(void *data)
{
	struct spt_buffer *buffer = data;

	WRITE_ONCE(buffer->unmapped, true);
	spt_buffer_put(buffer);
	module_put(THIS_MODULE);
}

void spt_buffers_exit(void)
{
	irq_work_sync(&free_irq_work);
	flush_work(&free_work);
}

/**
 * spt_buffer_find() - look up our AUX buffer of a ring
 * @ring: may be NULL or stale, as it is not dereferenced
 *
 * The caller may take a reference only once perf_aux_output_begin() has returned the same buffer.
 *
 * Context: Interrupts off, which delays the buffer's kfree_rcu().
 * Return: the buffer, or NULL if the ring has no AUX area or another driver's.
 */
struct spt_buffer *spt_buffer_find(const struct perf_buffer *ring)
{
	struct spt_buffer *buffer = xa_load(&buffers, index_of(ring));

	return buffer && !READ_ONCE(buffer->unmapped) ? buffer : NULL;
}

/*
 * Has the reader of a snapshot buffer set aux_head to 0? @handle is fresh from
 * perf_aux_output_begin(), and interrupts are off.
 *
 * honggfuzz does that after each input, and then decodes from the start of the area up to
 * aux_head. perf uses its own copy of the head, so unless we restart at offset 0, honggfuzz
 * decodes half of the area again for each input, on average.
 */
bool spt_buffer_is_rewound(const struct spt_buffer *buffer, struct perf_output_handle *handle)
{
	const struct perf_event_mmap_page *page;

	if (!buffer->snapshot || !handle->head)
		return false;
	page = spt_compat_user_page(handle->rb);
	return page && !READ_ONCE(page->aux_head);
}
