// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the bytes that a cache's code was made from, so that another process can see whether it
 * has the same. A file's number and times would not do: it can change within one clock tick.
 */
#include <linux/highmem.h>

#include "internal.h"

#define PIECE_SIZE	(PAGE_SIZE / SPT_NR_PIECES)

static void note_lack(struct spt_mapping *mapping)
{
	mapping->lacks_originals = true;
	mapping->lacked_in = mapping->nr_translations;
}

/**
 * spt_original_open() - get ready to keep what is read from a page
 * @mapping: borrowed by the caller
 * @address: of the page
 *
 * Context: Inside spt_mapping_translate(). May sleep.
 * Return: its record, which lasts until that returns, or NULL.
 */
struct spt_original *spt_original_open(struct spt_mapping *mapping, u64 address)
{
	struct spt_original *original = xa_load(&mapping->originals, address >> PAGE_SHIFT);

	if (!original)
		original = spt_record_add(mapping, &mapping->originals, address, sizeof(*original));
	if (!original) {
		note_lack(mapping);
		return NULL;
	}
	original->address = address;
	original->read_in = mapping->nr_translations;
	return original;
}

/**
 * spt_original_keep() - keep some bytes that the translator is given
 * @mapping: borrowed by the caller
 * @open: the page that they are from, with its record
 * @offset: in the page
 * @bytes: the translator's copy
 * @size: how many
 *
 * Context: Inside spt_mapping_translate(). May sleep.
 */
void spt_original_keep(struct spt_mapping *mapping, const struct spt_open_page *open, size_t offset,
		       const u8 *bytes, size_t size)
{
	size_t part;

	for (; size; size -= part, offset += part, bytes += part) {
		u8 **piece = &open->original->pieces[offset / PIECE_SIZE];

		part = min(size, PIECE_SIZE - offset % PIECE_SIZE);
		if (!*piece) {
			*piece = spt_host_alloc(&mapping->cache, PIECE_SIZE);
			if (*piece)
				memcpy_from_page(*piece, open->page, round_down(offset, PIECE_SIZE),
						 PIECE_SIZE);
		}
		/* They differ if the file is being written just now. */
		if (!*piece || memcmp(*piece + offset % PIECE_SIZE, bytes, part))
			note_lack(mapping);
	}
}

/**
 * spt_original_matches() - has a page all the bytes that were read from another?
 * @original: those bytes
 * @page: with a reference
 *
 * Context: Process context.
 * Return: true if so.
 */
bool spt_original_matches(const struct spt_original *original, struct page *page)
{
	const u8 *bytes = kmap_local_page(page);
	unsigned int i;

	for (i = 0; i < SPT_NR_PIECES; i++)
		if (original->pieces[i] &&
		    memcmp(original->pieces[i], bytes + i * PIECE_SIZE, PIECE_SIZE))
			break;
	kunmap_local(bytes);
	return i == SPT_NR_PIECES;
}

static void free_original(struct spt_mapping *mapping, struct spt_original *original)
{
	unsigned int i;

	for (i = 0; i < SPT_NR_PIECES; i++)
		if (original->pieces[i])
			spt_host_free(&mapping->cache, original->pieces[i], PIECE_SIZE);
	spt_host_free(&mapping->cache, original, sizeof(*original));
	cond_resched();
}

/**
 * spt_originals_drop() - forget what was read from some pages
 * @mapping: borrowed by the caller
 * @span: from which its cache no longer has code
 *
 * Context: Process context. May sleep.
 */
void spt_originals_drop(struct spt_mapping *mapping, struct spt_span span)
{
	struct spt_original *original;
	unsigned long index;

	spt_for_each_record(&mapping->originals, span, index, original)
		free_original(mapping, xa_erase(&mapping->originals, index));
}

/**
 * spt_originals_drop_unread() - keep only the pages of the latest translation
 * @mapping: borrowed by the caller. Its cache was emptied before that.
 *
 * Context: Process context. May sleep.
 */
void spt_originals_drop_unread(struct spt_mapping *mapping)
{
	struct spt_original *original;
	unsigned long index;

	xa_for_each(&mapping->originals, index, original)
		if (original->read_in != mapping->nr_translations)
			free_original(mapping, xa_erase(&mapping->originals, index));
	if (mapping->lacked_in != mapping->nr_translations)
		mapping->lacks_originals = false;
}

/**
 * spt_originals_drop_all() - forget all pages
 * @mapping: borrowed by the caller. Its cache is empty, or will never go to another process.
 *
 * Context: Process context, reclaim included. May sleep.
 */
void spt_originals_drop_all(struct spt_mapping *mapping)
{
	struct spt_original *original;
	unsigned long index;

	xa_for_each(&mapping->originals, index, original)
		free_original(mapping, xa_erase(&mapping->originals, index));
	xa_destroy(&mapping->originals);
}
