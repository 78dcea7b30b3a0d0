// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "alloc.h"
#include "message.h"

#define HUGE_PAGE (2 * MIB)

void *must(void *allocated)
{
	if (!allocated)
		die("out of memory");
	return allocated;
}

void *zalloc(size_t size)
{
	return must(calloc(1, size));
}

char *format(const char *fmt, ...)
{
	va_list args;
	char *text;
	int len;

	va_start(args, fmt);
	len = vasprintf(&text, fmt, args);
	va_end(args);
	return must(len < 0 ? NULL : text);
}

void *vector_grow(void *items, size_t len, size_t *room, size_t size)
{
	if (len < *room)
		return items;
	*room = *room ? *room * 2 : 16;
	return must(reallocarray(items, *room, size));
}

void sort(void *items, size_t len, size_t size, int (*compare)(const void *, const void *))
{
	if (len)
		qsort(items, len, size, compare);
}

/* For much memory that is read at random and never freed.  Huge pages save TLB misses. */
void *zalloc_huge(size_t size)
{
	void *area = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(area == MAP_FAILED ? NULL : area);
	area = (void *)ROUND_UP((unsigned long)area, HUGE_PAGE);
	madvise(area, size, MADV_HUGEPAGE);
	return area;
}

/*
 * The same for a hash table, which takes all its memory at once.  A lookup that came before the
 * first write would map the huge zero page, and older kernels split that when it is written.
 */
void *zalloc_table(size_t size)
{
	return memset(zalloc_huge(size), 0, size);
}
