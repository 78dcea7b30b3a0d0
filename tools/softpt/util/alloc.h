/* SPDX-License-Identifier: GPL-2.0 */
/* Allocation that cannot fail, and arrays that grow. */
#ifndef SOFTPT_ALLOC_H
#define SOFTPT_ALLOC_H

#include "types.h"

void *must(void *allocated);
void *zalloc(size_t size);
void *zalloc_huge(size_t size);
void *zalloc_table(size_t size);
__printf(1, 2) char *format(const char *fmt, ...);

/* A growing array.  A zeroed one is empty. */
#define DECLARE_VECTOR(type, name)	struct { typeof(type) (*at); size_t len, room; } name
#define vector_push(v)		({							\
	typeof(v) __v = (v);								\
	if (unlikely(__v->len >= __v->room))						\
		__v->at = vector_grow(__v->at, __v->len, &__v->room, sizeof(*__v->at));	\
	&__v->at[__v->len++];								\
})
#define vector_each(item, v)								\
	for (__auto_type item = (v)->at; item && item < (v)->at + (v)->len; item++)
#define vector_drop(v, count) do {							\
	(v)->len -= (count);								\
	__builtin_memmove((v)->at, (v)->at + (count), (v)->len * sizeof(*(v)->at));	\
} while (0)
#define vector_sort(v, compare)	sort((v)->at, (v)->len, sizeof(*(v)->at), compare)

void *vector_grow(void *items, size_t len, size_t *room, size_t size);
void sort(void *items, size_t len, size_t size, int (*compare)(const void *, const void *));

#endif
