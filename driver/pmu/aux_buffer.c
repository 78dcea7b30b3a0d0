// SPDX-License-Identifier: GPL-2.0
/* Makes and frees AUX buffers, and knows which rings have one of ours. */
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/xarray.h>

#include "../compat/perf_buffer.h"
#include "aux_buffer.h"

/* By the address of their ring. */
static DEFINE_XARRAY_FLAGS(buffers, XA_FLAGS_ACCOUNT);

static unsigned long index_of(const struct perf_buffer *ring)
{
	return (unsigned long)ring / sizeof(long);
}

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
	kvfree(twice);
	return base;
}

/**
 * spt_buffer_create() - make the buffer for pmu->setup_aux()
 * @event: whose ring gets it
 * @pages: from perf, which has charged them to the user
 * @nr_pages: a power of two
 * @snapshot: the mapping is read-only
 *
 * Any event on the ring can map the area again, so it can outlive all of ours. It therefore
 * holds the module itself.
 *
 * Context: Process context, under mmap_lock and @event->mmap_mutex. May sleep.
 * Return: the buffer, or NULL.
 */
void *spt_buffer_create(struct perf_event *event, void **pages, int nr_pages, bool snapshot)
{
	struct spt_buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL_ACCOUNT);

	if (!buffer)
		return NULL;
	buffer->ring = event->rb;
	buffer->size = (size_t)nr_pages << PAGE_SHIFT;
	buffer->snapshot = snapshot;
	buffer->base = map_twice(pages, nr_pages);
	if (!buffer->base || xa_insert(&buffers, index_of(buffer->ring), buffer, GFP_KERNEL)) {
		vunmap(buffer->base);
		kfree(buffer);
		return NULL;
	}
	__module_get(THIS_MODULE);
	return buffer;
}

/**
 * spt_buffer_destroy() - pmu->free_aux()
 * @data: from spt_buffer_create()
 *
 * Context: perf_mmap_close(), after it has stopped all writers. May sleep.
 */
void spt_buffer_destroy(void *data)
{
	struct spt_buffer *buffer = data;

	xa_erase(&buffers, index_of(buffer->ring));
	vunmap(buffer->base);
	kfree(buffer);
	module_put(THIS_MODULE);
}

/**
 * spt_buffer_find() - has this ring an AUX area of ours?
 * @ring: may be NULL or stale
 *
 * Context: Any.
 * Return: the buffer, which only perf_aux_output_begin() keeps alive, or NULL.
 */
struct spt_buffer *spt_buffer_find(const struct perf_buffer *ring)
{
	return xa_load(&buffers, index_of(ring));
}

/**
 * spt_buffer_is_rewound() - has the reader of a snapshot set aux_head to 0 since the last writer?
 * @buffer: that @handle is for
 * @handle: fresh from perf_aux_output_begin()
 *
 * honggfuzz does that after each input, and then decodes from the start of the area up to
 * aux_head. perf goes by its own copy of the head, so each input would cost it half of the
 * area on average, all of it trace that it has seen before.
 *
 * Context: Interrupts off.
 * Return: true if a new stream should begin at the start of the area.
 */
bool spt_buffer_is_rewound(const struct spt_buffer *buffer, struct perf_output_handle *handle)
{
	const struct perf_event_mmap_page *page;

	if (!buffer->snapshot || !handle->head)
		return false;
	page = spt_compat_user_page(handle);
	return page && !READ_ONCE(page->aux_head);
}
