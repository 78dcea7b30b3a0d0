// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "syscalls.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/options.h"

static const char *const names[SOFTPT_NR_SYSCALLS] = {
#include "syscall_names.h"
};

static size_t number_of(const char *name)
{
	if (isdigit((u8)*name))
		return parse_number("--kernel", name, 0, SOFTPT_NR_SYSCALLS - 1);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i] && !strcmp(names[i], name))
			return i;
	die_usage("no system call is named '%s'; give the name that strace shows, or the number", name);
}

/* @list has names or numbers, with commas between them. */
void syscalls_add(struct softpt_syscalls *set, const char *list)
{
	char *copy = must(strdup(list));

	for (char *rest = copy; rest;) {
		size_t number = number_of(strsep(&rest, ","));

		set->mask[number / 64] |= 1ULL << number % 64;
	}
	free(copy);
}
