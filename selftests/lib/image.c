// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "image.h"
#include "kernel_text.h"

/* libipt asks for each instruction, and a system call for each would dominate the tests. */
#define CACHED_PAGES 512

struct cached_page {
	__u64 address;
	__u8 bytes[PAGE_BYTES];
};

struct image {
	int memory;
	struct cached_page pages[CACHED_PAGES];
};

static const __u8 *page_at(struct image *image, __u64 address)
{
	struct cached_page *page = &image->pages[address / PAGE_BYTES % CACHED_PAGES];

	if (address && page->address == address)
		return page->bytes;
	if (address >= KERNEL_BASE ? !kernel_read(page->bytes, address, PAGE_BYTES) :
	    pread(image->memory, page->bytes, PAGE_BYTES, address) != PAGE_BYTES)
		return NULL;
	page->address = address;
	return page->bytes;
}

static int read_code(uint8_t *to, size_t size, const struct pt_asid *asid, uint64_t ip, void *image)
{
	size_t done = 0;

	while (done < size) {
		size_t offset = (ip + done) % PAGE_BYTES;
		size_t length = MIN(size - done, PAGE_BYTES - offset);
		const __u8 *page = page_at(image, ip + done - offset);

		if (!page)
			break;
		memcpy(to + done, page + offset, length);
		done += length;
	}
	return done ? (int)done : -pte_nomap;
}

struct image *image_attach(struct pt_image *target, pid_t pid)
{
	struct image *image = calloc(1, sizeof(*image));
	char path[32];

	if (!image)
		die("no memory for an image");
	snprintf(path, sizeof(path), "/proc/%d/mem", pid ?: getpid());
	image->memory = MUST(open(path, O_RDONLY));
	MUST(pt_image_set_callback(target, read_code, image));
	return image;
}

void image_free(struct image *image)
{
	close(image->memory);
	free(image);
}
