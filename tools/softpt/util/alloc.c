// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "alloc.h"
#include "message.h"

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
