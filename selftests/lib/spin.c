// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "workloads.h"

void spin_await_turn(struct spin *state)
{
	long before = __atomic_load_n(&state->turns, __ATOMIC_RELAXED);

	/* The first increment may belong to a turn that had already begun. */
	while (__atomic_load_n(&state->turns, __ATOMIC_RELAXED) < before + 2)
		usleep(200);
}

void spin_stop(struct spin *state)
{
	__atomic_store_n(&state->stop, 1, __ATOMIC_RELAXED);
}
